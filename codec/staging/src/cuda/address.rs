//! Checks an address and a length that another framework gives us, before anything is copied.
//!
//! An ordinary allocation is one range of addresses with memory behind all of it. A framework can
//! also *reserve* a large range and *map* memory into it in parts, as PyTorch does for its
//! expandable segments. A tensor may then span several parts, but the range can also have holes.

use std::ffi::{c_uint, c_void};

use varwire_core::{Error, ErrorKind, Result};

use super::context::Context;
use super::driver::Driver;

const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: c_uint = 2;
const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: c_uint = 9;
const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: c_uint = 11;
const CU_POINTER_ATTRIBUTE_RANGE_SIZE: c_uint = 12;
const CU_POINTER_ATTRIBUTE_MAPPED: c_uint = 13;
const CU_MEMORYTYPE_DEVICE: c_uint = 2;

/// Fails unless the `len` bytes at `address` lie in one allocation or reservation, and have memory
/// of this context's GPU behind all of them.
pub(super) fn check_range(context: &Context, address: u64, len: u64) -> Result<()> {
    debug_assert!(len > 0);
    let driver = context.enter()?;
    let first = Attributes::query(&driver, address)?;
    first.check_is_on(context.ordinal)?;

    // Walk from part to part, until there are enough bytes, or the range ends, or a hole comes.
    let range_end = first.range_start + first.range_len as u64;
    let wanted_end = address.saturating_add(len);
    let mut mapped_end = end_of_part(&driver, address)?;
    while mapped_end < wanted_end.min(range_end) {
        let next = Attributes::query(&driver, mapped_end)?;
        if !next.is_mapped() {
            break;
        }
        next.check_is_on(context.ordinal)?;
        mapped_end = end_of_part(&driver, mapped_end)?;
    }

    let usable_len = mapped_end.min(range_end).saturating_sub(address);
    if usable_len < len {
        let mismatch = ErrorKind::LengthMismatch {
            expected: len,
            found: usable_len,
        };
        return Err(mismatch.into());
    }
    Ok(())
}

/// The address just past the allocation, or the mapped part, that holds `address`.
fn end_of_part(driver: &Driver, address: u64) -> Result<u64> {
    let mut start = 0;
    let mut len = 0;
    // SAFETY: the driver writes only to `start` and `len`, and does not follow the address.
    unsafe { driver.cuMemGetAddressRange_v2(&mut start, &mut len, address) }?;

    // This also guarantees that a walk over the parts advances.
    let end = start + len as u64;
    if end <= address {
        return Err(refuse(address, "is not in a GPU's memory"));
    }
    Ok(end)
}

/// What the driver knows about an address. If it knows nothing, the memory type is zero.
#[derive(Default)]
struct Attributes {
    address: u64,
    memory_type: c_uint,
    ordinal: c_uint,
    /// The whole allocation or reservation, holes included.
    range_start: u64,
    range_len: usize,
    /// A boolean whose size CUDA does not document, so there is room for any.
    mapped: u64,
}

impl Attributes {
    fn query(driver: &Driver, address: u64) -> Result<Self> {
        let mut attributes = Self {
            address,
            ..Self::default()
        };
        let mut names = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_MAPPED,
        ];
        let mut values: [*mut c_void; 5] = [
            (&raw mut attributes.memory_type).cast(),
            (&raw mut attributes.ordinal).cast(),
            (&raw mut attributes.range_start).cast(),
            (&raw mut attributes.range_len).cast(),
            (&raw mut attributes.mapped).cast(),
        ];
        let count = names.len() as c_uint;
        // SAFETY: the arrays have `count` entries, and each field is large enough for its
        // attribute. The driver does not follow the address.
        unsafe {
            driver.cuPointerGetAttributes(count, names.as_mut_ptr(), values.as_mut_ptr(), address)
        }?;
        Ok(attributes)
    }

    fn is_mapped(&self) -> bool {
        self.mapped != 0
    }

    /// Fails unless memory of the GPU `ordinal` is behind the address.
    fn check_is_on(&self, ordinal: u32) -> Result<()> {
        if self.memory_type != CU_MEMORYTYPE_DEVICE || !self.is_mapped() {
            return Err(refuse(self.address, "is not in a GPU's memory"));
        }
        if self.ordinal != ordinal {
            let reason = format!("is on device {}, not {ordinal}", self.ordinal);
            return Err(refuse(self.address, &reason));
        }
        Ok(())
    }
}

fn refuse(address: u64, reason: &str) -> Error {
    ErrorKind::Device(format!("the address {address:#x} {reason}")).into()
}
