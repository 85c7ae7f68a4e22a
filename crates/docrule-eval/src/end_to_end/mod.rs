//! Scores extractions from raw text, in which the mentions and entities are predictions too.

mod annotations;
mod scores;

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use docrule_data::{Document, Extraction, UndirectedRelations};
use rustc_hash::{FxHashMap, FxHashSet};

use self::annotations::{Annotations, iter_non_whitespace_chars};
pub use self::scores::EndToEndScores;
use crate::{
    error::Error,
    metrics::{PrecisionRecallF1, compute_ratio},
    scorer::Scorer,
};

/// Scores a stream of extractions against a labelled corpus.
pub struct EndToEndScorer<'a> {
    documents_by_title: FxHashMap<&'a str, &'a Document>,
    /// The titles of the gold documents that have been scored.
    scored_titles: FxHashSet<&'a str>,
    undirected_relations: UndirectedRelations,
    gold: AnnotationCounts,
    predicted: AnnotationCounts,
    correct: AnnotationCounts,
    correct_strict_fact_count: usize,
    correct_typed_mention_count: usize,
    /// The sum of the B³ precision of each correct mention.
    b_cubed_precision_sum: f64,
    /// The sum of the B³ recall of each correct mention.
    b_cubed_recall_sum: f64,
}

#[derive(Default)]
struct AnnotationCounts {
    fact_count: usize,
    mention_count: usize,
    entity_count: usize,
}

/// The indices of a predicted entity and a gold entity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EntityPair {
    predicted: usize,
    gold: usize,
}

/// The number of mentions that each pair of entities has in common. It is ordered, so that sums of
/// floats and ties in matching are deterministic.
type OverlapCounts = BTreeMap<EntityPair, usize>;

impl<'a> EndToEndScorer<'a> {
    /// Creates a scorer for the `gold` documents.
    ///
    /// # Errors
    /// Fails as [`Scorer::new`] does.
    pub fn new(gold: &'a [Document]) -> Result<Self, Error> {
        let undirected_relations = Scorer::new(gold)?.get_undirected_relations();
        let mut gold_counts = AnnotationCounts::default();
        for document in gold {
            gold_counts
                .add_annotations(&Annotations::from_document(document, undirected_relations));
        }
        Ok(Self {
            documents_by_title: gold
                .iter()
                .map(|document| (document.title.as_str(), document))
                .collect(),
            scored_titles: FxHashSet::default(),
            undirected_relations,
            gold: gold_counts,
            predicted: AnnotationCounts::default(),
            correct: AnnotationCounts::default(),
            correct_strict_fact_count: 0,
            correct_typed_mention_count: 0,
            b_cubed_precision_sum: 0.0,
            b_cubed_recall_sum: 0.0,
        })
    }

    /// Scores `extraction`, whose id must be a gold title, or a path whose file stem is one.
    ///
    /// # Errors
    /// Fails if no gold document has that title, if that document was already scored, or if the
    /// two texts differ in more than whitespace.
    pub fn add_extraction(&mut self, extraction: &Extraction) -> Result<(), Error> {
        let id = extraction.id.as_str();
        let title = Path::new(id)
            .file_stem()
            .and_then(|stem| stem.to_str())
            .filter(|_| !self.documents_by_title.contains_key(id))
            .unwrap_or(id);
        let gold = self.match_gold_document(title, iter_non_whitespace_chars(&extraction.text))?;
        let predicted = Annotations::from_extraction(extraction, self.undirected_relations);
        self.accumulate_counts(&gold, &predicted);
        Ok(())
    }

    /// Scores a document whose entities and labels are predictions.
    ///
    /// # Errors
    /// Fails as [`EndToEndScorer::add_extraction`] does.
    pub fn add_document(&mut self, predicted: &Document) -> Result<(), Error> {
        let gold = self.match_gold_document(&predicted.title, iter_document_chars(predicted))?;
        let predicted = Annotations::from_document(predicted, self.undirected_relations);
        self.accumulate_counts(&gold, &predicted);
        Ok(())
    }

    /// Computes the scores of the extractions added so far.
    pub fn compute_scores(&self) -> EndToEndScores {
        let Self {
            gold,
            predicted,
            correct,
            ..
        } = self;
        let score_facts = |correct_count| {
            PrecisionRecallF1::from_counts(correct_count, predicted.fact_count, gold.fact_count)
        };
        let score_mentions = |correct_count| {
            PrecisionRecallF1::from_counts(
                correct_count,
                predicted.mention_count,
                gold.mention_count,
            )
        };
        let b_cubed_divisor = correct.mention_count.max(1) as f64;
        EndToEndScores {
            facts: score_facts(correct.fact_count),
            strict_facts: score_facts(self.correct_strict_fact_count),
            mentions: score_mentions(correct.mention_count),
            typed_mentions: score_mentions(self.correct_typed_mention_count),
            coreference: PrecisionRecallF1::new(
                self.b_cubed_precision_sum / b_cubed_divisor,
                self.b_cubed_recall_sum / b_cubed_divisor,
            ),
            entities: PrecisionRecallF1::from_counts(
                correct.entity_count,
                predicted.entity_count,
                gold.entity_count,
            ),
            document_count: self.documents_by_title.len(),
            extracted_document_count: self.scored_titles.len(),
        }
    }

    /// Returns the annotations of the gold document `title`, and marks it as scored. `characters`
    /// are the non-whitespace characters of the predicted text.
    fn match_gold_document(
        &mut self,
        title: &str,
        characters: impl Iterator<Item = char>,
    ) -> Result<Annotations<'a>, Error> {
        let cause = match self.documents_by_title.get(title) {
            None => "no gold document has that title",
            Some(_) if self.scored_titles.contains(title) => "it occurs twice",
            Some(document) if !iter_document_chars(document).eq(characters) => {
                "its text differs from the gold document's in more than whitespace"
            }
            Some(&document) => {
                self.scored_titles.insert(&document.title);
                return Ok(Annotations::from_document(
                    document,
                    self.undirected_relations,
                ));
            }
        };
        let id = title.to_owned();
        Err(Error::Extraction { id, cause })
    }

    /// Adds the predicted and the correct mentions, entities and facts of one document.
    fn accumulate_counts(&mut self, gold: &Annotations, predicted: &Annotations) {
        self.predicted.add_annotations(predicted);
        let gold_entities_by_mention = gold.index_entities_by_mention();
        // A mention of several entities counts for each of them in `overlaps`, which determines the
        // matching. Everywhere else it counts only for the first of them.
        let mut overlaps = OverlapCounts::new();
        let mut first_overlaps = OverlapCounts::new();
        for (span, predicted_indices) in predicted.index_entities_by_mention() {
            let Some(gold_indices) = gold_entities_by_mention.get(&span) else {
                continue;
            };
            for &predicted in &predicted_indices {
                for &gold in gold_indices {
                    *overlaps.entry(EntityPair { predicted, gold }).or_default() += 1;
                }
            }
            let first_pair = EntityPair {
                predicted: predicted_indices[0],
                gold: gold_indices[0],
            };
            *first_overlaps.entry(first_pair).or_default() += 1;
            let predicted_type = predicted.entities[first_pair.predicted].entity_type;
            let gold_type = gold.entities[first_pair.gold].entity_type;
            self.correct.mention_count += 1;
            self.correct_typed_mention_count += usize::from(predicted_type == gold_type);
        }
        self.b_cubed_precision_sum +=
            sum_b_cubed(&first_overlaps, predicted.entities.len(), |pair| {
                pair.predicted
            });
        self.b_cubed_recall_sum +=
            sum_b_cubed(&first_overlaps, gold.entities.len(), |pair| pair.gold);

        let get_predicted_mentions =
            |pair: &EntityPair| &predicted.entities[pair.predicted].mentions;
        let get_gold_mentions = |pair: &EntityPair| &gold.entities[pair.gold].mentions;
        let mut pairs = Vec::from_iter(overlaps.keys().copied());
        // Of pairs with equal overlap, the one with the fewest mentions in total is matched first.
        pairs.sort_by_key(|pair| {
            let mention_count = get_predicted_mentions(pair).len() + get_gold_mentions(pair).len();
            (Reverse(overlaps[pair]), mention_count)
        });
        self.correct.fact_count += predicted.count_correct_facts(gold, &match_greedily(&pairs));
        pairs.retain(|pair| get_predicted_mentions(pair) == get_gold_mentions(pair));
        let exact_matches = match_greedily(&pairs);
        self.correct_strict_fact_count += predicted.count_correct_facts(gold, &exact_matches);
        self.correct.entity_count += exact_matches.len();
    }
}

impl AnnotationCounts {
    fn add_annotations(&mut self, annotations: &Annotations) {
        self.fact_count += annotations.facts.len();
        self.mention_count += annotations.index_entities_by_mention().len();
        self.entity_count += annotations.entities.len();
    }
}

/// Sums the B³ score of each mention in `overlaps`: the size of its overlap, divided by the size
/// of its cluster. `get_cluster` selects the predicted entity for precision, and the gold entity
/// for recall.
fn sum_b_cubed(
    overlaps: &OverlapCounts,
    cluster_count: usize,
    get_cluster: impl Fn(&EntityPair) -> usize,
) -> f64 {
    let mut cluster_sizes = vec![0; cluster_count];
    for (pair, overlap) in overlaps {
        cluster_sizes[get_cluster(pair)] += overlap;
    }
    overlaps
        .iter()
        .map(|(pair, overlap)| compute_ratio(overlap * overlap, cluster_sizes[get_cluster(pair)]))
        .sum()
}

/// Builds a one-to-one map from predicted to gold entity indices. It takes `pairs` in order, and
/// skips each pair of which an entity is already matched.
fn match_greedily(pairs: &[EntityPair]) -> FxHashMap<usize, usize> {
    let mut gold_indices = FxHashMap::default();
    let mut matched_gold_indices = FxHashSet::default();
    for &EntityPair { predicted, gold } in pairs {
        if !gold_indices.contains_key(&predicted) && matched_gold_indices.insert(gold) {
            gold_indices.insert(predicted, gold);
        }
    }
    gold_indices
}

/// Iterates over the non-whitespace characters of the words of `document`.
fn iter_document_chars(document: &Document) -> impl Iterator<Item = char> {
    document.words.iter().flat_map(iter_non_whitespace_chars)
}
