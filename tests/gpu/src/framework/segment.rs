//! A range of addresses that is reserved as a whole and given memory in parts, as PyTorch's
//! expandable segments are.

use std::sync::Arc;

use varwire::Result;
use varwire::staging::{Cuda, Producer, Values};

use super::driver::*;

const CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: u32 = 102;
const CU_MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
const CU_MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
const CU_MEM_ALLOC_GRANULARITY_MINIMUM: u32 = 0;
const CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1;

/// CUDA reserves the flags of these calls for future use.
const NO_FLAGS: u64 = 0;

/// A reservation on the first GPU, made of parts of equal size.
pub struct Segment {
    /// The size of a part: the smallest that the GPU can map.
    pub part_len: u64,
    address: u64,
    parts: Vec<Part>,
    context: Context,
}

/// Whether a part of a [`Segment`] has memory behind it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// It has an allocation of its own.
    Mapped,
    /// It has none.
    Hole,
}

impl Segment {
    /// Reserves room for `parts` and maps them. Returns `None` if the GPU cannot do that.
    pub fn new(parts: &[Part]) -> Option<Arc<Self>> {
        if !supports(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) {
            return None;
        }
        let context = Context::retain();
        let _current = context.enter();

        let properties = std::ptr::from_ref(&PROPERTIES).cast();
        let option = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let mut part_len = 0;
        let mut address = 0;
        // SAFETY: the properties have CUDA's layout, and each call writes only its first argument.
        unsafe {
            cuMemGetAllocationGranularity(&mut part_len, properties, option).unwrap();
            let len = parts.len() * part_len;
            let no_hint = 0;
            cuMemAddressReserve(&mut address, len, part_len, no_hint, NO_FLAGS).unwrap();
        }
        let segment = Self {
            part_len: part_len as u64,
            address,
            parts: parts.to_vec(),
            context,
        };

        let access = std::ptr::from_ref(&READ_AND_WRITE).cast();
        for part_address in segment.mapped_addresses() {
            let mut memory = 0;
            // SAFETY: the part lies in the reservation, and both structs have CUDA's layout. The
            // mapping keeps the memory alive after its handle is released.
            unsafe {
                cuMemCreate(&mut memory, part_len, properties, NO_FLAGS).unwrap();
                cuMemMap(part_address, part_len, 0, memory, NO_FLAGS).unwrap();
                cuMemRelease(memory).unwrap();
                cuMemSetAccess(part_address, part_len, access, 1).unwrap();
            }
        }
        Some(Arc::new(segment))
    }

    /// Offers staging the `len` bytes at `offset`.
    pub fn lend(self: &Arc<Self>, device: &Cuda, offset: u64, len: u64) -> Result<Values<Cuda>> {
        // SAFETY: the parts stay mapped until the segment is dropped, and a hole is refused.
        unsafe { device.borrow(self.address + offset, len, Producer::Finished, self.clone()) }
    }

    fn mapped_addresses(&self) -> Vec<u64> {
        let mut addresses = Vec::new();
        for (index, &part) in self.parts.iter().enumerate() {
            if part == Part::Mapped {
                addresses.push(self.address + index as u64 * self.part_len);
            }
        }
        addresses
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let _current = self.context.enter();
        let part_len = self.part_len as usize;
        // SAFETY: the ranges are its own, and staging holds an `Arc` of this while it copies.
        unsafe {
            for part_address in self.mapped_addresses() {
                cuMemUnmap(part_address, part_len).unwrap();
            }
            cuMemAddressFree(self.address, self.parts.len() * part_len).unwrap();
        }
    }
}

/// A `CUmemLocation`.
#[repr(C)]
struct Location {
    kind: u32,
    id: i32,
}

const ON_FIRST_DEVICE: Location = Location {
    kind: CU_MEM_LOCATION_TYPE_DEVICE,
    id: FIRST_DEVICE,
};

/// A `CUmemAllocationProp`.
#[repr(C)]
struct Properties {
    kind: u32,
    handle_types: u32,
    location: Location,
    windows_metadata: usize,
    flags: [u8; 8],
}

static PROPERTIES: Properties = Properties {
    kind: CU_MEM_ALLOCATION_TYPE_PINNED,
    handle_types: 0,
    location: ON_FIRST_DEVICE,
    windows_metadata: 0,
    flags: [0; 8],
};

/// A `CUmemAccessDesc`.
#[repr(C)]
struct Access {
    location: Location,
    flags: u32,
}

static READ_AND_WRITE: Access = Access {
    location: ON_FIRST_DEVICE,
    flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
};
