//! Evidence scores, as DocRED's official evaluation script defines them.

use crate::{
    gold::{FactIds, GoldIndex},
    metrics::PrecisionRecallF1,
};

/// The numbers of predicted and of correct `(fact, evidence sentence)` pairs.
#[derive(Debug, Clone, Default)]
pub(crate) struct EvidenceCounts {
    predicted_count: usize,
    correct_count: usize,
}

impl EvidenceCounts {
    /// Counts the distinct `sentence_indices` predicted for `fact`. Call it once per fact.
    pub fn add_evidence(&mut self, gold: &GoldIndex, fact: FactIds, sentence_indices: &[usize]) {
        let mut sentence_indices = sentence_indices.to_vec();
        sentence_indices.sort_unstable();
        sentence_indices.dedup();
        self.predicted_count += sentence_indices.len();
        self.correct_count += sentence_indices
            .into_iter()
            .filter_map(|index| u32::try_from(index).ok())
            .filter(|&index| gold.evidence.binary_search(&(fact, index)).is_ok())
            .count();
    }

    /// Returns the evidence scores, or `None` if the predictions or `gold` have no evidence.
    pub fn compute_scores(&self, gold: &GoldIndex) -> Option<PrecisionRecallF1> {
        let gold_count = gold.evidence.len();
        (self.predicted_count > 0 && gold_count > 0).then(|| {
            PrecisionRecallF1::from_counts(self.correct_count, self.predicted_count, gold_count)
        })
    }
}
