//! The tokio reader, writer and codec over pipes in memory that are narrow, stalled or cut short.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, future};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_util::codec::{Framed, FramedRead};
use varwire::io::tokio::{Codec, Reader, Writer};
use varwire::{Decoder, Encoder, Event, Item, Message, Result};
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, encode, message, ramp};

fn large_message() -> Message {
    let variables = [
        ("a", ramp(&[300_000])),
        ("b", ramp(&[3])),
        ("c", ramp(&[7000])),
    ];
    message("m", variables)
}

#[tokio::test]
async fn a_peer_that_sends_a_byte_at_a_time_is_understood() {
    let sent = message("m", [("w", ramp(&[300])), ("b", ramp(&[]))]);
    for wire in Wire::ALL {
        let (sink, source) = duplex(1);

        let send_twice = async {
            let mut writer = Writer::new(sink, wire.encoder());
            writer.write_message(&sent).await.unwrap();
            writer.write_message(&sent).await.unwrap();
        };
        // The reader takes the first message, and the codec takes the second.
        let receive = async {
            let mut reader = Reader::new(source, wire.decoder());
            assert_eq!(reader.read_message().await.unwrap().unwrap(), sent);

            let codec = Codec::new(wire.encoder(), wire.decoder());
            let mut framed = Framed::new(reader.get_mut(), codec);
            assert_eq!(framed.next().await.unwrap().unwrap(), sent);
            assert!(framed.next().await.is_none());
        };
        future::join(send_twice, receive).await;
    }
}

#[tokio::test]
async fn the_end_of_input_inside_a_message_is_an_error() {
    for wire in Wire::ALL {
        let whole = encode(wire.encoder(), &large_message());

        for kept_len in [1, 30, 200, whole.len() / 2, whole.len() - 1] {
            let input = &whole[..kept_len];

            let mut reader = Reader::new(input, wire.decoder());
            assert_fails!(reader.read_message().await, Truncated { .. });

            let mut framed = FramedRead::new(input, Codec::new(wire.encoder(), wire.decoder()));
            assert_fails!(framed.next().await.unwrap(), Truncated { .. });
        }
    }
}

/// Whether `work` is still not done after a moment.
async fn is_waiting(work: impl Future) -> bool {
    timeout(Duration::from_millis(5), work).await.is_err()
}

#[tokio::test]
async fn variables_arrive_before_a_stall_which_the_decoder_tells_from_idleness() {
    let sent = large_message();
    // In these, the last byte is one of the last variable.
    for wire in Wire::ALL.iter().filter(|wire| wire.trailer_len() == 0) {
        let (mut sink, source) = duplex(4 << 20);
        let mut reader = Reader::new(source, wire.decoder());

        assert!(is_waiting(reader.read_item()).await);
        assert!(reader.decoder().is_idle());

        // Without the last byte, every variable but the last is complete.
        let bytes = encode(wire.encoder(), &sent);
        sink.write_all(&bytes[..bytes.len() - 1]).await.unwrap();
        let start = reader.read_item().await.unwrap();
        assert!(matches!(start, Some(Item::MessageStart(_))));
        for (name, variable) in &sent.variables()[..2] {
            let item = reader.read_item().await.unwrap();
            assert!(item == Some(Item::Variable(name.clone(), variable.clone())));
        }

        assert!(is_waiting(reader.read_item()).await);
        assert!(!reader.decoder().is_idle());
    }
}

/// Repeats `read` until it is done, and flushes `writer` in between. Each of those futures is
/// polled once and then dropped.
async fn read_with_cancellations<T>(
    writer: &mut Writer<DuplexStream, impl Encoder>,
    mut read: impl AsyncFnMut() -> Result<T>,
) -> T {
    loop {
        if let Some(result) = read().now_or_never() {
            return result.unwrap();
        }
        if let Some(result) = writer.flush().now_or_never() {
            result.unwrap();
        }
        yield_now().await;
    }
}

#[tokio::test]
async fn cancelled_reads_and_writes_lose_no_bytes() {
    let sent = large_message();
    for wire in Wire::ALL {
        // The pipe holds a small part of a message, and its size lines up with nothing.
        let (sink, source) = duplex(20_011);
        let mut writer = Writer::new(sink, wire.encoder());
        let mut reader = Reader::new(source, wire.decoder());
        for _ in 0..2 {
            let cancelled = writer.write_message(&sent).now_or_never();
            assert!(cancelled.is_none());
        }

        // The first copy is read whole.
        let read_message = async || reader.read_message().await;
        let first = read_with_cancellations(&mut writer, read_message).await;
        assert!(first.as_ref() == Some(&sent));

        // The second is read by events, as far as the start of its first variable.
        let mut read_event = async || reader.read_event().await;
        let _message_start = read_with_cancellations(&mut writer, &mut read_event).await;
        let event = read_with_cancellations(&mut writer, &mut read_event).await;
        assert!(matches!(event, Some(Event::VariableStart(..))));

        // That variable's values are read into a window.
        let expected = sent.get("a").unwrap().bytes();
        let mut window = vec![0; expected.len()];
        let mut filled_len = 0;
        while filled_len < window.len() {
            let read_values = async || reader.read_values(&mut window[filled_len..]).await;
            filled_len += read_with_cancellations(&mut writer, read_values).await;
        }
        assert!(window == expected);
    }
}
