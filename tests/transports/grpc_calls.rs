//! The life of a gRPC call: its metadata, its deadline, and its cancellation.

use varwire::{Message, Result};
use varwire_grpc::tonic::{Code, Request};
use varwire_grpc::{Client, Receiver, Sender, Server, status};
use varwire_tests::{message, ramp};

use crate::grpc_services::{
    Log, SHORT_TIMEOUT, Seen, from_tenant_blue, greeting, listening, never_answering, short_timeout,
};
use crate::serve_grpc::channel_to;

#[tokio::test]
async fn a_handler_reads_the_metadata_that_its_caller_sets() {
    let client = Client::new(channel_to(greeting()).await);
    let sent = Message::new("m");

    let reply = client.call_with(from_tenant_blue(&sent)).await.unwrap();

    assert_eq!(reply.envelope().name, "blue");
}

// Deadlines.

fn with_short_timeout<T>(content: T) -> Request<T> {
    let mut request = Request::new(content);
    request.set_timeout(SHORT_TIMEOUT);
    request
}

/// Asserts that a call to [`never_answering`] ends at a deadline, and that this stops its handler.
async fn assert_times_out(client: &Client, request: Request<&Message>, mut log: Log) {
    let failure = client.call_with(request).await.unwrap_err();

    assert_eq!(failure.code(), Code::DeadlineExceeded);
    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::Stopped);
}

#[tokio::test]
async fn a_requests_deadline_ends_the_call_and_stops_its_handler() {
    let (server, log) = never_answering();
    let client = Client::new(channel_to(server).await);

    assert_times_out(&client, with_short_timeout(&Message::new("m")), log).await;
}

#[tokio::test]
async fn a_clients_deadline_ends_the_call_and_stops_its_handler() {
    let (server, log) = never_answering();
    let client = Client::with_options(channel_to(server).await, short_timeout());

    assert_times_out(&client, Request::new(&Message::new("m")), log).await;
}

#[tokio::test]
async fn a_servers_deadline_ends_the_call_and_stops_its_handler() {
    let (server, log) = never_answering();
    let client = Client::new(channel_to(server.options(short_timeout())).await);

    assert_times_out(&client, Request::new(&Message::new("m")), log).await;
}

/// A service that sends messages for as long as it can, and reads none.
fn endless() -> Server {
    // The receiver lives as long as the handler, so that the caller's stream stays open.
    async fn handle(mut sender: Sender, _receiver: Receiver) -> Result<()> {
        while sender.write_message(&Message::new("more")).await.is_ok() {}
        Ok(())
    }
    Server::streaming(handle)
}

#[tokio::test]
async fn a_deadline_ends_a_stream_that_is_still_flowing() {
    let client = Client::new(channel_to(endless()).await);
    let (_sender, mut receiver) = client.open_with(with_short_timeout(())).unwrap();

    while let Ok(message) = receiver.read_message().await {
        assert!(message.is_some(), "a late call must not end cleanly");
    }

    // Asking again must give the same error that ended the loop.
    let error = receiver.read_message().await.unwrap_err();
    assert_eq!(status(&error).code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_deadline_ends_the_wait_of_a_sender() {
    let client = Client::new(channel_to(endless()).await);
    let large = message("m", [("w", ramp(&[8 << 20]))]);
    let (mut sender, _receiver) = client.open_with(with_short_timeout(())).unwrap();

    let error = sender.write_message(&large).await.unwrap_err();

    assert_eq!(status(&error).code(), Code::DeadlineExceeded);
}

// Cancellation, and the ends that must not be taken for it.

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_calls_future_stops_its_handler() {
    let (server, mut log) = never_answering();
    let client = Client::new(channel_to(server).await);
    let sent = Message::new("m");

    // `select!` drops the call once the handler has seen the request.
    tokio::select! {
        _ = client.call(&sent) => panic!("it is never answered"),
        seen = log.next() => assert_eq!(seen, Seen::Message),
    }

    assert_eq!(log.next().await, Seen::Stopped);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_call_never_looks_like_a_clean_end() {
    let (server, mut log) = listening();
    let client = Client::new(channel_to(server).await);
    let sent = Message::new("one of many");

    // The cancellation races with the end of the sender's stream, so this is tried many times.
    for _ in 0..50 {
        let (mut sender, receiver) = client.open().unwrap();
        sender.write_message(&sent).await.unwrap();
        assert_eq!(log.next().await, Seen::Message);

        drop(receiver);
        drop(sender);

        assert_eq!(log.next().await, Seen::Failure(Code::Cancelled));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_only_the_sender_ends_a_call_cleanly() {
    let (server, mut log) = listening();
    let client = Client::new(channel_to(server).await);
    let sent = message("m", [("w", ramp(&[2 << 20]))]);

    let (mut sender, mut receiver) = client.open().unwrap();
    sender.write_message(&sent).await.unwrap();
    drop(sender);

    assert_eq!(receiver.read_message().await.unwrap(), None);
    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::CleanEnd);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_one_way_from_its_start_ends_cleanly() {
    let (server, mut log) = listening();
    let client = Client::new(channel_to(server).await);
    let sent = message("m", [("w", ramp(&[2 << 20]))]);

    let (mut sender, receiver) = client.open().unwrap();
    drop(receiver);
    sender.write_message(&sent).await.unwrap();
    drop(sender);

    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::CleanEnd);
}
