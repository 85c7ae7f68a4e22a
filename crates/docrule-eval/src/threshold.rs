//! The search for the score threshold that maximizes micro-averaged F1.

/// The score of a candidate fact, with its gold label.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LabelledScore {
    /// The candidate is accepted if this score is above the threshold.
    pub score: f32,
    /// Whether the candidate is a gold fact.
    pub is_gold: bool,
    /// The number of candidates that this entry represents, all with this score and label.
    pub count: u32,
}

impl LabelledScore {
    /// Creates the entry of a single candidate.
    pub fn new(score: f32, is_gold: bool) -> Self {
        Self {
            score,
            is_gold,
            count: 1,
        }
    }
}

/// Where the threshold lies between the lowest accepted score and the highest rejected score.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ThresholdPlacement {
    /// The threshold is the midpoint, but at most 1 above the highest rejected score, so that it
    /// stays finite next to an infinite accepted score. Any two unequal scores can be separated.
    ///
    /// If every candidate is accepted, the rejected score is taken to be 1 below the minimum of 0
    /// and the lowest score. If no threshold gives a positive F1, the threshold is 0.
    ClampedMidpoint,
    /// The threshold is the midpoint of two scores that differ by more than `min_gap`.
    ///
    /// If every candidate is accepted, the rejected score is taken to be 2 below the lowest score.
    /// If no threshold gives a positive F1, the threshold is 1 above the highest score, or 0 if
    /// there is no candidate.
    Midpoint {
        /// Scores that differ by this much or less are never separated. It protects a threshold
        /// from the rounding errors of later arithmetic on the scores.
        min_gap: f32,
    },
}

/// The result of [`find_best_threshold`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BestThreshold {
    /// Candidates whose score is above this value are accepted.
    pub threshold: f32,
    /// The F1 of the accepted candidates, from 0 to 1.
    pub f1: f64,
}

/// Finds the threshold on `candidates` that maximizes micro-averaged F1.
///
/// `gold_count` is the number of all gold facts, including those that are not among `candidates`.
/// Equal scores are never separated. Of several thresholds with the same F1, the highest is chosen.
///
/// ```
/// use docrule_eval::{LabelledScore, ThresholdPlacement, find_best_threshold};
///
/// let candidates = vec![LabelledScore::new(2.0, true), LabelledScore::new(1.0, false)];
/// let best = find_best_threshold(candidates, 1, ThresholdPlacement::ClampedMidpoint);
/// assert_eq!(best.threshold, 1.5);
/// assert_eq!(best.f1, 1.0);
/// ```
pub fn find_best_threshold(
    mut candidates: Vec<LabelledScore>,
    gold_count: usize,
    placement: ThresholdPlacement,
) -> BestThreshold {
    candidates.sort_unstable_by(|left, right| right.score.total_cmp(&left.score));
    let max_score = candidates.first().map(|candidate| candidate.score);
    let mut best = BestThreshold {
        threshold: placement.get_fallback_threshold(max_score),
        f1: 0.0,
    };
    let mut accepted_count = 0_u64;
    let mut correct_count = 0_u64;
    for (index, candidate) in candidates.iter().enumerate() {
        accepted_count += u64::from(candidate.count);
        if candidate.is_gold {
            correct_count += u64::from(candidate.count);
        }
        let f1 = 2.0 * correct_count as f64 / (accepted_count + gold_count as u64) as f64;
        let next_score = candidates.get(index + 1).map(|next| next.score);
        if f1 > best.f1
            && let Some(threshold) = placement.compute_threshold(candidate.score, next_score)
        {
            best = BestThreshold { threshold, f1 };
        }
    }
    best
}

impl ThresholdPlacement {
    /// Returns the threshold for the case that none gives a positive F1.
    fn get_fallback_threshold(self, max_score: Option<f32>) -> f32 {
        match self {
            Self::ClampedMidpoint => 0.0,
            Self::Midpoint { .. } => max_score.map_or(0.0, |score| score + 1.0),
        }
    }

    /// Returns the threshold between two adjacent scores, or `None` if they cannot be separated.
    /// `rejected_score` is `None` if every candidate is accepted.
    fn compute_threshold(self, accepted_score: f32, rejected_score: Option<f32>) -> Option<f32> {
        match self {
            Self::ClampedMidpoint if rejected_score == Some(accepted_score) => None,
            Self::ClampedMidpoint => {
                let rejected_score = rejected_score.unwrap_or(accepted_score.min(0.0) - 1.0);
                Some(rejected_score + (accepted_score - rejected_score).min(2.0) / 2.0)
            }
            Self::Midpoint { min_gap } => {
                let rejected_score = rejected_score.unwrap_or(accepted_score - 2.0);
                let is_separable = accepted_score - rejected_score > min_gap;
                is_separable.then(|| accepted_score.midpoint(rejected_score))
            }
        }
    }
}
