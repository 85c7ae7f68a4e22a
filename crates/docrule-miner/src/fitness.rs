//! The beta fitness of a rule.

use statrs::distribution::{Beta, ContinuousCDF, Normal};

/// If both shape parameters exceed this value, the normal approximation is used. statrs truncates
/// its continued fraction for such parameters, which gives errors of up to 1.
const NORMAL_APPROXIMATION_THRESHOLD: f64 = 1e5;

/// Computes the posterior probability that a rule which held in `support` of `total` cases has a
/// success rate above `k`: P(X > k) for X ~ Beta(support + 1, total − support + 1).
///
/// ```
/// use docrule_miner::compute_beta_fitness;
///
/// // Three cases out of three are weaker evidence than 95 out of 100.
/// assert!(compute_beta_fitness(3, 3, 0.9) < 0.35);
/// assert!(compute_beta_fitness(95, 100, 0.9) > 0.94);
/// ```
pub fn compute_beta_fitness(support: u64, total: u64, k: f64) -> f64 {
    let alpha = support as f64 + 1.0;
    let beta = total.saturating_sub(support) as f64 + 1.0;
    let tail_probability = if alpha.min(beta) > NORMAL_APPROXIMATION_THRESHOLD {
        let mean = alpha / (alpha + beta);
        let variance = alpha * beta / ((alpha + beta).powi(2) * (alpha + beta + 1.0));
        Normal::new(mean, variance.sqrt())
            .expect("the variance is positive")
            .sf(k)
    } else {
        Beta::new(alpha, beta)
            .expect("both shape parameters are at least 1")
            .sf(k)
    };
    tail_probability.clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::compute_beta_fitness;

    #[test]
    fn fitness_matches_closed_forms() {
        assert!((compute_beta_fitness(21, 21, 0.9) - (1.0 - 0.9f64.powi(22))).abs() < 1e-12);
        assert!((compute_beta_fitness(0, 7, 0.25) - 0.75f64.powi(8)).abs() < 1e-12);
        assert_eq!(compute_beta_fitness(1, 2, 0.0), 1.0);
        assert_eq!(compute_beta_fitness(1, 2, 1.0), 0.0);
    }

    #[test]
    fn fitness_is_accurate_for_large_counts() {
        assert!((compute_beta_fitness(50_000_000, 100_000_000, 0.5) - 0.5).abs() < 1e-9);
        // `k` has the same z-score on both sides of `NORMAL_APPROXIMATION_THRESHOLD`.
        let compute_tail = |support: u64| {
            let k = 0.5 + 0.1 / (8.0 * support as f64).sqrt();
            compute_beta_fitness(support, 2 * support, k)
        };
        assert!((compute_tail(99_000) - compute_tail(101_000)).abs() < 1e-5);
    }
}
