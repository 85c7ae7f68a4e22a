//! Schedules jobs of very uneven size on threads that each keep large scratch buffers.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

/// Calls `run_worker` once per thread, and returns the result of each call.
///
/// Each worker gets an iterator that takes job indices from the shared queue `0..job_count`.
/// Rayon's `fold` would instead allocate new scratch buffers, as large as the graph, at each split.
pub(crate) fn run_parallel_jobs<T: Send>(
    job_count: usize,
    run_worker: impl Fn(&mut dyn Iterator<Item = usize>) -> T + Sync,
) -> Vec<T> {
    let next_job_index = AtomicUsize::new(0);
    let take_job = || {
        let job_index = next_job_index.fetch_add(1, Ordering::Relaxed);
        (job_index < job_count).then_some(job_index)
    };
    let thread_count = rayon::current_num_threads().min(job_count);
    (0..thread_count)
        .into_par_iter()
        .map(|_| run_worker(&mut std::iter::from_fn(take_job)))
        .collect()
}
