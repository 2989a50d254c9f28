//! What the two halves of a client's call share: the means to cancel it.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::runtime::Handle;
use tonic::{CancellationHandle, Status};

type Chunks = Pin<Box<dyn Stream<Item = Result<Bytes, Status>> + Send>>;

/// Cancels the call when both halves have dropped it, unless the call has become a one-way one.
pub(crate) struct Caller {
    cancellation: CancellationHandle,
    runtime: Handle,
    /// The response, once its receiver has been dropped.
    unread: Mutex<Option<Chunks>>,
}

impl Caller {
    pub(crate) fn new(cancellation: CancellationHandle) -> Arc<Self> {
        Arc::new(Self {
            cancellation,
            runtime: Handle::current(),
            unread: Mutex::new(None),
        })
    }

    /// Resets the request's stream, where just dropping it would end it cleanly.
    pub(crate) fn cancel(&self) {
        self.cancellation.clone().cancel();
    }

    /// Says that the sender is being used. If the receiver has been dropped, this is a one-way
    /// call, and its response is read and discarded so that it can run to its end.
    pub(crate) fn keep_sending(&self) {
        if let Some(mut response) = self.replace_unread(None) {
            self.runtime
                .spawn(async move { while let Some(Ok(_)) = response.next().await {} });
        }
    }

    fn replace_unread(&self, response: Option<Chunks>) -> Option<Chunks> {
        let mut unread = self.unread.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut unread, response)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if let Some(_response) = self.replace_unread(None) {
            self.cancel();
        }
    }
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Caller")
    }
}

/// The chunks of a response. Dropping it hands them to the [`Caller`].
pub(crate) struct Response {
    chunks: Option<Chunks>,
    caller: Arc<Caller>,
}

impl Response {
    pub(crate) fn new(
        chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static,
        caller: Arc<Caller>,
    ) -> Self {
        Self {
            chunks: Some(Box::pin(chunks)),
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
        if matches!(next, Some(Err(_))) {
            self.caller.cancel();
        }
        Poll::Ready(next)
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        self.caller.replace_unread(self.chunks.take());
    }
}
