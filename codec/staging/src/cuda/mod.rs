//! NVIDIA GPUs as a [`Device`]. All the unsafe code of this crate is in this module.
//!
//! From the bottom up: `driver` is the table of C functions, `context` prepares a thread to call
//! them, and `stream`, `memory` and `block` own the driver's objects. `flight` keeps memory alive
//! while it is copied, and `pinned` keeps the CPU away from it meanwhile. `address` and `producer`
//! deal with the tensors of other frameworks. A `runner` runs the `kernels` on jobs in a `table`,
//! for the `workbench` on the way out and for the `unpacker` on the way in. A `ring` broadcasts
//! over `nccl`.
#![allow(unsafe_code)]

mod address;
mod block;
mod context;
mod driver;
mod flight;
mod kernels;
mod memory;
mod nccl;
mod pinned;
mod producer;
mod ring;
mod runner;
mod stream;
mod table;
mod unpacker;
mod workbench;

use std::any::Any;
use std::sync::Arc;

use varwire_core::{ErrorKind, Result};

use crate::device::POLL;
use crate::ring::Ring;
use crate::unpacker::Unpacker;
use crate::values::Repr;
use crate::workbench::{Workbench, no_kernels};
use crate::{Device, Span, Values};
use context::Context;
use flight::{Cargo, Flight};
use kernels::Kernels;
use memory::{Allocator, Memory};
use pinned::Pinned;
pub use producer::Producer;
use stream::Stream;

/// An NVIDIA GPU. A clone shares it.
///
/// It works in the GPU's primary context, which Paddle and PyTorch also use, so tensors pass
/// between them without a copy. Each call leaves the thread's current context as it was, and does
/// not disturb a thread that is capturing a CUDA graph.
#[derive(Clone, Debug)]
pub struct Cuda {
    context: Arc<Context>,
    allocator: Arc<Allocator>,
    // A stream runs its work in order, so each direction has its own, and they overlap.
    uploads: Arc<Stream>,
    downloads: Arc<Stream>,
    /// For copies within this GPU, and to it from others.
    copies: Arc<Stream>,
    kernels: Option<Arc<Kernels>>,
}

impl Cuda {
    /// The GPU with this ordinal.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::UnknownDevice`] if there is no such GPU, and with
    /// [`ErrorKind::Device`] if the driver is missing, too old, or fails.
    pub fn new(ordinal: u32) -> Result<Self> {
        let context = Arc::new(Context::new(ordinal)?);
        Ok(Self {
            uploads: Arc::new(Stream::new(&context)?),
            downloads: Arc::new(Stream::new(&context)?),
            copies: Arc::new(Stream::new(&context)?),
            allocator: Arc::new(Allocator::new(&context)?),
            kernels: Kernels::load(&context)?.map(Arc::new),
            context,
        })
    }

    /// This GPU with its kernels turned off, so that the host computes every checksum.
    pub fn without_kernels(mut self) -> Self {
        self.kernels = None;
        self
    }

    /// Every GPU that the driver shows. Each gets a context, which takes some of its memory.
    ///
    /// # Errors
    /// Fails as [`new`](Self::new) does, and also if there is no GPU at all.
    pub fn all() -> Result<Vec<Self>> {
        // With no GPU, asking for the first gives the error.
        let count = context::device_count()?.max(1);
        (0..count).map(Self::new).collect()
    }

    /// The name of the GPU's model.
    ///
    /// # Errors
    /// Fails if the driver does.
    pub fn name(&self) -> Result<String> {
        self.context.device_name()
    }

    /// Wraps `len` bytes of another framework's memory as [`Values`], without a copy.
    ///
    /// Before staging touches the bytes it waits for `producer`, and for no other work of that
    /// framework. It drops `owner` after its last use of them. To get a variable, pass the values
    /// to `Variable::new`, which checks their length against a description.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::Device`] if the bytes are not in this GPU's memory, and with
    /// [`ErrorKind::LengthMismatch`] if they run past the end of their allocation. In a range that
    /// is mapped in parts, as PyTorch's expandable segments are, they may span several parts but
    /// not run into a hole. It fails with [`ErrorKind::Misuse`] if the producer is a stream that is
    /// capturing a CUDA graph.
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
        // An empty tensor often has no address.
        if len > 0 {
            address::check_range(&self.context, address, len)?;
        }
        let mut span = Span::whole(Memory::borrowed(&self.context, address, owner), len);

        // SAFETY: the caller vouches for the producer's handle.
        if let Some(end) = unsafe { producer.record_end(&self.context) }? {
            span.ready = Some(Flight::ending_at(end, &self.copies));
        }
        Ok(Values(Repr::Device {
            ordinal: self.ordinal(),
            span,
        }))
    }

    /// A copy that has to wait gets a stream of its own, where it holds up no other.
    fn stream_to_copy(&self, spans: &[Span<Self>]) -> Result<Arc<Stream>> {
        for span in spans {
            if !span.is_ready(POLL)? {
                return Ok(Arc::new(Stream::new(&self.context)?));
            }
        }
        Ok(self.copies.clone())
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
        Memory::allocate(&self.allocator, len)
    }

    fn allocate_pinned(&self, len: usize) -> Result<Pinned> {
        Pinned::allocate(&self.context, len)
    }

    fn address(memory: &Memory) -> u64 {
        memory.address
    }

    fn upload(&self, from: &mut Pinned, to: &[(usize, Span<Self>)]) -> Result<Flight> {
        let stream = self.uploads.handle;
        let flight = prepare_flight(&self.uploads, from, to)?;
        flight.launch(|driver| {
            for (offset, span) in to {
                let source = from.block().start().wrapping_add(*offset);
                let len = span.len as usize;
                // SAFETY: both ranges are within their allocations, which the flight keeps alive.
                // The CPU cannot reach the pinned bytes until the flight has finished.
                unsafe { driver.cuMemcpyHtoDAsync_v2(span.address(), source, len, stream) }?;
            }
            Ok(())
        })
    }

    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Pinned) -> Result<()> {
        let stream = self.downloads.handle;
        let flight = prepare_flight(&self.downloads, to, from)?;
        flight.launch(|driver| {
            for (offset, span) in from {
                let target = to.block().start().wrapping_add(*offset);
                let len = span.len as usize;
                // SAFETY: as in `upload`.
                unsafe { driver.cuMemcpyDtoHAsync_v2(target, span.address(), len, stream) }?;
            }
            Ok(())
        })?;
        Ok(())
    }

    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Flight> {
        let cargo = Cargo {
            spans: pairs.as_flattened().to_vec(),
            ..Cargo::default()
        };
        let queue = self.stream_to_copy(&cargo.spans)?;
        let stream = queue.handle;
        Flight::new(&queue, cargo).launch(|driver| {
            for [source, target] in pairs {
                let from = source.address();
                let from_context = source.memory.context.handle;
                let to = target.address();
                let to_context = target.memory.context.handle;
                let len = source.len.min(target.len) as usize;
                // SAFETY: both ranges are within their allocations, which the flight keeps alive.
                unsafe {
                    if from_context == to_context {
                        driver.cuMemcpyDtoDAsync_v2(to, from, len, stream)?;
                    } else {
                        driver.cuMemcpyPeerAsync(
                            to,
                            to_context,
                            from,
                            from_context,
                            len,
                            stream,
                        )?;
                    }
                }
            }
            Ok(())
        })
    }

    fn has_kernels(&self) -> bool {
        self.kernels.is_some()
    }

    fn new_workbench(&self, slot_len: usize) -> Result<Box<dyn Workbench<Self>>> {
        match &self.kernels {
            Some(kernels) => Ok(Box::new(workbench::Workbench::new(
                self, kernels, slot_len,
            )?)),
            None => no_kernels(),
        }
    }

    fn new_unpacker(&self, slot_len: usize) -> Result<Box<dyn Unpacker<Self>>> {
        match &self.kernels {
            Some(kernels) => Ok(Box::new(unpacker::Unpacker::new(self, kernels, slot_len)?)),
            None => no_kernels(),
        }
    }

    fn new_ring(devices: &[Self]) -> Result<Option<Box<dyn Ring<Self>>>> {
        let ring = ring::Ring::new(devices)?;
        Ok(ring.map(|ring| Box::new(ring) as _))
    }
}

/// Checks that each span fits in `pinned` at its offset, and gives `pinned` to a new flight.
///
/// That happens before any copy is queued, so the bytes stay out of reach even if queueing fails
/// halfway.
fn prepare_flight(
    stream: &Arc<Stream>,
    pinned: &mut Pinned,
    copies: &[(usize, Span<Cuda>)],
) -> Result<Flight> {
    // Pinned memory that is busy reads as empty, so this one check covers both faults.
    let pinned_len = pinned.as_ref().len() as u64;
    let mut spans = Vec::with_capacity(copies.len());
    for (offset, span) in copies {
        if span.len.saturating_add(*offset as u64) > pinned_len {
            return Err(ErrorKind::Misuse("the pinned memory is busy or too short").into());
        }
        spans.push(span.clone());
    }

    let cargo = Cargo {
        spans,
        pinned: vec![pinned.block().clone()],
        _kernels: None,
    };
    let flight = Flight::new(stream, cargo);
    pinned.occupy(&flight);
    Ok(flight)
}
