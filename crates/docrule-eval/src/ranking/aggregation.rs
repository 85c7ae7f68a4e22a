//! Combines the scores of the rules that predict one entity.

use std::fmt;

use serde::{Serialize, Serializer};

/// The function that combines the scores of the rules that predict one entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregation {
    /// The highest score. Ties are broken by the next highest, and so on for up to
    /// [`Aggregation::MAX_RULE_COUNT`] rules.
    Max,
    /// The probability that at least one rule is correct, assuming that rules are independent.
    NoisyOr,
    /// The noisy-or of the given number of highest scores, at most
    /// [`Aggregation::MAX_RULE_COUNT`]. Mined rules are highly correlated, and the limit prevents
    /// many weak rules from outweighing a strong one.
    NoisyOrOfBest(usize),
}

/// The highest rule scores of an entity, in descending order and padded with zeros.
type TopScores = [f32; Aggregation::MAX_RULE_COUNT];

/// The score of one rule.
#[derive(Clone, Copy)]
pub(super) struct RuleScore {
    score: f32,
    /// The value −ln(1 − score) in fixed point, so that sums are associative and preserve ties.
    log_score: u64,
}

/// Accumulates the scores of the rules that predict one entity.
#[derive(Clone, Copy, Default)]
pub(super) struct ScoreAccumulator {
    top_scores: TopScores,
    log_score_sum: u64,
}

impl Aggregation {
    /// The number of highest rule scores that are stored for each entity.
    pub const MAX_RULE_COUNT: usize = 10;

    /// The aggregations to compare on validation triples.
    pub const CANDIDATES: [Aggregation; 7] = [
        Aggregation::Max,
        Aggregation::NoisyOrOfBest(2),
        Aggregation::NoisyOrOfBest(3),
        Aggregation::NoisyOrOfBest(5),
        Aggregation::NoisyOrOfBest(7),
        Aggregation::NoisyOrOfBest(10),
        Aggregation::NoisyOr,
    ];

    /// Returns a key that is greater for an entity which this aggregation ranks higher.
    pub(super) fn compute_sort_key(self, scores: &ScoreAccumulator) -> (f64, TopScores) {
        match self {
            Aggregation::Max => (0.0, scores.top_scores),
            Aggregation::NoisyOr => (scores.log_score_sum as f64, TopScores::default()),
            Aggregation::NoisyOrOfBest(rule_count) => {
                let failure_probability: f64 = scores
                    .top_scores
                    .iter()
                    .take(rule_count)
                    .map(|&score| 1.0 - f64::from(score))
                    .product();
                (-failure_probability, TopScores::default())
            }
        }
    }
}

impl RuleScore {
    pub fn new(score: f64) -> Self {
        // A score of 1 has an infinite logarithm, for which the cast saturates.
        Self {
            score: score as f32,
            log_score: (-(-score).ln_1p() * f64::from(u32::MAX)) as u64,
        }
    }
}

impl ScoreAccumulator {
    #[inline]
    pub fn add_score(&mut self, rule_score: RuleScore) {
        self.log_score_sum = self.log_score_sum.saturating_add(rule_score.log_score);
        if rule_score.score > self.top_scores[Aggregation::MAX_RULE_COUNT - 1] {
            // This is a branchless insertion into the sorted array.
            let mut pending_score = rule_score.score;
            for top_score in &mut self.top_scores {
                (*top_score, pending_score) = if pending_score > *top_score {
                    (pending_score, *top_score)
                } else {
                    (*top_score, pending_score)
                };
            }
        }
    }
}

impl fmt::Display for Aggregation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Aggregation::Max => f.pad("max"),
            Aggregation::NoisyOr => f.pad("noisy-or"),
            Aggregation::NoisyOrOfBest(count) => f.pad(&format!("noisy-or of the best {count}")),
        }
    }
}

impl Serialize for Aggregation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
