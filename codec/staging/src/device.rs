//! What staging needs of a device.

use std::{fmt::Debug, sync::Arc};

use varwire_core::Result;

/// A device that allocates memory and copies it asynchronously.
///
/// A copy starts once the [`ready`](Span::ready) event of each of its spans is done, and the uploads
/// of one device finish in order. The device keeps all the memory of a copy alive until it has
/// finished, whatever is dropped or fails meanwhile. No span is empty.
pub trait Device: Clone + Debug + Send + Sync + 'static {
    /// An allocation on the device.
    type Memory: Debug + Send + Sync;
    /// Host memory that this device and its siblings copy to and from directly.
    type Pinned: Pinned;
    /// The end of some work.
    type Event: Event;

    /// What a [`Place`](crate::Place) calls it.
    fn ordinal(&self) -> u32;

    /// `len` unspecified bytes on the device.
    fn allocate(&self, len: u64) -> Result<Self::Memory>;

    /// `len` bytes of pinned memory.
    fn allocate_pinned(&self, len: usize) -> Result<Self::Pinned>;

    /// Where an allocation starts, in the device's address space.
    fn address(memory: &Self::Memory) -> u64;

    /// Starts to fill each span from its offset in `from`.
    fn upload(&self, from: &mut Self::Pinned, to: &[(usize, Span<Self>)]) -> Result<Self::Event>;

    /// Starts to copy each span to its offset in `to`.
    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Self::Pinned) -> Result<()>;

    /// Starts to copy the first of each pair, on any sibling, to the second, which is on this device
    /// and as long.
    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Self::Event>;
}

/// The end of some work on a device.
pub trait Event: Clone + Debug + Send + Sync {
    /// Whether the work has finished. If `block`, it waits until it has.
    fn is_done(&self, block: bool) -> Result<bool>;
}

/// Page-locked host memory. Its bytes can be reached only once it is known to be idle.
pub trait Pinned: AsRef<[u8]> + AsMut<[u8]> + Debug + Send + 'static {
    /// Whether its last copy has finished. If `block`, it waits until it has.
    fn is_idle(&mut self, block: bool) -> Result<bool>;
}

/// Part of an allocation on a device.
#[derive(Debug)]
pub struct Span<D: Device> {
    pub(crate) memory: Arc<D::Memory>,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) ready: Option<D::Event>,
}

impl<D: Device> Span<D> {
    /// The allocation.
    pub fn memory(&self) -> &Arc<D::Memory> {
        &self.memory
    }

    /// Which of its bytes these are.
    pub fn range(&self) -> std::ops::Range<u64> {
        self.offset..self.offset + self.len
    }

    /// The end of the work that last wrote them, if there was any.
    pub fn ready(&self) -> Option<&D::Event> {
        self.ready.as_ref()
    }

    pub(crate) fn address(&self) -> u64 {
        D::address(&self.memory) + self.offset
    }

    pub(crate) fn slice(&self, offset: u64, len: u64) -> Self {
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
}

impl<D: Device> Clone for Span<D> {
    fn clone(&self) -> Self {
        Self {
            memory: self.memory.clone(),
            ready: self.ready.clone(),
            ..*self
        }
    }
}
