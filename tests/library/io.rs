//! Reading and writing through sources and sinks that misbehave in legal ways.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};

use bytes::Buf;
use proptest::prelude::*;
use varwire::io::{Reader, Writer};
use varwire::paddle::saved;
use varwire::{Buffer, DType, Description, Envelope, Event, Item, Message, Outline, Pieces};
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::wire::{Wire, wire};
use varwire_tests::{assert_fails, encode, message, ramp};

/// A source or a sink that moves a limited number of bytes in each call, and fails some calls.
struct Fitful<T> {
    inner: T,
    /// The most bytes that each call moves, over and over. At a 0, the call fails with `fault`.
    max_lens: VecDeque<usize>,
    fault: ErrorKind,
}

impl<T> Fitful<T> {
    fn new(inner: T, max_lens: &[usize], fault: ErrorKind) -> Self {
        Self {
            inner,
            max_lens: max_lens.iter().copied().collect(),
            fault,
        }
    }

    /// How many of `wanted_len` bytes this call may move.
    fn allow(&mut self, wanted_len: usize) -> io::Result<usize> {
        let max_len = self.max_lens[0];
        self.max_lens.rotate_left(1);
        if max_len == 0 {
            return Err(self.fault.into());
        }
        Ok(wanted_len.min(max_len))
    }
}

impl<T: Read> Read for Fitful<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.allow(buffer.len())?;
        self.inner.read(&mut buffer[..len])
    }
}

impl<T: Write> Write for Fitful<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.allow(bytes.len())?;
        self.inner.write(&bytes[..len])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.allow(0)?;
        Ok(())
    }
}

/// A sink that counts its bytes and, like macOS, refuses a write of 2 GiB.
#[derive(Default)]
struct CappedSink {
    written_len: u64,
}

impl Write for CappedSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        if len > i32::MAX as usize {
            return Err(ErrorKind::InvalidInput.into());
        }
        self.written_len += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// More than half of its bytes belong to the first variable, `a`.
fn large_message() -> Message {
    let a = ramp(&[300_000]);
    let b = ramp(&[3]);
    let c = ramp(&[70_000]);
    message("m", [("a", a), ("b", b), ("c", c)])
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn short_and_interrupted_calls_lose_nothing(
        wire in wire(),
        sent in message_of(variable()),
        lens in piece_lens(),
    ) {
        let sink = Fitful::new(Vec::new(), &lens, ErrorKind::Interrupted);
        let mut writer = Writer::new(sink, wire.encoder());
        writer.write_message(&sent).unwrap();
        writer.write_message(&sent).unwrap();
        let bytes = writer.into_inner().inner;
        assert_eq!(bytes, encode(wire.encoder(), &sent).repeat(2));

        // The first copy is read whole, and the second item by item.
        let source = Fitful::new(&bytes[..], &lens, ErrorKind::Interrupted);
        let mut reader = Reader::new(source, wire.decoder());
        assert_eq!(reader.read_message().unwrap().as_ref(), Some(&sent));

        let mut next_item = || reader.read_item().unwrap();
        assert_eq!(next_item(), Some(Item::MessageStart(sent.envelope().clone())));
        for (name, variable) in sent.variables().iter().cloned() {
            assert_eq!(next_item(), Some(Item::Variable(name, variable)));
        }
        assert_eq!(next_item(), Some(Item::MessageEnd));
        assert_eq!(next_item(), None);
    }
}

#[test]
fn a_call_that_timed_out_can_be_made_again() {
    const ATTEMPT_COUNT: usize = 1000;
    let max_lens = [0, 7, 0, 50_000];
    let sent = large_message();

    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &sent);

        let sink = Fitful::new(Vec::new(), &max_lens, ErrorKind::TimedOut);
        let mut writer = Writer::new(sink, wire.encoder());
        let written = writer.write_message(&sent);
        assert_fails!(written, Io(error) if error.kind() == ErrorKind::TimedOut);
        for _ in 0..ATTEMPT_COUNT {
            // Each attempt writes a little more before it times out.
            let _ = writer.flush();
        }
        assert_eq!(writer.get_mut().inner, bytes);

        let source = Fitful::new(&bytes[..], &max_lens, ErrorKind::TimedOut);
        let mut reader = Reader::new(source, wire.decoder());
        let first_success = (0..ATTEMPT_COUNT).find_map(|_| reader.read_message().ok());
        assert_eq!(first_success.unwrap().as_ref(), Some(&sent));
    }
}

#[test]
fn values_are_read_into_lent_memory() {
    const UNTOUCHED: u8 = 0xAA;
    const SPARE_LEN: usize = 5;
    let sent = large_message();

    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &sent);
        let mut reader = Reader::new(&bytes[..], wire.decoder());
        let mut expected = sent.variables().iter();

        while let Some(event) = reader.read_event().unwrap() {
            let Event::VariableStart(_, description) = event else {
                continue;
            };
            let mut window = vec![UNTOUCHED; description.byte_len() as usize + SPARE_LEN];
            let mut filled_len = 0;
            loop {
                let len = reader.read_values(&mut window[filled_len..]).unwrap();
                if len == 0 {
                    break;
                }
                filled_len += len;
            }

            let (_, variable) = expected.next().unwrap();
            assert!(window[..filled_len] == *variable.bytes());
            assert_eq!(window[filled_len..], [UNTOUCHED; SPARE_LEN]);
        }
        assert!(expected.next().is_none());
    }
}

#[test]
fn an_end_inside_a_message_is_an_error() {
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &large_message());
        let first_half = &bytes[..bytes.len() / 2];

        let mut reader = Reader::new(first_half, wire.decoder());
        let error = assert_fails!(reader.read_message(), Truncated { .. });
        assert_eq!(error.variable(), Some("a"));

        let mut reader = Reader::new(first_half, wire.decoder());
        while !matches!(reader.read_event().unwrap(), Some(Event::VariableStart(..))) {}
        let mut window = vec![0; 1 << 20];
        let last_result = loop {
            let result = reader.read_values(&mut window);
            if matches!(result, Ok(0) | Err(_)) {
                break result;
            }
        };
        assert_fails!(last_result, Truncated { .. });
    }
}

#[test]
fn a_full_sink_is_an_error() {
    for wire in Wire::ALL {
        let mut sink = [0; 100];

        let result = Writer::new(&mut sink[..], wire.encoder()).write_message(&large_message());

        assert_fails!(result, Io(error) if error.kind() == ErrorKind::WriteZero);
    }
}

/// The pages of a zeroed buffer of this size take no memory, since the tests never touch them.
const HUGE_LEN: u64 = 5 << 30;

#[test]
fn a_writer_never_offers_2_gib_at_once() {
    let envelope = Envelope::default();
    let description = Description::new(DType::U8, &[HUGE_LEN]).unwrap();
    let variables = [("w".into(), description)];
    let outline = Outline::new(&envelope, &variables).unwrap();
    let values = Buffer::zeroed(HUGE_LEN).unwrap();

    let mut writer = Writer::new(CappedSink::default(), saved::Encoder::new());
    writer.start(outline).unwrap();
    writer.write_values(&values).unwrap();
    writer.finish().unwrap();

    // The record has 20 fixed bytes, and a `TensorDesc` with 2 for the dtype and 6 for the dim.
    assert_eq!(writer.into_inner().written_len, HUGE_LEN + 20 + 2 + 6);
}

#[test]
fn pieces_never_offer_2_gib_at_once() {
    let mut pieces = Pieces::new();
    pieces.push(&Buffer::zeroed(HUGE_LEN).unwrap());
    pieces.push_copy(b"end");

    let mut sink = CappedSink::default();
    while pieces.has_remaining() {
        let mut slices = [IoSlice::new(&[]); 4];
        let slice_count = pieces.chunks_vectored(&mut slices);
        assert_eq!(pieces.chunk().len(), slices[0].len());
        let written_len = sink.write_vectored(&slices[..slice_count]).unwrap();
        pieces.advance(written_len);
    }

    assert_eq!(sink.written_len, HUGE_LEN + 3);
}
