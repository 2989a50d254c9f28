//! Async readers and writers let other tasks run, however much is ready for them.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use varwire::frame::{self, Compression};
use varwire::io::tokio::{Reader, Writer};
use varwire::{Bytes, Decoder, Lod, Message, Variable};
use varwire_tests::{encode, message, ramp};

const LEN: usize = 64 << 20;

/// A turn is 2 MiB, and can run over by a read or a chunk.
const MIN_TURN_COUNT: usize = LEN / (3 << 20);

/// What `work` gives. It must have been pending often enough, though nothing made it wait.
pub async fn in_turns<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut turn_count = 0;
    let outcome = poll_fn(|task| -> Poll<T> {
        turn_count += 1;
        work.as_mut().poll(task)
    });
    let outcome = outcome.await;
    assert!(
        turn_count >= MIN_TURN_COUNT,
        "it took only {turn_count} turns"
    );
    outcome
}

pub fn zeros() -> Message {
    message(
        "m",
        [("w", Variable::dense(&[LEN as u64], vec![0u8; LEN]).unwrap())],
    )
}

fn compressed(message: &Message) -> Bytes {
    encode(frame::Encoder::with_compression(Compression::Auto), message)
}

#[tokio::test]
async fn a_reader_yields_to_a_fast_peer_and_to_a_frame_that_expands() {
    let lod = Lod::new(vec![vec![0; LEN / 8]]).unwrap();
    let all_lod = message("m", [("w", ramp(&[0]).with_lod(lod).unwrap())]);
    for (sent, bytes) in [
        (zeros(), encode(frame::Encoder::new(), &zeros())),
        (zeros(), compressed(&zeros())),
        (all_lod.clone(), compressed(&all_lod)),
    ] {
        let reader = || Reader::new(&bytes[..], frame::Decoder::new());
        assert!(in_turns(reader().read_message()).await.unwrap() == Some(sent));
        let mut by_events = reader();
        in_turns(async { while by_events.read_event().await.unwrap().is_some() {} }).await;
    }
}

#[tokio::test]
async fn a_reader_yields_while_it_fills_a_large_window() {
    let bytes = compressed(&zeros());
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    reader.read_event().await.unwrap();
    reader.read_event().await.unwrap();
    let mut window = vec![1; LEN];
    in_turns(async {
        let mut filled_len = 0;
        while filled_len < LEN {
            filled_len += reader.read_values(&mut window[filled_len..]).await.unwrap();
        }
    })
    .await;
    assert!(window.iter().all(|&byte| byte == 0));
}

#[tokio::test]
async fn a_loop_over_tiny_messages_yields() {
    let tiny = Message::new("m");
    let mut writer = Writer::new(Vec::new(), frame::Encoder::new());
    in_turns(async {
        for _ in 0..20_000 {
            writer.write_message(&tiny).await.unwrap();
        }
    })
    .await;
    let bytes = writer.into_inner();
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    in_turns(async { while reader.read_message().await.unwrap().is_some() {} }).await;
}

#[tokio::test]
async fn a_writer_yields_however_little_its_values_compress_to() {
    let sent = zeros();
    for compression in [Compression::None, Compression::Auto] {
        let mut whole = Writer::new(Vec::new(), frame::Encoder::with_compression(compression));
        in_turns(whole.write_message(&sent)).await.unwrap();

        let mut in_parts = Writer::new(Vec::new(), frame::Encoder::with_compression(compression));
        in_parts.start(sent.outline()).unwrap();
        assert!(
            in_parts
                .write_values(&vec![0u8; LEN + 1].into())
                .await
                .is_err()
        );
        in_turns(in_parts.write_values(sent.variables()[0].1.storage()))
            .await
            .unwrap();
        in_parts.finish().await.unwrap();

        let bytes = whole.into_inner();
        assert!(bytes == in_parts.into_inner());
        assert!(frame::Decoder::new().decode(bytes.into()).unwrap() == sent);
    }
}
