//! Takes messages through each format that can hold them, and back.

use anyhow::{Context, Result, ensure};
use varwire::frame::Compression;
use varwire::{Bytes, Collector, Message, Pieces};

use crate::files::{Fit, Format, ReadArgs, Reading, WriteOptions};

/// How a trip through a format came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Back in the input's format, the bytes are the input's.
    Identical,
    /// The messages are the same.
    Equal,
    /// The variables are the same, but the format has no place for the envelope, layouts or names.
    EqualValues,
}

pub struct Original<'a> {
    bytes: Bytes,
    reading: Reading,
    args: &'a ReadArgs,
}

impl<'a> Original<'a> {
    pub fn new(bytes: Bytes, reading: Reading, args: &'a ReadArgs) -> Self {
        Self {
            bytes,
            reading,
            args,
        }
    }

    pub fn messages(&self) -> Result<Vec<Message>> {
        decode(&self.reading, [self.bytes.clone()])
    }

    /// The outcome for the input's own format, and then for the others.
    pub fn trips(&self, messages: &[Message]) -> Result<Vec<(Format, Outcome)>> {
        let (own, mut outcomes) = (self.reading.format, Vec::new());
        for format in
            std::iter::once(own).chain(Format::ALL.into_iter().filter(|&other| other != own))
        {
            let outcome = self
                .trip(format, messages)
                .with_context(|| format!("the round trip through {format}"))?;
            outcomes.extend(outcome.map(|outcome| (format, outcome)));
        }
        Ok(outcomes)
    }

    /// `None` if another format cannot hold the messages.
    fn trip(&self, format: Format, messages: &[Message]) -> Result<Option<Outcome>> {
        let is_own = format == self.reading.format;
        let records = self.reading.record_order();
        let fitted = messages
            .iter()
            .map(|message| Fit::of_message(format, records, message));
        let (fits, sent): (Vec<_>, Vec<_>) = fitted.collect::<Result<_, _>>()?;
        if fits.iter().any(|fit| !fit.lost.is_empty()) || sent.len() > 1 && !format.is_wire() {
            return Ok(None);
        }
        let encoded = match self.encode(format, Compression::None, &sent) {
            Err(_) if !is_own => return Ok(None),
            encoded => encoded?,
        };
        let reading = if is_own {
            self.reading.clone()
        } else {
            Reading::of_own(format, sent.first(), self.args)
        };
        let back = decode(&reading, encoded)?;
        let is_same = |(sent, back)| is_same(sent, back, reading.has_names());
        ensure!(
            back.len() == sent.len() && sent.iter().zip(&back).all(is_same),
            "it changed the meaning"
        );
        let kept_all = is_own || fits.iter().all(|fit| fit.dropped.is_empty());
        Ok(Some(match kept_all {
            false => Outcome::EqualValues,
            true if self.is_identical(&back) => Outcome::Identical,
            true => Outcome::Equal,
        }))
    }

    fn encode(
        &self,
        format: Format,
        compression: Compression,
        messages: &[Message],
    ) -> Result<Pieces> {
        // Nothing is sent, so no Paddle peer is at risk.
        let options = WriteOptions {
            limits: self.args.limits(),
            any_dtype: true,
            compression,
        };
        let (mut encoder, mut out) = (format.encoder(options), Pieces::new());
        messages
            .iter()
            .try_for_each(|message| encoder.encode_into(message, &mut out))?;
        Ok(out)
    }

    fn is_identical(&self, messages: &[Message]) -> bool {
        let format = self.reading.format;
        let choices = [Compression::None, Compression::Auto, Compression::Lz4];
        choices[..if format == Format::Frame { 3 } else { 1 }]
            .iter()
            .any(|&compression| {
                let Ok(mut pieces) = self.encode(format, compression, messages) else {
                    return false;
                };
                let rest =
                    pieces.try_fold(&self.bytes[..], |rest, piece| rest.strip_prefix(&piece[..]));
                rest.is_some_and(<[u8]>::is_empty)
            })
    }
}

fn is_same(sent: &Message, back: &Message, has_names: bool) -> bool {
    let mut variables = sent.variables().iter().enumerate();
    let found = |position: usize, name| {
        if has_names {
            back.get(name)
        } else {
            Some(&back.variables()[position].1)
        }
    };
    (sent.envelope(), variables.len()) == (back.envelope(), back.variables().len())
        && variables.all(|(position, (name, variable))| found(position, name) == Some(variable))
}

fn decode(reading: &Reading, pieces: impl IntoIterator<Item = Bytes>) -> Result<Vec<Message>> {
    let (mut collector, mut messages) = (Collector::new(reading.decoder()?), Vec::new());
    for mut piece in pieces {
        for message in collector.messages(&mut piece) {
            messages.push(message?);
        }
    }
    messages.extend(collector.finish()?);
    Ok(messages)
}
