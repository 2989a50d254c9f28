//! Writes frames.

use varwire_compress::Compression;
use varwire_core::format::{Delivery, Schedule, check_indexed_outline};
use varwire_core::{Buffer, DType, ErrorKind, Message, Outline, Pieces, Result};

use crate::chunk::is_valid_chunk_len;
use crate::crc::{Seeds, crc};
use crate::front::FrontWriter;
use crate::header::HeaderWriter;
use crate::index::IndexSection;
use crate::padding::ALIGNMENT;
use crate::prefix::Prefix;
use crate::seal::SealWriter;
use crate::section::{Checksums, Encoding, RAW_BLOCK_LEN, SectionWriter, trailer_len};
use crate::{EncodeOptions, StoredChunk, index};

/// Encodes messages as frames. Equal messages and options give equal bytes.
///
/// Keep one for many messages: it builds each header in the same memory, and compresses into memory
/// that it takes back once the pieces of earlier messages have been dropped.
#[derive(Debug)]
pub struct Encoder {
    options: EncodeOptions,
    header: HeaderWriter,
    front: FrontWriter,
    section: SectionWriter,
    /// The variables of a message whose values come in several calls.
    schedule: Schedule<DType>,
}

impl Encoder {
    /// An encoder that does not compress.
    #[inline]
    pub fn new() -> Self {
        Self::with_options(EncodeOptions::default())
    }

    /// An encoder that uses these codecs.
    pub fn with_compression(compression: Compression) -> Self {
        Self::with_options(EncodeOptions::default().with_compression(compression))
    }

    /// An encoder with these settings.
    #[inline]
    pub fn with_options(options: EncodeOptions) -> Self {
        Self {
            options,
            header: HeaderWriter::default(),
            front: FrontWriter::default(),
            section: SectionWriter::new(&options),
            schedule: Schedule::default(),
        }
    }

    /// Its settings.
    pub fn options(&self) -> &EncodeOptions {
        &self.options
    }

    /// The decoded size of each chunk but the last of a variable of `byte_len` bytes, or `None` if
    /// such a variable is stored raw.
    #[doc(hidden)]
    pub fn chunk_len_for(&self, byte_len: u64) -> Option<usize> {
        match Encoding::choose(byte_len, &self.options) {
            Encoding::Raw => None,
            Encoding::Chunks => Some(self.options.chunk_len as usize),
        }
    }

    /// If the frame is sealed, the size of the blocks that a raw variable needs a checksum for.
    #[doc(hidden)]
    pub fn sealed_block_len(&self) -> Option<usize> {
        self.options.sealed.then_some(RAW_BLOCK_LEN)
    }

    /// The decoded size that a chunk must have for [`write_stored`](Self::write_stored) to take it.
    ///
    /// It is `None` if no chunk can come next: when no values are due, when those written so far
    /// end within a chunk, or when the current variable is stored raw, as a short one always is.
    pub fn due_chunk_len(&self) -> Option<usize> {
        self.section.due_chunk_len()
    }

    /// Like [`write`](varwire_core::Encoder::write), for values that are compressed already. The
    /// payload is neither read nor copied, unless it is short. A seal needs the chunk's
    /// [`decoded_crc`](StoredChunk::decoded_crc), so a chunk that lacks it is decoded for that.
    ///
    /// # Errors
    /// Fails unless the chunk has the [due length](Self::due_chunk_len), or if it must be decoded
    /// and is damaged. The encoder is then as it was.
    pub fn write_stored(&mut self, chunk: &StoredChunk, out: &mut Pieces) -> Result<()> {
        if self.due_chunk_len() != Some(chunk.decoded_len()) {
            return Err(ErrorKind::Misuse("a stored chunk must have the due_chunk_len").into());
        }
        let mut chunk = chunk.clone();
        if self.options.sealed && chunk.decoded_crc().is_none() {
            let mut decoded = Buffer::zeroed(chunk.decoded_len() as u64)?;
            chunk.decode_into(decoded.make_mut()?)?;
            chunk = chunk.with_decoded_crc(crc(0, &decoded));
        }
        self.take_values(chunk.decoded_len(), out, |section, out| {
            section.write_stored(&chunk, out)
        })
    }

    /// Like [`write`](varwire_core::Encoder::write), for values whose CRC-32 (as zlib computes it)
    /// is known. If they are stored raw, they need not be read. The checksum is not tested, so a
    /// wrong one gives a frame that readers refuse. A sealed frame needs a checksum for each 256 KiB
    /// of a variable, so there this one is used only if the values lie within such a block.
    ///
    /// # Errors
    /// As `write`.
    pub fn write_with_crc(&mut self, values: &Buffer, crc: u32, out: &mut Pieces) -> Result<()> {
        self.take_values(values.len(), out, |section, out| {
            section.write_with_crc(values, crc, out)
        })
    }

    /// Writes everything that comes before the first variable's values.
    #[inline]
    fn write_outline(
        &mut self,
        outline: Outline<'_>,
        delivery: Delivery,
        out: &mut Pieces,
    ) -> Result<()> {
        if !is_valid_chunk_len(self.options.chunk_len) {
            let reason = "chunk_len must be a multiple of 64 from 64 to 4 MiB";
            return Err(ErrorKind::Misuse(reason).into());
        }
        let has_indexes = check_indexed_outline(outline, &self.options.limits)?;
        let header = self.header.write(outline, &self.options)?;
        let mut index_sections = Vec::new();
        if has_indexes {
            for (_, description) in outline.variables() {
                index::list_sections(description, &self.options, &mut index_sections)?;
            }
        }

        // Short sections are copied into `out`. There must be room for them before the first byte.
        let mut copied_front_len = header.len() as u64;
        for section in &index_sections {
            copied_front_len += Pieces::merged_len(section.bytes.len() as u64) + ALIGNMENT as u64;
        }
        let mut copied_values_len = 0;
        for (_, description) in outline.variables() {
            let len = description.byte_len();
            copied_values_len += Pieces::merged_len(len) + trailer_len(len) as u64;
        }
        Pieces::check_headroom(copied_front_len + delivery.copied_now(copied_values_len))?;

        let mut seal = None;
        if self.options.sealed {
            let block_count = block_count(outline, &index_sections, &self.options);
            seal = Some(Box::new(SealWriter::new(block_count)?));
        }

        let prefix = self
            .front
            .write(header, seal.is_some(), copied_values_len, out);
        if let Some(seal) = &mut seal {
            seal.add_front(Prefix::LEN + prefix.header_len, prefix.header_crc);
        }
        let seeds = Seeds::new(prefix.header_crc);
        self.section.checksums = Checksums { seeds, seal };
        for section in index_sections {
            let len = section.bytes.len() as u64;
            self.section.begin(len, DType::I64, section.encoding);
            self.section.write(&section.bytes, out)?;
        }
        Ok(())
    }

    /// Accounts for `len` bytes of the current variable's values, which `write` appends.
    fn take_values(
        &mut self,
        len: usize,
        out: &mut Pieces,
        write: impl FnOnce(&mut SectionWriter, &mut Pieces) -> Result<()>,
    ) -> Result<()> {
        self.schedule.take(len)?;
        self.all_or_nothing(out, |encoder, out| write(&mut encoder.section, out))?;
        self.begin_due_variable();
        Ok(())
    }

    /// If the current variable is complete, moves on to the next one that has values.
    fn begin_due_variable(&mut self) {
        while let Some((len, &dtype)) = self.schedule.open_next() {
            self.begin_values(len, dtype);
        }
    }

    #[inline]
    fn begin_values(&mut self, len: u64, dtype: DType) {
        let encoding = Encoding::choose(len, &self.options);
        self.section.begin(len, dtype, encoding);
    }

    /// Runs `work`. If that fails, nothing is appended to `out` and the message is abandoned.
    #[inline]
    fn all_or_nothing(
        &mut self,
        out: &mut Pieces,
        work: impl FnOnce(&mut Self, &mut Pieces) -> Result<()>,
    ) -> Result<()> {
        // Compression can run out of memory halfway, so its output is held back. Without it,
        // whatever can fail comes before the first byte.
        let mut held_back = None;
        let target = if self.options.compression == Compression::None {
            &mut *out
        } else {
            held_back.insert(Pieces::new())
        };
        if let Err(error) = work(self, target) {
            self.schedule.reset();
            self.section.abandon();
            return Err(error);
        }
        if let Some(pieces) = held_back {
            out.extend(pieces);
        }
        Ok(())
    }
}

/// The number of entries that the seal of a frame will have.
fn block_count(
    outline: Outline<'_>,
    index_sections: &[IndexSection],
    options: &EncodeOptions,
) -> u64 {
    let count_of =
        |len: u64, encoding: Encoding| len.div_ceil(encoding.block_len(options.chunk_len) as u64);
    let mut count = 0u64;
    for section in index_sections {
        count += count_of(section.bytes.len() as u64, section.encoding);
    }
    for (_, description) in outline.variables() {
        let len = description.byte_len();
        count = count.saturating_add(count_of(len, Encoding::choose(len, options)));
    }
    count
}

impl Default for Encoder {
    fn default() -> Self {
        Self::new()
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.section.abandon();
        self.all_or_nothing(out, |encoder, out| {
            encoder.write_outline(outline, Delivery::Later, out)
        })?;
        let variables = outline
            .variables()
            .map(|(name, description)| (name.clone(), description.byte_len(), description.dtype()));
        self.schedule.start(variables);
        self.begin_due_variable();
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.take_values(values.len(), out, |section, out| section.write(values, out))
    }

    fn finish(&mut self, out: &mut Pieces) -> Result<()> {
        self.schedule.finish()?;
        self.section.finish(out);
        Ok(())
    }

    fn step_len(&self) -> usize {
        self.section.step_len()
    }

    fn as_any(&mut self) -> Option<&mut dyn std::any::Any> {
        Some(self)
    }

    /// With all values at hand there is no need for a schedule, which would copy every name.
    #[inline]
    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();
        self.section.abandon();
        self.all_or_nothing(out, |encoder, out| {
            encoder.write_outline(message.outline(), Delivery::AtOnce, out)?;
            for (_, variable) in message.variables() {
                encoder.begin_values(variable.byte_len(), variable.dtype());
                encoder.section.write(variable.storage(), out)?;
            }
            encoder.section.finish(out);
            Ok(())
        })
    }
}
