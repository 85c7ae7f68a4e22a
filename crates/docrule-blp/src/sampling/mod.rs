//! Monte Carlo estimation of marginals, on blocks of 512 worlds that are evaluated bit-parallel.

mod cross_entropy;
mod forward;
mod importance;
mod lookahead;
mod rejection;
mod sample_search;
mod task;

pub(crate) use task::SamplingTask;

use crate::{answer::Marginal, observation::EvidenceError};

/// Estimates the marginal of each target of `task.network`.
///
/// It uses rejection sampling if the budget allows enough accepted samples. Otherwise it uses
/// whichever of rejection and importance sampling has the larger effective sample size.
pub(crate) fn estimate_marginals(task: &SamplingTask) -> Result<Vec<Marginal>, EvidenceError> {
    let pilot = rejection::run_pilot(task);
    if pilot.expected_sample_count < task.compute_required_sample_count()
        && !task.network.evidence.is_empty()
        && let Some(statistics) = importance::run_importance_sampling(task)?
        && statistics.compute_effective_sample_size() > pilot.expected_sample_count
    {
        return Ok(statistics.compute_marginals(task));
    }
    rejection::run_rejection_sampling(task, pilot.block_count)
        .ok_or_else(|| EvidenceError::NotSatisfied(task.network.evidence.clone()))
}
