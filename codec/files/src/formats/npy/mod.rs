//! Decodes a NumPy `.npy` file as a message of one variable.
//!
//! A file is a magic number, a version, the length of a header, that header, and the array's values.

mod header;

use varwire_core::format::{Cursor, Framing, Gather, RawDecoder, check_limit, check_outline};
use varwire_core::{
    Decoder, Description, Envelope, Error, ErrorKind, Event, Limits, Name, Outline, Result,
};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The magic number, and then a byte each for the major and the minor version.
const PREFIX_LEN: usize = MAGIC.len() + 2;

/// A decoder for one file. The file has no name for its array, so it gets `name`.
pub fn decoder(name: Name, limits: Limits) -> impl Decoder {
    let framing = NpyFraming {
        name,
        limits,
        state: State::Reading(Part::Prefix, PREFIX_LEN),
        gather: Gather::default(),
        upcoming: None,
    };
    RawDecoder::new(framing, 0)
}

struct NpyFraming {
    name: Name,
    limits: Limits,
    state: State,
    gather: Gather,
    /// The array, from when its header has been read until it starts.
    upcoming: Option<(Name, Description)>,
}

#[derive(Clone, Copy)]
enum State {
    /// Waiting for this many bytes of a part.
    Reading(Part, usize),
    InMessage,
    Ended,
}

#[derive(Clone, Copy)]
enum Part {
    Prefix,
    HeaderLen,
    Header,
}

impl NpyFraming {
    /// Reads a part of the file, and returns the next state.
    fn read(&mut self, part: Part, bytes: &[u8]) -> Result<State> {
        match part {
            Part::Prefix => match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
                [1, 0] => Ok(State::Reading(Part::HeaderLen, size_of::<u16>())),
                [2 | 3, 0] => Ok(State::Reading(Part::HeaderLen, size_of::<u32>())),
                [major, minor] => Err(Error::unsupported(format!("npy version {major}.{minor}"))),
                _ => Err(Error::malformed("the magic of an npy file is wrong")),
            },
            Part::HeaderLen => {
                let mut le_bytes = [0; 4];
                le_bytes[..bytes.len()].copy_from_slice(bytes);
                let len = u32::from_le_bytes(le_bytes);
                check_limit!(self.limits, max_header_len, len)?;
                Ok(State::Reading(Part::Header, len as usize))
            }
            Part::Header => {
                let array = (self.name.clone(), header::parse(bytes, &self.limits)?);
                let envelope = Envelope::default();
                let outline = Outline::new(&envelope, std::slice::from_ref(&array))?;
                check_outline(outline, &self.limits)?;
                self.upcoming = Some(array);
                Ok(State::InMessage)
            }
        }
    }
}

impl Framing for NpyFraming {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        while let State::Reading(part, len) = self.state {
            let offset = input.position() - self.gather.held().len() as u64;
            let Some(bytes) = self.gather.take(input, len)? else {
                return Ok(None);
            };
            self.state = self.read(part, &bytes).map_err(|error| error.at(offset))?;
            if let State::InMessage = self.state {
                return Ok(Some(Event::MessageStart(Envelope::default())));
            }
        }

        if let Some((name, description)) = self.upcoming.take() {
            return Ok(Some(Event::VariableStart(name, description)));
        }
        if !input.is_empty() {
            let len = input.len() as u64;
            return Err(ErrorKind::TrailingBytes { len }.into());
        }
        Ok(None)
    }

    /// The message ends only with the input, since another array could have been appended.
    fn finish(&mut self) -> Result<Option<Event>> {
        match self.state {
            State::Reading(_, len) => {
                let missing = (len - self.gather.held().len()) as u64;
                Err(ErrorKind::Truncated { missing }.into())
            }
            State::InMessage => {
                self.state = State::Ended;
                Ok(Some(Event::MessageEnd))
            }
            State::Ended => Ok(None),
        }
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.upcoming.as_slice())
    }

    fn is_idle(&self) -> bool {
        matches!(self.state, State::Ended)
    }
}
