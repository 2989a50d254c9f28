//! Reads one section after another, whichever way each is stored.

use bytes::Bytes;
use varwire_compress::Codec;
use varwire_core::format::Cursor;
use varwire_core::{Buffer, Error, ErrorKind, Result, Stored};

use super::chunk_reader::ChunkReader;
use super::context::Context;
use super::raw::{RawReader, trailer_len};
use super::{Encoding, Step, pass_over};
use crate::handover::Claim;
use crate::seal::{Digest, SealReader};
use crate::{DecodeOptions, DeferredChecksum, StoredChunk};

/// Reads sections from input that may be cut anywhere. Call [`begin`](Self::begin) for each, and
/// read it up to its [`Step::End`].
#[derive(Debug, Default)]
pub(crate) struct SectionReader {
    pub(crate) context: Context,
    /// The decoded size of the current section.
    len: u64,
    body: Body,
    /// If the frame is sealed and is read from start to end, this hears of each section.
    pub(crate) seal: Option<Box<SealReader>>,
    /// What [`collect`](Self::collect) has of the current section so far.
    collected: Option<Buffer>,
}

/// The reader of the current section's bytes.
#[derive(Debug)]
enum Body {
    Raw(RawReader),
    Chunks(ChunkReader),
    /// A raw section that is being skipped, or a section that is empty and so takes no bytes.
    Ignored {
        missing_len: u64,
    },
}

impl Body {
    fn digest(&self) -> Digest {
        match self {
            Self::Raw(raw) => Digest {
                values_crc: raw.values_crc(),
                ..Digest::default()
            },
            Self::Chunks(chunks) => chunks.digest(),
            Self::Ignored { .. } => Digest::default(),
        }
    }
}

impl Default for Body {
    #[inline]
    fn default() -> Self {
        Self::Ignored { missing_len: 0 }
    }
}

impl SectionReader {
    pub(crate) fn new(options: DecodeOptions) -> Self {
        let mut reader = Self::default();
        reader.context.options = options;
        reader
    }

    /// Begins the section that lies at the offset `start` and decodes to `len` bytes.
    #[inline]
    pub(crate) fn begin(&mut self, len: u64, encoding: Encoding, start: u64) {
        self.len = len;
        if len == 0 {
            self.body = Body::default();
            return;
        }
        self.body = match encoding {
            Encoding::Raw => Body::Raw(RawReader::new(len, start, &mut self.context)),
            Encoding::Chunks => Body::Chunks(ChunkReader::new(len, start, &self.context)),
        };
    }

    /// Abandons any section, and frees the memory that is kept for later ones.
    pub(crate) fn free_memory(&mut self) {
        let throttle = self.context.throttle;
        *self = Self::new(self.context.options);
        self.context.throttle = throttle;
    }

    /// How many decoded bytes are still to be delivered.
    #[inline]
    pub(crate) fn missing_len(&self) -> u64 {
        match &self.body {
            Body::Raw(raw) => raw.missing_len(),
            Body::Chunks(chunks) => chunks.missing_len(),
            Body::Ignored { .. } => 0,
        }
    }

    /// How many of the next input bytes are the section's data as they stand.
    #[inline]
    pub(crate) fn raw_len(&self) -> u64 {
        match &self.body {
            Body::Raw(raw) => raw.missing_len(),
            Body::Chunks(chunks) => chunks.raw_len(),
            Body::Ignored { .. } => 0,
        }
    }

    /// The decoded size of the section's chunks, if it has any.
    pub(crate) fn chunk_len(&self) -> Option<u32> {
        match self.body {
            Body::Chunks(_) => Some(self.context.chunk_len),
            _ => None,
        }
    }

    /// The next decoded bytes, or the end of the section.
    #[inline]
    pub(crate) fn next(&mut self, input: &mut Bytes) -> Result<Step> {
        let step = self.step(input)?;
        if let Step::End = step
            && let Some(seal) = &mut self.seal
        {
            seal.add_section(self.body.digest());
        }
        Ok(step)
    }

    /// What has been seen of the section that has just ended.
    pub(crate) fn digest(&self) -> Digest {
        self.body.digest()
    }

    #[inline]
    fn step(&mut self, input: &mut Bytes) -> Result<Step> {
        match &mut self.body {
            Body::Raw(raw) => raw.next(input, &mut self.context),
            Body::Chunks(chunks) => chunks.next(input, &mut self.context),
            Body::Ignored { missing_len } => {
                *missing_len = pass_over(input, *missing_len);
                if *missing_len > 0 {
                    return Ok(Step::NeedsInput);
                }
                Ok(Step::End)
            }
        }
    }

    /// The next chunk as it is stored, or `None` if there is no other or it has not arrived.
    pub(crate) fn next_stored(&mut self, input: &mut Bytes) -> Result<Option<StoredChunk>> {
        match &mut self.body {
            Body::Chunks(chunks) => chunks.next_stored(input, &mut self.context),
            _ => Ok(None),
        }
    }

    /// What the next chunk claims, or `None` if there is no other or it has not begun to arrive.
    pub(crate) fn peek_chunk(&mut self, input: &mut Bytes) -> Result<Option<Claim>> {
        match &mut self.body {
            Body::Chunks(chunks) => chunks.peek(input, &mut self.context),
            _ => Ok(None),
        }
    }

    /// Leaves that chunk's payload to the caller.
    pub(crate) fn hand_over_chunk(&mut self) {
        if let Body::Chunks(chunks) = &mut self.body {
            chunks.hand_over();
        }
    }

    /// Writes the next decoded bytes to the start of `window`, and returns how many that is.
    #[inline]
    pub(crate) fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        match &mut self.body {
            Body::Raw(raw) => Ok(raw.fill(input, window, &self.context)),
            Body::Chunks(chunks) => chunks.fill(input, window, &mut self.context),
            Body::Ignored { .. } => Ok(0),
        }
    }

    /// Accounts for at most [`raw_len`](Self::raw_len) bytes that the caller has read itself.
    #[inline]
    pub(crate) fn accept_raw(&mut self, data: &[u8]) {
        match &mut self.body {
            Body::Raw(raw) => raw.accept(data, &self.context),
            Body::Chunks(chunks) => chunks.accept_raw(data.len(), &mut self.context),
            Body::Ignored { .. } => {}
        }
    }

    /// Leaves the check of a raw section to the caller.
    pub(crate) fn defer_check(&mut self) {
        if let Body::Raw(raw) = &mut self.body {
            raw.defer_check();
        }
    }

    /// That check, once the section has ended.
    pub(crate) fn deferred_checksum(&self) -> Option<DeferredChecksum> {
        match &self.body {
            Body::Raw(raw) => raw.deferred_checksum(),
            _ => None,
        }
    }

    /// Drops the rest of the section unchecked.
    pub(crate) fn skip(&mut self) {
        match &mut self.body {
            Body::Raw(raw) => {
                let missing_len = raw.awaited_len() - self.context.gather.discard() as u64;
                self.body = Body::Ignored { missing_len };
            }
            Body::Chunks(chunks) => chunks.skip(&mut self.context),
            Body::Ignored { .. } => {}
        }
    }

    /// All of the section's data, once it has ended and passed its checks.
    pub(crate) fn collect(&mut self, input: &mut Bytes) -> Result<Option<Buffer>> {
        if self.missing_len() > 0 && !input.is_empty() {
            self.collect_some(input)?;
        }
        if self.missing_len() > 0 {
            return Ok(None);
        }
        let Step::End = self.next(input)? else {
            return Ok(None);
        };
        Ok(Some(self.collected.take().unwrap_or_default()))
    }

    /// Checks the raw section of `len` bytes that lies whole at the start of `input`, and consumes
    /// nothing. This stands in for [`begin`](Self::begin) and all that follows it.
    #[inline(always)]
    pub(crate) fn check_whole(&mut self, input: &Cursor, len: u64) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        let (data, rest) = input.split_at(len as usize);
        let mut raw = RawReader::new(len, input.position(), &mut self.context);
        raw.accept(data, &self.context);
        raw.check_trailer(&rest[..trailer_len(len)])
    }

    /// How the latest section was stored.
    pub(crate) fn stored(&self) -> Stored {
        match &self.body {
            Body::Chunks(chunks) => chunks.stored(),
            _ => Stored::new(self.len, vec![Codec::None.name()]),
        }
    }

    /// The error of input that ends here, within a section.
    pub(crate) fn truncated(&self) -> Error {
        let awaited_len = match &self.body {
            Body::Raw(raw) => raw.awaited_len(),
            Body::Chunks(chunks) => chunks.awaited_len(),
            Body::Ignored { missing_len } => *missing_len,
        };
        let missing = awaited_len - self.context.gather.held().len() as u64;
        if missing == 0 {
            // The section is all there, but its end has not been asked for.
            return Error::finished_early();
        }
        ErrorKind::Truncated { missing }.into()
    }

    fn collect_some(&mut self, input: &mut Bytes) -> Result<()> {
        // Raw data that lie whole in the input become a slice of it.
        if self.raw_len() == self.len && input.len() as u64 >= self.len {
            let data = input.split_to(self.len as usize);
            self.accept_raw(&data);
            self.collected = Some(data.into());
            return Ok(());
        }
        let mut data = match self.collected.take() {
            Some(data) => data,
            None => Buffer::zeroed(self.len)?,
        };
        let filled_len = (self.len - self.missing_len()) as usize;
        self.fill(input, &mut data.make_mut()?[filled_len..])?;
        self.collected = Some(data);
        Ok(())
    }
}
