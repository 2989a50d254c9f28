//! Reads any part of a frame that is not in memory, and verifies just that part.
//!
//! The header says which sections there are, and the seal says where each of their blocks lies and
//! what its checksum is. A frame without a seal is scanned for the same facts.
//!
//! This serves `varwire-files`, which is where users get it.

mod frames;
mod lazy;
mod places;
mod reader;

pub use frames::Frames;

use std::ops::Range;

use varwire_core::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire_core::{Buffer, Description, Envelope, Error, ErrorKind, Name, Result};

use crate::StoredChunk;
use crate::contents::{Contents, Sections};
use crate::handover::Claim;
use lazy::Lazy;
use places::Place;
use reader::BlockReader;

/// Bytes that can be read at any offset.
pub trait Fetch {
    /// How many there are.
    fn byte_len(&self) -> u64;

    /// Fills `out` with the bytes from `offset`, which the caller has checked to exist.
    ///
    /// # Errors
    /// Fails if they cannot be read.
    fn fetch(&self, offset: u64, out: &mut [u8]) -> Result<()>;
}

/// Knows where the values of one frame lie. Variables go by their position in the message.
#[derive(Debug)]
pub struct Map {
    contents: Contents,
    sections: Sections,
    /// Where the sections and the seal lie in the source.
    body: Range<u64>,
    /// One for each section. Listing the variables does not need them.
    places: Lazy<Vec<Place>>,
}

impl Map {
    /// Everything but the variables.
    pub fn envelope(&self) -> &Envelope {
        &self.contents.envelope
    }

    /// The variables as the header has them, which is without their LoD or row ids.
    pub fn variables(&self) -> &[(Name, Description)] {
        &self.contents.variables
    }

    /// Whether the frame has a seal.
    pub fn is_sealed(&self) -> bool {
        self.contents.is_sealed
    }

    /// Reads that start and end at multiples of this fetch nothing that they do not deliver.
    pub fn block_len(&self, variable: usize) -> usize {
        self.sections[self.sections.values_of(variable)].block_len
    }

    /// The whole description of a variable, for which its LoD or row ids are read.
    ///
    /// # Errors
    /// Fails if those cannot be read, or are damaged or invalid.
    pub fn description(&self, source: &dyn Fetch, variable: usize) -> Result<Description> {
        let (_, plain) = &self.contents.variables[variable];
        let Some(index_number) = self.contents.index_number(variable) else {
            return Ok(plain.clone());
        };

        let numbers = self.sections.index_of(variable);
        let mut buffers = try_with_capacity(numbers.len())?;
        for number in numbers {
            check_headroom(ITEM_LEN)?;
            let reader = self.reader(source, number)?;
            let mut buffer = Buffer::zeroed(self.sections[number].len)?;
            reader.read(0, buffer.make_mut()?)?;
            reader.check_end()?;
            buffers.push(buffer);
        }
        self.contents.indexes[index_number]
            .apply(plain.clone(), &mut buffers)
            .map_err(|error| error.at(self.body.start))
    }

    /// Fills `out` with a variable's verified values from `offset`, which must all exist. It takes
    /// one read of the source.
    ///
    /// # Errors
    /// Fails if the values cannot be read or are damaged. `out` then holds unspecified bytes.
    pub fn read(
        &self,
        source: &dyn Fetch,
        variable: usize,
        offset: u64,
        out: &mut [u8],
    ) -> Result<()> {
        self.reader(source, self.sections.values_of(variable))?
            .read(offset, out)
    }

    /// Like [`read`](Self::read), for whole blocks. It also gives the chunks that they were stored
    /// in, if there are any.
    ///
    /// # Errors
    /// As `read`.
    pub fn read_stored(
        &self,
        source: &dyn Fetch,
        variable: usize,
        offset: u64,
        out: &mut [u8],
    ) -> Result<Vec<StoredChunk>> {
        self.reader(source, self.sections.values_of(variable))?
            .read_stored(offset, out)
    }

    /// The stored size of the blocks that hold `range` of a variable's values. The range is not
    /// empty, and consists of whole blocks.
    ///
    /// # Errors
    /// Fails if the blocks cannot be found.
    pub fn stored_len(
        &self,
        source: &dyn Fetch,
        variable: usize,
        range: &Range<u64>,
    ) -> Result<u64> {
        self.reader(source, self.sections.values_of(variable))?
            .stored_len(range)
    }

    /// Fetches those blocks into `out`, which has that size, and does not check them. Returns each
    /// one's claim, with the offset in `out` of its payload.
    ///
    /// # Errors
    /// Fails if the blocks cannot be read, or if the header of a chunk is invalid.
    pub fn fetch_blocks(
        &self,
        source: &dyn Fetch,
        variable: usize,
        range: &Range<u64>,
        out: &mut [u8],
    ) -> Result<Vec<(usize, Claim)>> {
        self.reader(source, self.sections.values_of(variable))?
            .fetch_blocks(range, out)
    }

    /// Checks the bytes that follow a variable's values, which no read of the values looks at.
    ///
    /// # Errors
    /// Fails if they cannot be read or are damaged.
    pub fn check_end(&self, source: &dyn Fetch, variable: usize) -> Result<()> {
        self.reader(source, self.sections.values_of(variable))?
            .check_end()
    }

    /// Checks the seal, if there is one. Reading any values does that too, but there may be none.
    ///
    /// # Errors
    /// Fails if the seal cannot be read or is damaged.
    pub fn check_seal(&self, source: &dyn Fetch) -> Result<()> {
        self.places(source)?;
        Ok(())
    }

    fn places(&self, source: &dyn Fetch) -> Result<&Vec<Place>> {
        self.places
            .get(|| places::from_seal(source, &self.contents, &self.sections, &self.body))
    }

    fn reader<'a>(&'a self, source: &'a dyn Fetch, section: usize) -> Result<BlockReader<'a>> {
        let places = self.places(source)?;
        Ok(BlockReader {
            source,
            section: &self.sections[section],
            place: &places[section],
        })
    }
}

/// Fails unless `source` has `len` bytes from `offset`.
fn check_exists(source: &dyn Fetch, offset: u64, len: u64) -> Result<()> {
    let missing = offset.saturating_add(len).saturating_sub(source.byte_len());
    if missing > 0 {
        let error = Error::from(ErrorKind::Truncated { missing });
        return Err(error.at(source.byte_len()));
    }
    Ok(())
}

/// The `len` bytes from `offset`. Nothing is allocated unless they exist.
fn fetch_new(source: &dyn Fetch, offset: u64, len: u64) -> Result<Buffer> {
    check_exists(source, offset, len)?;
    let mut bytes = Buffer::zeroed(len)?;
    source.fetch(offset, bytes.make_mut()?)?;
    Ok(bytes)
}
