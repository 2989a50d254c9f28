//! A variable's values, wherever they are.

use varwire_core::{Buffer, Result, Storage};

use crate::{Device, Event, Span};

/// Where values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// In ordinary memory.
    Host,
    /// On the device with this ordinal.
    Device(u32),
}

/// Values on the host or on a device, as the storage of a `Variable<Values<D>>`. A clone shares them.
///
/// A copy to them can still be in flight. Staging orders its own work after that; anything else
/// must [`wait`](Self::wait) first.
#[derive(Clone, Debug)]
pub struct Values<D: Device>(pub(crate) Repr<D>);

#[derive(Clone, Debug)]
pub(crate) enum Repr<D: Device> {
    Host(Buffer),
    Device(u32, Span<D>),
}

impl<D: Device> Values<D> {
    /// Where they are.
    pub fn place(&self) -> Place {
        match self.0 {
            Repr::Host(_) => Place::Host,
            Repr::Device(ordinal, _) => Place::Device(ordinal),
        }
    }

    /// The bytes, if they are on the host.
    pub fn host(&self) -> Option<&Buffer> {
        match &self.0 {
            Repr::Host(buffer) => Some(buffer),
            Repr::Device(..) => None,
        }
    }

    /// Their address in their place. With [`byte_len`](Storage::byte_len), this is what a kernel or
    /// NCCL needs. It is valid while any clone lives.
    pub fn address(&self) -> u64 {
        match &self.0 {
            Repr::Host(buffer) => buffer.as_ptr().expose_provenance() as u64,
            Repr::Device(_, span) => span.address(),
        }
    }

    /// Whether the work that writes them has finished.
    pub fn is_ready(&self) -> Result<bool> {
        self.is_done(false)
    }

    /// Waits until the work that writes them has finished.
    pub fn wait(&self) -> Result<()> {
        self.is_done(true).map(drop)
    }

    pub(crate) fn slice(&self, offset: u64, len: u64) -> Self {
        Self(match &self.0 {
            Repr::Host(buffer) => {
                Repr::Host(buffer.slice(offset as usize..(offset + len) as usize))
            }
            Repr::Device(ordinal, span) => Repr::Device(*ordinal, span.slice(offset, len)),
        })
    }

    fn is_done(&self, block: bool) -> Result<bool> {
        match &self.0 {
            Repr::Device(
                _,
                Span {
                    ready: Some(event), ..
                },
            ) => event.is_done(block),
            _ => Ok(true),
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
            Repr::Device(_, span) => span.len,
        }
    }

    fn detach(&mut self, max_len: u64) -> Result<()> {
        match &mut self.0 {
            Repr::Host(buffer) => buffer.detach(max_len),
            Repr::Device(..) => Ok(()),
        }
    }
}
