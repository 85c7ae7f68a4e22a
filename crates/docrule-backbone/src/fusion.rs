//! DREEAM's inference-stage fusion (Ma et al., 2023).
//!
//! Each fact is scored a second time on a *pseudo-document*, which has only the evidence sentences
//! of an entity pair. Its fused score is the sum of its scores on the whole document and on the
//! best pseudo-document.

use std::collections::BTreeSet;

use docrule_data::{Document, Entity, Margins, Mention, Words, ordered_pairs};
use docrule_decode::{DocumentScores, PairEvidence, find_top_k_cutoff};
use docrule_kernels::Engine;

use crate::{backbone::Backbone, error::Error};

/// The number of top classes of an entity pair that get a score, including the threshold class.
const TOP_CLASS_COUNT: usize = 4;

/// The substitute for one of a fact's two scores if the fact is outside the top classes there.
const MISSING_SCORE: f32 = -10.0;

/// The fused score of a fact that has neither score.
const UNSCORED_FACT_SCORE: f32 = 3.0 * MISSING_SCORE;

/// The combination of a fact's two scores.
struct FusedScore {
    sum: f32,
    /// The smaller score, if both are positive. Such a fact is accepted at any fusion threshold.
    agreed_margin: Option<f32>,
}

/// A document that has a subset of another document's sentences.
struct PseudoDocument {
    document: Document,
    /// For each entity of `document`, its index in the original document.
    original_entities: Vec<usize>,
}

impl Backbone {
    /// Replaces the margins in `scores`, which are those of `document`, by each fact's fused score
    /// minus `threshold`. If `scores` has no evidence, it is unchanged.
    ///
    /// # Errors
    ///
    /// Fails if a pseudo-document cannot be scored.
    ///
    /// # Panics
    ///
    /// May panic if `scores` belongs to another document.
    pub fn fuse_scores(
        &self,
        document: &Document,
        scores: &mut DocumentScores,
        threshold: f32,
        engine: Engine,
    ) -> Result<(), Error> {
        if let Some(evidence) = &scores.evidence {
            let to_margin = |fused: FusedScore| {
                (fused.sum - threshold).max(fused.agreed_margin.unwrap_or(f32::MIN))
            };
            scores.margins =
                self.fuse_margins(document, &scores.margins, evidence, engine, to_margin)?;
        }
        Ok(())
    }

    /// Returns the fused scores of `document`, for tuning the `threshold` of
    /// [`Backbone::fuse_scores`]. A fact that is accepted at any threshold has the score +∞.
    ///
    /// # Errors
    ///
    /// Fails if a pseudo-document cannot be scored.
    ///
    /// # Panics
    ///
    /// May panic if `scores` belongs to another document.
    pub fn compute_fusion_scores(
        &self,
        document: &Document,
        scores: &DocumentScores,
        engine: Engine,
    ) -> Result<Margins, Error> {
        if let Some(evidence) = &scores.evidence {
            let to_score = |fused: FusedScore| match fused.agreed_margin {
                Some(_) => f32::INFINITY,
                None => fused.sum,
            };
            return self.fuse_margins(document, &scores.margins, evidence, engine, to_score);
        }
        // Without evidence there is no fusion, so the threshold changes no decision.
        let mut margins = scores.margins.clone();
        for (head, tail) in ordered_pairs(margins.entity_count()) {
            for margin in margins.pair_mut(head, tail) {
                *margin = if *margin > 0.0 {
                    f32::INFINITY
                } else {
                    UNSCORED_FACT_SCORE
                };
            }
        }
        Ok(margins)
    }

    /// Returns the result of `convert_score` for the fused score of each fact of `document`.
    fn fuse_margins(
        &self,
        document: &Document,
        margins: &Margins,
        evidence: &PairEvidence,
        engine: Engine,
        convert_score: impl Fn(FusedScore) -> f32,
    ) -> Result<Margins, Error> {
        let mut scores = self.score_pseudo_documents(document, evidence, engine)?;
        for (head, tail) in ordered_pairs(margins.entity_count()) {
            let document_scores = keep_top_scores(margins.pair(head, tail));
            for (score, document_score) in
                scores.pair_mut(head, tail).iter_mut().zip(document_scores)
            {
                *score = convert_score(FusedScore::new(*score, document_score));
            }
        }
        Ok(scores)
    }

    /// Returns each fact's maximum score over all pseudo-documents, or −∞ if it has none.
    fn score_pseudo_documents(
        &self,
        document: &Document,
        evidence: &PairEvidence,
        engine: Engine,
    ) -> Result<Margins, Error> {
        let pseudo_documents: Vec<_> = collect_sentence_sets(document, evidence)
            .iter()
            .map(|sentences| PseudoDocument::new(document, sentences))
            .collect();
        let inputs: Vec<_> = pseudo_documents
            .iter()
            .map(|pseudo| &pseudo.document)
            .collect();
        let results = self.score_documents(&inputs, engine, |_, scores| {
            scores.map(|scores| scores.margins)
        });

        let entity_count = document.entities.len();
        let relation_count = self.config().relations.len();
        let fact_count = entity_count * entity_count.saturating_sub(1) * relation_count;
        let initial_scores = vec![f32::NEG_INFINITY; fact_count];
        let mut max_scores = Margins::new(entity_count, relation_count, initial_scores);
        for (pseudo_document, margins) in pseudo_documents.iter().zip(results) {
            let margins = margins?;
            let entities = &pseudo_document.original_entities;
            for (head, tail) in ordered_pairs(entities.len()) {
                let pair_maxima = max_scores.pair_mut(entities[head], entities[tail]);
                let pair_scores = keep_top_scores(margins.pair(head, tail));
                for (maximum, score) in pair_maxima.iter_mut().zip(pair_scores) {
                    *maximum = maximum.max(score);
                }
            }
        }
        Ok(max_scores)
    }
}

impl FusedScore {
    /// Combines two scores of a fact, either of which is −∞ if it is missing.
    fn new(pseudo_score: f32, document_score: f32) -> Self {
        let sum = match [pseudo_score, document_score].map(f32::is_finite) {
            [true, true] => pseudo_score + document_score,
            [false, false] => UNSCORED_FACT_SCORE,
            _ => pseudo_score.max(document_score) + MISSING_SCORE,
        };
        let min_score = pseudo_score.min(document_score);
        Self {
            sum,
            agreed_margin: (min_score > 0.0).then_some(min_score),
        }
    }
}

/// Returns the score of each relation of one entity pair, with −∞ outside the pair's top classes.
fn keep_top_scores(pair_margins: &[f32]) -> impl Iterator<Item = f32> {
    let cutoff = find_top_k_cutoff(pair_margins, TOP_CLASS_COUNT);
    // If the threshold class is not a top class, it is taken to be 1 below the last top class.
    let threshold = if cutoff > 0.0 { cutoff - 1.0 } else { 0.0 };
    pair_margins.iter().map(move |&margin| {
        if margin >= cutoff {
            margin - threshold
        } else {
            f32::NEG_INFINITY
        }
    })
}

/// Returns the sentence indices of each distinct pseudo-document. A set has one pair's evidence,
/// and for an entity that the evidence does not mention, the first sentence that does.
fn collect_sentence_sets(
    document: &Document,
    evidence: &PairEvidence,
) -> BTreeSet<BTreeSet<usize>> {
    let mut sentence_sets = BTreeSet::new();
    for (pair, evidence_sentences) in evidence {
        let mut sentences: BTreeSet<_> = evidence_sentences.iter().copied().collect();
        for &entity in pair {
            let mention_sentences = document.entities[entity as usize]
                .mentions
                .iter()
                .map(|mention| document.words.get_sentence_index(mention.word_span.start));
            if !mention_sentences
                .clone()
                .any(|index| sentences.contains(&index))
            {
                sentences.extend(mention_sentences.min());
            }
        }
        sentence_sets.insert(sentences);
    }
    sentence_sets
}

impl PseudoDocument {
    /// Keeps the given `sentences` of `original`, and the mentions that start in them.
    fn new(original: &Document, sentences: &BTreeSet<usize>) -> Self {
        let word_ranges: Vec<_> = sentences
            .iter()
            .filter_map(|&index| original.words.get_sentence(index))
            .collect();
        let relocate_mention = |mention: &Mention| {
            let span = &mention.word_span;
            let index = word_ranges
                .iter()
                .position(|range| range.contains(&span.start))?;
            let sentence = &word_ranges[index];
            let new_sentence_start: usize = word_ranges[..index]
                .iter()
                .map(ExactSizeIterator::len)
                .sum();
            let relocate_word = |word_index| new_sentence_start + word_index - sentence.start;
            Some(Mention {
                word_span: relocate_word(span.start)..relocate_word(span.end.min(sentence.end)),
                ..mention.clone()
            })
        };
        let mut entities = Vec::new();
        let mut original_entities = Vec::new();
        for (index, entity) in original.entities.iter().enumerate() {
            let mentions: Vec<_> = entity
                .mentions
                .iter()
                .filter_map(relocate_mention)
                .collect();
            if !mentions.is_empty() {
                entities.push(Entity { mentions });
                original_entities.push(index);
            }
        }
        let sentence_words = word_ranges
            .iter()
            .map(|range| range.clone().map(|index| original.words.get(index)));
        let document = Document {
            title: original.title.clone(),
            words: Words::from_sentences(sentence_words),
            entities,
            labels: None,
        };
        Self {
            document,
            original_entities,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::create_entity;

    #[test]
    fn only_the_top_classes_are_scored() {
        const MISSING: f32 = f32::NEG_INFINITY;
        let get_scores = |margins: &[f32]| keep_top_scores(margins).collect::<Vec<_>>();
        assert_eq!(
            get_scores(&[2.0, -1.0, -5.0, -3.0, -4.0]),
            [2.0, -1.0, MISSING, -3.0, MISSING]
        );
        assert_eq!(
            get_scores(&[2.0, 3.0, 5.0, 1.0, 4.0]),
            [1.0, 2.0, 4.0, MISSING, 3.0]
        );
        assert_eq!(get_scores(&[-2.0]), [-2.0]);
    }

    #[test]
    fn a_pseudo_document_has_the_evidence_and_both_entities() {
        let document = Document {
            title: String::new(),
            words: Words::from_sentences([["a", "b"], ["c", "d"], ["e", "f"], ["g", "h"]]),
            entities: vec![
                create_entity(&[0]),
                create_entity(&[7, 3]),
                create_entity(&[5]),
            ],
            labels: None,
        };
        let evidence = PairEvidence::from([([1, 2], vec![2])]);
        let sentences = BTreeSet::from([1, 2]);
        assert_eq!(
            collect_sentence_sets(&document, &evidence),
            [sentences.clone()].into()
        );

        let pseudo_document = PseudoDocument::new(&document, &sentences);
        assert!(
            pseudo_document
                .document
                .words
                .iter()
                .eq(["c", "d", "e", "f"])
        );
        assert_eq!(
            pseudo_document.document.entities,
            [create_entity(&[1]), create_entity(&[3])]
        );
        assert_eq!(pseudo_document.original_entities, [1, 2]);
    }
}
