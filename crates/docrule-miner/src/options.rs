//! The choice of learner, and its thresholds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The algorithm that finds and selects rules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Learner {
    /// Keeps a rule whose [fitness](crate::compute_beta_fitness) is above `eta` (Liu et al., 2023).
    #[default]
    Beta,
    /// Keeps a rule whose confidence is at least `min_confidence`, however small its sample is.
    Confidence,
    /// Finds rules in batches of facts, with frequent relations in the body and a rarer one in the
    /// head (Bentor et al., 2013).
    Online,
}

/// The options of the miner. The defaults are those that Liu et al. (2023) use for DWIE.
///
/// It displays the options that are in effect, on one line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The algorithm that finds and selects rules.
    pub learner: Learner,
    /// The maximum number of atoms in a body.
    pub max_length: usize,
    /// The reference success rate: a rule's fitness is the probability that its rate exceeds `k`.
    pub k: f64,
    /// The beta learner keeps a rule whose fitness is above this threshold.
    pub eta: f64,
    /// Whether each rule is restricted to one pair of head and tail entity types.
    pub typed: bool,
    /// Whether to mine reverse rules too. If it is `None`, only the beta learner mines them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse: Option<bool>,
    /// Whether to mine one-atom rules with constants too, such as
    /// `speaks(A,french) <= in(A,paris)`.
    pub constants: bool,
    /// A rule with constants is kept only if it is among this many top-ranked rules for at least
    /// one fact that it predicts.
    pub constants_depth: usize,
    /// The minimum support. For the online learner, it also applies to the sum of a rule's
    /// supports within the batches.
    pub min_support: u64,
    /// The minimum of `support / total`. If it is `None`, it is `k` for the confidence learner,
    /// and 0 for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_confidence: Option<f64>,
    /// The minimum fraction of the head's facts that a rule must cover.
    pub min_head_coverage: f64,
    /// The minimum open-world weight of a forward rule.
    pub min_open_world: f64,
    /// The number of facts in each batch of the online learner.
    pub batch_size: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            learner: Learner::Beta,
            max_length: 2,
            k: 0.9,
            eta: 0.9,
            typed: false,
            reverse: None,
            constants: false,
            constants_depth: 5,
            min_support: 1,
            min_confidence: None,
            min_head_coverage: 0.0,
            min_open_world: 0.0,
            batch_size: 1000,
        }
    }
}

impl Options {
    /// Checks that each option is in its valid range.
    ///
    /// # Errors
    /// Fails if a threshold is outside the range from 0 to 1, or if a size or count is zero.
    pub fn validate(&self) -> Result<(), Error> {
        validate_fraction("k", self.k)?;
        validate_fraction("eta", self.eta)?;
        validate_fraction("min_confidence", self.resolve_min_confidence())?;
        validate_fraction("min_head_coverage", self.min_head_coverage)?;
        validate_fraction("min_open_world", self.min_open_world)?;
        let counts = [
            ("max_length", self.max_length as u64),
            ("min_support", self.min_support),
            ("constants_depth", self.constants_depth as u64),
            ("batch_size", self.batch_size as u64),
        ];
        match counts.into_iter().find(|&(_, count)| count == 0) {
            Some((name, _)) => Err(Error::ZeroOption(name)),
            None => Ok(()),
        }
    }

    /// Returns the names of the options that differ from their defaults, but have no effect with
    /// the values of the other options.
    pub fn find_unused_options(&self) -> Vec<&'static str> {
        let defaults = Options::default();
        let changes = [
            ("eta", self.eta != defaults.eta),
            ("batch_size", self.batch_size != defaults.batch_size),
            (
                "constants_depth",
                self.constants_depth != defaults.constants_depth,
            ),
        ];
        changes
            .into_iter()
            .filter(|&(name, is_changed)| is_changed && !self.uses_option(name))
            .map(|(name, _)| name)
            .collect()
    }

    /// Returns `reverse`, or the learner's default for it.
    pub(crate) fn resolve_reverse(&self) -> bool {
        self.reverse.unwrap_or(self.learner == Learner::Beta)
    }

    /// Returns `min_confidence`, or the learner's default for it.
    pub(crate) fn resolve_min_confidence(&self) -> f64 {
        self.min_confidence.unwrap_or(match self.learner {
            Learner::Confidence => self.k,
            Learner::Beta | Learner::Online => 0.0,
        })
    }

    /// Serializes the options that are in effect, with the learner's default for each `None`.
    pub(crate) fn to_effective_json(&self) -> serde_json::Map<String, serde_json::Value> {
        let resolved = Options {
            reverse: Some(self.resolve_reverse()),
            min_confidence: Some(self.resolve_min_confidence()),
            ..*self
        };
        let Ok(serde_json::Value::Object(mut options)) = serde_json::to_value(resolved) else {
            unreachable!("`Options` serializes to a JSON object")
        };
        options.retain(|name, _| self.uses_option(name));
        options
    }

    fn uses_option(&self, name: &str) -> bool {
        match name {
            "eta" => self.learner == Learner::Beta,
            "batch_size" => self.learner == Learner::Online,
            "constants_depth" => self.constants,
            _ => true,
        }
    }
}

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let assignments: Vec<String> = self
            .to_effective_json()
            .into_iter()
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        f.write_str(&assignments.join(", "))
    }
}

/// Checks that `value`, of the option `name`, is in the range from 0 to 1.
pub(crate) fn validate_fraction(name: &'static str, value: f64) -> Result<(), Error> {
    if (0.0..=1.0).contains(&value) {
        Ok(())
    } else {
        Err(Error::InvalidFraction { name, value })
    }
}
