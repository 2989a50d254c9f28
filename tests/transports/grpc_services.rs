//! The gRPC services that the tests call, and the options that they share.

use std::error::Error;
use std::time::Duration;

use futures_util::future::pending;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use varwire::frame::Compression;
use varwire::{Message, Result, Scope};
use varwire_grpc::tonic::{Code, Request, Status};
use varwire_grpc::{Options, Receiver, Sender, Server, status};

pub const SHORT_TIMEOUT: Duration = Duration::from_millis(200);

pub fn short_timeout() -> Options {
    let mut options = Options::default();
    options.timeout = Some(SHORT_TIMEOUT);
    options
}

pub fn auto_compression() -> Options {
    let mut options = Options::default();
    options.encode.compression = Compression::Auto;
    options
}

/// A request for `message`, with the metadata `tenant: blue`.
pub fn from_tenant_blue(message: &Message) -> Request<&Message> {
    let mut request = Request::new(message);
    let blue = "blue".parse().unwrap();
    request.metadata_mut().insert("tenant", blue);
    request
}

/// Sends each request back, unless the request's name tells it to fail.
pub fn echo() -> Server {
    async fn handle(request: Message) -> Result<Message, Box<dyn Error + Send + Sync>> {
        match request.envelope().name.as_str() {
            "forbidden" => Err(Status::permission_denied("not you").into()),
            // This fails with varwire's own error, since an empty scope has no `w`.
            "absent" => Ok(Scope::new().message("", &["w"], &[])?),
            "panic" => panic!("as it was asked to"),
            _ => Ok(request),
        }
    }
    Server::new(handle)
}

/// Answers with a message that is named after the `tenant` in the call's metadata.
pub fn greeting() -> Server {
    async fn handle(request: Request<Message>) -> Result<Message> {
        assert!(request.remote_addr().unwrap().ip().is_loopback());
        let tenant = request.metadata().get("tenant").unwrap();
        Ok(Message::new(tenant.to_str().unwrap()))
    }
    Server::new_with(handle)
}

/// What a handler tells its test.
#[derive(Debug, PartialEq)]
pub enum Seen {
    /// A whole message has arrived.
    Message,
    /// The caller's stream has ended without an error.
    CleanEnd,
    Failure(Code),
    /// The handler's future was dropped.
    Stopped,
}

/// All that the handlers of one service have seen, in order.
pub struct Log(UnboundedReceiver<Seen>);

impl Log {
    pub async fn next(&mut self) -> Seen {
        let seen = timeout(Duration::from_secs(20), self.0.recv()).await;
        seen.expect("the handler is stuck").unwrap()
    }
}

/// Logs [`Seen::Stopped`] when it is dropped.
struct StopSignal(UnboundedSender<Seen>);

impl Drop for StopSignal {
    fn drop(&mut self) {
        // The test may be over, and its log gone.
        let _ = self.0.send(Seen::Stopped);
    }
}

/// A service that takes a request and never answers, and its log.
pub fn never_answering() -> (Server, Log) {
    let (log_sender, log_receiver) = unbounded_channel();
    let server = Server::new(move |_request| {
        let signal = StopSignal(log_sender.clone());
        async move {
            signal.0.send(Seen::Message).unwrap();
            pending::<Result<Message>>().await
        }
    });
    (server, Log(log_receiver))
}

/// A service that reads each call to its end and sends nothing, and its log.
pub fn listening() -> (Server, Log) {
    let (log_sender, log_receiver) = unbounded_channel();
    let server = Server::streaming(move |sender, receiver| {
        // A task of its own outlives a handler that is stopped, and so sees how the call ends.
        tokio::spawn(log_call(sender, receiver, log_sender.clone()))
    });
    (server, Log(log_receiver))
}

/// Logs each message of a call, and then its end. Holding the sender keeps the reply open.
async fn log_call(_sender: Sender, mut receiver: Receiver, log: UnboundedSender<Seen>) {
    // Sending fails once the test has dropped its log, which does no harm.
    while let Ok(Some(_)) = receiver.read_message().await {
        let _ = log.send(Seen::Message);
    }
    // Asking again must give the same answer that ended the loop.
    let end = match receiver.read_message().await {
        Ok(_) => Seen::CleanEnd,
        Err(error) => Seen::Failure(status(&error).code()),
    };
    let _ = log.send(end);
}
