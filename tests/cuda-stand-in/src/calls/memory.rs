//! Calls that allocate and free memory, and that tell what is at an address.

use std::ffi::c_void;

use super::{blocking_call, call};
use crate::driver::Driver;
use crate::memory::{Allocation, Location, Origin};
use crate::status::{INVALID_VALUE, NOT_FOUND, OUT_OF_MEMORY, Outcome, Status};

/// A larger allocation fails, as on a device that is out of memory.
const MAX_ALLOCATION_LEN: usize = 4 << 30;

const CU_MEMHOSTALLOC_PORTABLE: u32 = 1;
const CU_MEMHOSTALLOC_WRITECOMBINED: u32 = 4;

const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: u32 = 2;
const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: u32 = 9;
const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: u32 = 11;
const CU_POINTER_ATTRIBUTE_RANGE_SIZE: u32 = 12;
const CU_POINTER_ATTRIBUTE_MAPPED: u32 = 13;

const CU_MEMORYTYPE_HOST: u32 = 1;
const CU_MEMORYTYPE_DEVICE: u32 = 2;

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: &mut usize, len: usize) -> Status {
    call("cuMemAlloc_v2", |driver| {
        *address = allocate(driver, Origin::Alloc, len)?;
        Ok(())
    })
}

/// Like the real one, this waits for all the work on the device.
#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: usize) -> Status {
    blocking_call("cuMemFree_v2", |driver| {
        free(driver, Origin::Alloc, address)?;

        let device = driver.current_device()?;
        let streams = driver.streams.values();
        let on_device = streams.filter(|stream| stream.device == device);
        Ok(on_device.map(|stream| stream.mark()).collect())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: &mut usize, len: usize, stream: usize) -> Status {
    call("cuMemAllocAsync", |driver| {
        let has_pools = !driver.settings.lacks_memory_pools;
        driver.require(has_pools, "the device has no memory pools")?;
        driver.stream_for_work(stream)?;

        *address = allocate(driver, Origin::AllocAsync, len)?;
        driver.allocations.get_mut(address).unwrap().pending_on = Some(stream);
        Ok(())
    })
}

/// This is stricter than the real one: no copy of the memory may be in flight, even on `stream`.
#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: usize, stream: usize) -> Status {
    call("cuMemFreeAsync", |driver| {
        driver.stream_for_work(stream)?;
        free(driver, Origin::AllocAsync, address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: &mut usize, len: usize, flags: u32) -> Status {
    call("cuMemHostAlloc", |driver| {
        let is_cached = flags & CU_MEMHOSTALLOC_WRITECOMBINED == 0;
        driver.require(is_cached, "write-combined memory is very slow to read")?;
        let is_portable = flags & CU_MEMHOSTALLOC_PORTABLE != 0;
        driver.require(is_portable, "the memory is pinned for only one context")?;
        *address = allocate(driver, Origin::HostAlloc, len)?;

        let allocations = driver.allocations.values();
        let pinned = allocations.filter(|allocation| allocation.location == Location::Pinned);
        let pinned_len = pinned.map(Allocation::len).sum();
        driver.report.peak_pinned_len = driver.report.peak_pinned_len.max(pinned_len);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: usize) -> Status {
    call("cuMemFreeHost", |driver| {
        free(driver, Origin::HostAlloc, address)
    })
}

/// In a reservation, this gives the one mapped part that holds `address`.
#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(
    start: &mut usize,
    len: &mut usize,
    address: usize,
) -> Status {
    call("cuMemGetAddressRange_v2", |driver| {
        driver.current_device()?;
        let (allocation, offset) = driver.find(address).ok_or(NOT_FOUND)?;
        let part = allocation.part_at(offset).ok_or(NOT_FOUND)?;
        *start = address - offset + part.start;
        *len = part.len();
        Ok(())
    })
}

/// In a reservation, the range that this gives is all of it, holes included. An address that the
/// driver does not know is no error, and has zero for every attribute.
#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttributes(
    count: u32,
    attributes: *const u32,
    values: *const *mut c_void,
    address: usize,
) -> Status {
    call("cuPointerGetAttributes", |driver| {
        let info = AddressInfo::of(driver, address);
        for index in 0..count as usize {
            // SAFETY: the caller gives `count` attributes, and room for the value of each.
            unsafe { info.write(*attributes.add(index), *values.add(index)) }?;
        }
        Ok(())
    })
}

/// The attributes of an address.
#[derive(Default)]
struct AddressInfo {
    memory_type: u32,
    ordinal: u32,
    range_start: usize,
    range_len: usize,
    is_mapped: bool,
}

impl AddressInfo {
    fn of(driver: &mut Driver, address: usize) -> Self {
        let Some((allocation, offset)) = driver.find(address) else {
            return Self::default();
        };
        let (memory_type, ordinal) = match allocation.location {
            Location::Pinned => (CU_MEMORYTYPE_HOST, 0),
            Location::Device(device) => (CU_MEMORYTYPE_DEVICE, device as u32),
        };
        Self {
            memory_type,
            ordinal,
            range_start: address - offset,
            range_len: allocation.len(),
            is_mapped: allocation.part_at(offset).is_some(),
        }
    }

    /// # Safety
    /// `value` must point to room for the type that CUDA gives this attribute.
    unsafe fn write(&self, attribute: u32, value: *mut c_void) -> Outcome {
        // SAFETY: the caller vouches for the room.
        unsafe {
            match attribute {
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE => *value.cast() = self.memory_type,
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => *value.cast() = self.ordinal,
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => *value.cast() = self.range_start,
                CU_POINTER_ATTRIBUTE_RANGE_SIZE => *value.cast() = self.range_len,
                CU_POINTER_ATTRIBUTE_MAPPED => *value.cast() = self.is_mapped,
                _ => return Err(INVALID_VALUE),
            }
        }
        Ok(())
    }
}

/// Makes an allocation in the current context, and returns its address.
pub(super) fn allocate(driver: &mut Driver, origin: Origin, len: usize) -> Outcome<usize> {
    let device = driver.current_device()?;
    driver.forbid_during_capture()?;
    driver.require(len > 0, "an allocation is empty")?;
    let device_limit = driver
        .settings
        .max_allocation_len
        .filter(|_| origin != Origin::HostAlloc);
    if len > device_limit.unwrap_or(MAX_ALLOCATION_LEN) {
        return Err(OUT_OF_MEMORY);
    }

    let location = match origin {
        Origin::HostAlloc => Location::Pinned,
        _ => Location::Device(device),
    };
    let allocation = Allocation::new(location, origin, len);
    // The program reads and writes pinned memory itself, so only that has its real address.
    let address = match location {
        Location::Pinned => allocation.pointer(0).get().expose_provenance(),
        Location::Device(_) => driver.new_handle(),
    };
    driver.allocations.insert(address, allocation);
    Ok(address)
}

/// Frees the allocation at `address`, which the same family of calls must have made.
pub(super) fn free(driver: &mut Driver, origin: Origin, address: usize) -> Outcome {
    driver.current_device()?;
    driver.forbid_during_capture()?;
    let Some(freed) = driver.allocations.remove(&address) else {
        return Err(driver.violation("there is no such allocation"));
    };
    driver.require(freed.origin == origin, "another kind of call allocated it")?;
    let is_idle = !freed.is_being_copied();
    driver.require(is_idle, "memory was freed while a copy was in flight")
}
