//! A fixed set of pinned slots.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
                ErrorKind::Misuse("a pool needs at least one slot of at least one byte").into(),
            );
        }
        let free = (0..slot_count)
            .map(|_| device.allocate_pinned(slot_len))
            .collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared {
            free: Mutex::new(free),
            returned: Condvar::new(),
            slot_count,
            slot_len,
        })))
    }

    /// A slot, or `None` if taking one would block.
    pub fn try_take(&self) -> Result<Option<Slot<D>>> {
        self.idle_slots().next().transpose()
    }

    /// A slot. Fails with [`ErrorKind::PoolExhausted`] if none comes free within `timeout`.
    pub fn take(&self, timeout: Duration) -> Result<Slot<D>> {
        /// Waiting on a copy has no timeout, so slots that are back but busy are polled.
        const POLL_PERIOD: Duration = Duration::from_micros(50);
        let start = Instant::now();
        loop {
            if let Some(slot) = self.try_take()? {
                return Ok(slot);
            }
            let left = timeout
                .checked_sub(start.elapsed())
                .ok_or(ErrorKind::PoolExhausted {
                    slot_count: self.0.slot_count,
                    timeout,
                })?;
            let free = self.free();
            if free.is_empty() {
                drop(self.0.returned.wait_timeout(free, left));
            } else {
                drop(free);
                std::thread::sleep(POLL_PERIOD);
            }
        }
    }

    /// Lets go of the memory that finished copies still keep alive.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.idle_slots().try_for_each(|slot| slot.map(drop))
    }

    /// Looks at each slot that is back, outside the lock: finding its copy over can free memory.
    fn idle_slots(&self) -> impl Iterator<Item = Result<Slot<D>>> {
        let count = self.free().len();
        (0..count).filter_map(|_| {
            let pinned = self.free().pop_front()?;
            let mut slot = Slot {
                pinned: Some(pinned),
                pool: self.clone(),
            };
            slot.pinned()
                .is_idle(false)
                .map(|is_idle| is_idle.then_some(slot))
                .transpose()
        })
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
        self.pinned
            .as_mut()
            .expect("it is there until the slot is dropped")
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
