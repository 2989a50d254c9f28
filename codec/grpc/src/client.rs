//! The calling side.

use futures_util::{TryFutureExt, future};
use tonic::client::{Grpc, GrpcService};
use tonic::transport::Channel;
use tonic::{Request, Status, body::Body};
use varwire_core::{ErrorKind, Message};

use crate::chunk::Chunks;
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
    pub fn open(&self) -> Result<(Sender, Receiver), Status> {
        let (sender, chunks) = Sender::new(&self.options).map_err(|error| status(&error))?;
        let mut grpc = Grpc::new(self.channel.clone());
        // A task of its own, since a server need not answer before it has been sent something.
        let response = tokio::spawn(async move {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            Ok(grpc
                .streaming(Request::new(chunks), http::uri::PathAndQuery::from_static(PATH), Chunks)
                .await?
                .into_inner())
        });
        let response = response.unwrap_or_else(|error| Err(Status::internal(error.to_string())));
        Ok((sender, receiver(response.try_flatten_stream(), &self.options)))
    }

    /// Sends one message, and returns the one that answers it, which can be an error reply.
    pub async fn call(&self, request: &Message) -> Result<Message, Status> {
        let (mut sender, mut receiver) = self.open()?;
        let send = async move {
            match sender.write_message(request).await {
                // The server has ended the call, and its status says why.
                Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => Ok(()),
                sent => sent,
            }
        };
        let ((), reply) = future::try_join(send, receiver.read_message())
            .await
            .map_err(|error| status(&error))?;
        // The status comes last, and can still be a failure.
        match (reply, receiver.read_event().await.map_err(|error| status(&error))?) {
            (Some(reply), None) => Ok(reply),
            _ => Err(Status::internal("the call did not have exactly one reply")),
        }
    }
}
