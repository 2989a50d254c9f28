//! Memory on a GPU: allocating and freeing our own, and holding another framework's.
//!
//! The plain `cuMemFree` can wait for all the work on the GPU, so dropping a tensor would stall the
//! application. Where the driver allows it, memory is therefore allocated and freed *in stream
//! order*: each call is queued on a stream, and waits for nothing but that stream.

use std::any::Any;
use std::sync::Arc;

use varwire_core::{ErrorKind, Result};

use super::context::Context;
use super::driver::{CUDA_ERROR_OUT_OF_MEMORY, StreamOrderedCalls};
use super::stream::Stream;
use crate::device::BLOCK;

/// An allocation on a GPU: ours, or another framework's.
#[derive(Debug)]
pub struct Memory {
    pub(super) address: u64,
    pub(super) context: Arc<Context>,
    owner: Owner,
}

/// Who frees an allocation.
#[derive(Debug)]
enum Owner {
    /// Nobody does, since it is empty.
    Nobody,
    Staging(Arc<Allocator>),
    /// Another framework does, but not before this value is dropped.
    Framework {
        _keep_alive: Box<dyn Any + Send + Sync>,
    },
}

impl Memory {
    /// Allocates `len` bytes, which any stream can use at once.
    pub(super) fn allocate(allocator: &Arc<Allocator>, len: u64) -> Result<Self> {
        let context = allocator.context.clone();
        // The driver refuses to allocate nothing.
        if len == 0 {
            return Ok(Self {
                address: 0,
                context,
                owner: Owner::Nobody,
            });
        }

        // From here on, an early return frees the memory.
        let memory = Self {
            address: allocator.start_allocation(len)?,
            context,
            owner: Owner::Staging(allocator.clone()),
        };
        allocator.wait_for_allocations()?;
        Ok(memory)
    }

    /// Another framework's memory, which stays allocated while `owner` lives.
    pub(super) fn borrowed(
        context: &Arc<Context>,
        address: u64,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self {
            address,
            context: context.clone(),
            owner: Owner::Framework {
                _keep_alive: Box::new(owner),
            },
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Owner::Staging(allocator) = &self.owner {
            // SAFETY: this allocator made it, and every copy that used it held an `Arc` of this
            // until the copy had finished.
            let _ = unsafe { allocator.free(self.address) };
        }
    }
}

/// Allocates and frees the memory of one GPU, in the best way that its driver has.
#[derive(Debug)]
pub(super) struct Allocator {
    context: Arc<Context>,
    method: Method,
}

#[derive(Debug)]
enum Method {
    /// In stream order, from the GPU's current memory pool. The stream carries nothing else, so it
    /// is never held up by a copy or by a slow producer.
    StreamOrdered {
        calls: &'static StreamOrderedCalls,
        stream: Stream,
    },
    /// With `cuMemAlloc` and `cuMemFree`.
    Plain,
}

impl Allocator {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let method = if let Some(calls) = StreamOrderedCalls::get()
            && context.has_memory_pools()?
        {
            let stream = Stream::new(context)?;
            Method::StreamOrdered { calls, stream }
        } else {
            Method::Plain
        };
        Ok(Self {
            context: context.clone(),
            method,
        })
    }

    /// One whose memory other GPUs can reach once they have peer access, unlike that of a pool.
    pub(super) fn plain(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            method: Method::Plain,
        }
    }

    /// Returns the address of `len` new bytes, which may be used after `wait_for_allocations`.
    fn start_allocation(&self, len: u64) -> Result<u64> {
        let out_of_memory = ErrorKind::OutOfMemory { len };
        let Ok(len) = usize::try_from(len) else {
            return Err(out_of_memory.into());
        };

        let driver = self.context.enter()?;
        let mut address = 0;
        // SAFETY: the stream is alive, and the driver writes only to `address`.
        let result = unsafe {
            match &self.method {
                Method::StreamOrdered { calls, stream } => {
                    calls.cuMemAllocAsync(&mut address, len, stream.handle)
                }
                Method::Plain => driver.cuMemAlloc_v2(&mut address, len),
            }
        };
        match result {
            Ok(()) => Ok(address),
            Err(failure) if failure.status == CUDA_ERROR_OUT_OF_MEMORY => Err(out_of_memory.into()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Other streams may use an allocation only once its own stream has reached it. That takes no
    /// time to speak of, since nothing else is queued there.
    fn wait_for_allocations(&self) -> Result<()> {
        if let Method::StreamOrdered { stream, .. } = &self.method {
            stream.is_done(BLOCK)?;
        }
        Ok(())
    }

    /// # Safety
    /// `address` must come from this allocator, and all use of its memory must have finished.
    unsafe fn free(&self, address: u64) -> Result<()> {
        let driver = self.context.enter()?;
        // SAFETY: the stream is alive, and the caller vouches for the address.
        unsafe {
            match &self.method {
                Method::StreamOrdered { calls, stream } => {
                    calls.cuMemFreeAsync(address, stream.handle)?;
                }
                Method::Plain => driver.cuMemFree_v2(address)?,
            }
        }
        Ok(())
    }
}
