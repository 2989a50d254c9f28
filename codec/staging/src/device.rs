//! What staging needs of a device: memory, copies that run in the background, and a way to learn
//! that a copy has finished.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use varwire_core::{ErrorKind, Result};

use crate::ring::Ring;
use crate::unpacker::Unpacker;
use crate::workbench::{Workbench, no_kernels};

/// For the `block` argument of [`Event::is_done`] and [`Pinned::is_idle`]: wait for the work.
pub(crate) const BLOCK: bool = true;
/// For the same argument: answer at once.
pub(crate) const POLL: bool = false;

/// A device that allocates memory and copies it asynchronously.
///
/// An implementation must keep three rules:
///
/// - A copy starts only once the [`ready`](Span::ready) event of each of its spans is done.
/// - The uploads of one device finish in the order in which they were started.
/// - All the memory of a copy stays alive until the copy has finished, whatever is dropped or fails
///   meanwhile.
///
/// In return, it is never asked to copy an empty span. The *siblings* of a device are the other
/// devices of the same [`Staging`](crate::Staging).
pub trait Device: Clone + Debug + Send + Sync + 'static {
    /// An allocation on the device, which is freed when it is dropped.
    type Memory: Debug + Send + Sync;
    /// Host memory that this device and its siblings copy to and from directly.
    type Pinned: Pinned;
    /// Marks the end of some work.
    type Event: Event;

    /// The number by which a [`Place`](crate::Place) names this device.
    fn ordinal(&self) -> u32;

    /// Allocates `len` bytes on the device, with unspecified contents. `len` can be zero.
    ///
    /// # Errors
    /// Fails if the device has too little free memory, or does not work.
    fn allocate(&self, len: u64) -> Result<Self::Memory>;

    /// Allocates `len` bytes of pinned memory.
    ///
    /// # Errors
    /// Fails if that much memory cannot be pinned, or if the device does not work.
    fn allocate_pinned(&self, len: usize) -> Result<Self::Pinned>;

    /// Where an allocation starts, in the device's address space.
    fn address(memory: &Self::Memory) -> u64;

    /// Starts to fill each span of `to` with the bytes of `from` at the offset that is paired with
    /// it. `from` is busy until the returned event is done.
    ///
    /// # Errors
    /// Fails if the copies cannot be started.
    fn upload(&self, from: &mut Self::Pinned, to: &[(usize, Span<Self>)]) -> Result<Self::Event>;

    /// Starts to copy each span of `from` into `to`, at the offset that is paired with it. The
    /// bytes have arrived once `to` is [idle](Pinned::is_idle).
    ///
    /// # Errors
    /// Fails if the copies cannot be started.
    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Self::Pinned) -> Result<()>;

    /// Starts to copy the first span of each pair to the second. The first is on this device or on
    /// a sibling, the second is on this device, and both have the same length.
    ///
    /// # Errors
    /// Fails if the copies cannot be started.
    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Self::Event>;

    /// Whether it checksums, compresses and gathers values itself. Only varwire's own devices can.
    #[doc(hidden)]
    fn has_kernels(&self) -> bool {
        false
    }

    /// What it needs for that, for one slot of `slot_len` bytes.
    #[doc(hidden)]
    fn new_workbench(&self, _slot_len: usize) -> Result<Box<dyn Workbench<Self>>> {
        no_kernels()
    }

    /// Likewise, for the way in.
    #[doc(hidden)]
    fn new_unpacker(&self, _slot_len: usize) -> Result<Box<dyn Unpacker<Self>>> {
        no_kernels()
    }

    /// Links these devices for broadcasts, if there is a library that can.
    #[doc(hidden)]
    fn new_ring(_devices: &[Self]) -> Result<Option<Box<dyn Ring<Self>>>> {
        Ok(None)
    }
}

/// Marks the end of some work on a device.
pub trait Event: Clone + Debug + Send + Sync {
    /// Whether the work has finished. If `block` is true, this waits until it has.
    ///
    /// # Errors
    /// Fails if the work failed, or if the device cannot tell.
    fn is_done(&self, block: bool) -> Result<bool>;
}

/// Host memory that the system never moves or swaps out, so that a device can copy it in the
/// background. Its bytes can be reached only once it is known to be idle.
pub trait Pinned: AsRef<[u8]> + AsMut<[u8]> + Debug + Send + 'static {
    /// Whether its last copy has finished. If `block` is true, this waits until it has.
    ///
    /// # Errors
    /// Fails if the copy failed, or if the device cannot tell.
    fn is_idle(&mut self, block: bool) -> Result<bool>;
}

/// A range of bytes in an allocation on a device. It keeps the allocation alive.
#[derive(Debug)]
pub struct Span<D: Device> {
    pub(crate) memory: Arc<D::Memory>,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) ready: Option<D::Event>,
}

impl<D: Device> Span<D> {
    /// All `len` bytes of an allocation, with no work pending on them.
    pub(crate) fn whole(memory: D::Memory, len: u64) -> Self {
        Self {
            memory: Arc::new(memory),
            offset: 0,
            len,
            ready: None,
        }
    }

    /// The allocation.
    pub fn memory(&self) -> &Arc<D::Memory> {
        &self.memory
    }

    /// Which bytes of the allocation these are.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.len
    }

    /// The end of the work that last wrote these bytes, if there was any.
    pub fn ready(&self) -> Option<&D::Event> {
        self.ready.as_ref()
    }

    /// Whether that work has finished. If `block` is true, this waits until it has.
    ///
    /// A device runs the copies of one direction in order, so one that waits there for a slow
    /// producer would hold up all later ones. Transfers ask this before they start a copy.
    pub(crate) fn is_ready(&self, block: bool) -> Result<bool> {
        match &self.ready {
            Some(event) => event.is_done(block),
            None => Ok(true),
        }
    }

    /// Fails unless it is `expected` bytes long.
    pub(crate) fn check_len(&self, expected: u64) -> Result<()> {
        let found = self.len;
        if found != expected {
            return Err(ErrorKind::LengthMismatch { expected, found }.into());
        }
        Ok(())
    }

    /// Where the first byte is, in the device's address space.
    pub(crate) fn address(&self) -> u64 {
        D::address(&self.memory) + self.offset
    }

    /// The `len` bytes at `offset` in this span.
    pub(crate) fn slice(&self, offset: u64, len: u64) -> Self {
        // Unsafe copies rely on this, so it is checked in release builds too.
        assert!(
            offset + len <= self.len,
            "a span never leaves its allocation"
        );
        Self {
            offset: self.offset + offset,
            len,
            ..self.clone()
        }
    }

    /// Whether `next` starts exactly where this span ends.
    pub(crate) fn is_followed_by(&self, next: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &next.memory) && self.range().end == next.offset
    }
}

impl<D: Device> Clone for Span<D> {
    fn clone(&self) -> Self {
        Self {
            memory: self.memory.clone(),
            offset: self.offset,
            len: self.len,
            ready: self.ready.clone(),
        }
    }
}
