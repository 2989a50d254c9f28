//! The life of a gRPC call: its metadata, its deadline, and its cancellation.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::future::pending;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use varwire::frame::Compression;
use varwire::{Message, Result};
use varwire_grpc::tonic::{Code, Request};
use varwire_grpc::{Client, Options, Receiver, Sender, Server, status};
use varwire_tests::{message, ramp, repo};

use crate::serve_grpc::serve;
use crate::turns::{in_turns, zeros};

const SHORT: Duration = Duration::from_millis(200);

/// What a handler tells its test.
#[derive(Debug, PartialEq)]
enum Seen {
    Message,
    CleanEnd,
    Failure(Code),
    Stopped,
}

struct Log(UnboundedReceiver<Seen>);

impl Log {
    async fn next(&mut self) -> Seen {
        timeout(Duration::from_secs(20), self.0.recv())
            .await
            .expect("the handler is stuck")
            .unwrap()
    }
}

struct StopSignal(UnboundedSender<Seen>);

impl Drop for StopSignal {
    fn drop(&mut self) {
        let _ = self.0.send(Seen::Stopped);
    }
}

/// A server whose handler never answers.
fn stuck() -> (Server, Log) {
    let (seen, log) = unbounded_channel();
    let server = Server::new(move |_| {
        let signal = StopSignal(seen.clone());
        async move {
            signal.0.send(Seen::Message).unwrap();
            pending::<Result<Message>>().await
        }
    });
    (server, Log(log))
}

/// A server that reads each call in a task of its own, which outlives a handler that is stopped.
fn listening() -> (Server, Log) {
    let (seen, log) = unbounded_channel();
    let server = Server::streaming(move |sender: Sender, mut receiver: Receiver| {
        let seen = seen.clone();
        tokio::spawn(async move {
            let _sender = sender;
            while let Ok(Some(_)) = receiver.read_message().await {
                let _ = seen.send(Seen::Message);
            }
            // Asking again must give the same answer.
            let end = receiver.read_message().await;
            let _ = seen.send(end.map_or_else(
                |error| Seen::Failure(status(&error).code()),
                |_| Seen::CleanEnd,
            ));
        })
    });
    (server, Log(log))
}

fn with_timeout<T>(content: T) -> Request<T> {
    let mut request = Request::new(content);
    request.set_timeout(SHORT);
    request
}

fn timing_out() -> Options {
    let mut options = Options::default();
    options.timeout = Some(SHORT);
    options
}

/// Answers with a message that is named after the call's `tenant`.
fn greeting() -> Server {
    Server::new_with(|request: Request<Message>| async move {
        assert!(request.remote_addr().unwrap().ip().is_loopback());
        Result::<_>::Ok(Message::new(
            request.metadata().get("tenant").unwrap().to_str().unwrap(),
        ))
    })
}

#[tokio::test]
async fn a_handler_reads_the_metadata_that_its_caller_sets() {
    let sent = Message::new("m");
    let mut request = Request::new(&sent);
    request
        .metadata_mut()
        .insert("tenant", "blue".parse().unwrap());
    let reply = Client::new(serve(greeting()).await.0)
        .call_with(request)
        .await
        .unwrap();
    assert_eq!(reply.envelope().name, "blue");
}

#[tokio::test]
async fn a_deadline_of_either_side_ends_the_call_and_stops_its_handler() {
    let sent = Message::new("m");
    for (client_options, server_options, request) in [
        (Options::default(), Options::default(), with_timeout(&sent)),
        (timing_out(), Options::default(), Request::new(&sent)),
        (Options::default(), timing_out(), Request::new(&sent)),
    ] {
        let (server, mut log) = stuck();
        let client = Client::with_options(
            serve(server.options(server_options)).await.0,
            client_options,
        );
        assert_eq!(
            client.call_with(request).await.unwrap_err().code(),
            Code::DeadlineExceeded
        );
        assert_eq!(
            [log.next().await, log.next().await],
            [Seen::Message, Seen::Stopped]
        );
    }
}

#[tokio::test]
async fn a_deadline_covers_a_stream_that_flows_and_a_sender_that_waits() {
    let endless = Server::streaming(|mut sender: Sender, _receiver: Receiver| async move {
        let _unread = _receiver;
        while sender.write_message(&Message::new("more")).await.is_ok() {}
        Result::<_>::Ok(())
    });
    let client = Client::new(serve(endless).await.0);
    let (_sender, mut receiver) = client.open_with(with_timeout(())).unwrap();
    while let Ok(message) = receiver.read_message().await {
        assert!(message.is_some(), "a late call must not end cleanly");
    }
    assert_eq!(
        status(&receiver.read_message().await.unwrap_err()).code(),
        Code::DeadlineExceeded
    );

    let (mut sender, _receiver) = client.open_with(with_timeout(())).unwrap();
    let failure = sender
        .write_message(&message("m", [("w", ramp(&[8 << 20]))]))
        .await
        .unwrap_err();
    assert_eq!(status(&failure).code(), Code::DeadlineExceeded);
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_calls_future_stops_its_handler() {
    let (server, mut log) = stuck();
    let client = Client::new(serve(server).await.0);
    let sent = Message::new("m");
    tokio::select! {
        _ = client.call(&sent) => panic!("it is never answered"),
        seen = log.next() => assert_eq!(seen, Seen::Message),
    }
    assert_eq!(log.next().await, Seen::Stopped);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_call_never_looks_like_a_clean_end() {
    let (server, mut log) = listening();
    let client = Client::new(serve(server).await.0);
    for _ in 0..50 {
        let (mut sender, receiver) = client.open().unwrap();
        sender
            .write_message(&Message::new("one of many"))
            .await
            .unwrap();
        assert_eq!(log.next().await, Seen::Message);
        drop(receiver);
        drop(sender);
        assert_eq!(log.next().await, Seen::Failure(Code::Cancelled));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_closed_or_one_way_ends_cleanly() {
    let (server, mut log) = listening();
    let client = Client::new(serve(server).await.0);
    let sent = message("m", [("w", ramp(&[2 << 20]))]);
    let (mut sender, mut receiver) = client.open().unwrap();
    sender.write_message(&sent).await.unwrap();
    drop(sender);
    assert_eq!(receiver.read_message().await.unwrap(), None);
    assert_eq!(
        [log.next().await, log.next().await],
        [Seen::Message, Seen::CleanEnd]
    );

    let (mut sender, _) = client.open().unwrap();
    sender.write_message(&sent).await.unwrap();
    drop(sender);
    assert_eq!(
        [log.next().await, log.next().await],
        [Seen::Message, Seen::CleanEnd]
    );
}

#[tokio::test]
async fn a_sender_yields_however_little_its_values_compress_to() {
    let mut options = Options::default();
    options.encode.compression = Compression::Auto;
    let client = Client::with_options(serve(listening().0).await.0, options);
    let (mut sender, _receiver) = client.open().unwrap();
    in_turns(sender.write_message(&zeros())).await.unwrap();
}

fn grpcio(args: &[&str]) -> Child {
    let mut python = Command::new("python3");
    python
        .arg("-B")
        .arg(repo("tests/transports/grpcio_peer.py"))
        .args(args);
    python
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// What grpcio's client prints once it has played `part`.
async fn grpcio_client(part: &str, address: &str) -> String {
    let child = grpcio(&[part, address]);
    let output = tokio::task::spawn_blocking(|| child.wait_with_output())
        .await
        .unwrap()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn grpcios_client_sets_metadata_times_out_and_cancels() {
    assert_eq!(
        grpcio_client("greet", &serve(greeting()).await.1).await,
        "blue"
    );

    let (server, mut log) = stuck();
    assert_eq!(
        grpcio_client("time-out", &serve(server).await.1).await,
        "DEADLINE_EXCEEDED"
    );
    assert_eq!(
        [log.next().await, log.next().await],
        [Seen::Message, Seen::Stopped]
    );

    let (server, mut log) = stuck();
    let address = serve(server.options(timing_out())).await.1;
    assert_eq!(grpcio_client("wait", &address).await, "DEADLINE_EXCEEDED");
    assert_eq!(
        [log.next().await, log.next().await],
        [Seen::Message, Seen::Stopped]
    );

    let (server, mut log) = listening();
    assert_eq!(
        grpcio_client("cancel", &serve(server).await.1).await,
        "CANCELLED"
    );
    assert_eq!(
        [log.next().await, log.next().await],
        [Seen::Message, Seen::Failure(Code::Cancelled)]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn grpcios_server_sees_our_metadata_deadline_and_cancel() {
    use std::io::{BufRead, BufReader};

    // It ends with its standard input.
    let mut server = grpcio(&["serve"]);
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut next_line = || -> Value {
        serde_json::from_str(
            &tokio::task::block_in_place(|| lines.next())
                .unwrap()
                .unwrap(),
        )
        .unwrap()
    };
    let endpoint = format!("http://127.0.0.1:{}", next_line()["port"]);
    let channel = varwire_grpc::tonic::transport::Endpoint::new(endpoint)
        .unwrap()
        .connect()
        .await;
    let client = Client::new(channel.unwrap());

    let sent = Message::new("m");
    let mut request = Request::new(&sent);
    request.set_timeout(Duration::from_secs(2));
    request
        .metadata_mut()
        .insert("tenant", "blue".parse().unwrap());
    assert_eq!(
        client.call_with(request).await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
    let started = next_line();
    assert!(
        started["tenant"] == "blue" && started["seconds_left"].as_f64().unwrap() < 2.1,
        "{started}"
    );
    assert_eq!(next_line()["ended"], true);

    let call = tokio::spawn(async move { client.call(&sent).await });
    assert!(next_line()["seconds_left"].as_f64().unwrap() > 1e6);
    call.abort();
    assert_eq!(next_line()["ended"], true);
    server.wait().unwrap();
}
