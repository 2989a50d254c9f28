//! Messages over gRPC: their sizes, their back-pressure, and the status that each failure gets.
//!
//! A call is a stream of frames in each direction, cut into chunks. Each chunk is one gRPC message.

use std::time::Duration;

use futures_util::future;
use tokio::sync::watch;
use tokio::time::timeout;
use varwire::{DType, Description, Envelope, Message, Outline, Variable};
use varwire_grpc::tonic::transport::Channel;
use varwire_grpc::tonic::{Code, Status};
use varwire_grpc::{Client, Options, Receiver, Sender, Server, status};
use varwire_tests::{message, ramp};

use crate::grpc_services::{auto_compression, echo};
use crate::serve_grpc::channel_to;

/// The longest chunk that a server takes by default.
const DEFAULT_MAX_CHUNK_LEN: usize = 4 << 20;

fn client_with_chunks_of(channel: Channel, max_chunk_len: usize) -> Client {
    let mut options = Options::default();
    options.max_chunk_len = max_chunk_len;
    Client::with_options(channel, options)
}

#[tokio::test]
async fn messages_of_any_size_pass_in_chunks_of_any_size() {
    // A chunk spends two bytes on its protobuf tag and length, so the shortest holds one of data.
    const MIN_CHUNK_LEN: usize = 3;
    let channel = channel_to(echo().options(auto_compression())).await;

    for (max_chunk_len, element_count) in [
        (MIN_CHUNK_LEN, 100),
        (1000, 10_000),
        (DEFAULT_MAX_CHUNK_LEN, 3 << 20),
    ] {
        let variables = [
            ("w", ramp(&[element_count])),
            ("empty", ramp(&[0, 4])),
            ("rows", ramp(&[2, 2]).with_rows(1000, vec![7, 0]).unwrap()),
        ];
        let sent = message("m", variables);
        let client = client_with_chunks_of(channel.clone(), max_chunk_len);

        let reply = client.call(&sent).await.unwrap();

        assert!(reply == sent, "in chunks of {max_chunk_len}");
    }
}

#[tokio::test]
async fn a_chunk_over_the_servers_limit_is_out_of_range() {
    let channel = channel_to(echo().options(auto_compression())).await;
    let client = client_with_chunks_of(channel, DEFAULT_MAX_CHUNK_LEN + 1);
    let sent = message("m", [("w", ramp(&[3 << 20]))]);

    let refusal = client.call(&sent).await.unwrap_err();

    assert_eq!(refusal.code(), Code::OutOfRange);
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_calls_each_get_their_own_reply() {
    let client = Client::new(channel_to(echo()).await);
    let mut requests = Vec::new();
    for id in 0..64u64 {
        let element_count = id * 3000;
        let values = vec![id; element_count as usize];
        let variable = Variable::dense(&[element_count], values).unwrap();
        requests.push(message("m", [("w", variable)]));
    }

    let mut calls = Vec::new();
    for request in requests {
        let client = client.clone();
        calls.push(tokio::spawn(async move {
            let reply = client.call(&request).await.unwrap();
            assert!(reply == request);
        }));
    }

    for call in calls {
        call.await.unwrap();
    }
}

#[tokio::test]
async fn a_sender_waits_for_a_receiver_that_does_not_read_and_then_goes_on() {
    let (start_signal, started) = watch::channel(());
    let late_echo = Server::streaming(move |mut sender: Sender, mut receiver: Receiver| {
        let mut started = started.clone();
        async move {
            started.changed().await.unwrap();
            let request = receiver.read_message().await?.unwrap();
            sender.write_message(&request).await
        }
    });
    let client = Client::new(channel_to(late_echo).await);
    let (mut sender, mut receiver) = client.open().unwrap();
    let sent = message("m", [("w", ramp(&[8 << 20]))]);

    let write = timeout(Duration::from_millis(500), sender.write_message(&sent)).await;
    assert!(write.is_err(), "the sender did not wait");
    let read = timeout(Duration::from_millis(1), receiver.read_message()).await;
    assert!(read.is_err(), "the receiver did not wait");

    // Both were cancelled, and both resume where they were.
    start_signal.send(()).unwrap();
    let resumed = future::try_join(sender.flush(), receiver.read_message());
    let ((), reply) = resumed.await.unwrap();
    assert!(reply == Some(sent));
}

// Failures. Each ends its own call, and leaves the connection to the others.

/// A channel to an echo that takes at most 1,000 bytes of values in a message.
async fn channel_to_strict_echo() -> Channel {
    let mut options = Options::default();
    options.decode.limits.max_values_len = 1000;
    channel_to(echo().options(options)).await
}

async fn assert_still_served(client: &Client) {
    client.call(&Message::new("another call")).await.unwrap();
}

#[tokio::test]
async fn a_handler_that_fails_or_panics_gives_a_fitting_status() {
    let client = Client::new(channel_to_strict_echo().await);

    for (name, code) in [
        ("forbidden", Code::PermissionDenied),
        ("absent", Code::NotFound),
        ("panic", Code::Internal),
    ] {
        let failure = client.call(&Message::new(name)).await.unwrap_err();

        assert_eq!(failure.code(), code);
        assert_still_served(&client).await;
    }
}

#[tokio::test]
async fn a_request_over_the_servers_limit_is_told_the_limit() {
    let client = Client::new(channel_to_strict_echo().await);
    let large = message("m", [("w", ramp(&[8 << 20]))]);

    let refusal = client.call(&large).await.unwrap_err();

    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    assert!(refusal.message().contains("max_values_len"), "{refusal}");
    assert_still_served(&client).await;
}

#[tokio::test]
async fn a_request_over_the_clients_own_limit_is_told_the_limit() {
    let channel = channel_to_strict_echo().await;
    let mut only_scalars = Options::default();
    only_scalars.encode.limits.max_rank = 0;
    let client = Client::with_options(channel.clone(), only_scalars);
    let vector = message("m", [("w", ramp(&[1]))]);

    let refusal = client.call(&vector).await.unwrap_err();

    assert!(refusal.message().contains("max_rank"), "{refusal}");
    assert_still_served(&Client::new(channel)).await;
}

#[tokio::test]
async fn an_unfinished_message_holds_up_no_other_call_and_ends_as_data_loss() {
    let client = Client::new(channel_to_strict_echo().await);
    let envelope = Envelope::default();
    let nine_bytes = [("w".into(), Description::new(DType::U8, &[9]).unwrap())];
    let outline = Outline::new(&envelope, &nine_bytes).unwrap();

    let (mut sender, mut receiver) = client.open().unwrap();
    sender.start(outline).unwrap();
    sender.write_values(&vec![0u8; 8].into()).await.unwrap();
    assert_still_served(&client).await;

    drop(sender);
    let error = receiver.read_message().await.unwrap_err();
    assert_eq!(status(&error).code(), Code::DataLoss);
}

#[tokio::test]
async fn a_failure_after_the_reply_fails_the_call() {
    let failing_late = Server::streaming(|mut sender: Sender, _receiver| async move {
        sender.write_message(&Message::new("reply")).await.unwrap();
        Err(Status::aborted("not committed"))
    });
    let client = Client::new(channel_to(failing_late).await);

    let failure = client.call(&Message::new("m")).await.unwrap_err();

    assert_eq!(failure.code(), Code::Aborted);
}
