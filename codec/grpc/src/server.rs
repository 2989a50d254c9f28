//! The serving side.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, future};
use http_body_util::BodyExt;
use tokio_util::task::AbortOnDropHandle;
use tonic::server::{Grpc, NamedService};
use tonic::{Code, Request, Response, Status, Streaming, body::Body};
use tower_service::Service;
use varwire_core::{Message, Pieces};

use crate::chunk::Chunks;
use crate::deadline::{Deadline, timeout_of};
use crate::status::status_of_any;
use crate::streams::receiver;
use crate::{BoxError, Options, PATH, Receiver, SERVICE, Sender, status};

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

type Handler = dyn Fn(Sender, Request<Receiver>) -> BoxFuture<Result<(), BoxError>> + Send + Sync;

/// The service, for a tonic server. Each call runs as a task of its own.
///
/// A handler can fail with a [`Status`], with a varwire error, which gets the [`status`] that fits,
/// or with any other error. That ends its call alone.
///
/// When a call is cancelled or its deadline passes, its handler's future is dropped. Until then, and
/// in any task that it was moved to, the call's [`Receiver`] fails instead of ending.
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
        Self::new_with(move |request| handler(request.into_inner()))
    }

    /// [`new`](Self::new), for a handler that reads the call's metadata or its peer's address.
    pub fn new_with<F, E>(handler: impl Fn(Request<Message>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Message, E>> + Send,
        E: Into<BoxError>,
    {
        let handler = Arc::new(handler);
        Self::streaming_with(move |mut sender, call| {
            let handler = handler.clone();
            let (metadata, extensions, mut receiver) = call.into_parts();
            async move {
                while let Some(message) = receiver.read_message().await? {
                    let request =
                        Request::from_parts(metadata.clone(), extensions.clone(), message);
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
        Self::streaming_with(move |sender, call| handler(sender, call.into_inner()))
    }

    /// [`streaming`](Self::streaming), for a handler that reads the call's metadata or its peer's
    /// address.
    pub fn streaming_with<F, E>(
        handler: impl Fn(Sender, Request<Receiver>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let handler = move |sender, call| {
            Box::pin(handler(sender, call).map(|outcome| outcome.map_err(Into::into))) as _
        };
        Self {
            handler: Arc::new(handler),
            options: Options::default(),
        }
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
            return Box::pin(future::ok(
                Status::unimplemented("no such method").into_http(),
            ));
        }
        let exchange = Exchange(self.clone());
        let request = request.map(|body| body.map_err(|error| disguise_cancel(error.into())));
        Box::pin(async move { Ok(Grpc::new(Chunks).streaming(exchange, request).await) })
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// tonic takes a request that fails with `Cancelled` for one that has ended well. So that failure
/// passes through it as `Aborted`, which no request fails with otherwise.
fn disguise_cancel(error: BoxError) -> Status {
    match Status::from_error(error) {
        status if status.code() == Code::Cancelled => Status::aborted(""),
        status => status,
    }
}

fn reveal_cancel(status: Status) -> Status {
    match status.code() {
        Code::Aborted => Status::cancelled("the caller cancelled the call"),
        _ => status,
    }
}

struct Exchange(Server);

impl tonic::server::StreamingService<Bytes> for Exchange {
    type Response = Pieces;
    type ResponseStream = Pin<Box<dyn Stream<Item = Result<Pieces, Status>> + Send>>;
    type Future = future::Ready<Result<Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: Request<Streaming<Bytes>>) -> Self::Future {
        let Server { handler, options } = &self.0;
        let deadline = Deadline::after(timeout_of(request.metadata(), options.timeout));
        let (sender, chunks) = match Sender::new(options, deadline, None) {
            Ok(halves) => halves,
            Err(error) => return future::err(status(&error)),
        };
        let call =
            request.map(|chunks| receiver(deadline.guard(chunks.map_err(reveal_cancel)), options));
        // The response owns the task, and tonic drops the response when the call is cancelled.
        let task = AbortOnDropHandle::new(tokio::spawn(deadline.run(handler(sender, call))));
        // The status follows the last chunk, so a handler that panics never looks like success.
        let failure = task.into_stream().filter_map(|outcome| {
            future::ready(match outcome {
                Ok(Ok(Ok(()))) => None,
                Ok(Ok(Err(error))) => Some(Err(status_of_any(error))),
                Ok(Err(late)) => Some(Err(late)),
                Err(_) => Some(Err(Status::internal("the handler panicked"))),
            })
        });
        let response = deadline.guard(chunks.map(Ok).chain(failure));
        future::ok(Response::new(Box::pin(response)))
    }
}
