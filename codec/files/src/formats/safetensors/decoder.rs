//! Decodes a safetensors file as one message.
//!
//! The values are stored raw, so the library's `RawDecoder` streams them. This file supplies the
//! rest, which is called the framing: it reads the header, and announces each tensor in turn.

use std::vec;

use safetensors::tensor::TensorInfo;
use varwire_core::format::{Cursor, Framing, Gather, RawDecoder, check_outline};
use varwire_core::{
    Decoder, Description, Envelope, Error, ErrorKind, Event, Name, Outline, Result, check_limit,
};

use super::{dtypes, header};
use crate::OnLoss;
use crate::ReadOptions;

/// The size of the number that gives the header's length.
const PREFIX_LEN: usize = 8;

/// A decoder for one file.
pub fn decoder(options: ReadOptions) -> impl Decoder {
    let framing = SafetensorsFraming {
        options,
        state: State::Prefix,
        gather: Gather::default(),
        dropped_len: 0,
        has_ended: false,
    };
    RawDecoder::new(framing, 0)
}

struct SafetensorsFraming {
    options: ReadOptions,
    state: State,
    /// Collects the prefix and then the header, either of which may arrive in several pieces.
    gather: Gather,
    /// How many bytes have come after the last tensor.
    dropped_len: u64,
    /// Whether the end of the message has been announced.
    has_ended: bool,
}

/// The part of the file that comes next.
enum State {
    Prefix,
    Header {
        len: usize,
    },
    Tensors {
        /// Those that have not been announced yet.
        upcoming: vec::IntoIter<(Name, Description)>,
    },
}

impl Framing for SafetensorsFraming {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        match &mut self.state {
            State::Prefix => {
                let Some(prefix) = self.gather.take_array::<PREFIX_LEN>(input)? else {
                    return Ok(None);
                };
                let len = u64::from_le_bytes(prefix);
                check_limit!(self.options.limits, max_header_len, len)
                    .map_err(|error| error.at(0))?;
                self.state = State::Header { len: len as usize };
                self.next_event(input)
            }
            State::Header { len } => {
                let Some(header) = self.gather.take(input, *len)? else {
                    return Ok(None);
                };
                let envelope = self
                    .read_header(&header)
                    .map_err(|error| error.at(PREFIX_LEN as u64))?;
                Ok(Some(Event::MessageStart(envelope)))
            }
            State::Tensors { upcoming } => {
                if let Some((name, description)) = upcoming.next() {
                    return Ok(Some(Event::VariableStart(name, description)));
                }
                self.take_trailing_bytes(input)?;
                Ok(None)
            }
        }
    }

    /// The message ends only with the input, since stray bytes could still follow the last tensor.
    fn finish(&mut self) -> Result<Option<Event>> {
        match self.state {
            State::Prefix => return Err(self.truncated(PREFIX_LEN)),
            State::Header { len } => return Err(self.truncated(len)),
            State::Tensors { .. } => {}
        }

        let dropped_len = std::mem::take(&mut self.dropped_len);
        if dropped_len > 0 {
            self.options.observer.notice(format_args!(
                "dropped {dropped_len} bytes after the last tensor"
            ));
        }

        if self.has_ended {
            return Ok(None);
        }
        self.has_ended = true;
        Ok(Some(Event::MessageEnd))
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        match &self.state {
            State::Tensors { upcoming } => Some(upcoming.as_slice()),
            State::Prefix | State::Header { .. } => None,
        }
    }

    fn is_idle(&self) -> bool {
        self.has_ended
    }
}

impl SafetensorsFraming {
    /// Goes on to the tensors that the header lists, and returns its metadata in an envelope.
    fn read_header(&mut self, text: &[u8]) -> Result<Envelope> {
        let header = header::parse(text, &self.options.limits)?;

        let mut variables = Vec::with_capacity(header.tensors.len());
        for (name, info) in &header.tensors {
            let description = describe(info).map_err(|error| error.in_variable(name))?;
            variables.push((name.into(), description));
        }
        let mut envelope = Envelope::default();
        envelope.metadata = header.metadata;
        check_outline(Outline::new(&envelope, &variables)?, &self.options.limits)?;

        self.state = State::Tensors {
            upcoming: variables.into_iter(),
        };
        Ok(envelope)
    }

    /// Drops or refuses whatever is in `input` after the last tensor.
    fn take_trailing_bytes(&mut self, input: &mut Cursor) -> Result<()> {
        let len = input.len() as u64;
        if len > 0 && self.options.on_trailing_bytes == OnLoss::Refuse {
            let fault = ErrorKind::TrailingBytes { len };
            return Err(Error::malformed(format_args!(
                "{fault}; ReadOptions::on_trailing_bytes drops them and keeps the tensors"
            )));
        }
        self.dropped_len += len;
        input.clear();
        Ok(())
    }

    /// The error for input that ends while a part of `part_len` bytes is being gathered.
    fn truncated(&self, part_len: usize) -> Error {
        let missing = (part_len - self.gather.held().len()) as u64;
        ErrorKind::Truncated { missing }.into()
    }
}

fn describe(info: &TensorInfo) -> Result<Description> {
    let dtype = dtypes::dtype_of(info.dtype)?;
    let shape: Vec<u64> = info.shape.iter().map(|&dim| dim as u64).collect();
    Description::new(dtype, &shape)
}
