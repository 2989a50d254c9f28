//! `inspect --roundtrip`: encodes messages in each format that can hold them, decodes them again,
//! and says how they came back.

use anyhow::{Context, Result, ensure};
use varwire::frame::Compression;
use varwire::{Bytes, Collector, Message, Pieces};

use crate::args::ReadArgs;
use crate::files::{Fit, Format, Reading};

/// The input that the trips start from.
pub struct Original<'a> {
    bytes: Bytes,
    reading: Reading,
    args: &'a ReadArgs,
}

/// A trip through one format and back.
pub struct Trip {
    pub format: Format,
    pub outcome: Outcome,
}

/// How a trip came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Back in the input's format, the bytes are the input's.
    Identical,
    /// The messages are the same.
    Equal,
    /// The variables are the same, but the format has no place for the envelope, layouts or names.
    EqualValues,
}

impl<'a> Original<'a> {
    pub fn new(bytes: Bytes, reading: Reading, args: &'a ReadArgs) -> Self {
        Self {
            bytes,
            reading,
            args,
        }
    }

    /// The trip through the input's own format, and then those through the others that can hold it.
    /// Fails if a trip changes the meaning.
    pub fn trips(&self) -> Result<Vec<Trip>> {
        let messages = decode(&self.reading, [self.bytes.clone()])?;

        let own_format = self.reading.format;
        let mut formats = Format::ALL.to_vec();
        formats.retain(|&format| format != own_format);
        formats.insert(0, own_format);

        let mut trips = Vec::new();
        for format in formats {
            let outcome = self
                .try_trip(format, &messages)
                .with_context(|| format!("the round trip through {format}"))?;
            if let Some(outcome) = outcome {
                trips.push(Trip { format, outcome });
            }
        }
        Ok(trips)
    }

    /// Takes `messages` through `format`, or returns `None` if that format cannot hold them.
    fn try_trip(&self, format: Format, messages: &[Message]) -> Result<Option<Outcome>> {
        let is_own_format = format == self.reading.format;
        let record_order = self.reading.record_order();

        let mut sent = Vec::new();
        let mut loses_meaning = messages.len() > 1 && !format.is_wire();
        let mut drops_details = false;
        for message in messages {
            let fit = Fit::of_message(format, record_order, message);
            loses_meaning |= !fit.losses.is_empty();
            drops_details |= !fit.dropped.is_empty();
            sent.push(fit.apply_to(message)?);
        }
        if loses_meaning {
            return Ok(None);
        }

        let encoded = match self.encode(format, Compression::None, &sent) {
            Ok(encoded) => encoded,
            Err(error) if is_own_format => return Err(error),
            // Another format may refuse the messages, as it does if it has no code for a dtype.
            Err(_) => return Ok(None),
        };

        let reading = if is_own_format {
            self.reading.clone()
        } else {
            Reading::of_encoded(format, &sent, &self.args.options())
        };
        let received = decode(&reading, encoded)?;
        ensure!(
            are_same(&sent, &received, &reading),
            "it changed the meaning"
        );

        let outcome = if drops_details && !is_own_format {
            Outcome::EqualValues
        } else if self.is_encoding_of(&received) {
            Outcome::Identical
        } else {
            Outcome::Equal
        };
        Ok(Some(outcome))
    }

    fn encode(
        &self,
        format: Format,
        compression: Compression,
        messages: &[Message],
    ) -> Result<Pieces> {
        let mut options = self.args.write_options();
        options.compression = compression;
        // Nothing is sent, so no Paddle peer is at risk.
        options.any_dtype = true;

        let mut encoder = options.encoder(format);
        let mut encoded = Pieces::new();
        for message in messages {
            encoder.encode_into(message, &mut encoded)?;
        }
        Ok(encoded)
    }

    /// Whether encoding `messages` in the input's format gives the input's bytes.
    fn is_encoding_of(&self, messages: &[Message]) -> bool {
        let format = self.reading.format;
        // A frame does not record which setting compressed it, so each is tried.
        let compressions: &[Compression] = if format == Format::Frame {
            &[Compression::None, Compression::Auto, Compression::Lz4]
        } else {
            &[Compression::None]
        };

        for &compression in compressions {
            if let Ok(encoded) = self.encode(format, compression, messages)
                && pieces_equal(encoded, &self.bytes)
            {
                return true;
            }
        }
        false
    }
}

/// Whether `pieces`, joined, would be `bytes`.
fn pieces_equal(pieces: Pieces, bytes: &[u8]) -> bool {
    let mut unmatched = bytes;
    for piece in pieces {
        match unmatched.strip_prefix(&piece[..]) {
            Some(rest) => unmatched = rest,
            None => return false,
        }
    }
    unmatched.is_empty()
}

/// Whether `received`, which was decoded by `reading`, means the same as `sent`.
fn are_same(sent: &[Message], received: &[Message], reading: &Reading) -> bool {
    let mut pairs = sent.iter().zip(received);
    sent.len() == received.len() && pairs.all(|(sent, received)| is_same(sent, received, reading))
}

fn is_same(sent: &Message, received: &Message, reading: &Reading) -> bool {
    if sent.envelope() != received.envelope() {
        return false;
    }
    if sent.variables().len() != received.variables().len() {
        return false;
    }

    for (position, (name, variable)) in sent.variables().iter().enumerate() {
        let counterpart = if reading.has_names() {
            received.get(name)
        } else {
            let (_, at_same_position) = &received.variables()[position];
            Some(at_same_position)
        };
        if counterpart != Some(variable) {
            return false;
        }
    }
    true
}

fn decode(reading: &Reading, pieces: impl IntoIterator<Item = Bytes>) -> Result<Vec<Message>> {
    let mut collector = Collector::new(reading.decoder()?);
    let mut messages = Vec::new();
    for mut piece in pieces {
        for message in collector.messages(&mut piece) {
            messages.push(message?);
        }
    }

    // In saved tensors and safetensors, only the end of the input ends the message.
    if let Some(last) = collector.finish()? {
        messages.push(last);
    }
    Ok(messages)
}
