//! Async readers and writers let other tasks run, however much is ready for them.
//!
//! A turn is the work that a future does in one poll. The sources and sinks here never make it
//! wait, so a future that takes many turns must be yielding of its own accord.

use std::future::poll_fn;
use std::pin::pin;

use varwire::frame::{self, Compression};
use varwire::io::tokio::{Reader, Writer};
use varwire::{Bytes, Decoder, Lod, Message, Variable};
use varwire_grpc::Client;
use varwire_tests::{encode, message, ramp};

use crate::grpc_services::{auto_compression, listening};
use crate::serve_grpc::channel_to;

const VALUES_LEN: usize = 64 << 20;

/// A turn is 2 MiB, and can run over by a read or a chunk.
const MAX_TURN_LEN: usize = 3 << 20;
const MIN_TURN_COUNT: usize = VALUES_LEN / MAX_TURN_LEN;

/// Awaits `work`, and asserts that it took at least [`MIN_TURN_COUNT`] turns.
async fn in_many_turns<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut turn_count = 0;
    let counting = poll_fn(|context| {
        turn_count += 1;
        work.as_mut().poll(context)
    });

    let output = counting.await;

    assert!(turn_count >= MIN_TURN_COUNT, "only {turn_count} turns");
    output
}

/// A message whose values are [`VALUES_LEN`] zeros, which compress to next to nothing.
fn zeros() -> Message {
    let variable = Variable::dense(&[VALUES_LEN as u64], vec![0u8; VALUES_LEN]).unwrap();
    message("m", [("w", variable)])
}

fn frame_of(message: &Message, compression: Compression) -> Bytes {
    encode(frame::Encoder::with_compression(compression), message)
}

fn reader_of(bytes: &[u8]) -> Reader<&[u8], frame::Decoder> {
    Reader::new(bytes, frame::Decoder::new())
}

fn writer_with(compression: Compression) -> Writer<Vec<u8>, frame::Encoder> {
    Writer::new(Vec::new(), frame::Encoder::with_compression(compression))
}

/// Asserts that reading a frame of `sent` yields, both as a whole message and event by event.
async fn assert_read_in_many_turns(sent: Message, compression: Compression) {
    let bytes = frame_of(&sent, compression);

    let received = in_many_turns(reader_of(&bytes).read_message()).await;
    assert!(received.unwrap() == Some(sent));

    let mut reader = reader_of(&bytes);
    let read_all_events = async { while reader.read_event().await.unwrap().is_some() {} };
    in_many_turns(read_all_events).await;
}

#[tokio::test]
async fn a_reader_yields_to_a_fast_peer() {
    assert_read_in_many_turns(zeros(), Compression::None).await;
}

#[tokio::test]
async fn a_reader_yields_while_values_expand() {
    assert_read_in_many_turns(zeros(), Compression::Auto).await;
}

#[tokio::test]
async fn a_reader_yields_while_lod_expands() {
    let offset_count = VALUES_LEN / size_of::<u64>();
    let lod = Lod::new(vec![vec![0; offset_count]]).unwrap();
    let only_lod = message("m", [("w", ramp(&[0]).with_lod(lod).unwrap())]);

    assert_read_in_many_turns(only_lod, Compression::Auto).await;
}

#[tokio::test]
async fn a_reader_yields_while_it_fills_a_large_window() {
    let bytes = frame_of(&zeros(), Compression::Auto);
    let mut reader = reader_of(&bytes);
    let _message_start = reader.read_event().await.unwrap();
    let _variable_start = reader.read_event().await.unwrap();
    let mut window = vec![1; VALUES_LEN];

    let fill_window = async {
        let mut filled_len = 0;
        while filled_len < VALUES_LEN {
            filled_len += reader.read_values(&mut window[filled_len..]).await.unwrap();
        }
    };
    in_many_turns(fill_window).await;

    assert!(window.iter().all(|&byte| byte == 0));
}

#[tokio::test]
async fn a_loop_over_tiny_messages_yields() {
    let tiny = Message::new("m");
    let mut writer = writer_with(Compression::None);
    let write_many = async {
        for _ in 0..20_000 {
            writer.write_message(&tiny).await.unwrap();
        }
    };
    in_many_turns(write_many).await;

    let bytes = writer.into_inner();
    let mut reader = reader_of(&bytes);
    let read_all = async { while reader.read_message().await.unwrap().is_some() {} };
    in_many_turns(read_all).await;
}

#[tokio::test]
async fn a_writer_yields_however_little_its_values_compress_to() {
    let sent = zeros();
    let values = sent.get("w").unwrap().storage();

    for compression in [Compression::None, Compression::Auto] {
        let mut whole = writer_with(compression);
        in_many_turns(whole.write_message(&sent)).await.unwrap();

        let mut streaming = writer_with(compression);
        streaming.start(sent.outline()).unwrap();
        // Values that are too long must be refused before any turn has written a part of them.
        let too_long = vec![0u8; VALUES_LEN + 1].into();
        assert!(streaming.write_values(&too_long).await.is_err());
        in_many_turns(streaming.write_values(values)).await.unwrap();
        streaming.finish().await.unwrap();

        let bytes = whole.into_inner();
        assert!(bytes == streaming.into_inner());
        assert!(frame::Decoder::new().decode(bytes.into()).unwrap() == sent);
    }
}

#[tokio::test]
async fn a_grpc_sender_yields_however_little_its_values_compress_to() {
    let (server, _log) = listening();
    let client = Client::with_options(channel_to(server).await, auto_compression());
    let (mut sender, _receiver) = client.open().unwrap();

    in_many_turns(sender.write_message(&zeros())).await.unwrap();
}
