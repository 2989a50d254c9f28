//! Encodes a message whose values are on devices, for a task.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::{JoinHandle, spawn_blocking};
use varwire_core::{Bytes, Encoder, Result};

use super::offload::not_run;
use crate::{Device, Work};

/// The pieces of the blocking [`Encoding`](crate::Encoding), for a task to await. It is made by
/// [`Staging::encode`](super::Staging::encode).
///
/// Checksums and compression run off the task's thread too.
#[derive(Debug)]
pub struct Encoding<D: Device, E> {
    /// It is here between calls, unless a call has panicked or the runtime has shut down.
    inner: Option<crate::Encoding<D, E>>,
    /// The thread that has it meanwhile. That outlives the future that started it, so dropping the
    /// future loses nothing.
    work: Option<JoinHandle<Returned<D, E>>>,
}

/// An encoding that is back from another thread, with its next piece.
type Returned<D, E> = (crate::Encoding<D, E>, Option<Result<Bytes>>);

impl<D: Device, E: Encoder + Send + 'static> Encoding<D, E> {
    pub(super) fn new(inner: crate::Encoding<D, E>) -> Self {
        Self {
            inner: Some(inner),
            work: None,
        }
    }

    /// The next piece, or `None` after the last. Drop each piece once it is sent.
    ///
    /// It is cancel safe: if its future is dropped, the next call gives that piece.
    pub async fn next(&mut self) -> Option<Result<Bytes>> {
        poll_fn(|task| self.poll_next(task)).await
    }

    /// How the work has been shared between the devices and the host. It is `None` while a call of
    /// [`next`](Self::next) is under way.
    pub fn work(&self) -> Option<Work> {
        Some(self.inner.as_ref()?.work())
    }

    /// [`next`](Self::next), in the form that a `Stream` needs.
    pub fn poll_next(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        if let Some(mut inner) = self.inner.take() {
            self.work = Some(spawn_blocking(move || {
                let piece = inner.next();
                (inner, piece)
            }));
        }
        let Some(work) = &mut self.work else {
            return Poll::Ready(None);
        };
        let joined = ready!(Pin::new(work).poll(task));
        self.work = None;
        let (inner, piece) = joined.map_err(not_run)?;
        self.inner = Some(inner);
        Poll::Ready(piece)
    }
}
