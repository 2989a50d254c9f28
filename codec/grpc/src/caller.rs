//! Decides when a client's call is cancelled.
//!
//! A client holds a call as two halves, a `Sender` and a `Receiver`. What dropping them means
//! depends on what happens next:
//!
//! | The client | The call |
//! |---|---|
//! | drops the sender, and reads the receiver to its end | ends well |
//! | drops both halves before the end | is cancelled |
//! | drops the receiver, and goes on using the sender | is *one-way*, and runs to its end |
//!
//! When the receiver is dropped, it is too early to tell the last two apart. So the receiver leaves
//! its unread response with a [`Caller`], which both halves share.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use tokio::runtime::Handle;
use tonic::{CancellationHandle, Status};

type Chunks = BoxStream<'static, Result<Bytes, Status>>;

/// What the two halves of a client's call share. It cancels the call when both have dropped it,
/// unless the call has become one-way.
pub(crate) struct Caller {
    cancellation: CancellationHandle,
    /// Runs the task that reads the response of a one-way call.
    runtime: Handle,
    /// The response, from when the receiver is dropped until the sender is used again.
    unread_response: Mutex<Option<Chunks>>,
}

impl Caller {
    pub(crate) fn new(cancellation: CancellationHandle) -> Self {
        Self {
            cancellation,
            runtime: Handle::current(),
            unread_response: Mutex::new(None),
        }
    }

    /// Resets the request's stream. Merely dropping the stream would look like a clean end.
    pub(crate) fn cancel(&self) {
        self.cancellation.clone().cancel();
    }

    /// Notes that the sender is being used. If the receiver has been dropped, that makes the call
    /// one-way. Its response is then read and discarded, so that it can run to its end.
    pub(crate) fn keep_sending(&self) {
        let response = self.unread_response().take();
        if let Some(response) = response {
            self.runtime.spawn(discard(response));
        }
    }

    fn unread_response(&self) -> MutexGuard<'_, Option<Chunks>> {
        // The value is only ever replaced whole, so it is sound even if the lock is poisoned.
        self.unread_response
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // The response is a field, so it is dropped only after the cancel.
        let is_abandoned = self.unread_response().is_some();
        if is_abandoned {
            self.cancel();
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Caller")
    }
}

/// Reads a response up to its end or its first error.
async fn discard(mut response: Chunks) {
    while let Some(Ok(_)) = response.next().await {}
}

/// The chunks that a client's receiver reads. An error among them cancels the request as well.
pub(crate) struct Response {
    /// This is `None` only once `drop` has handed the chunks to the caller.
    chunks: Option<Chunks>,
    caller: Arc<Caller>,
}

impl Response {
    pub(crate) fn new(chunks: Chunks, caller: Arc<Caller>) -> Self {
        Self {
            chunks: Some(chunks),
            caller,
        }
    }
}

impl Stream for Response {
    type Item = Result<Bytes, Status>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(chunks) = &mut self.chunks else {
            return Poll::Ready(None);
        };
        let next = ready!(chunks.poll_next_unpin(task));
        if let Some(Err(_)) = next {
            self.caller.cancel();
        }
        Poll::Ready(next)
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        *self.caller.unread_response() = self.chunks.take();
    }
}
