//! The measured precision of each rule on assessed responses, and its file format.

use std::{collections::BTreeMap, path::Path};

use docrule_data::{parse_json, read_text, write_atomically};
use docrule_miner::compute_beta_fitness;
use serde::{Deserialize, Serialize};

use crate::{error::Error, inference::Inference, response::round_confidence};

const FORMAT_VERSION: u32 = 1;
/// The posterior probability with which a rule's precision must exceed the threshold.
const MIN_POSTERIOR_PROBABILITY: f64 = 0.9;
/// The minimum confidence of an inference whose rule was never assessed.
const MIN_UNASSESSED_CONFIDENCE: f64 = 0.5;

/// The number of correct and of all fills that each rule added. The default has no rules.
///
/// A weight that is mined from a knowledge graph estimates how often a rule holds for true facts.
/// These counts estimate how often it adds a correct answer to a system's response, which is far
/// less often.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuleWeights {
    #[serde(rename = "format")]
    format_version: u32,
    /// Half of the mean F1 of the responses. Adding fills with a higher precision raises F1.
    pub threshold: f64,
    /// The counts of each rule, keyed by [`Inference::rule`].
    #[serde(rename = "rules")]
    pub counts_by_rule: BTreeMap<String, RuleCounts>,
}

/// The counts of the fills that one rule added to assessed responses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCounts {
    /// The number of fills that were a correct answer that the response lacked.
    #[serde(rename = "right")]
    pub correct_count: u64,
    /// The number of all fills.
    #[serde(rename = "tried")]
    pub total_count: u64,
}

impl Default for RuleWeights {
    fn default() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            threshold: 0.0,
            counts_by_rule: BTreeMap::new(),
        }
    }
}

impl RuleWeights {
    /// Returns whether the cautious policy uses a rule with `counts`. It does if the rule's
    /// precision exceeds [`threshold`](Self::threshold) with a beta posterior probability above
    /// 0.9.
    pub fn is_trusted(&self, counts: RuleCounts) -> bool {
        counts.correct_count > 0
            && compute_beta_fitness(counts.correct_count, counts.total_count, self.threshold)
                > MIN_POSTERIOR_PROBABILITY
    }

    /// Returns the confidence with which to add `inference`, or `None` to skip it. For an assessed
    /// rule it is the rule's precision with Laplace smoothing.
    pub(crate) fn calibrate_confidence(&self, inference: &Inference) -> Option<f64> {
        let Some(&counts) = self.counts_by_rule.get(&inference.rule) else {
            let confidence = inference.fill.confidence;
            return (confidence >= MIN_UNASSESSED_CONFIDENCE).then_some(confidence);
        };
        let precision = (counts.correct_count as f64 + 1.0) / (counts.total_count as f64 + 2.0);
        self.is_trusted(counts).then(|| round_confidence(precision))
    }

    /// Reads a JSON file that [`write`](Self::write) wrote.
    ///
    /// # Errors
    /// Returns [`Error::Data`] if `path` cannot be read. Returns [`Error::InvalidFile`] if the JSON
    /// is malformed, has another format version, or has a value that is out of range.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let weights: Self = parse_json(&read_text(path)?).map_err(|error| {
            Error::invalid_file(path, format!("not a file of weights: {error}"))
        })?;
        weights
            .validate_values()
            .map_err(|message| Error::invalid_file(path, message))?;
        Ok(weights)
    }

    fn validate_values(&self) -> Result<(), String> {
        if self.format_version != FORMAT_VERSION {
            return Err(format!(
                "has format {}, and this docrule reads {FORMAT_VERSION}",
                self.format_version
            ));
        }
        if !(0.0..=1.0).contains(&self.threshold) {
            return Err(format!(
                "the threshold {} is not from 0 to 1",
                self.threshold
            ));
        }
        for (rule, counts) in &self.counts_by_rule {
            if counts.correct_count > counts.total_count {
                return Err(format!(
                    "for `{rule}`, \"right\" is {}, which exceeds \"tried\", {}",
                    counts.correct_count, counts.total_count
                ));
            }
        }
        Ok(())
    }

    /// Writes the weights to `path` as JSON, atomically.
    ///
    /// # Errors
    /// Returns [`Error::Data`] if `path` cannot be written.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        Ok(write_atomically(path, |writer| {
            serde_json::to_writer_pretty(&mut *writer, self)?;
            writeln!(writer)
        })?)
    }
}
