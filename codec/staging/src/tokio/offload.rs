//! Runs work that blocks on the threads that tokio keeps for that.

use std::io;
use std::panic::resume_unwind;

use tokio::task::{JoinError, spawn_blocking};
use varwire_core::{Error, Result};

/// The outcome of `work`. Fails if the runtime shuts down before the work has started.
pub(super) async fn offload<R>(work: impl FnOnce() -> R + Send + 'static) -> Result<R>
where
    R: Send + 'static,
{
    spawn_blocking(work).await.map_err(not_run)
}

/// A panic goes on in the task, as it would have if the task had done the work.
pub(super) fn not_run(error: JoinError) -> Error {
    match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(cancelled) => io::Error::other(cancelled).into(),
    }
}
