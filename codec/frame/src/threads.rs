//! Work that may be spread over threads. Without the `rayon` feature it never is.

#[cfg(feature = "rayon")]
use rayon::prelude::*;

/// How many threads share the work, given the `parallel` option.
#[inline]
#[cfg_attr(not(feature = "rayon"), expect(unused_variables))]
pub(crate) fn count(parallel: bool) -> usize {
    #[cfg(feature = "rayon")]
    if parallel {
        return rayon::current_num_threads();
    }
    1
}

/// Runs `work` on each job, on several threads if `parallel`. The results are in the jobs' order.
#[cfg_attr(not(feature = "rayon"), expect(unused_variables))]
pub(crate) fn map<Job: Send, Output: Send>(
    parallel: bool,
    jobs: Vec<Job>,
    work: impl Fn(Job) -> Output + Send + Sync,
) -> Vec<Output> {
    #[cfg(feature = "rayon")]
    if parallel && jobs.len() > 1 {
        // Each job is large, so an idle thread may take any single one.
        return jobs.into_par_iter().with_max_len(1).map(work).collect();
    }
    jobs.into_iter().map(work).collect()
}
