//! The stand-in's memory. All of it is really on the heap, whether it plays pinned or GPU memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

/// New memory holds this, and not zeros, so that a read of bytes that were never written shows.
const UNWRITTEN: u8 = 0xAB;

/// Where memory pretends to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Pinned,
    Device(usize),
}

/// Which family of calls made an allocation, and so must free it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    HostAlloc,
    Alloc,
    AllocAsync,
    AddressReserve,
}

/// A range of addresses that the driver has handed out.
pub struct Allocation {
    pub location: Location,
    pub origin: Origin,
    /// The parts that have memory behind them, as a map from offset to length. Unless this is a
    /// reservation, there is one part, which covers it all.
    pub parts: BTreeMap<usize, usize>,
    /// The stream in whose order it was allocated, until the host has waited for that stream.
    pub pending_on: Option<usize>,
    /// Each copy in flight holds a clone. They are atomic so that several threads may write them.
    bytes: Arc<[AtomicU8]>,
}

impl Allocation {
    pub fn new(location: Location, origin: Origin, len: usize) -> Self {
        let mut parts = BTreeMap::new();
        if origin != Origin::AddressReserve {
            parts.insert(0, len);
        }
        Self {
            location,
            origin,
            parts,
            pending_on: None,
            bytes: (0..len).map(|_| AtomicU8::new(UNWRITTEN)).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The offsets of the part that holds `offset`, or `None` in a hole.
    pub fn part_at(&self, offset: usize) -> Option<Range<usize>> {
        let (&start, &len) = self.parts.range(..=offset).next_back()?;
        let part = start..start + len;
        part.contains(&offset).then_some(part)
    }

    /// Whether there is memory behind all of these offsets.
    pub fn is_mapped(&self, offsets: Range<usize>) -> bool {
        let mut offset = offsets.start;
        while offset < offsets.end {
            match self.part_at(offset) {
                Some(part) => offset = part.end,
                None => return false,
            }
        }
        true
    }

    pub fn is_being_copied(&self) -> bool {
        Arc::strong_count(&self.bytes) > 1
    }

    /// The bytes from `offset` on.
    pub fn pointer(&self, offset: usize) -> Pointer {
        Pointer {
            bytes: self.bytes.clone(),
            offset,
        }
    }
}

/// A place in an allocation. It keeps the bytes alive, and has them count as being copied.
#[derive(Clone)]
pub struct Pointer {
    bytes: Arc<[AtomicU8]>,
    offset: usize,
}

impl Pointer {
    pub fn get(&self) -> *mut u8 {
        self.bytes[self.offset..].as_ptr().cast_mut().cast()
    }
}
