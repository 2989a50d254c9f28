//! A fixed set of pinned slots.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use varwire_core::{Bytes, ErrorKind, Result};

use crate::{Device, Pinned};

/// Pinned slots of one size, allocated once. A clone shares them.
///
/// A slot can come back while a copy is in flight. It is handed out again only once that is over.
#[derive(Clone, Debug)]
pub struct Pool<D: Device>(Arc<Shared<D>>);

#[derive(Debug)]
struct Shared<D: Device> {
    free: Mutex<VecDeque<D::Pinned>>,
    returned: Condvar,
    slot_count: usize,
    slot_len: usize,
}

/// Pinned memory, which goes back to its pool when it is dropped.
#[derive(Debug)]
pub struct Slot<D: Device> {
    /// Absent only while it is dropped.
    pinned: Option<D::Pinned>,
    pool: Pool<D>,
}

impl<D: Device> Pool<D> {
    pub(crate) fn new(device: &D, slot_count: usize, slot_len: usize) -> Result<Self> {
        if slot_count == 0 || slot_len == 0 {
            return Err(
                ErrorKind::Misuse("a pool needs at least one slot of at least one byte").into()
            );
        }
        let free =
            (0..slot_count).map(|_| device.allocate_pinned(slot_len)).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared {
            free: Mutex::new(free),
            returned: Condvar::new(),
            slot_count,
            slot_len,
        })))
    }

    /// A slot, or `None` if taking one would block.
    pub fn try_take(&self) -> Result<Option<Slot<D>>> {
        let mut free = self.free();
        for at in 0..free.len() {
            if free[at].is_idle(false)? {
                return Ok(Some(Slot { pinned: free.remove(at), pool: self.clone() }));
            }
        }
        Ok(None)
    }

    /// A slot. Fails with [`ErrorKind::PoolExhausted`] if none comes back within `timeout`.
    pub fn take(&self, timeout: Duration) -> Result<Slot<D>> {
        let waited =
            self.0.returned.wait_timeout_while(self.free(), timeout, |free| free.is_empty());
        let pinned = waited.unwrap_or_else(PoisonError::into_inner).0.pop_front();
        let pinned =
            pinned.ok_or(ErrorKind::PoolExhausted { slot_count: self.0.slot_count, timeout })?;
        let mut slot = Slot { pinned: Some(pinned), pool: self.clone() };
        slot.pinned().is_idle(true)?;
        Ok(slot)
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.0.slot_count
    }

    pub(crate) fn slot_len(&self) -> usize {
        self.0.slot_len
    }

    fn free(&self) -> MutexGuard<'_, VecDeque<D::Pinned>> {
        self.0.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<D: Device> Slot<D> {
    /// The whole slot as [`Bytes`]. It goes back when their last clone is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    pub(crate) fn pinned(&mut self) -> &mut D::Pinned {
        self.pinned.as_mut().expect("it is there until the slot is dropped")
    }
}

impl<D: Device> AsRef<[u8]> for Slot<D> {
    fn as_ref(&self) -> &[u8] {
        self.pinned.as_ref().map_or(&[], AsRef::as_ref)
    }
}

impl<D: Device> AsMut<[u8]> for Slot<D> {
    fn as_mut(&mut self) -> &mut [u8] {
        self.pinned().as_mut()
    }
}

impl<D: Device> Drop for Slot<D> {
    fn drop(&mut self) {
        self.pool.free().extend(self.pinned.take());
        self.pool.0.returned.notify_one();
    }
}
