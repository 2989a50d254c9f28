//! Memory on a GPU, and pinned memory on the host.

use std::ptr::null_mut;
use std::{any::Any, sync::Arc};

use cudarc::driver::sys::{self, CUpointer_attribute};
use varwire_core::{ErrorKind, Result};

use super::context::{Context, call};
use super::flight::Flight;
use crate::Event;

/// An allocation on a GPU: ours, or another framework's.
#[derive(Debug)]
pub struct Memory {
    pub(super) address: u64,
    pub(super) context: Arc<Context>,
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Memory {
    pub(super) fn allocate(context: &Arc<Context>, len: u64) -> Result<Self> {
        let (mut address, size) = (
            0,
            usize::try_from(len).map_err(|_| ErrorKind::OutOfMemory { len })?,
        );
        if len > 0 {
            // SAFETY: the driver writes only to `address`.
            context.enter(|| match unsafe { sys::cuMemAlloc_v2(&mut address, size) } {
                sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    Err(ErrorKind::OutOfMemory { len }.into())
                }
                status => super::context::check("cuMemAlloc_v2", status),
            })?;
        }
        Ok(Self {
            address,
            context: context.clone(),
            owner: None,
        })
    }

    pub(super) fn borrow(
        context: &Arc<Context>,
        address: u64,
        len: u64,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        // An empty tensor often has no address.
        if len > 0 {
            context.enter(|| check_range(context.ordinal, address, len))?;
        }
        Ok(Self {
            address,
            context: context.clone(),
            owner: Some(owner),
        })
    }
}

fn check_range(ordinal: u32, address: u64, len: u64) -> Result<()> {
    use CUpointer_attribute::*;
    let attribute = |attribute| {
        let mut value = 0u64;
        // SAFETY: each of these attributes takes at most eight bytes, and the target is little-endian.
        unsafe {
            call!(cuPointerGetAttribute(
                (&raw mut value).cast(),
                attribute,
                address
            ))
        }
        .map(|()| value)
    };
    let refuse = |reason: String| {
        Err(ErrorKind::Device(format!("the address {address:#x} {reason}")).into())
    };
    match attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        Ok(kind) if kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u64 => {}
        Ok(_) => return refuse("is not in a GPU's memory".into()),
        Err(error) => return refuse(format!("is not in a GPU's memory: {error}")),
    }
    let holder = attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)?;
    if holder != u64::from(ordinal) {
        return refuse(format!("is on device {holder}, not {ordinal}"));
    }
    let end = attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)?
        + attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE)?;
    match end.saturating_sub(address) {
        found if found < len => Err(ErrorKind::LengthMismatch {
            expected: len,
            found,
        }
        .into()),
        _ => Ok(()),
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.owner.is_none() && self.address != 0 {
            // SAFETY: it is ours, and every copy that used it held an `Arc` of this until it was over.
            let _ = self
                .context
                .enter(|| unsafe { call!(cuMemFree_v2(self.address)) });
        }
    }
}

/// Pinned memory, which reads as empty while a copy may be using it.
#[derive(Debug)]
pub struct Pinned {
    block: Arc<Block>,
    flight: Option<Flight>,
}

#[derive(Debug)]
pub(super) struct Block {
    start: *mut u8,
    len: usize,
    context: Arc<Context>,
}

// SAFETY: the bytes are reached only through the one `Pinned`, by the usual rules of borrowing.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Pinned {
    pub(super) fn allocate(context: &Arc<Context>, len: usize) -> Result<Self> {
        let mut start = null_mut();
        // Portable, so that every GPU can use it. Not write-combined, which the CPU reads very slowly.
        // SAFETY: the driver writes only to `start`, and gives at least one byte there.
        unsafe {
            context.enter(|| {
                call!(cuMemHostAlloc(
                    &mut start,
                    len.max(1),
                    sys::CU_MEMHOSTALLOC_PORTABLE
                ))
            })?;
            start.cast::<u8>().write_bytes(0, len);
        }
        Ok(Self {
            block: Arc::new(Block {
                start: start.cast(),
                len,
                context: context.clone(),
            }),
            flight: None,
        })
    }

    pub(super) fn block(&self) -> Arc<Block> {
        self.block.clone()
    }

    /// Puts the bytes out of reach until `flight` is over.
    pub(super) fn occupy(&mut self, flight: Flight) -> Flight {
        self.flight.insert(flight).clone()
    }
}

impl crate::Pinned for Pinned {
    fn is_idle(&mut self, block: bool) -> Result<bool> {
        if let Some(flight) = &self.flight
            && flight.is_done(block)?
        {
            self.flight = None;
        }
        Ok(self.flight.is_none())
    }
}

impl AsRef<[u8]> for Pinned {
    fn as_ref(&self) -> &[u8] {
        if self.flight.is_some() {
            return &[];
        }
        // SAFETY: the bytes are initialised, no copy is in flight, and starting one takes `&mut self`.
        unsafe { std::slice::from_raw_parts(self.block.start, self.block.len) }
    }
}

impl AsMut<[u8]> for Pinned {
    fn as_mut(&mut self) -> &mut [u8] {
        if self.flight.is_some() {
            return &mut [];
        }
        // SAFETY: as in `as_ref`, and `self` is the only way to the bytes.
        unsafe { std::slice::from_raw_parts_mut(self.block.start, self.block.len) }
    }
}

impl Block {
    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it is ours, and every copy that used it held an `Arc` of this until it was over.
        let _ = self
            .context
            .enter(|| unsafe { call!(cuMemFreeHost(self.start.cast())) });
    }
}
