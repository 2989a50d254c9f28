//! The bytes of a variable, whether they are on the host or on a device.

use varwire_core::{Buffer, Result, Storage};

use crate::device::{BLOCK, POLL};
use crate::{Device, Span};

/// Values on the host or on a device: the storage of a `Variable<Values<D>>`. A clone shares them.
///
/// A copy into them can still be in flight. Staging orders its own work after that copy, but any
/// other user must [`wait`](Self::wait) first.
#[derive(Clone, Debug)]
pub struct Values<D: Device>(pub(crate) Repr<D>);

/// The inside of [`Values`], kept apart so that its variants are not public.
#[derive(Clone, Debug)]
pub(crate) enum Repr<D: Device> {
    Host(Buffer),
    Device { ordinal: u32, span: Span<D> },
}

/// Where values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// In ordinary memory.
    Host,
    /// On the device with this ordinal, which is its number among the machine's devices.
    Device(u32),
}

impl<D: Device> Values<D> {
    /// Where the values are.
    pub fn place(&self) -> Place {
        match self.0 {
            Repr::Host(_) => Place::Host,
            Repr::Device { ordinal, .. } => Place::Device(ordinal),
        }
    }

    /// The bytes, if they are on the host.
    pub fn host(&self) -> Option<&Buffer> {
        match &self.0 {
            Repr::Host(buffer) => Some(buffer),
            Repr::Device { .. } => None,
        }
    }

    /// The address of the values in their place. With [`byte_len`](Storage::byte_len), this is what
    /// a GPU kernel or a library such as NCCL needs.
    ///
    /// It is valid while any clone lives. Dropping the last clone does not wait for your kernels,
    /// so keep one until they have finished.
    pub fn address(&self) -> u64 {
        match &self.0 {
            Repr::Host(buffer) => buffer.as_ptr().expose_provenance() as u64,
            Repr::Device { span, .. } => span.address(),
        }
    }

    /// Whether the work that writes the values has finished.
    ///
    /// # Errors
    /// Fails if that work failed, or if the device cannot tell.
    pub fn is_ready(&self) -> Result<bool> {
        self.check_ready(POLL)
    }

    /// Waits until the work that writes the values has finished.
    ///
    /// # Errors
    /// Fails if that work failed, or if the device cannot tell.
    pub fn wait(&self) -> Result<()> {
        self.check_ready(BLOCK)?;
        Ok(())
    }

    /// The `len` bytes at `offset`, without a copy.
    pub(crate) fn slice(&self, offset: u64, len: u64) -> Self {
        match &self.0 {
            Repr::Host(buffer) => {
                let range = offset as usize..(offset + len) as usize;
                Self(Repr::Host(buffer.slice(range)))
            }
            Repr::Device { ordinal, span } => Self(Repr::Device {
                ordinal: *ordinal,
                span: span.slice(offset, len),
            }),
        }
    }

    fn check_ready(&self, block: bool) -> Result<bool> {
        match &self.0 {
            Repr::Host(_) => Ok(true),
            Repr::Device { span, .. } => span.is_ready(block),
        }
    }
}

impl<D: Device> From<Buffer> for Values<D> {
    fn from(buffer: Buffer) -> Self {
        Self(Repr::Host(buffer))
    }
}

impl<D: Device> Storage for Values<D> {
    fn byte_len(&self) -> u64 {
        match &self.0 {
            Repr::Host(buffer) => buffer.byte_len(),
            Repr::Device { span, .. } => span.len,
        }
    }

    fn detach(&mut self, max_len: u64) -> Result<()> {
        match &mut self.0 {
            Repr::Host(buffer) => buffer.detach(max_len),
            Repr::Device { .. } => Ok(()),
        }
    }
}
