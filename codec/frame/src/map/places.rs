//! Works out where the blocks of each section lie: from the seal, or else by a scan.

use std::ops::Range;

use varwire_core::Result;
use varwire_core::memory::{try_reserve, try_with_capacity};

use super::lazy::Lazy;
use super::{Fetch, check_exists, fetch_new};
use crate::chunk::ChunkHeader;
use crate::contents::Contents;
use crate::crc::Seeds;
use crate::padding::padding_len;
use crate::seal::Seal;
use crate::section::{Encoding, Section, trailer_len};

/// Where one section lies in the source.
#[derive(Debug)]
pub(super) struct Place {
    /// The data, or the chunks with their headers.
    pub(super) blocks_span: Range<u64>,
    /// The size of what follows them: a raw section's checksum, and the padding.
    pub(super) trailer_len: usize,
    /// The seed of its first unit.
    pub(super) seed: u32,
    /// Without a seal, those of a raw section are known only once all its data have been read.
    pub(super) blocks: Lazy<Vec<Block>>,
}

/// One chunk, or one run of a raw section.
#[derive(Clone, Debug)]
pub(super) struct Block {
    /// Where it lies, with its header if it is a chunk.
    pub(super) span: Range<u64>,
    /// The unseeded checksum of its decoded bytes. A chunk has one only from a seal.
    pub(super) crc: Option<u32>,
}

/// What a scan has found.
pub(super) struct Scan {
    pub(super) places: Vec<Place>,
    /// Where the last section ends.
    pub(super) end: u64,
}

/// The places that the seal gives. `body` is where the sections and the seal lie.
pub(super) fn from_seal(
    source: &dyn Fetch,
    contents: &Contents,
    sections: &[Section],
    body: &Range<u64>,
) -> Result<Vec<Place>> {
    let entry_count = contents.block_count();
    let seal_len = Seal::encoded_len(entry_count);
    let seal_offset = body.end - seal_len;
    let seal = Seal::decode(
        &fetch_new(source, seal_offset, seal_len)?,
        entry_count,
        seal_offset,
        contents.frame_start,
        contents.header_crc,
    )?;

    let mut layout = Layout::new(contents, sections, body.start)?;
    for section in sections {
        let header_len = match section.encoding {
            Encoding::Raw => 0,
            Encoding::Chunks => ChunkHeader::LEN as u64,
        };
        let entries = seal.entries_of(section)?;
        let mut blocks = try_with_capacity(entries.len())?;
        let mut offset = layout.end;
        for entry in entries {
            let span = offset..offset + header_len + u64::from(entry.stored_len);
            offset = span.end;
            let crc = Some(entry.crc);
            blocks.push(Block { span, crc });
        }

        layout.add(section, offset, Lazy::known(blocks));
        let is_last = layout.places.len() == sections.len();
        if layout.end > seal_offset || (is_last && layout.end < seal_offset) {
            return Err(seal.wrong_sizes(section));
        }
    }
    Ok(layout.places)
}

/// Finds the sections that begin at `start` without a seal, by reading the header of each chunk.
pub(super) fn scan(
    source: &dyn Fetch,
    contents: &Contents,
    sections: &[Section],
    start: u64,
) -> Result<Scan> {
    let mut layout = Layout::new(contents, sections, start)?;
    for section in sections {
        scan_section(source, section, &mut layout).map_err(|error| {
            let (name, _) = &contents.variables[section.variable];
            error.in_variable(name)
        })?;
    }
    Ok(Scan {
        places: layout.places,
        end: layout.end,
    })
}

fn scan_section(source: &dyn Fetch, section: &Section, layout: &mut Layout) -> Result<()> {
    let mut offset = layout.end;
    if section.encoding == Encoding::Raw {
        check_exists(source, offset, section.len)?;
        layout.add(section, offset + section.len, Lazy::unknown());
        return check_exists(source, layout.end, 0);
    }

    let mut blocks = Vec::new();
    for index in 0..section.block_count() {
        let mut bytes = [0; ChunkHeader::LEN];
        check_exists(source, offset, bytes.len() as u64)?;
        source.fetch(offset, &mut bytes)?;
        let header = ChunkHeader::decode(&bytes, section.len_of_block(index), offset)?;

        let span = offset..offset + header.encoded_len();
        offset = span.end;
        try_reserve(&mut blocks, 1)?;
        blocks.push(Block { span, crc: None });
    }
    layout.add(section, offset, Lazy::known(blocks));
    check_exists(source, layout.end, 0)
}

/// Lays the sections end to end.
struct Layout {
    places: Vec<Place>,
    /// Where the next section begins.
    end: u64,
    seeds: Seeds,
}

impl Layout {
    fn new(contents: &Contents, sections: &[Section], start: u64) -> Result<Self> {
        Ok(Self {
            places: try_with_capacity(sections.len())?,
            end: start,
            seeds: Seeds::new(contents.header_crc),
        })
    }

    /// Adds the next section, whose last block ends at `blocks_end`.
    fn add(&mut self, section: &Section, blocks_end: u64, blocks: Lazy<Vec<Block>>) {
        let trailer_len = match section.encoding {
            Encoding::Raw => trailer_len(section.len),
            Encoding::Chunks => padding_len(blocks_end - self.end),
        };
        self.places.push(Place {
            blocks_span: self.end..blocks_end,
            trailer_len,
            seed: self.seeds.peek(),
            blocks,
        });
        self.seeds.pass_over(section.unit_count());
        self.end = blocks_end + trailer_len as u64;
    }
}
