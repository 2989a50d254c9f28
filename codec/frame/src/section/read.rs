//! Reads sections from input that is cut anywhere.

use bytes::{Buf, Bytes};
use varwire_compress::Codec;
use varwire_core::copy::{copy_values, is_streamed};
use varwire_core::format::Gather;
use varwire_core::throttle::Throttle;
use varwire_core::{Buffer, Error, ErrorKind, Result, Stored};

use super::slabs::Slabs;
use super::trailer_len;
use crate::chunk::{self, Chunk};
use crate::crc::{self, CRC_LEN, Seeds, copy_and_crc, crc_of_values};
use crate::{DecodeOptions, check_padding, padding_len, threads};

/// Reads one section after another. Each must be read to its [`Step::End`].
#[derive(Debug, Default)]
pub(crate) struct SectionReader {
    pub(crate) options: DecodeOptions,
    pub(crate) throttle: Throttle,
    pub(crate) seeds: Seeds,
    pub(crate) chunk_len: u32,
    state: State,
    start: u64,
    len: u64,
    /// Decoded bytes that the input has yet to give.
    missing: u64,
    /// The size of the chunks so far, with their headers.
    chunks_len: u64,
    /// A bit for the id of each codec that has been used.
    codecs: u32,
    skipped: bool,
    gather: Gather,
    /// What is left of a chunk that has been decoded.
    decoded: Bytes,
    /// Where [`collect`](Self::collect) has got to.
    collected: Option<Buffer>,
    slabs: Slabs,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Closed,
    Raw {
        crc: u32,
    },
    ChunkHeader,
    Payload(Chunk),
    /// Passing over a skipped payload, or if `is_last` over the rest of the section.
    Passing {
        missing: u64,
        is_last: bool,
    },
}

pub(crate) enum Step {
    /// More input is needed.
    Dry,
    Data(Bytes),
    /// The section is complete, and verified unless it was skipped.
    End,
}

impl SectionReader {
    /// Begins the section at the position `start`, which decodes to `len` bytes.
    #[inline]
    pub(crate) fn begin(&mut self, len: u64, chunked: bool, start: u64) {
        (self.start, self.len, self.missing) = (start, len, len);
        (self.chunks_len, self.codecs, self.skipped) = (0, 0, false);
        self.state = match len {
            0 => State::Passing {
                missing: 0,
                is_last: true,
            },
            _ if chunked => State::ChunkHeader,
            _ => State::Raw {
                crc: self.seeds.take(),
            },
        };
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.state, State::Closed)
    }

    /// Abandons any section, and frees the memory that is kept for later ones.
    pub(crate) fn close(&mut self) {
        *self = Self {
            options: self.options,
            throttle: self.throttle,
            ..Self::default()
        };
    }

    /// Decoded bytes that are still to be delivered.
    #[inline]
    pub(crate) fn missing_len(&self) -> u64 {
        if self.skipped {
            0
        } else {
            self.missing + self.decoded.len() as u64
        }
    }

    #[inline]
    pub(crate) fn raw_len(&self) -> u64 {
        if matches!(self.state, State::Raw { .. }) {
            self.missing
        } else {
            0
        }
    }

    /// Consumes at most [`raw_len`](Self::raw_len) bytes.
    #[inline]
    pub(crate) fn accept_raw(&mut self, values: &[u8]) {
        if let (State::Raw { crc }, false) = (&mut self.state, self.options.skip_checksums) {
            *crc = crc_of_values(*crc, values, self.options.parallel);
        }
        self.missing -= values.len() as u64;
    }

    /// Passes over the rest, looking only at the headers of chunks.
    pub(crate) fn skip(&mut self) {
        (self.skipped, self.decoded) = (true, Bytes::new());
        let (len, is_last) = match self.state {
            State::Raw { .. } => (self.missing + trailer_len(self.len) as u64, true),
            State::Payload(chunk) => (chunk.stored_len as u64, false),
            _ => return,
        };
        if let State::Payload(chunk) = self.state {
            self.count(&chunk);
        }
        self.state = State::Passing {
            missing: len - self.gather.discard() as u64,
            is_last,
        };
    }

    /// The next slice of the data, or the section's end.
    #[inline]
    pub(crate) fn next(&mut self, input: &mut Bytes) -> Result<Step> {
        loop {
            if !self.decoded.is_empty() {
                return Ok(Step::Data(std::mem::take(&mut self.decoded)));
            }
            let progressed = match self.state {
                State::Closed => return Ok(Step::End),
                State::Raw { crc } if self.missing == 0 => self.read_trailer(input, crc)?,
                State::Raw { .. } => {
                    let data = input.split_to(self.missing.min(input.len() as u64) as usize);
                    self.accept_raw(&data);
                    return Ok(if data.is_empty() {
                        Step::Dry
                    } else {
                        Step::Data(data)
                    });
                }
                State::ChunkHeader if self.missing == 0 => self.read_padding(input)?,
                State::ChunkHeader => self.read_chunk_header(input)?,
                State::Payload(chunk) => self.read_payload(input, &chunk, None)?,
                State::Passing { missing, is_last } => self.pass(input, missing, is_last),
            };
            if !progressed {
                return Ok(Step::Dry);
            }
        }
    }

    /// Writes the next data to `window`, and returns how many bytes that is.
    #[inline]
    pub(crate) fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        let State::Raw { crc } = &mut self.state else {
            return self.fill_from_chunks(input, window);
        };
        let len = self.missing.min(input.len().min(window.len()) as u64) as usize;
        let (to, from) = (&mut window[..len], &input[..len]);
        if self.options.skip_checksums {
            copy_values(to, from, self.len);
        } else {
            *crc = copy_and_crc(*crc, to, from, is_streamed(self.len), self.options.parallel);
        }
        self.missing -= len as u64;
        input.advance(len);
        Ok(len)
    }

    /// All of the data, once the section has ended: a slice of the input if it lies there whole.
    pub(crate) fn collect(&mut self, input: &mut Bytes) -> Result<Option<Buffer>> {
        if self.missing > 0 && !input.is_empty() {
            let whole = if self.raw_len() == self.len && input.len() as u64 >= self.len {
                self.accept_raw(&input[..self.len as usize]);
                input.split_to(self.len as usize).into()
            } else {
                let mut whole = self
                    .collected
                    .take()
                    .map_or_else(|| Buffer::zeroed(self.len), Ok)?;
                let filled_len = (self.len - self.missing) as usize;
                self.fill(input, &mut whole.make_mut()?[filled_len..])?;
                whole
            };
            self.collected = Some(whole);
        }
        let ended = self.missing == 0 && matches!(self.next(input)?, Step::End);
        Ok(ended.then(|| self.collected.take().unwrap_or_default()))
    }

    /// Checks the raw section of `len` bytes that `input` starts with, at the position `start`. It must
    /// be there whole, and no section may be open.
    #[inline(always)]
    pub(crate) fn check_whole(&mut self, input: &[u8], len: u64, start: u64) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        let ((data, rest), seed) = (input.split_at(len as usize), self.seeds.take());
        let computed = (!self.options.skip_checksums)
            .then(|| crc_of_values(seed, data, self.options.parallel));
        check_trailer(&rest[..trailer_len(len)], computed, start + len)
    }

    /// How the last section was stored.
    pub(crate) fn stored(&self) -> Stored {
        let (len, codecs) = if self.chunks_len == 0 {
            (self.len, 1)
        } else {
            (self.chunks_len, self.codecs)
        };
        let used = Codec::ALL
            .iter()
            .filter(|codec| codecs >> codec.id() & 1 == 1);
        Stored::new(len, used.map(|codec| codec.name()).collect())
    }

    /// The error of input that ends here, unless the section needs no more of it.
    pub(crate) fn truncated(&self) -> Option<Error> {
        let needed = match self.state {
            State::Closed => 0,
            State::Raw { .. } => self.missing + trailer_len(self.len) as u64,
            State::ChunkHeader if self.missing == 0 => padding_len(self.chunks_len) as u64,
            State::ChunkHeader => chunk::HEADER_LEN as u64,
            State::Payload(chunk) => chunk.stored_len as u64,
            State::Passing { missing, .. } => missing,
        };
        let missing = needed - self.gather.held().len() as u64;
        (missing > 0).then(|| ErrorKind::Truncated { missing }.into())
    }

    fn fill_from_chunks(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        let mut filled_len = 0;
        while filled_len < window.len() && self.missing_len() > 0 {
            let (rest, missing_len) = (&mut window[filled_len..], self.missing_len());
            let progressed = match self.state {
                _ if !self.decoded.is_empty() => {
                    let len = rest.len().min(self.decoded.len());
                    self.decoded.copy_to_slice(&mut rest[..len]);
                    true
                }
                State::Payload(chunk) => {
                    self.read_payload(input, &chunk, rest.get_mut(..chunk.decoded_len))?
                }
                _ if self.throttle.work_len == 0 => false,
                _ => self.read_chunks_at_once(input, rest)? || self.read_chunk_header(input)?,
            };
            filled_len += (missing_len - self.missing_len()) as usize;
            if !progressed {
                break;
            }
        }
        Ok(filled_len)
    }

    /// Shares out the chunks that lie whole in `input` and fit in `window`, if there are threads.
    fn read_chunks_at_once(&mut self, input: &mut Bytes, mut window: &mut [u8]) -> Result<bool> {
        const MAX_JOBS: usize = 1024;
        if threads::count(self.options.parallel) == 1 || !self.gather.held().is_empty() {
            return Ok(false);
        }
        let (mut jobs, mut rest, streamed) = (Vec::new(), &input[..], is_streamed(self.len));
        while self.missing > 0
            && jobs.len() < MAX_JOBS
            && self.throttle.work_len > 0
            && let Some((&header, after)) = rest.split_first_chunk()
            && let Ok(chunk) = self.parse_chunk(header)
            && let Some((payload, after)) = after.split_at_checked(chunk.stored_len)
            && let Some(out) = window.split_off_mut(..chunk.decoded_len)
        {
            self.count(&chunk);
            jobs.push((chunk, payload, out));
            rest = after;
        }
        let len = input.len() - rest.len();
        let results = threads::map(true, jobs, |(chunk, payload, out)| {
            chunk.decode(payload, out, streamed)
        });
        results.into_iter().collect::<Result<()>>()?;
        input.advance(len);
        Ok(len > 0)
    }

    fn read_chunk_header(&mut self, input: &mut Bytes) -> Result<bool> {
        let Some(header) = self.gather.take_array(input)? else {
            return Ok(false);
        };
        self.state = State::Payload(self.parse_chunk(header)?);
        if self.skipped {
            self.skip();
        }
        Ok(true)
    }

    fn parse_chunk(&self, header: [u8; chunk::HEADER_LEN]) -> Result<Chunk> {
        let expected_len = self.missing.min(self.chunk_len.into()) as usize;
        let seed = (!self.options.skip_checksums).then(|| self.seeds.clone().take());
        Chunk::new(header, expected_len, seed, self.start + self.chunks_len)
    }

    /// Once the payload has arrived, decodes it into `window`, or else into `self.decoded`.
    fn read_payload(
        &mut self,
        input: &mut Bytes,
        chunk: &Chunk,
        window: Option<&mut [u8]>,
    ) -> Result<bool> {
        let (len, streamed) = (chunk.stored_len, is_streamed(self.len));
        let outcome = match window {
            Some(window) => self.gather.with(input, len, |payload| {
                chunk.decode(payload, window, streamed)
            })?,
            None if chunk.is_plain() => self
                .gather
                .take(input, len)?
                .map(|payload| chunk.verify(&payload).map(|()| self.decoded = payload)),
            None => self.gather.with(input, len, |payload| {
                let slab = self.slabs.take(chunk.decoded_len)?;
                chunk
                    .decode(payload, slab.make_mut()?, false)
                    .map(|()| self.decoded = slab.to_bytes())
            })?,
        };
        let has_arrived = outcome.transpose()?.is_some();
        if has_arrived {
            self.count(chunk);
        }
        Ok(has_arrived)
    }

    /// Moves on to the chunk after this one.
    fn count(&mut self, chunk: &Chunk) {
        self.seeds.take();
        self.missing -= chunk.decoded_len as u64;
        self.throttle.work_len = self
            .throttle
            .work_len
            .saturating_sub(chunk.decoded_len as u64);
        self.chunks_len += (chunk::HEADER_LEN + chunk.stored_len) as u64;
        self.codecs |= 1u32.unbounded_shl(chunk.codec_id().into());
        self.state = State::ChunkHeader;
    }

    #[inline]
    fn read_trailer(&mut self, input: &mut Bytes, crc: u32) -> Result<bool> {
        let (computed, offset) = (
            (!self.options.skip_checksums).then_some(crc),
            self.start + self.len,
        );
        self.close_after(input, trailer_len(self.len), |trailer| {
            check_trailer(trailer, computed, offset)
        })
    }

    fn read_padding(&mut self, input: &mut Bytes) -> Result<bool> {
        let offset = self.start + self.chunks_len;
        self.close_after(input, padding_len(self.chunks_len), |padding| {
            check_padding(padding, offset)
        })
    }

    #[inline]
    fn close_after(
        &mut self,
        input: &mut Bytes,
        len: usize,
        check: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let has_arrived = self.gather.with(input, len, check)?.transpose()?.is_some();
        if has_arrived {
            self.state = State::Closed;
        }
        Ok(has_arrived)
    }

    fn pass(&mut self, input: &mut Bytes, missing: u64, is_last: bool) -> bool {
        let len = missing.min(input.len() as u64);
        input.advance(len as usize);
        self.state = match missing - len {
            0 if is_last => State::Closed,
            0 => State::ChunkHeader,
            missing => State::Passing { missing, is_last },
        };
        len == missing
    }
}

#[inline]
fn check_trailer(mut trailer: &[u8], computed: Option<u32>, offset: u64) -> Result<()> {
    let stored = trailer.get_u32_le();
    crc::check(computed.unwrap_or(stored), stored, "the section", offset)?;
    check_padding(trailer, offset + CRC_LEN as u64)
}
