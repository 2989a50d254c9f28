//! Reading and writing through sources and sinks that misbehave in legal ways.

use std::io::{self, ErrorKind, Read, Write};

use proptest::prelude::*;
use varwire::io::{Reader, Writer};
use varwire::{Event, Item, Message};
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::{assert_fails, encode, message, ramp};

use varwire_tests::wire::{Wire, wire};

/// Moves as many bytes at a time as `lens` say, and fails with `fault` where they say 0.
struct Fitful<T> {
    inner: T,
    lens: std::iter::Cycle<std::vec::IntoIter<usize>>,
    fault: ErrorKind,
}

impl<T> Fitful<T> {
    fn new(inner: T, lens: &[usize], fault: ErrorKind) -> Self {
        Self {
            inner,
            lens: Vec::from(lens).into_iter().cycle(),
            fault,
        }
    }

    fn allow(&mut self, len: usize) -> io::Result<usize> {
        self.lens
            .next()
            .filter(|&max| max > 0)
            .map(|max| max.min(len))
            .ok_or(self.fault.into())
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
        self.allow(0).map(drop)
    }
}

fn large() -> Message {
    message(
        "m",
        [
            ("a", ramp(&[300_000])),
            ("b", ramp(&[3])),
            ("c", ramp(&[70_000])),
        ],
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn short_and_interrupted_calls_lose_nothing(wire in wire(), sent in message_of(variable()), lens in piece_lens()) {
        let mut writer = Writer::new(Fitful::new(Vec::new(), &lens, ErrorKind::Interrupted), wire.encoder());
        writer.write_message(&sent).unwrap();
        writer.write_message(&sent).unwrap();
        let bytes = writer.into_inner().inner;
        assert_eq!(bytes, encode(wire.encoder(), &sent).repeat(2));

        let mut reader = Reader::new(Fitful::new(&bytes[..], &lens, ErrorKind::Interrupted), wire.decoder());
        assert_eq!(reader.read_message().unwrap().as_ref(), Some(&sent));
        let items: Vec<_> = std::iter::from_fn(|| reader.read_item().unwrap()).collect();
        let variables = sent.variables().iter().cloned().map(|(name, v)| Item::Variable(name, v));
        assert!(items[1..items.len() - 1].iter().cloned().eq(variables));
        assert_eq!(items.last(), Some(&Item::MessageEnd));
    }
}

#[test]
fn a_call_that_timed_out_can_be_made_again() {
    for wire in Wire::ALL {
        let lens = [0, 7, 0, 50_000];
        let mut writer = Writer::new(
            Fitful::new(Vec::new(), &lens, ErrorKind::TimedOut),
            wire.encoder(),
        );
        assert_fails!(writer.write_message(&large()), Io(e) if e.kind() == ErrorKind::TimedOut);
        let bytes = encode(wire.encoder(), &large());
        (0..1000).for_each(|_| drop(writer.flush()));
        assert_eq!(writer.get_mut().inner, bytes);

        let mut reader = Reader::new(
            Fitful::new(&bytes[..], &lens, ErrorKind::TimedOut),
            wire.decoder(),
        );
        assert_eq!(
            (0..1000).find_map(|_| reader.read_message().ok()),
            Some(Some(large()))
        );
    }
}

#[test]
fn values_are_read_into_lent_memory() {
    for wire in Wire::ALL {
        let (sent, mut found) = (large(), Vec::new());
        let bytes = encode(wire.encoder(), &sent);
        let mut reader = Reader::new(&bytes[..], wire.decoder());
        while let Some(event) = reader.read_event().unwrap() {
            if let Event::VariableStart(_, description) = event {
                let (mut window, mut filled) = (vec![0xAA; description.byte_len() as usize + 5], 0);
                while let len @ 1.. = reader.read_values(&mut window[filled..]).unwrap() {
                    filled += len;
                }
                assert_eq!(window.split_off(filled), [0xAA; 5]);
                found.push(window);
            }
        }
        assert!(
            found.iter().eq(sent
                .variables()
                .iter()
                .map(|(_, variable)| variable.bytes()))
        );
    }
}

#[test]
fn an_end_inside_a_message_is_an_error() {
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &large());
        let reader = || Reader::new(&bytes[..bytes.len() / 2], wire.decoder());
        assert_eq!(
            assert_fails!(reader().read_message(), Truncated { .. }).variable(),
            Some("a")
        );

        let (mut reader, mut window) = (reader(), vec![0; 1 << 20]);
        while !matches!(reader.read_event().unwrap(), Some(Event::VariableStart(..))) {}
        let last = std::iter::repeat_with(|| reader.read_values(&mut window))
            .find(|len| !matches!(len, Ok(1..)));
        assert_fails!(last.unwrap(), Truncated { .. });

        let full = Writer::new(&mut [0; 100][..], wire.encoder()).write_message(&large());
        assert_fails!(full, Io(e) if e.kind() == ErrorKind::WriteZero);
    }
}
