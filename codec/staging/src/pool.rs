//! A fixed set of pinned buffers, called slots, which all transfers share.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use varwire_core::{Bytes, ErrorKind, Result};

use crate::device::POLL;
use crate::{Device, Pinned};

/// How often [`Pool::take`] looks at slots that have come back but are still busy. It cannot wait
/// for their copies, because such a wait has no timeout.
const POLL_PERIOD: Duration = Duration::from_micros(50);

/// Pinned slots of one size, allocated once. A clone shares them.
///
/// A slot can come back while the device is still copying to or from it. It is handed out again
/// only once that copy has finished.
#[derive(Clone, Debug)]
pub struct Pool<D: Device>(Arc<Shared<D>>);

#[derive(Debug)]
struct Shared<D: Device> {
    /// The memory that no [`Slot`] holds, idle or not, in the order in which it came back.
    returned: Mutex<VecDeque<D::Pinned>>,
    /// Signalled each time that a slot comes back.
    on_return: Condvar,
    slot_count: usize,
    slot_len: usize,
}

impl<D: Device> Pool<D> {
    pub(crate) fn new(device: &D, slot_count: usize, slot_len: usize) -> Result<Self> {
        if slot_count == 0 || slot_len == 0 {
            let reason = "a pool needs at least one slot of at least one byte";
            return Err(ErrorKind::Misuse(reason).into());
        }
        let mut slots = VecDeque::new();
        for _ in 0..slot_count {
            slots.push_back(device.allocate_pinned(slot_len)?);
        }
        Ok(Self(Arc::new(Shared {
            returned: Mutex::new(slots),
            on_return: Condvar::new(),
            slot_count,
            slot_len,
        })))
    }

    /// Takes a slot, or returns `None` if that would block.
    ///
    /// # Errors
    /// Fails if the device cannot tell whether a slot's last copy has finished.
    pub fn try_take(&self) -> Result<Option<Slot<D>>> {
        let returned_count = self.returned().len();
        for _ in 0..returned_count {
            if let Some(slot) = self.take_oldest_if_idle()? {
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }

    /// Takes a slot, and waits for one if need be.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::PoolExhausted`] if none comes free within `timeout`, and otherwise
    /// as [`try_take`](Self::try_take) does.
    pub fn take(&self, timeout: Duration) -> Result<Slot<D>> {
        let start = Instant::now();
        loop {
            if let Some(slot) = self.try_take()? {
                return Ok(slot);
            }
            let Some(time_left) = timeout.checked_sub(start.elapsed()) else {
                let exhausted = ErrorKind::PoolExhausted {
                    slot_count: self.slot_count(),
                    timeout,
                };
                return Err(exhausted.into());
            };

            let returned = self.returned();
            if returned.is_empty() {
                drop(self.0.on_return.wait_timeout(returned, time_left));
            } else {
                drop(returned);
                std::thread::sleep(POLL_PERIOD);
            }
        }
    }

    /// Asks each slot that has come back whether its copy has finished. Until a slot learns that,
    /// it keeps the device memory of that copy alive.
    pub(crate) fn release_finished_copies(&self) -> Result<()> {
        let returned_count = self.returned().len();
        for _ in 0..returned_count {
            self.take_oldest_if_idle()?;
        }
        Ok(())
    }

    /// Takes the slot that came back first. If that is busy, it goes to the back of the queue.
    fn take_oldest_if_idle(&self) -> Result<Option<Slot<D>>> {
        let Some(pinned) = self.returned().pop_front() else {
            return Ok(None);
        };
        let mut slot = Slot {
            pinned: Some(pinned),
            pool: self.clone(),
        };

        // The lock is not held here, because finding that a copy has finished can free memory.
        if slot.pinned().is_idle(POLL)? {
            Ok(Some(slot))
        } else {
            Ok(None)
        }
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.0.slot_count
    }

    pub(crate) fn slot_len(&self) -> usize {
        self.0.slot_len
    }

    fn returned(&self) -> MutexGuard<'_, VecDeque<D::Pinned>> {
        let locked = self.0.returned.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

/// One pinned buffer, which goes back to its pool when it is dropped.
#[derive(Debug)]
pub struct Slot<D: Device> {
    /// This is `None` only while the slot is being dropped.
    pinned: Option<D::Pinned>,
    pool: Pool<D>,
}

impl<D: Device> Slot<D> {
    /// The whole slot as [`Bytes`]. It goes back to the pool when their last clone is dropped.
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
        match &self.pinned {
            Some(pinned) => pinned.as_ref(),
            None => &[],
        }
    }
}

impl<D: Device> AsMut<[u8]> for Slot<D> {
    fn as_mut(&mut self) -> &mut [u8] {
        self.pinned().as_mut()
    }
}

impl<D: Device> Drop for Slot<D> {
    fn drop(&mut self) {
        if let Some(pinned) = self.pinned.take() {
            self.pool.returned().push_back(pinned);
            self.pool.0.on_return.notify_one();
        }
    }
}
