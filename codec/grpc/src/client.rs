//! The calling side.

use futures_util::{TryFutureExt, future};
use tokio_util::task::AbortOnDropHandle;
use tonic::client::{Grpc, GrpcService};
use tonic::transport::Channel;
use tonic::{Request, Status, body::Body};
use varwire_core::{ErrorKind, Message};

use crate::caller::{Caller, Response};
use crate::chunk::Chunks;
use crate::deadline::{Deadline, timeout_of};
use crate::streams::receiver;
use crate::{BoxError, Options, PATH, Receiver, Sender, status};

/// Calls the service over a channel, with or without interceptors. Any number of calls can be open.
#[derive(Clone, Debug)]
pub struct Client<T = Channel> {
    channel: T,
    options: Options,
}

impl<T> Client<T>
where
    T: GrpcService<
            Body,
            Future: Send,
            ResponseBody: http_body::Body<Data = bytes::Bytes, Error: Into<BoxError> + Send>
                              + Send
                              + 'static,
        > + Clone
        + Send
        + 'static,
{
    /// A client that does not compress.
    pub fn new(channel: T) -> Self {
        Self::with_options(channel, Options::default())
    }

    /// A client with these settings.
    pub fn with_options(channel: T, options: Options) -> Self {
        Self { channel, options }
    }

    /// Opens a call, for any number of messages each way. It must run within a tokio runtime.
    ///
    /// Drop the sender to end your side, and read the receiver to its end. Dropping both before then
    /// cancels the call. The exception is a sender that you go on using after dropping its receiver:
    /// such a one-way call runs to its end.
    pub fn open(&self) -> Result<(Sender, Receiver), Status> {
        self.open_with(Request::new(()))
    }

    /// [`open`](Self::open) with a request's metadata and timeout, which covers the whole call.
    pub fn open_with(&self, mut request: Request<()>) -> Result<(Sender, Receiver), Status> {
        let timeout = timeout_of(request.metadata(), self.options.timeout);
        let deadline = Deadline::after(timeout);
        if let Some(timeout) = timeout {
            request.set_timeout(timeout);
        }
        let caller = Caller::new(request.cancellation_handle());
        let (sender, chunks) = Sender::new(&self.options, deadline, Some(caller.clone()))
            .map_err(|error| status(&error))?;
        let request = request.map(|()| chunks);
        let mut grpc = Grpc::new(self.channel.clone());
        // A task of its own, since a server need not answer before it has been sent something.
        let response = AbortOnDropHandle::new(tokio::spawn(async move {
            grpc.ready()
                .await
                .map_err(|error| Status::from_error(error.into()))?;
            let path = http::uri::PathAndQuery::from_static(PATH);
            Ok(grpc.streaming(request, path, Chunks).await?.into_inner())
        }));
        let response = response.unwrap_or_else(|error| Err(Status::internal(error.to_string())));
        let response = Response::new(deadline.guard(response.try_flatten_stream()), caller);
        Ok((sender, receiver(response, &self.options)))
    }

    /// Sends one message, and returns the one that answers it, which can be an error reply. Dropping
    /// the future cancels the call.
    pub async fn call(&self, request: &Message) -> Result<Message, Status> {
        self.call_with(Request::new(request)).await
    }

    /// [`call`](Self::call) with a request's metadata and timeout, which covers the whole call.
    ///
    /// ```no_run
    /// # async fn push(client: varwire_grpc::Client, message: varwire_core::Message) {
    /// let mut request = varwire_grpc::tonic::Request::new(&message);
    /// request.metadata_mut().insert("authorization", "Bearer 1234".parse().unwrap());
    /// request.set_timeout(std::time::Duration::from_secs(5));
    /// let reply = client.call_with(request).await;
    /// # }
    /// ```
    pub async fn call_with(&self, request: Request<&Message>) -> Result<Message, Status> {
        let (metadata, extensions, message) = request.into_parts();
        let halves = self.open_with(Request::from_parts(metadata, extensions, ()))?;
        // Declared first, so dropped last: the server must not see the end of an abandoned request.
        let mut sender = Some(halves.0);
        let mut receiver = halves.1;
        let send = async {
            let Some(open) = &mut sender else {
                return Ok(());
            };
            match open.write_message(message).await {
                Ok(()) => {}
                // The call has ended, and its status says why.
                Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => {}
                Err(error) => return Err(error),
            }
            sender = None;
            Ok(())
        };
        let ((), reply) = future::try_join(send, receiver.read_message())
            .await
            .map_err(|error| status(&error))?;
        // The status comes last, and can still be a failure.
        match (
            reply,
            receiver
                .read_event()
                .await
                .map_err(|error| status(&error))?,
        ) {
            (Some(reply), None) => Ok(reply),
            _ => Err(Status::internal("the call did not have exactly one reply")),
        }
    }
}
