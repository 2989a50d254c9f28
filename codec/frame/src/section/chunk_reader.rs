//! Reads a section that is in chunks: a header and a payload for each, and padding after the last.

use bytes::{Buf, Bytes};
use varwire_compress::Codec;
use varwire_core::copy::{copy_values, is_streamed};
use varwire_core::{ErrorKind, Result, Stored};

use super::context::Context;
use super::{Step, pass_over};
use crate::chunk::{ChunkHeader, IncomingChunk};
use crate::crc::{add_seed, crc};
use crate::handover::Claim;
use crate::padding::{check_padding, padding_len};
use crate::seal::{Digest, add_stored_len};
use crate::{StoredChunk, threads};

/// The most chunks that are shared out among threads at once, which bounds the list of them.
const MAX_JOB_COUNT: usize = 1024;

/// Reads one section of chunks, which must not be empty, from input that may be cut anywhere.
///
/// The private methods that return a `bool` say whether they got any further.
#[derive(Debug)]
pub(super) struct ChunkReader {
    state: State,
    /// Where the section begins in the stream.
    start: u64,
    /// The decoded size of the section.
    len: u64,
    /// The decoded size of the chunks that are still to come.
    unread_len: u64,
    /// The size of the chunks so far, with their headers.
    stored_len: u64,
    /// A bit for the id of each codec that has been used.
    codec_bits: u32,
    /// Decoded bytes that the caller has not taken yet.
    decoded: Bytes,
    is_skipping: bool,
    /// What a seal will be checked against.
    digest: Digest,
}

/// What the next input bytes are.
#[derive(Clone, Copy, Debug)]
enum State {
    Header,
    Payload(IncomingChunk),
    SkippedPayload {
        missing_len: u64,
    },
    /// A payload that the caller takes as it is stored.
    HandedOver {
        header: ChunkHeader,
        missing_len: u64,
    },
    Padding,
}

/// A chunk for some thread to decode.
struct Job<'a> {
    chunk: IncomingChunk,
    payload: &'a [u8],
    out: &'a mut [u8],
}

impl ChunkReader {
    /// A reader of the section that begins at the offset `start` and decodes to `len` bytes.
    pub(super) fn new(len: u64, start: u64, context: &Context) -> Self {
        debug_assert!(len > 0);
        let needs_crc = context.is_sealed && !context.options.skip_checksums;
        Self {
            state: State::Header,
            start,
            len,
            unread_len: len,
            stored_len: 0,
            codec_bits: 0,
            decoded: Bytes::new(),
            is_skipping: false,
            digest: Digest {
                values_crc: needs_crc.then_some(0),
                stored_lens_crc: 0,
            },
        }
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    /// How many decoded bytes are still to be delivered.
    pub(super) fn missing_len(&self) -> u64 {
        if self.is_skipping {
            return 0;
        }
        self.unread_len + self.decoded.len() as u64
    }

    /// The size of the header, payload or padding that is being read.
    pub(super) fn awaited_len(&self) -> u64 {
        match self.state {
            State::Header => ChunkHeader::LEN as u64,
            State::Payload(chunk) => chunk.header.stored_len as u64,
            State::SkippedPayload { missing_len } => missing_len,
            State::HandedOver { missing_len, .. } => missing_len,
            State::Padding => padding_len(self.stored_len) as u64,
        }
    }

    /// How the chunks so far were stored.
    pub(super) fn stored(&self) -> Stored {
        let mut names = Vec::new();
        for codec in Codec::ALL {
            if self.codec_bits & codec_bit(codec.id()) != 0 {
                names.push(codec.name());
            }
        }
        Stored::new(self.stored_len, names)
    }

    /// From here on, reads only the headers of chunks, and drops their payloads unchecked.
    pub(super) fn skip(&mut self, context: &mut Context) {
        self.is_skipping = true;
        self.digest.values_crc = None;
        self.decoded = Bytes::new();
        if let State::Payload(chunk) = self.state {
            self.move_past(&chunk.header, context);
            let missing_len = (chunk.header.stored_len - context.gather.discard()) as u64;
            self.state = State::SkippedPayload { missing_len };
        } else if let State::HandedOver {
            header,
            missing_len,
        } = self.state
        {
            self.move_past(&header, context);
            self.state = State::SkippedPayload { missing_len };
        }
    }

    /// The next decoded chunk, or the end of the section.
    pub(super) fn next(&mut self, input: &mut Bytes, context: &mut Context) -> Result<Step> {
        while self.decoded.is_empty() {
            let got_further = match self.state {
                State::Header => self.read_header(input, context)?,
                State::Payload(chunk) => self.decode_to_own_memory(&chunk, input, context)?,
                State::SkippedPayload { missing_len } => self.pass_payload(input, missing_len),
                State::HandedOver { .. } => {
                    return Err(ErrorKind::Misuse("a payload was taken only in part").into());
                }
                State::Padding => return self.read_padding(input, context),
            };
            if !got_further {
                return Ok(Step::NeedsInput);
            }
        }
        Ok(Step::Data(std::mem::take(&mut self.decoded)))
    }

    /// The next chunk as it is stored, or `None` if there is no other or it has not arrived.
    pub(super) fn next_stored(
        &mut self,
        input: &mut Bytes,
        context: &mut Context,
    ) -> Result<Option<StoredChunk>> {
        if !self.decoded.is_empty() {
            return Err(ErrorKind::Misuse("next_stored was called inside a decoded chunk").into());
        }
        if let State::Header = self.state {
            self.read_header(input, context)?;
        }
        let State::Payload(chunk) = self.state else {
            return Ok(None);
        };
        let Some(payload) = context.gather.take(input, chunk.header.stored_len)? else {
            return Ok(None);
        };
        self.move_past(&chunk.header, context);
        self.digest.values_crc = None;
        Ok(Some(chunk.into_stored(payload)?))
    }

    /// What the next chunk claims, once its header and one more byte have arrived. That byte is
    /// not consumed.
    pub(super) fn peek(
        &mut self,
        input: &mut Bytes,
        context: &mut Context,
    ) -> Result<Option<Claim>> {
        debug_assert!(self.decoded.is_empty());
        if let State::Header = self.state {
            self.read_header(input, context)?;
        }
        match (self.state, input.first()) {
            (State::Payload(chunk), Some(&first_byte)) => Ok(Some(chunk.claim(first_byte))),
            _ => Ok(None),
        }
    }

    /// After [`peek`](Self::peek), treats that chunk's payload as raw bytes, and does not check it.
    pub(super) fn hand_over(&mut self) {
        if let State::Payload(IncomingChunk { header, .. }) = self.state {
            let missing_len = header.stored_len as u64;
            self.state = State::HandedOver {
                header,
                missing_len,
            };
            self.digest.values_crc = None;
        }
    }

    /// How many of the next input bytes are a payload that has been handed over.
    pub(super) fn raw_len(&self) -> u64 {
        match self.state {
            State::HandedOver { missing_len, .. } => missing_len,
            _ => 0,
        }
    }

    /// Accounts for `len` of those bytes.
    pub(super) fn accept_raw(&mut self, len: usize, context: &mut Context) {
        if let State::HandedOver {
            header,
            missing_len,
        } = &mut self.state
        {
            *missing_len -= len as u64;
            if *missing_len == 0 {
                let header = *header;
                self.move_past(&header, context);
            }
        }
    }

    /// Decodes into the start of `window`, and returns how many bytes that is.
    pub(super) fn fill(
        &mut self,
        input: &mut Bytes,
        window: &mut [u8],
        context: &mut Context,
    ) -> Result<usize> {
        if let State::HandedOver { missing_len, .. } = self.state {
            let len = input.len().min(window.len()).min(missing_len as usize);
            copy_values(&mut window[..len], &input[..len], self.len);
            input.advance(len);
            self.accept_raw(len, context);
            return Ok(len);
        }

        let missing_at_first = self.missing_len();
        let mut filled_len = 0;
        while filled_len < window.len() && self.missing_len() > 0 {
            if !self.fill_some(input, &mut window[filled_len..], context)? {
                break;
            }
            filled_len = (missing_at_first - self.missing_len()) as usize;
        }
        Ok(filled_len)
    }

    /// Takes one step of [`fill`](Self::fill).
    fn fill_some(
        &mut self,
        input: &mut Bytes,
        window: &mut [u8],
        context: &mut Context,
    ) -> Result<bool> {
        if !self.decoded.is_empty() {
            let len = window.len().min(self.decoded.len());
            self.decoded.copy_to_slice(&mut window[..len]);
            return Ok(true);
        }
        if let State::Payload(chunk) = self.state {
            return match window.get_mut(..chunk.header.decoded_len) {
                Some(out) => self.decode_into(&chunk, input, out, context),
                // The window is too short for the chunk, so the next step copies a part of it.
                None => self.decode_to_own_memory(&chunk, input, context),
            };
        }
        // An async reader limits the work of one call, so that other tasks get their turn.
        if context.throttle.work_len == 0 {
            return Ok(false);
        }
        if self.decode_on_threads(input, window, context)? {
            return Ok(true);
        }
        self.read_header(input, context)
    }

    /// If there are threads, shares out the chunks that lie whole in `input` and fit in `window`.
    fn decode_on_threads(
        &mut self,
        input: &mut Bytes,
        mut window: &mut [u8],
        context: &mut Context,
    ) -> Result<bool> {
        let parallel = context.options.parallel;
        if threads::count(parallel) == 1 || !context.gather.held().is_empty() {
            return Ok(false);
        }

        // A bad header only ends the list. `read_header` reports it once the chunks before it have
        // been decoded, so the first fault is the same with and without threads.
        let mut jobs = Vec::new();
        let mut unlisted = &input[..];
        while self.unread_len > 0
            && jobs.len() < MAX_JOB_COUNT
            && context.throttle.work_len > 0
            && let Some((header, after_header)) = unlisted.split_first_chunk()
            && let Ok(chunk) = self.parse_header(header, context)
            && let Some((payload, rest)) = after_header.split_at_checked(chunk.header.stored_len)
            && let Some(out) = window.split_off_mut(..chunk.header.decoded_len)
        {
            self.move_past(&chunk.header, context);
            jobs.push(Job {
                chunk,
                payload,
                out,
            });
            unlisted = rest;
        }
        let listed_len = input.len() - unlisted.len();

        let streamed = self.is_streamed();
        let needs_crc = self.digest.values_crc.is_some();
        let decode = |job: Job| -> Result<(u32, usize)> {
            job.chunk.decode(job.payload, job.out, streamed)?;
            let decoded_crc = if needs_crc { crc(0, job.out) } else { 0 };
            Ok((decoded_crc, job.out.len()))
        };
        for outcome in threads::map(parallel, jobs, decode) {
            let (decoded_crc, decoded_len) = outcome?;
            if let Some(values_crc) = &mut self.digest.values_crc {
                *values_crc = add_seed(*values_crc, decoded_crc, decoded_len);
            }
        }
        input.advance(listed_len);
        Ok(listed_len > 0)
    }

    fn read_header(&mut self, input: &mut Bytes, context: &mut Context) -> Result<bool> {
        let Some(header) = context.gather.take_array(input)? else {
            return Ok(false);
        };
        self.state = State::Payload(self.parse_header(&header, context)?);
        if self.is_skipping {
            self.skip(context);
        }
        Ok(true)
    }

    fn parse_header(
        &self,
        bytes: &[u8; ChunkHeader::LEN],
        context: &Context,
    ) -> Result<IncomingChunk> {
        let offset = self.start + self.stored_len;
        let due_len = self.unread_len.min(context.chunk_len.into()) as usize;
        Ok(IncomingChunk {
            header: ChunkHeader::decode(bytes, due_len, offset)?,
            seed: context.seeds.peek(),
            offset,
            skip_checksum: context.options.skip_checksums,
        })
    }

    /// Once the payload has arrived, decodes it into `out`.
    fn decode_into(
        &mut self,
        chunk: &IncomingChunk,
        input: &mut Bytes,
        out: &mut [u8],
        context: &mut Context,
    ) -> Result<bool> {
        let decode = |payload: &[u8]| chunk.decode(payload, out, self.is_streamed());
        let Some(outcome) = context
            .gather
            .with(input, chunk.header.stored_len, decode)?
        else {
            return Ok(false);
        };
        outcome?;
        self.digest.add_values(out);
        self.move_past(&chunk.header, context);
        Ok(true)
    }

    /// Once the payload has arrived, decodes it into `self.decoded`.
    fn decode_to_own_memory(
        &mut self,
        chunk: &IncomingChunk,
        input: &mut Bytes,
        context: &mut Context,
    ) -> Result<bool> {
        let stored_len = chunk.header.stored_len;
        if chunk.header.is_uncompressed() {
            let Some(payload) = context.gather.take(input, stored_len)? else {
                return Ok(false);
            };
            chunk.verify(&payload)?;
            self.decoded = payload;
        } else {
            let decode = |payload: &[u8]| -> Result<Bytes> {
                let slab = context.slabs.take(chunk.header.decoded_len)?;
                // The caller is about to read these bytes, so they should stay in the cache.
                let streamed = false;
                chunk.decode(payload, slab.make_mut()?, streamed)?;
                Ok(slab.to_bytes())
            };
            let Some(decoded) = context.gather.with(input, stored_len, decode)? else {
                return Ok(false);
            };
            self.decoded = decoded?;
        }
        self.digest.add_values(&self.decoded);
        self.move_past(&chunk.header, context);
        Ok(true)
    }

    fn pass_payload(&mut self, input: &mut Bytes, missing_len: u64) -> bool {
        let missing_len = pass_over(input, missing_len);
        if missing_len > 0 {
            self.state = State::SkippedPayload { missing_len };
            return false;
        }
        self.state = self.state_after_payload();
        true
    }

    fn read_padding(&self, input: &mut Bytes, context: &mut Context) -> Result<Step> {
        let len = padding_len(self.stored_len);
        let check = |padding: &[u8]| check_padding(padding, self.start + self.stored_len);
        let Some(outcome) = context.gather.with(input, len, check)? else {
            return Ok(Step::NeedsInput);
        };
        outcome?;
        Ok(Step::End)
    }

    /// Accounts for the chunk that has this header, and moves on to what follows it.
    fn move_past(&mut self, header: &ChunkHeader, context: &mut Context) {
        debug_assert!(header.decoded_len as u64 <= self.unread_len);
        context.seeds.take();
        context.throttle.spend_work(header.decoded_len as u64);
        self.unread_len -= header.decoded_len as u64;
        self.stored_len += header.encoded_len();
        self.codec_bits |= codec_bit(header.codec_id);
        self.digest.stored_lens_crc =
            add_stored_len(self.digest.stored_lens_crc, header.stored_len as u32);
        self.state = self.state_after_payload();
    }

    /// Whether to decode around the cache. Bytes that are about to be checksummed should stay in it.
    fn is_streamed(&self) -> bool {
        is_streamed(self.len) && self.digest.values_crc.is_none()
    }

    fn state_after_payload(&self) -> State {
        if self.unread_len > 0 {
            State::Header
        } else {
            State::Padding
        }
    }
}

/// The bit that stands for a codec. A skipped chunk can have any id, and those above 31 have none.
fn codec_bit(id: u8) -> u32 {
    1u32.unbounded_shl(id.into())
}
