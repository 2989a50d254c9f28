//! `inspect --roundtrip`: encodes messages in each format that can hold them, decodes them again,
//! and says how they came back. The decoder keeps step with the encoder, so neither holds much.

mod echo;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use varwire::files::internal::{Fit, Input, Reading};
use varwire::files::{Checkpoint, Format, Sealing, WriteOptions};
use varwire::frame::Compression;
use varwire::{Buffer, Encoder, Outline, Pieces};

use crate::args::ReadArgs;
use crate::terminal::progress;
use echo::Echo;

/// The input that the trips start from.
pub struct Original<'a> {
    pub input: &'a Input,
    pub messages: &'a [Checkpoint],
    pub args: &'a ReadArgs,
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

/// A message, and what a format keeps of it.
struct Fitted<'a> {
    message: &'a Checkpoint,
    fit: Fit,
}

impl Original<'_> {
    /// The trip through the input's own format, and then those through the others that can hold it.
    /// Fails if a trip changes the meaning.
    pub fn trips(&self) -> Result<Vec<Trip>> {
        let mut formats = Format::WRITABLE.to_vec();
        formats.sort_by_key(|&format| format != self.input.reading.format);

        let mut trips = Vec::new();
        for format in formats {
            let outcome = self
                .try_trip(format)
                .with_context(|| format!("the round trip through {format}"))?;
            if let Some(outcome) = outcome {
                trips.push(Trip { format, outcome });
            }
        }
        Ok(trips)
    }

    /// Takes the messages through `format`, or returns `None` if that format cannot hold them.
    fn try_trip(&self, format: Format) -> Result<Option<Outcome>> {
        let is_own_format = format == self.input.reading.format;
        let Some(sent) = self.fit_to(format)? else {
            return Ok(None);
        };

        for fitted in &sent {
            let mut encoder = self.write_options().encoder(format)?;
            let start = match fitted.start(&mut encoder) {
                Ok(start) => start,
                Err(error) if is_own_format => return Err(error),
                // Another format may refuse the messages, as it does if it has no code for a dtype.
                Err(_) => return Ok(None),
            };
            // The input was within the limits, and so is whatever is made of it.
            let options = self.args.options().with_limits(self.write_options().limits);
            let reading = Reading::of_encoded(format, &fitted.fit.variables, &options);
            let mut echo = Echo::new(&fitted.fit, &reading)?;
            fitted.encode_values(&mut encoder, start, |values, encoded| {
                echo.take(values, encoded)
            })?;
            echo.finish()?;
        }

        let drops_details = sent.iter().any(|fitted| !fitted.fit.dropped.is_empty());
        Ok(Some(if drops_details && !is_own_format {
            Outcome::EqualValues
        } else if self.is_encoding_of(&sent) {
            Outcome::Identical
        } else {
            Outcome::Equal
        }))
    }

    /// The messages as `format` holds them, unless that would lose some of their meaning.
    fn fit_to(&self, format: Format) -> Result<Option<Vec<Fitted<'_>>>> {
        if self.messages.len() > 1 && !format.is_wire() {
            return Ok(None);
        }
        let record_order = self.input.reading.record_order();

        let mut sent = Vec::new();
        for message in self.messages {
            let fit = Fit::new(
                format,
                record_order,
                message.envelope(),
                &message.descriptions()?,
            );
            if !fit.losses.is_empty() {
                return Ok(None);
            }
            sent.push(Fitted { message, fit });
        }
        Ok(Some(sent))
    }

    /// Whether encoding `messages` in the input's format gives the input's bytes.
    fn is_encoding_of(&self, messages: &[Fitted<'_>]) -> bool {
        // A frame does not record which setting compressed it, so each is tried.
        let compressions: &[Compression] = match self.input.reading.format {
            Format::Frame => &[Compression::None, Compression::Auto, Compression::Lz4],
            _ => &[Compression::None],
        };
        let mut outcomes = compressions
            .iter()
            .map(|&compression| self.check_encoding(messages, compression));
        outcomes.any(|outcome| outcome.is_ok())
    }

    /// Fails at the first byte in which this encoding of `messages` is not the input.
    fn check_encoding(&self, messages: &[Fitted<'_>], compression: Compression) -> Result<()> {
        let mut original = BufReader::new(self.input.file_bytes().context("it is not one file")?);
        let mut expected = Vec::new();
        for fitted in messages {
            let sealing = if fitted.message.is_sealed() {
                Sealing::Always
            } else {
                Sealing::Never
            };
            let options = self
                .write_options()
                .with_compression(compression)
                .with_sealing(sealing);
            let mut encoder = options.encoder(self.input.reading.format)?;

            let start = fitted.start(&mut encoder)?;
            fitted.encode_values(&mut encoder, start, |_, encoded| {
                for piece in encoded {
                    expected.resize(piece.len(), 0);
                    original.read_exact(&mut expected)?;
                    ensure!(piece == expected, "the bytes differ");
                }
                Ok(())
            })?;
        }
        ensure!(original.fill_buf()?.is_empty(), "the input is longer");
        Ok(())
    }

    fn write_options(&self) -> WriteOptions {
        let mut options = self.args.write_options();
        // Nothing is sent, so no Paddle peer is at risk.
        options.any_dtype = true;
        options
    }
}

impl Fitted<'_> {
    /// The bytes that come before the values.
    fn start(&self, encoder: &mut dyn Encoder) -> Result<Pieces> {
        let mut encoded = Pieces::new();
        encoder.start(
            Outline::new(&self.fit.envelope, &self.fit.variables)?,
            &mut encoded,
        )?;
        Ok(encoded)
    }

    /// Goes on from `encoded`, which [`start`](Self::start) gave. `take` gets each window of values,
    /// and must drain the bytes that have been encoded so far.
    fn encode_values(
        &self,
        encoder: &mut dyn Encoder,
        mut encoded: Pieces,
        mut take: impl FnMut(&Buffer, &mut Pieces) -> Result<()>,
    ) -> Result<()> {
        let progress = progress(self.message.byte_len());
        for &position in &self.fit.input_positions {
            for window in self.message.tensors()[position].windows() {
                let values = window?.values;
                encoder.write(&values, &mut encoded)?;
                take(&values, &mut encoded)?;
                progress(values.len() as u64)?;
            }
        }
        encoder.finish(&mut encoded)?;
        take(&Buffer::default(), &mut encoded)
    }
}
