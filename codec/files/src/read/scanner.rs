//! Finds where the tensors of a file lie, in any format whose values are stored raw.
//!
//! The format's own decoder does the work, so a file is checked just as a stream would be. A decoder
//! cannot seek, but it does not look at values that it is told to skip. So the scanner gives it zeros
//! in their place, and reads only what lies between them.

use std::sync::Arc;

use varwire_core::memory::{try_reserve, try_zeroed};
use varwire_core::{Bytes, Decoder, Description, Envelope, Error, Event, Name, Result};

use super::detect::HEAD_LEN;
use super::source::{DEFAULT_WINDOW_LEN, Source};
use crate::Format;

/// What a scanner has found of one message.
#[derive(Default)]
pub struct Listing {
    pub envelope: Envelope,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub name: Name,
    pub description: Description,
    /// Where its values begin in the file.
    pub offset: u64,
}

pub struct Scanner {
    source: Arc<Source>,
    decoder: Box<dyn Decoder>,
    /// A brpc call can have a checksum of its values, so they must really be read.
    can_skip_values: bool,
    /// The bytes that the decoder has been given and has not consumed yet.
    input: Bytes,
    /// Where the values of the latest variable end.
    values_end: u64,
    /// The size of the next read. It starts small after each skip, and grows within a long header.
    read_len: u64,
    zeros: Bytes,
}

impl Scanner {
    pub fn new(source: Arc<Source>, format: Format, decoder: Box<dyn Decoder>) -> Self {
        Self {
            source,
            decoder,
            can_skip_values: format != Format::Brpc,
            input: Bytes::new(),
            values_end: 0,
            read_len: HEAD_LEN,
            zeros: Bytes::new(),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.decoder.position() == self.source.len()
    }

    /// Lists the next message, which there must be.
    pub fn next_listing(&mut self) -> Result<Listing> {
        let mut listing = Listing::default();
        loop {
            match self.next_event()? {
                Event::MessageStart(envelope) => listing.envelope = envelope,
                Event::VariableStart(name, description) => {
                    let offset = self.decoder.position();
                    self.values_end = offset.saturating_add(description.byte_len());
                    self.decoder.skip_values();

                    try_reserve(&mut listing.entries, 1)?;
                    listing.entries.push(Entry {
                        name,
                        description,
                        offset,
                    });
                }
                Event::MessageEnd => return Ok(listing),
                _ => {}
            }
        }
    }

    fn next_event(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.decoder.next_event(&mut self.input)? {
                return Ok(event);
            }
            if self.is_at_end() {
                let last_event = self.decoder.finish()?;
                return last_event.ok_or_else(|| Error::malformed("it holds no message"));
            }
            self.input = self.next_input()?;
        }
    }

    fn next_input(&mut self) -> Result<Bytes> {
        let position = self.decoder.position();
        let unread_len = self.source.len() - position;

        if self.can_skip_values && position < self.values_end {
            if self.zeros.is_empty() {
                self.zeros = try_zeroed(unread_len.min(DEFAULT_WINDOW_LEN as u64))?.into();
            }
            self.read_len = HEAD_LEN;
            let skipped_len = unread_len.min(self.values_end - position);
            return Ok(self
                .zeros
                .slice(..skipped_len.min(self.zeros.len() as u64) as usize));
        }

        let mut bytes = try_zeroed(unread_len.min(self.read_len))?;
        self.source.read_at(position, &mut bytes)?;
        self.read_len = (4 * self.read_len).min(self.source.window_len() as u64);
        Ok(bytes.into())
    }
}
