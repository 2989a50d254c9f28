//! Work that may be spread over threads. Without the `rayon` feature it never is.

/// How many threads can share work.
#[inline]
pub(crate) fn count(parallel: bool) -> usize {
    #[cfg(feature = "rayon")]
    if parallel {
        return rayon::current_num_threads();
    }
    let _ = parallel;
    1
}

/// What `work` gives for each job, in order.
pub(crate) fn map<J: Send, T: Send>(
    parallel: bool,
    jobs: Vec<J>,
    work: impl Fn(J) -> T + Send + Sync,
) -> Vec<T> {
    #[cfg(feature = "rayon")]
    if parallel && jobs.len() > 1 {
        use rayon::prelude::*;
        return jobs.into_par_iter().with_max_len(1).map(work).collect();
    }
    let _ = parallel;
    jobs.into_iter().map(work).collect()
}
