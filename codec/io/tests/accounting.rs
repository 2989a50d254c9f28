//! Readers and writers account for every byte: they count them, and a reader gives back those that
//! it has not used.

use std::io::{self, Read, Write};

use varwire_core::{Bytes, Decoder, Encoder, ErrorKind, Message, Variable};
use varwire_frame as frame;
use varwire_io::{Budget, Reader, Splitter, Writer};

/// So many `f32` are read straight into their tensor, and take the encoder several steps.
const LARGE_COUNT: usize = 300_000;

fn message_of(value_count: usize) -> Message {
    let values = (0..value_count).map(|index| index as f32).collect();
    let variable = Variable::dense(&[value_count as u64], values).unwrap();
    Message::new("push").with("w", variable).unwrap()
}

fn encoded(message: &Message) -> Bytes {
    let pieces = frame::Encoder::new().encode(message).unwrap();
    pieces.into_bytes().unwrap()
}

/// A source or sink on which every call times out.
struct Stalled;

impl Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Write for Stalled {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::ErrorKind::TimedOut.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_writer_and_a_reader_count_every_byte() {
    let mut writer = Writer::new(Vec::new(), frame::Encoder::new());
    writer.write_message(&message_of(3)).unwrap();
    writer.write_message(&message_of(LARGE_COUNT)).unwrap();
    let written_len = writer.written_len();
    let file = writer.into_inner();
    assert_eq!(written_len, file.len() as u64);

    let mut reader = Reader::new(&file[..], frame::Decoder::new());
    assert_eq!(reader.read_len(), 0);
    while reader.read_message().unwrap().is_some() {}
    assert_eq!(reader.read_len(), file.len() as u64);
}

#[test]
fn values_that_are_read_into_a_window_count() {
    let file = encoded(&message_of(LARGE_COUNT));
    let mut reader = Reader::new(&file[..], frame::Decoder::new());
    let mut window = vec![0; 50_000];

    while reader.read_event().unwrap().is_some() {
        while reader.read_values(&mut window).unwrap() > 0 {}
    }

    assert_eq!(reader.read_len(), file.len() as u64);
}

#[test]
fn bytes_that_the_sink_has_not_taken_do_not_count() {
    let mut room = [0; 10];
    let mut writer = Writer::new(&mut room[..], frame::Encoder::new());
    writer.write_message(&message_of(100)).unwrap_err();
    assert_eq!(writer.written_len(), 10);

    let mut writer = Writer::new(Stalled, frame::Encoder::new());
    writer.write_message(&message_of(100)).unwrap_err();
    assert_eq!(writer.written_len(), 0);
}

#[test]
fn a_new_reader_goes_on_where_the_old_one_stopped() {
    let first = message_of(3);
    let second = message_of(LARGE_COUNT);
    let file = [encoded(&first), encoded(&second)].concat();
    let mut reader = Reader::new(&file[..], frame::Decoder::new());
    assert_eq!(reader.read_message().unwrap(), Some(first));

    let parts = reader.into_inner();

    assert!(parts.collector.decoder().is_idle());
    assert!(!parts.read_ahead.is_empty());
    let rest = parts.read_ahead.chain(parts.source);
    let mut reader = Reader::new(rest, frame::Decoder::new());
    assert_eq!(reader.read_message().unwrap(), Some(second));
}

#[test]
fn an_unfinished_message_leaves_its_budget_and_can_be_completed() {
    let sent = message_of(LARGE_COUNT);
    let file = encoded(&sent);
    // The source stalls inside the header, or inside the values.
    for arrived_len in [40, file.len() / 2] {
        let budget = Budget::new(1 << 30, 0);
        let source = file[..arrived_len].chain(Stalled);
        let mut reader = Reader::new(source, frame::Decoder::new());
        reader.read_message_within(&budget).unwrap_err();
        assert!(budget.used_len() > 0);

        let mut parts = reader.into_inner();

        assert_eq!(budget.used_len(), 0);
        assert!(!parts.collector.decoder().is_idle());
        let mut rest = Bytes::from([&parts.read_ahead, &file[arrived_len..]].concat());
        let received = parts.collector.next_message(&mut rest).unwrap();
        assert_eq!(received.as_ref(), Some(&sent));
    }
}

#[test]
fn too_many_values_are_refused_before_any_is_encoded() {
    let sent = message_of(LARGE_COUNT);
    let mut splitter = Splitter::new(frame::Encoder::new(), usize::MAX).unwrap();
    splitter.start(sent.outline()).unwrap();

    let too_many = vec![0f32; LARGE_COUNT + 1].into();
    let error = splitter.push_values(&too_many).unwrap_err();

    assert!(matches!(error.kind(), ErrorKind::LengthMismatch { .. }));
    assert_eq!(error.variable(), Some("w"));
    let values = sent.get("w").unwrap().storage();
    splitter.push_values(values).unwrap();
    splitter.finish().unwrap();
    assert!(splitter.next().unwrap().unwrap() == encoded(&sent));
}

#[cfg(feature = "tokio")]
mod with_tokio {
    use varwire_io::tokio::{Reader, Writer};

    use super::*;

    #[tokio::test]
    async fn a_writer_and_a_reader_count_every_byte() {
        let sent = message_of(LARGE_COUNT);
        let mut writer = Writer::new(Vec::new(), frame::Encoder::new());
        writer.write_message(&sent).await.unwrap();
        let written_len = writer.written_len();
        let file = writer.into_inner();
        assert_eq!(written_len, file.len() as u64);

        let mut reader = Reader::new(&file[..], frame::Decoder::new());
        reader.read_message().await.unwrap();
        assert_eq!(reader.read_len(), file.len() as u64);
    }

    #[tokio::test]
    async fn the_collector_is_not_bound_by_the_turn_of_its_reader() {
        // These zeros are tiny once compressed, but take a reader several turns to decompress.
        let zeros = Variable::dense(&[8 << 20], vec![0u8; 8 << 20]).unwrap();
        let second = Message::new("zeros").with("w", zeros).unwrap();
        let encoder = frame::Encoder::with_compression(frame::Compression::Auto);
        let mut writer = Writer::new(Vec::new(), encoder);
        writer.write_message(&message_of(3)).await.unwrap();
        writer.write_message(&second).await.unwrap();
        let file = writer.into_inner();
        let mut reader = Reader::new(&file[..], frame::Decoder::new());
        reader.read_message().await.unwrap();

        let mut parts = reader.into_inner();

        assert!(parts.source.is_empty());
        let received = parts.collector.next_message(&mut parts.read_ahead);
        assert!(received.unwrap() == Some(second));
    }
}
