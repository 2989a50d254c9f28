//! Takes values to a device. They are gathered in a pinned slot, and the copies of a slot start
//! when it is full or flushed, so that many small tensors share one.

use varwire_core::copy::copy_values;
use varwire_core::{ErrorKind, Result};

use crate::device::BLOCK;
use crate::{Device, Event, Slot, Span, Staging};

/// Values on their way to one device.
///
/// A caller that has the bytes calls [`write`](Self::write). One that produces them, as a decoder
/// does, saves a copy: it fills a [`window`](Self::window) and calls [`advance`](Self::advance).
#[derive(Debug)]
pub(crate) struct Uploads<D: Device> {
    pub(crate) staging: Staging<D>,
    pub(crate) device: D,
    /// The slot that is being filled, if any.
    slot: Option<Slot<D>>,
    /// How many bytes of that slot are filled.
    filled_len: usize,
    /// The copies that will empty that slot: an offset in it, and where the bytes from there go.
    copies: Vec<(usize, Span<D>)>,
    /// The end of the last upload that was started.
    latest: Option<D::Event>,
}

impl<D: Device> Uploads<D> {
    pub(crate) fn new(staging: &Staging<D>, device: &D) -> Self {
        Self {
            staging: staging.clone(),
            device: device.clone(),
            slot: None,
            filled_len: 0,
            copies: Vec::new(),
            latest: None,
        }
    }

    /// Takes a slot for the next window, unless it has one. Returns false if none is free.
    pub(crate) fn try_take_slot(&mut self) -> Result<bool> {
        if self.slot.is_none() {
            self.slot = self.staging.pool().try_take()?;
        }
        Ok(self.slot.is_some())
    }

    /// Takes a slot for the next window, and waits for one if need be.
    pub(crate) fn take_slot(&mut self) -> Result<&mut Slot<D>> {
        let slot = match self.slot.take() {
            Some(slot) => slot,
            None => self.staging.wait_for_slot()?,
        };
        Ok(self.slot.insert(slot))
    }

    /// Flushes the slot if it has less room left than `len`.
    #[cfg(feature = "files")]
    pub(crate) fn make_room(&mut self, len: u64) -> Result<()> {
        let room_len = self.staging.pool().slot_len() - self.filled_len;
        if (room_len as u64) < len {
            self.flush()?;
        }
        Ok(())
    }

    /// Room in a slot for at least one byte and at most `max_len`. This may wait for a slot.
    pub(crate) fn window(&mut self, max_len: u64) -> Result<&mut [u8]> {
        debug_assert!(max_len > 0);
        let filled_len = self.filled_len;
        let slot = self.take_slot()?;

        // A full slot is flushed at once, so only a faulty device can leave no room.
        let room = &mut slot.as_mut()[filled_len..];
        if room.is_empty() {
            let reason = "the device called pinned memory idle, and then kept it";
            return Err(ErrorKind::Misuse(reason).into());
        }
        let len = max_len.min(room.len() as u64) as usize;
        Ok(&mut room[..len])
    }

    /// Records that the first `len` bytes of the window are filled, and belong at `offset` in `to`.
    pub(crate) fn advance(&mut self, len: usize, to: &Span<D>, offset: u64) -> Result<()> {
        if len == 0 {
            return Ok(());
        }

        // Bytes that continue the last copy only make it longer. The start of a span is never
        // joined to its neighbour, since the two may have different events to wait for.
        let target = to.slice(offset, len as u64);
        if offset > 0
            && let Some((_, last)) = self.copies.last_mut()
            && last.is_followed_by(&target)
        {
            last.len += target.len;
        } else {
            self.copies.push((self.filled_len, target));
        }

        self.filled_len += len;
        if self.filled_len == self.staging.pool().slot_len() {
            self.flush()?;
        }
        Ok(())
    }

    /// Sends `values` to `offset` in `to`.
    pub(crate) fn write(&mut self, values: &[u8], to: &Span<D>, offset: u64) -> Result<()> {
        let mut written_len = 0;
        while written_len < values.len() {
            let rest = &values[written_len..];
            let window = self.window(rest.len() as u64)?;
            let len = window.len();
            copy_values(window, &rest[..len], values.len() as u64);
            self.advance(len, to, offset + written_len as u64)?;
            written_len += len;
        }
        Ok(())
    }

    /// Starts the copies of the slot that is being filled, and gives that slot back to the pool.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let copies = std::mem::take(&mut self.copies);
        self.filled_len = 0;
        if let Some(mut slot) = self.slot.take()
            && !copies.is_empty()
        {
            self.latest = Some(self.device.upload(slot.pinned(), &copies)?);
        }
        Ok(())
    }

    /// The end of the last upload that was started. A device finishes its uploads in order, so this
    /// is the end of them all.
    pub(crate) fn latest(&self) -> Option<&D::Event> {
        self.latest.as_ref()
    }

    /// Waits for every upload that has started.
    pub(crate) fn wait(&mut self) -> Result<()> {
        let Some(latest) = &self.latest else {
            return Ok(());
        };
        latest.is_done(BLOCK)?;
        self.latest = None;
        self.staging.pool().release_finished_copies()
    }

    /// Drops what has not started and waits for the rest, so that nothing is written later.
    pub(crate) fn abandon(&mut self) {
        self.slot = None;
        self.filled_len = 0;
        self.copies.clear();
        // If the wait fails then the device has stopped, and there is no caller to tell.
        let _ = self.wait();
    }
}
