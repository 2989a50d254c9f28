//! The serving side.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future};
use tonic::server::{Grpc, NamedService};
use tonic::{Request, Response, Status, Streaming, body::Body};
use tower_service::Service;
use varwire_core::{Message, Pieces};

use crate::chunk::Chunks;
use crate::status::status_of_any;
use crate::streams::receiver;
use crate::{BoxError, Options, PATH, Receiver, SERVICE, Sender, status};

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

type Handler = dyn Fn(Sender, Receiver) -> BoxFuture<Result<(), BoxError>> + Send + Sync;

/// The service, for a tonic server. Each call runs as a task of its own.
///
/// A handler can fail with a [`Status`], with a varwire error, which gets the [`status`] that fits,
/// or with any other error. That ends its call alone.
#[derive(Clone)]
pub struct Server {
    handler: Arc<Handler>,
    options: Options,
}

impl Server {
    /// Answers each message with what `handler` makes of it.
    pub fn new<F, E>(handler: impl Fn(Message) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Message, E>> + Send,
        E: Into<BoxError>,
    {
        let handler = Arc::new(handler);
        Self::streaming(move |mut sender, mut receiver| {
            let handler = handler.clone();
            async move {
                while let Some(request) = receiver.read_message().await? {
                    let reply = handler(request).await.map_err(Into::into)?;
                    sender.write_message(&reply).await?;
                }
                Ok::<_, BoxError>(())
            }
        })
    }

    /// Gives `handler` both directions of each call, so that it need never hold a whole message.
    pub fn streaming<F, E>(handler: impl Fn(Sender, Receiver) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let handler = move |sender, receiver| {
            Box::pin(handler(sender, receiver).map(|outcome| outcome.map_err(Into::into))) as _
        };
        Self { handler: Arc::new(handler), options: Options::default() }
    }

    /// The same with these settings.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}

impl NamedService for Server {
    const NAME: &str = SERVICE;
}

impl<B: http_body::Body<Error: Into<BoxError> + Send> + Send + 'static> Service<http::Request<B>>
    for Server
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        if request.uri().path() != PATH {
            return Box::pin(future::ok(Status::unimplemented("no such method").into_http()));
        }
        let exchange = Exchange(self.clone());
        Box::pin(async move { Ok(Grpc::new(Chunks).streaming(exchange, request).await) })
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("options", &self.options).finish_non_exhaustive()
    }
}

struct Exchange(Server);

impl tonic::server::StreamingService<Bytes> for Exchange {
    type Response = Pieces;
    type ResponseStream = Pin<Box<dyn Stream<Item = Result<Pieces, Status>> + Send>>;
    type Future = future::Ready<Result<Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: Request<Streaming<Bytes>>) -> Self::Future {
        let Server { handler, options } = &self.0;
        future::ready(Sender::new(options).map_err(|error| status(&error)).map(
            |(sender, chunks)| {
                let task = tokio::spawn(handler(sender, receiver(request.into_inner(), options)));
                // The status follows the last chunk, so a handler that panics never looks like success.
                let failure = task.into_stream().filter_map(|outcome| {
                    let outcome = outcome.map_or_else(
                        |_| Err(Status::internal("the handler panicked")),
                        |outcome| outcome.map_err(status_of_any),
                    );
                    future::ready(outcome.err().map(Err))
                });
                Response::new(Box::pin(chunks.map(Ok).chain(failure)) as _)
            },
        ))
    }
}
