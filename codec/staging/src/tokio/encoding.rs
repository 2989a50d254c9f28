//! Encodes a message whose values are on devices, for a task.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use varwire_core::{Bytes, Encoder, Result};

use super::offload::Offloaded;
use crate::{Device, Work};

/// The pieces of the blocking [`Encoding`](crate::Encoding), for a task to await. It is made by
/// [`Staging::encode`](super::Staging::encode).
///
/// Checksums and compression run off the task's thread too.
#[derive(Debug)]
pub struct Encoding<D: Device, E>(Offloaded<crate::Encoding<D, E>, Option<Result<Bytes>>>);

impl<D: Device, E: Encoder + Send + 'static> Encoding<D, E> {
    pub(super) fn new(encoding: crate::Encoding<D, E>) -> Self {
        Self(Offloaded::Here(encoding))
    }

    /// The next piece, or `None` after the last. Drop each piece once it is sent.
    ///
    /// It is cancel safe: if its future is dropped, the next call gives that piece.
    pub async fn next(&mut self) -> Option<Result<Bytes>> {
        poll_fn(|task| self.poll_next(task)).await
    }

    /// How the work has been shared between the devices and the host. It is `None` while a call of
    /// [`next`](Self::next) is under way.
    pub fn work(&mut self) -> Option<Work> {
        Some(self.0.get_mut().ok()?.work())
    }

    /// [`next`](Self::next), in the form that a `Stream` needs.
    pub fn poll_next(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        self.0.start(Iterator::next);
        match ready!(self.0.poll_return(task)) {
            Ok(piece) => Poll::Ready(piece.flatten()),
            Err(error) => Poll::Ready(Some(Err(error))),
        }
    }
}
