//! Calls that reserve a range of addresses and map memory into parts of it, as PyTorch does for its
//! expandable segments. Only the tests make them, when they play such a framework.
//!
//! A reservation holds all its bytes from the start, so mapping merely marks a part as usable.

use std::ffi::c_void;

use super::call;
use super::memory::{allocate, free};
use crate::memory::Origin;
use crate::status::{INVALID_VALUE, Status};

/// Each part is a multiple of this size. On a real GPU it is usually 2 MiB.
const GRANULARITY: usize = 16 << 10;

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAllocationGranularity(
    granularity: &mut usize,
    _properties: *const c_void,
    _option: u32,
) -> Status {
    call("cuMemGetAllocationGranularity", |_| {
        *granularity = GRANULARITY;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressReserve(
    address: &mut usize,
    len: usize,
    _alignment: usize,
    _hint: usize,
    _flags: u64,
) -> Status {
    call("cuMemAddressReserve", |driver| {
        *address = allocate(driver, Origin::AddressReserve, len)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressFree(address: usize, _len: usize) -> Status {
    call("cuMemAddressFree", |driver| {
        free(driver, Origin::AddressReserve, address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemCreate(
    memory: &mut usize,
    _len: usize,
    _properties: *const c_void,
    _flags: u64,
) -> Status {
    call("cuMemCreate", |driver| {
        *memory = driver.new_handle();
        driver.plain_handles.insert(*memory);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemRelease(memory: usize) -> Status {
    call("cuMemRelease", |driver| {
        let existed = driver.plain_handles.remove(&memory);
        driver.require(existed, "there is no such memory")
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemMap(
    address: usize,
    len: usize,
    _offset: usize,
    _memory: usize,
    _flags: u64,
) -> Status {
    call("cuMemMap", |driver| {
        let (reservation, offset) = driver.find(address).ok_or(INVALID_VALUE)?;
        reservation.parts.insert(offset, len);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemSetAccess(
    _address: usize,
    _len: usize,
    _access: *const c_void,
    _count: usize,
) -> Status {
    call("cuMemSetAccess", |_| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemUnmap(address: usize, _len: usize) -> Status {
    call("cuMemUnmap", |driver| {
        let (reservation, offset) = driver.find(address).ok_or(INVALID_VALUE)?;
        reservation.parts.remove(&offset).ok_or(INVALID_VALUE)?;
        let is_idle = !reservation.is_being_copied();
        driver.require(is_idle, "memory was unmapped while a copy was in flight")
    })
}
