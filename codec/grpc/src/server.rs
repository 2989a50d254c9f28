//! Serves the service, and runs a handler for each call.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future};
use http_body_util::BodyExt;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::server::{Grpc, NamedService, StreamingService};
use tonic::{Code, Request, Response, Status, Streaming};
use tower_service::Service;
use varwire_core::{Message, Pieces};

use crate::deadline::{Deadline, shorter_timeout};
use crate::options::Options;
use crate::proto::{ChunkCodec, METHOD_PATH, SERVICE_NAME};
use crate::receiver::{Receiver, new_receiver};
use crate::sender::Sender;
use crate::status::{BoxError, status, status_of_any};

/// Every kind of handler is turned into this most general one.
type Handler = dyn Fn(Sender, Request<Receiver>) -> HandlerFuture + Send + Sync;

type HandlerFuture = BoxFuture<'static, Result<(), BoxError>>;

/// The service, for a tonic server. Each call runs a *handler* of yours, as a task of its own.
///
/// | The handler takes | Without the call's metadata | With it |
/// |---|---|---|
/// | one whole message at a time | [`new`](Self::new) | [`new_with`](Self::new_with) |
/// | a [`Sender`] and a [`Receiver`] | [`streaming`](Self::streaming) | [`streaming_with`](Self::streaming_with) |
///
/// A handler can fail with a [`Status`], with a varwire error, which gets the [`status`] that fits,
/// or with any other error. That ends only its own call.
///
/// When a call is cancelled or its deadline passes, its handler's future is dropped. The call's
/// [`Receiver`] then fails instead of ending. A handler can see that just before it is dropped, and
/// so can any task that it has moved the receiver to.
#[derive(Clone)]
pub struct Server {
    handler: Arc<Handler>,
    options: Options,
}

impl Server {
    /// Answers each message with the reply that `handler` returns for it.
    pub fn new<F, E>(handler: impl Fn(Message) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Message, E>> + Send,
        E: Into<BoxError>,
    {
        Self::new_with(move |request| handler(request.into_inner()))
    }

    /// Like [`new`](Self::new), for a handler that reads the call's metadata or its peer's address.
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
                Ok::<(), BoxError>(())
            }
        })
    }

    /// Gives `handler` both directions of each call, so that it never has to hold a whole message.
    pub fn streaming<F, E>(handler: impl Fn(Sender, Receiver) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self::streaming_with(move |sender, call| handler(sender, call.into_inner()))
    }

    /// Like [`streaming`](Self::streaming), for a handler that reads the call's metadata or its
    /// peer's address.
    pub fn streaming_with<F, E>(
        handler: impl Fn(Sender, Request<Receiver>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let boxed_handler =
            move |sender, call| -> HandlerFuture { handler(sender, call).err_into().boxed() };
        Self {
            handler: Arc::new(boxed_handler),
            options: Options::default(),
        }
    }

    /// This server with other settings.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

impl NamedService for Server {
    const NAME: &str = SERVICE_NAME;
}

/// This is the HTTP side of a call. tonic's [`Grpc`] turns its bodies into streams of chunks.
impl<B> Service<http::Request<B>> for Server
where
    B: http_body::Body<Error: Into<BoxError> + Send> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        if request.uri().path() != METHOD_PATH {
            let response = Status::unimplemented("no such method").into_http();
            return Box::pin(future::ok(response));
        }
        let method = Exchange(self.clone());
        let request = request.map(|body| body.map_err(|error| disguise_cancel(error.into())));
        Box::pin(async move {
            let response = Grpc::new(ChunkCodec).streaming(method, request).await;
            Ok(response)
        })
    }
}

/// The service's one method, which takes a stream of chunks and gives another.
struct Exchange(Server);

impl StreamingService<Bytes> for Exchange {
    type Response = Pieces;
    type ResponseStream = BoxStream<'static, Result<Pieces, Status>>;
    type Future = future::Ready<Result<Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: Request<Streaming<Bytes>>) -> Self::Future {
        let Server { handler, options } = &self.0;
        let deadline = Deadline::after(shorter_timeout(request.metadata(), options.timeout));
        let (sender, response_chunks) = match Sender::new(options, deadline, None) {
            Ok(sender_and_chunks) => sender_and_chunks,
            Err(error) => return future::err(status(&error)),
        };
        let call = request.map(|request_chunks| {
            let request_chunks = request_chunks.map_err(reveal_cancel);
            new_receiver(deadline.guard(request_chunks), options)
        });

        // The response will own the task. When the call is cancelled, tonic drops the response,
        // and that stops the handler.
        let task = tokio::spawn(run_handler(handler(sender, call), deadline));
        let task = AbortOnDropHandle::new(task);

        // After its last chunk the response waits for the handler, and ends with its failure if it
        // has one. So a handler that panics never looks like a success.
        let failure = task
            .into_stream()
            .filter_map(|outcome| future::ready(failure_of(outcome)))
            .map(Err);
        let response = deadline.guard(response_chunks.map(Ok).chain(failure));
        future::ok(Response::new(Box::pin(response)))
    }
}

async fn run_handler(handler: HandlerFuture, deadline: Deadline) -> Result<(), Status> {
    let outcome = deadline.run(handler).await?;
    outcome.map_err(status_of_any)
}

/// The status that a handler's task has failed with, if it has.
fn failure_of(task_outcome: Result<Result<(), Status>, JoinError>) -> Option<Status> {
    match task_outcome {
        Ok(handler_outcome) => handler_outcome.err(),
        Err(_) => Some(Status::internal("the handler panicked")),
    }
}

/// tonic takes a request that fails with `Cancelled` for one that has ended well. So that failure
/// passes through tonic as `Aborted`, which no request fails with otherwise.
fn disguise_cancel(error: BoxError) -> Status {
    let status = Status::from_error(error);
    if status.code() == Code::Cancelled {
        return Status::aborted("");
    }
    status
}

/// Undoes [`disguise_cancel`], once the failure has passed through tonic.
fn reveal_cancel(status: Status) -> Status {
    if status.code() == Code::Aborted {
        return Status::cancelled("the caller cancelled the call");
    }
    status
}
