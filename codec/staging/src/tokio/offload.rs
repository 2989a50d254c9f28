//! Runs work that blocks on the threads that tokio keeps for that.

use std::io;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::{JoinError, JoinHandle, spawn_blocking};
use varwire_core::{Error, Result};

/// The outcome of `work`. Fails if the runtime shuts down before the work has started.
pub(super) async fn offload<R>(work: impl FnOnce() -> R + Send + 'static) -> Result<R>
where
    R: Send + 'static,
{
    spawn_blocking(work).await.map_err(not_run)
}

/// A value that goes to another thread for each piece of work that blocks, and comes back with an
/// outcome `R`. Work outlives the future that started it, so dropping that future loses nothing.
#[derive(Debug)]
pub(super) enum Offloaded<T, R> {
    Here(T),
    Away(JoinHandle<(T, R)>),
    /// The work panicked, or the runtime shut down.
    Lost,
}

impl<T: Send + 'static, R: Send + 'static> Offloaded<T, R> {
    /// The value, which must not be away.
    pub(super) fn get_mut(&mut self) -> Result<&mut T> {
        match self {
            Self::Here(value) => Ok(value),
            _ => Err(Error::already_failed()),
        }
    }

    /// Sends the value off to `work`, unless it is away already.
    pub(super) fn start(&mut self, work: impl FnOnce(&mut T) -> R + Send + 'static) {
        *self = match std::mem::replace(self, Self::Lost) {
            Self::Here(mut value) => Self::Away(spawn_blocking(move || {
                let outcome = work(&mut value);
                (value, outcome)
            })),
            other => other,
        };
    }

    /// Waits for the value to come back. Returns the work's outcome, or `None` if it was not away.
    pub(super) fn poll_return(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<R>>> {
        let Self::Away(work) = self else {
            return Poll::Ready(Ok(None));
        };
        let joined = ready!(Pin::new(work).poll(task));
        *self = Self::Lost;
        let (value, outcome) = joined.map_err(not_run)?;
        *self = Self::Here(value);
        Poll::Ready(Ok(Some(outcome)))
    }
}

/// A panic goes on in the task, as it would have if the task had done the work.
pub(super) fn not_run(error: JoinError) -> Error {
    match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(cancelled) => io::Error::other(cancelled).into(),
    }
}
