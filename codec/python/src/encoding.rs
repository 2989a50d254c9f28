//! A message to bytes.

use std::iter::Peekable;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use varwire::frame::{self, Compression};
use varwire::paddle::{brpc, pipeline};
use varwire::{Encoder, Limits, Message, Outline, Pieces, Readable, Strided};

use crate::error::Result;
use crate::kinds::{EnvelopeFields, unknown};
use crate::memory::{Bytes, Region};
use crate::places::Sources;
use crate::tensors::{Memory, map, message_of, on_host, packed, staged, staging_of, strided};
use crate::view::Views;

/// So much is encoded at a time, between looks at Python's signals.
const JOINED_ROUND_LEN: u64 = 32 << 20;

/// Pieces from a GPU hold pinned slots, so a round has no more than about one slot's worth.
const MAX_STAGED_ROUND_LEN: u64 = 4 << 20;

/// A message that is being encoded, a round at a time.
#[pyclass(module = "varwire._varwire")]
pub struct Encoding {
    source: Source,
    /// Whether the last round has been given out.
    #[pyo3(get)]
    is_finished: bool,
}

enum Source {
    Host(Box<OnHost>),
    Staged(Peekable<Box<dyn Iterator<Item = varwire::Result<varwire::Bytes>> + Send + Sync>>),
}

struct OnHost {
    encoder: Box<dyn Encoder + Send + Sync>,
    message: Message<Strided>,
    /// The variable that is next, and how much of it has been encoded.
    index: usize,
    offset: u64,
    sources: Sources,
    out: Pieces,
}

/// Starts to encode. With `microbatch`, the message is made fit for a stage of a Paddle pipeline.
#[pyfunction]
pub fn encode(
    py: Python<'_>,
    views: Views<'_>,
    envelope: EnvelopeFields,
    wire: &str,
    compress: Option<&str>,
    microbatch: Option<u32>,
) -> Result<Encoding> {
    let message = message_of(envelope.into(), views)?;
    let compression = compression_named(compress)?;
    py.detach(|| match (wire, compression) {
        ("frame", _) => Encoding::new(frame_encoder(compression), message, microbatch),
        ("brpc", Compression::None) => Encoding::new(brpc::Encoder::new(), message, microbatch),
        ("brpc", _) => Err(PyValueError::new_err("only a frame can be compressed").into()),
        _ => Err(unknown("wire", wire).into()),
    })
}

#[pymethods]
impl Encoding {
    /// About `len` more bytes, in pieces, each with its [place](crate::places) if that is known. The
    /// long ones share the memory of their tensors. There are none once the message has ended.
    fn take(&mut self, py: Python<'_>, len: u64) -> Result<Vec<(Bytes, Option<u64>)>> {
        let mut round = Vec::new();
        for piece in py.detach(|| self.next_round(len))? {
            let place = match &mut self.source {
                Source::Host(source) => source.sources.place_of(&piece),
                Source::Staged(_) => None,
            };
            round.push((Bytes(Region::sharing(piece.into())), place));
        }
        Ok(round)
    }

    /// All the bytes in one piece.
    fn join(&mut self, py: Python<'_>) -> Result<Bytes> {
        let mut all = Pieces::new();
        while !self.is_finished {
            py.check_signals()?;
            py.detach(|| self.add_round_to(&mut all))?;
        }
        let bytes = py.detach(|| all.into_bytes())?;
        Ok(Bytes(Region::sharing(bytes.into())))
    }
}

impl Encoding {
    fn new(
        encoder: impl Encoder + Send + Sync + 'static,
        message: Message<Memory>,
        microbatch: Option<u32>,
    ) -> Result<Self> {
        if let Some(id) = microbatch {
            let request = pipeline::request(map(message, packed)?, id)?;
            return Self::on_host(encoder, map(request, strided)?);
        }
        let Some(staging) = staging_of(&[&message])? else {
            return Self::on_host(encoder, map(message, on_host)?);
        };
        let pieces: Box<dyn Iterator<Item = _> + Send + Sync> =
            Box::new(staging.encode(&map(message, staged)?, encoder)?);
        Ok(Self {
            source: Source::Staged(pieces.peekable()),
            is_finished: false,
        })
    }

    pub fn of_frame(message: Message, compression: Compression) -> Result<Self> {
        Self::on_host(frame_encoder(compression), map(message, strided)?)
    }

    fn on_host(
        mut encoder: impl Encoder + Send + Sync + 'static,
        message: Message<Strided>,
    ) -> Result<Self> {
        let mut out = Pieces::new();
        encoder.start(
            Outline::new(message.envelope(), &message.descriptions())?,
            &mut out,
        )?;
        let source = OnHost {
            encoder: Box::new(encoder),
            message,
            index: 0,
            offset: 0,
            sources: Sources::default(),
            out,
        };
        Ok(Self {
            source: Source::Host(Box::new(source)),
            is_finished: false,
        })
    }

    fn add_round_to(&mut self, all: &mut Pieces) -> varwire::Result<()> {
        if let Source::Host(source) = &mut self.source {
            self.is_finished = source.encode_some(JOINED_ROUND_LEN)?;
            if self.is_finished {
                *all = std::mem::take(&mut source.out);
            }
            return Ok(());
        }
        for piece in self.next_round(JOINED_ROUND_LEN)? {
            // A copy gives the slot back.
            all.push_copy(&piece);
        }
        Ok(())
    }

    fn next_round(&mut self, len: u64) -> varwire::Result<Vec<varwire::Bytes>> {
        let mut round = Vec::new();
        match &mut self.source {
            _ if self.is_finished => {}
            Source::Host(source) => {
                self.is_finished = source.encode_some(len)?;
                round.extend(&mut source.out);
            }
            Source::Staged(pieces) => {
                let mut round_len = 0;
                while round_len < len.min(MAX_STAGED_ROUND_LEN)
                    && let Some(piece) = pieces.next().transpose()?
                {
                    round_len += piece.len() as u64;
                    round.push(piece);
                }
                self.is_finished = pieces.peek().is_none();
            }
        }
        Ok(round)
    }
}

impl OnHost {
    /// Encodes up to `max_len` bytes of values, and goes on while that has given no output. Returns
    /// whether the message has ended.
    fn encode_some(&mut self, max_len: u64) -> varwire::Result<bool> {
        let mut encoded_len = 0;
        while let Some((_, variable)) = self.message.variables().get(self.index) {
            // A tensor is cut only if it is long, so that most go in one piece.
            let len = max_len.min(variable.byte_len() - self.offset);
            if encoded_len + len > max_len && self.out.byte_len() > 0 {
                return Ok(false);
            }
            let values = variable
                .storage()
                .packed_part(self.offset..self.offset + len)?;
            self.encoder.write(&values, &mut self.out)?;
            self.sources.add(&values);
            encoded_len += len;
            self.offset += len;
            if self.offset == variable.byte_len() {
                self.index += 1;
                self.offset = 0;
            }
        }
        self.encoder.finish(&mut self.out)?;
        Ok(true)
    }
}

/// How much a message may hold is for its reader to say.
fn frame_encoder(compression: Compression) -> frame::Encoder {
    let options = frame::EncodeOptions::default().with_compression(compression);
    frame::Encoder::with_options(
        options.with_limits(Limits::default().with_max_values_len(u64::MAX)),
    )
}

pub fn compression_named(name: Option<&str>) -> PyResult<Compression> {
    match name {
        None | Some("none") => Ok(Compression::None),
        Some("auto") => Ok(Compression::Auto),
        Some("lz4") => Ok(Compression::Lz4),
        Some(name) => Err(unknown("compression", name)),
    }
}
