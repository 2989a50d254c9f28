//! Calls the service.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{TryFutureExt, future};
use http::uri::PathAndQuery;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::client::{Grpc, GrpcService};
use tonic::transport::Channel;
use tonic::{Request, Status};
use varwire_core::{ErrorKind, Message};

use crate::caller::{Caller, Response};
use crate::deadline::{Deadline, shorter_timeout};
use crate::options::Options;
use crate::proto::{ChunkCodec, METHOD_PATH};
use crate::receiver::{Receiver, new_receiver};
use crate::sender::Sender;
use crate::status::{BoxError, status};

/// Calls the service over a tonic channel, with or without interceptors. Any number of calls can be
/// open at once.
///
/// [`call`](Self::call) sends one message and returns its reply. [`open`](Self::open) streams any
/// number of messages each way.
#[derive(Clone, Debug)]
pub struct Client<T = Channel> {
    channel: T,
    options: Options,
}

impl<T> Client<T>
where
    T: GrpcService<Body, Future: Send> + Clone + Send + 'static,
    T::ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    /// A client with the default settings, which do not compress.
    pub fn new(channel: T) -> Self {
        Self::with_options(channel, Options::default())
    }

    /// A client with these settings.
    pub fn with_options(channel: T, options: Options) -> Self {
        Self { channel, options }
    }

    /// Opens a call, for any number of messages each way.
    ///
    /// Drop the sender to end your side, and read the receiver to its end. Dropping both before
    /// then cancels the call. The exception is a sender that you go on using after dropping its
    /// receiver: such a one-way call runs to its end.
    ///
    /// # Errors
    /// Fails if [`Options::max_chunk_len`] leaves no room for data. It does not wait for the
    /// server, so a failure to reach that shows only when the receiver is read.
    ///
    /// # Panics
    /// Panics outside a tokio runtime.
    pub fn open(&self) -> Result<(Sender, Receiver), Status> {
        self.open_with(Request::new(()))
    }

    /// Like [`open`](Self::open), with the metadata and the timeout of `request`. The timeout covers
    /// the whole call.
    ///
    /// # Errors
    /// Fails as [`open`](Self::open) does.
    ///
    /// # Panics
    /// Panics outside a tokio runtime.
    pub fn open_with(&self, mut request: Request<()>) -> Result<(Sender, Receiver), Status> {
        let timeout = shorter_timeout(request.metadata(), self.options.timeout);
        let deadline = Deadline::after(timeout);
        if let Some(timeout) = timeout {
            // This tells the server, which keeps the same deadline on its side.
            request.set_timeout(timeout);
        }

        let caller = Arc::new(Caller::new(request.cancellation_handle()));
        let (sender, request_chunks) = Sender::new(&self.options, deadline, Some(caller.clone()))
            .map_err(|error| status(&error))?;
        let request = request.map(|()| request_chunks);

        // The call runs as a task of its own. A server need not answer before it has been sent
        // something, so the request must flow while nobody reads the response.
        let mut grpc = Grpc::new(self.channel.clone());
        let task = tokio::spawn(async move {
            if let Err(error) = grpc.ready().await {
                return Err(Status::from_error(error.into()));
            }
            let path = PathAndQuery::from_static(METHOD_PATH);
            let response = grpc.streaming(request, path, ChunkCodec).await?;
            Ok(response.into_inner())
        });
        let response_chunks = AbortOnDropHandle::new(task)
            .unwrap_or_else(|error| Err(Status::internal(error.to_string())))
            .try_flatten_stream();

        let response = Response::new(Box::pin(deadline.guard(response_chunks)), caller);
        let receiver = new_receiver(response, &self.options);
        Ok((sender, receiver))
    }

    /// Sends one message, and returns the one that answers it, which can be an error reply.
    /// Dropping the future cancels the call.
    ///
    /// # Errors
    /// Fails with the status that the server ends the call with, or with the [`status`] of an error
    /// on this side. It also fails if the deadline passes, or unless there is exactly one reply.
    pub async fn call(&self, request: &Message) -> Result<Message, Status> {
        self.call_with(Request::new(request)).await
    }

    /// Like [`call`](Self::call), with the metadata and the timeout of `request`. The timeout covers
    /// the whole call.
    ///
    /// ```no_run
    /// # async fn push(client: varwire_grpc::Client, message: varwire_core::Message) {
    /// let mut request = varwire_grpc::tonic::Request::new(&message);
    /// request.metadata_mut().insert("authorization", "Bearer 1234".parse().unwrap());
    /// request.set_timeout(std::time::Duration::from_secs(5));
    /// let reply = client.call_with(request).await;
    /// # }
    /// ```
    ///
    /// # Errors
    /// Fails as [`call`](Self::call) does.
    pub async fn call_with(&self, request: Request<&Message>) -> Result<Message, Status> {
        let message = *request.get_ref();
        let (sender, receiver) = self.open_with(request.map(|_| ()))?;
        let mut call = SingleCall {
            receiver,
            sender: Some(sender),
        };
        match call.exchange(message).await {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => Err(Status::internal("the call did not have exactly one reply")),
            Err(error) => Err(status(&error)),
        }
    }
}

/// A call with one message each way.
///
/// The fields are dropped in this order. If the sender went first, the server could see an
/// abandoned request end cleanly before it saw the cancel.
struct SingleCall {
    receiver: Receiver,
    /// This becomes `None` to end the request.
    sender: Option<Sender>,
}

impl SingleCall {
    /// Sends `request`, and returns the reply if there is exactly one.
    async fn exchange(&mut self, request: &Message) -> varwire_core::Result<Option<Message>> {
        // Both run at once, since a server may answer before it has read the whole request.
        let sending = send_and_end(&mut self.sender, request);
        let receiving = self.receiver.read_message();
        let ((), reply) = future::try_join(sending, receiving).await?;

        // The call's status comes after the reply, and can still be a failure.
        let has_second_reply = self.receiver.read_event().await?.is_some();
        if has_second_reply {
            return Ok(None);
        }
        Ok(reply)
    }
}

/// Sends `message`, and then ends the request by dropping the sender.
async fn send_and_end(sender: &mut Option<Sender>, message: &Message) -> varwire_core::Result<()> {
    if let Some(sender) = sender {
        match sender.write_message(message).await {
            Ok(()) => {}
            // The call has ended, and the receiver will get the status that says why.
            Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => {}
            Err(error) => return Err(error),
        }
    }
    *sender = None;
    Ok(())
}
