//! Writes frames.

use varwire_core::format::{Delivery, Schedule, check_indexed_outline};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve, try_with_capacity};
use varwire_core::{Buffer, DType, Description, ErrorKind, Message, Outline, Pieces, Result};

use crate::flat::Builder;
use crate::section::{SectionWriter, is_chunked, trailer_len};
use crate::{ALIGNMENT, Compression, EncodeOptions, chunk, front, header};

/// Encodes messages as frames. Equal messages and options give equal bytes.
///
/// Keep one for many messages: it compresses into memory that it takes back once the pieces of
/// earlier messages have been dropped.
#[derive(Debug)]
pub struct Encoder {
    header: Builder,
    last_prefix: front::LastPrefix,
    section: SectionWriter,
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
        Self::with_options(EncodeOptions {
            compression,
            ..EncodeOptions::default()
        })
    }

    /// An encoder with these settings.
    #[inline]
    pub fn with_options(options: EncodeOptions) -> Self {
        Self {
            header: Builder::default(),
            last_prefix: Default::default(),
            section: SectionWriter::new(options),
            schedule: Schedule::default(),
        }
    }

    /// Writes everything before the first variable's values.
    #[inline]
    fn write_front(
        &mut self,
        outline: Outline<'_>,
        delivery: Delivery,
        out: &mut Pieces,
    ) -> Result<()> {
        let options = &self.section.options;
        if !chunk::is_valid_len(options.chunk_len) {
            return Err(
                ErrorKind::Misuse("chunk_len must be a multiple of 64 from 64 to 4 MiB").into(),
            );
        }
        let has_index = check_indexed_outline(outline, &options.limits)?;
        let copied_len = |(_, found): (_, &Description)| {
            Pieces::merged_len(found.byte_len()) + trailer_len(found.byte_len()) as u64
        };
        let copied_len = outline.variables().map(copied_len).sum();
        header::write(&mut self.header, outline, options)?;
        let mut indexes = Vec::new();
        if has_index {
            outline
                .variables()
                .try_for_each(|(_, found)| list_index(found, options, &mut indexes))?;
        }
        let mut front_len = self.header.bytes().len() as u64;
        for (section, _) in &indexes {
            front_len += Pieces::merged_len(section.len() as u64) + ALIGNMENT as u64;
        }
        Pieces::check_headroom(front_len + delivery.copied_now(copied_len))?;
        self.section.seeds =
            front::write(self.header.bytes(), copied_len, &mut self.last_prefix, out);
        for (section, chunked) in indexes {
            self.section
                .begin(section.len() as u64, DType::I64, chunked);
            self.section.write(&section, out)?;
        }
        Ok(())
    }

    #[inline]
    fn begin_values(section: &mut SectionWriter, len: u64, dtype: DType) {
        section.begin(len, dtype, is_chunked(len, &section.options));
    }

    fn open_sections(&mut self) {
        while let Some((len, &dtype)) = self.schedule.open_next() {
            Self::begin_values(&mut self.section, len, dtype);
        }
    }

    /// Compression can run out of memory halfway, and a call that fails must append nothing.
    #[inline]
    fn all_or_nothing(
        &mut self,
        out: &mut Pieces,
        work: impl FnOnce(&mut Self, &mut Pieces) -> Result<()>,
    ) -> Result<()> {
        let mut staged = (self.section.options.compression != Compression::None).then(Pieces::new);
        work(self, staged.as_mut().unwrap_or(out)).inspect_err(|_| self.schedule.reset())?;
        staged.into_iter().for_each(|staged| out.extend(staged));
        Ok(())
    }
}

/// Appends a variable's index sections, each with whether it goes in chunks.
fn list_index(
    description: &Description,
    options: &EncodeOptions,
    out: &mut Vec<(Buffer, bool)>,
) -> Result<()> {
    let chunked = is_chunked(description.index_len(), options);
    try_reserve(out, description.lod().levels().len() + 1)?;
    for level in description.lod().levels() {
        check_headroom(ITEM_LEN + 8 * level.len().min(512) as u64)?;
        let mut offsets = try_with_capacity(level.len())?;
        offsets.extend_from_slice(level);
        out.push((offsets.into(), chunked));
    }
    out.extend(
        description
            .rows()
            .map(|rows| (rows.id_bytes().clone(), chunked)),
    );
    Ok(())
}

impl Default for Encoder {
    fn default() -> Self {
        Self::new()
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.all_or_nothing(out, |encoder, out| {
            encoder.write_front(outline, Delivery::Later, out)
        })?;
        let entries = outline
            .variables()
            .map(|(name, found)| (name.clone(), found.byte_len(), found.dtype()));
        self.schedule.start(entries);
        self.open_sections();
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        self.all_or_nothing(out, |encoder, out| encoder.section.write(values, out))?;
        self.open_sections();
        Ok(())
    }

    fn finish(&mut self, _: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }

    fn step_len(&self) -> usize {
        self.section.step_len()
    }

    #[inline]
    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();
        self.all_or_nothing(out, |encoder, out| {
            encoder.write_front(message.outline(), Delivery::AtOnce, out)?;
            message.variables().iter().try_for_each(|(_, variable)| {
                Self::begin_values(&mut encoder.section, variable.byte_len(), variable.dtype());
                encoder.section.write(variable.storage(), out)
            })
        })
    }
}
