//! The CUDA back end. It calls the driver directly: cudarc's own wrappers track events by
//! synchronizing the whole context, and defer errors.
#![allow(unsafe_code)]

mod context;
mod flight;
mod memory;

use std::{any::Any, sync::Arc};

use cudarc::driver::sys;
use varwire_core::{ErrorKind, Result};

use crate::values::Repr;
use crate::{Device, Span, Values};
use context::{Context, Stream, call};
use flight::Flight;
use memory::{Memory, Pinned};

/// An NVIDIA GPU, in the primary context that Paddle and PyTorch also use. A thread's current context
/// is left as it was.
#[derive(Clone, Debug)]
pub struct Cuda {
    context: Arc<Context>,
    /// One for each direction, so that they overlap.
    uploads: Arc<Stream>,
    downloads: Arc<Stream>,
    copies: Arc<Stream>,
}

/// The work that writes another framework's tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Producer {
    /// It has finished.
    Finished,
    /// All that is queued so far on this `cudaStream_t`, as `stream.cuda_stream` gives it in Paddle and
    /// PyTorch. 0 is the default stream.
    Stream(usize),
    /// What this `cudaEvent_t` last recorded.
    Event(usize),
}

impl Cuda {
    /// The GPU with this ordinal. Fails if there is no driver, or no such GPU.
    pub fn new(ordinal: u32) -> Result<Self> {
        let context = Arc::new(Context::new(ordinal)?);
        let stream = || Stream::new(&context).map(Arc::new);
        Ok(Self {
            uploads: stream()?,
            downloads: stream()?,
            copies: stream()?,
            context,
        })
    }

    /// Every GPU that the driver shows. Each gets a context, which takes some of its memory.
    pub fn all() -> Result<Vec<Self>> {
        (0..context::device_count()?.max(1))
            .map(Self::new)
            .collect()
    }

    /// The product's name.
    pub fn name(&self) -> Result<String> {
        self.context.name()
    }

    /// Another framework's memory as [`Values`], without a copy. Staging waits for `producer` alone
    /// before it touches them, and drops `owner` after its last use of them.
    ///
    /// Fails unless the bytes lie within one allocation on this GPU. `Variable::new` then checks
    /// their length against a description.
    ///
    /// # Safety
    /// The memory must stay allocated until `owner` is dropped. The producer's handle must be valid
    /// during this call, and belong to this GPU.
    pub unsafe fn borrow(
        &self,
        address: u64,
        len: u64,
        producer: Producer,
        owner: impl Any + Send + Sync,
    ) -> Result<Values<Self>> {
        let memory = Arc::new(Memory::borrow(
            &self.context,
            address,
            len,
            Box::new(owner),
        )?);
        let ready = match producer {
            Producer::Finished => None,
            Producer::Stream(stream) => {
                // SAFETY: the caller vouches for the stream.
                Some(unsafe { Flight::after(&self.copies, stream as sys::CUstream) }?)
            }
            // Their event may be recorded again or destroyed, so one of ours follows it. A stream of
            // its own keeps a slow producer from holding up the others.
            Producer::Event(event) => {
                let stream = Stream::new(&self.context)?;
                // SAFETY: the stream is ours, and the caller vouches for the event.
                unsafe {
                    self.context
                        .enter(|| call!(cuStreamWaitEvent(stream.raw, event as sys::CUevent, 0)))?;
                    Some(Flight::after(&self.copies, stream.raw)?)
                }
            }
        };
        Ok(Values(Repr::Device(
            self.ordinal(),
            Span {
                memory,
                offset: 0,
                len,
                ready,
            },
        )))
    }

    /// Queues `copy` for each part, with the address of its place in `pinned`.
    fn stage(
        stream: &Arc<Stream>,
        pinned: &mut Pinned,
        parts: &[(usize, Span<Self>)],
        copy: impl Fn(*mut u8, &Span<Self>) -> Result<()>,
    ) -> Result<Flight> {
        if parts
            .iter()
            .any(|(at, span)| (*at as u64).saturating_add(span.len) > pinned.as_ref().len() as u64)
        {
            return Err(ErrorKind::Misuse("the pinned memory is busy or too short").into());
        }
        let (block, spans) = (
            pinned.block(),
            parts.iter().map(|(_, span)| span.clone()).collect(),
        );
        let flight = pinned.occupy(Flight::new(stream, spans, Some(block.clone())));
        flight.launch(|| {
            parts
                .iter()
                .try_for_each(|(at, span)| copy(block.start().wrapping_add(*at), span))
        })
    }
}

impl Device for Cuda {
    type Memory = Memory;
    type Pinned = Pinned;
    type Event = Flight;

    fn ordinal(&self) -> u32 {
        self.context.ordinal
    }

    fn allocate(&self, len: u64) -> Result<Memory> {
        Memory::allocate(&self.context, len)
    }

    fn allocate_pinned(&self, len: usize) -> Result<Pinned> {
        Pinned::allocate(&self.context, len)
    }

    fn address(memory: &Memory) -> u64 {
        memory.address
    }

    fn upload(&self, from: &mut Pinned, to: &[(usize, Span<Self>)]) -> Result<Flight> {
        // SAFETY: both ranges are within their allocations, which the flight keeps alive. The pinned
        // bytes cannot be reached until it is over.
        Self::stage(&self.uploads, from, to, |host, span| unsafe {
            call!(cuMemcpyHtoDAsync_v2(
                span.address(),
                host.cast(),
                span.len as usize,
                self.uploads.raw
            ))
        })
    }

    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Pinned) -> Result<()> {
        // SAFETY: as in `upload`.
        let flight = Self::stage(&self.downloads, to, from, |host, span| unsafe {
            call!(cuMemcpyDtoHAsync_v2(
                host.cast(),
                span.address(),
                span.len as usize,
                self.downloads.raw
            ))
        });
        flight.map(drop)
    }

    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Flight> {
        let copy = |[from, to]: &[Span<Self>; 2]| {
            let (source, target) = (from.memory.context.raw, to.memory.context.raw);
            let (len, stream) = (from.len.min(to.len) as usize, self.copies.raw);
            // SAFETY: both ranges are within their allocations, which the flight keeps alive.
            unsafe {
                match source == target {
                    true => call!(cuMemcpyDtoDAsync_v2(
                        to.address(),
                        from.address(),
                        len,
                        stream
                    )),
                    false => call!(cuMemcpyPeerAsync(
                        to.address(),
                        target,
                        from.address(),
                        source,
                        len,
                        stream
                    )),
                }
            }
        };
        Flight::new(&self.copies, pairs.as_flattened().to_vec(), None)
            .launch(|| pairs.iter().try_for_each(copy))
    }
}
