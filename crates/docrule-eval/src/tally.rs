//! Accumulates predictions, and computes their scores.

use docrule_data::{Prediction, Vocabulary, is_no_relation};
use rustc_hash::FxHashSet;

use crate::{
    breakdown::Breakdown,
    error::Error,
    evidence::EvidenceCounts,
    gold::FactIds,
    logic,
    metrics::{PrecisionRecallF1, compute_f1, compute_ratio},
    scorer::{IgnDefinition, Scorer},
    scores::Scores,
    slices,
};

/// An accumulator that scores a stream of predictions, in any order. It retains only the ids of
/// the distinct accepted facts. [`Scorer::create_tally`] creates one.
#[derive(Debug, Clone)]
pub struct Tally<'a> {
    scorer: &'a Scorer,
    /// The gold relations with their gold ids, followed by the other predicted relations.
    relations: Vocabulary,
    facts: FxHashSet<FactIds>,
    /// The documents that have an accepted prediction, each identified by its first entity id.
    predicted_documents: FxHashSet<u32>,
    evidence: EvidenceCounts,
    /// The number of added predictions, including rejected and duplicate ones.
    prediction_count: usize,
    unmatched: UnmatchedPredictions,
}

/// The predictions for documents that are not in the gold corpus.
#[derive(Debug, Clone, Default)]
struct UnmatchedPredictions {
    prediction_count: usize,
    titles: Vocabulary,
    accepted_facts: FxHashSet<UnmatchedFact>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct UnmatchedFact {
    title_id: u32,
    relation_id: u32,
    head: usize,
    tail: usize,
}

impl Scorer {
    /// Scores the accepted `predictions`. A duplicate counts once, and an empty list scores 0.
    ///
    /// # Errors
    /// Fails as [`Tally::add_prediction`] and [`Tally::compute_scores`] do.
    pub fn score(&self, predictions: &[Prediction]) -> Result<Scores, Error> {
        let mut tally = self.create_tally();
        for prediction in predictions {
            tally.add_prediction(prediction)?;
        }
        tally.compute_scores()
    }

    /// Creates an empty accumulator for a stream of predictions. It can also compute scores by
    /// relation and by slice.
    pub fn create_tally(&self) -> Tally<'_> {
        Tally {
            scorer: self,
            relations: self.gold.relations.clone(),
            facts: FxHashSet::default(),
            predicted_documents: FxHashSet::default(),
            evidence: EvidenceCounts::default(),
            prediction_count: 0,
            unmatched: UnmatchedPredictions::default(),
        }
    }
}

impl Tally<'_> {
    /// Counts `prediction` if it is accepted and its relation is not a null label such as `NA`.
    /// A duplicate counts once, with the evidence of its first occurrence.
    ///
    /// # Errors
    /// Fails if an entity index is out of range for the gold document with the prediction's title.
    pub fn add_prediction(&mut self, prediction: &Prediction) -> Result<(), Error> {
        let gold = &self.scorer.gold;
        let is_accepted = prediction.accepted && !is_no_relation(&prediction.relation);
        self.prediction_count += 1;
        let Some(entity_range) = gold.entity_ranges.get(prediction.title.as_str()) else {
            self.unmatched.prediction_count += 1;
            let title_id = self.unmatched.titles.intern(&prediction.title);
            if is_accepted {
                self.unmatched.accepted_facts.insert(UnmatchedFact {
                    title_id,
                    relation_id: self.relations.intern(&prediction.relation),
                    head: prediction.head,
                    tail: prediction.tail,
                });
            }
            return Ok(());
        };
        let max_index = prediction.head.max(prediction.tail);
        if max_index >= entity_range.len() {
            return Err(Error::EntityOutOfRange {
                prediction_number: self.prediction_count,
                title: prediction.title.clone(),
                index: max_index,
                entity_count: entity_range.len(),
            });
        }
        if is_accepted {
            let fact = [
                entity_range.start + prediction.head as u32,
                self.relations.intern(&prediction.relation),
                entity_range.start + prediction.tail as u32,
            ];
            let fact = gold.canonicalize_fact(fact, &self.relations);
            self.predicted_documents.insert(entity_range.start);
            if self.facts.insert(fact)
                && let Some(sentence_indices) = &prediction.evidence
            {
                self.evidence.add_evidence(gold, fact, sentence_indices);
            }
        }
        Ok(())
    }

    /// Computes the scores of the predictions added so far. Without predictions, they are 0.
    ///
    /// # Errors
    /// Fails if a prediction has a title that is not in the gold corpus, unless
    /// [`Scorer::with_unknown_titles_allowed`] permits that.
    pub fn compute_scores(&self) -> Result<Scores, Error> {
        self.validate_titles()?;
        let Scorer { gold, rules, .. } = self.scorer;
        let mut correct_count = 0;
        let mut correct_in_train_count = 0;
        for &is_in_train in self.facts.iter().filter_map(|fact| gold.facts.get(fact)) {
            correct_count += 1;
            correct_in_train_count += usize::from(is_in_train);
        }
        let predicted_count = self.facts.len() + self.unmatched.accepted_facts.len();
        let gold_count = gold.facts.len();
        let overall = PrecisionRecallF1::from_counts(correct_count, predicted_count, gold_count);

        let novel_correct_count = correct_count - correct_in_train_count;
        let compute_ign_f1 = || match self.scorer.ign_definition {
            IgnDefinition::Docred => {
                let novel_predicted_count = predicted_count - correct_in_train_count;
                let precision = compute_ratio(novel_correct_count, novel_predicted_count);
                compute_f1(precision, overall.recall)
            }
            IgnDefinition::Logire => {
                let novel_gold_facts = gold.facts.values().filter(|&&is_in_train| !is_in_train);
                let recall = compute_ratio(novel_correct_count, novel_gold_facts.count());
                compute_f1(overall.precision, recall)
            }
        };

        let predicted_facts = self.facts.iter().copied();
        let rates =
            logic::compute_satisfaction_rates(rules, &self.relations, predicted_facts, gold);
        let evidence = self.evidence.compute_scores(gold);
        let unknown_relation_count = self
            .facts
            .iter()
            .filter(|&&[_, relation_id, _]| relation_id as usize >= gold.relations.len())
            .count();
        Ok(Scores {
            precision: overall.precision,
            recall: overall.recall,
            f1: overall.f1,
            ign_f1: self.scorer.has_train.then(compute_ign_f1),
            logic: (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64),
            evidence_precision: evidence.map(|scores| scores.precision),
            evidence_recall: evidence.map(|scores| scores.recall),
            evidence_f1: evidence.map(|scores| scores.f1),
            predicted_count,
            correct_count,
            gold_count,
            documents: gold.entity_ranges.len(),
            predicted_document_count: self.predicted_documents.len(),
            unknown_relation_count,
            fired_rule_count: rates.len(),
            skipped_rule_count: rules
                .iter()
                .filter(|rule| !logic::is_scorable(rule))
                .count(),
        })
    }

    /// Computes the scores of each relation and slice. `frequent_relations` defines the `frequent`
    /// slice, and is usually the result of [`Scorer::find_frequent_relations`].
    ///
    /// # Errors
    /// Fails as [`Tally::compute_scores`] does.
    pub fn compute_breakdown(&self, frequent_relations: &[String]) -> Result<Breakdown, Error> {
        self.validate_titles()?;
        let unmatched_facts = self.unmatched.accepted_facts.iter();
        Ok(slices::compute_breakdown(
            &self.scorer.gold,
            &self.relations,
            &self.facts,
            unmatched_facts.map(|fact| fact.relation_id),
            frequent_relations,
        ))
    }

    fn validate_titles(&self) -> Result<(), Error> {
        let unknown_count = self.unmatched.prediction_count;
        let is_allowed = self.scorer.allow_unknown_titles && unknown_count < self.prediction_count;
        if unknown_count > 0 && !is_allowed {
            return Err(Error::UnknownTitles {
                unknown_count,
                prediction_count: self.prediction_count,
                example: self.unmatched.titles.get_name(0).to_owned(),
            });
        }
        Ok(())
    }
}
