//! Takes values to a device. They are gathered in a pinned slot, and the copies of a slot start
//! when it is full or flushed, so that many small tensors share one.

mod blocks;
mod underway;

use varwire_core::copy::copy_values;
use varwire_core::{ErrorKind, Result};

use crate::device::{BLOCK, POLL};
use crate::unpacker::Parcel;
use crate::workbench::{MAX_COPY_COUNT, MAX_PIECE_COUNT};
use crate::{Device, Slot, Span, Staging};
use blocks::PartialPayload;
pub(crate) use underway::Underway;

/// Values on their way to one device.
///
/// A caller that has the bytes calls [`write`](Self::write). One that produces them, as a decoder
/// does, saves a copy: it fills a [`window`](Self::window) and calls [`advance`](Self::advance).
#[derive(Debug)]
pub(crate) struct Uploads<D: Device> {
    pub(crate) staging: Staging<D>,
    pub(crate) device: D,
    /// Whether the device's kernels may empty a slot. Slots then finish in any order.
    may_unpack: bool,
    /// The slot that is being filled, if any.
    slot: Option<Slot<D>>,
    /// How many bytes of that slot are filled.
    filled_len: usize,
    /// What those bytes are.
    parcels: Vec<Parcel<D>>,
    partial: PartialPayload,
    pub(crate) underway: Underway<D>,
}

impl<D: Device> Uploads<D> {
    /// Uploads by plain copies, which finish in order.
    pub(crate) fn new(staging: &Staging<D>, device: &D) -> Self {
        Self {
            staging: staging.clone(),
            device: device.clone(),
            may_unpack: false,
            slot: None,
            filled_len: 0,
            parcels: Vec::new(),
            partial: PartialPayload::default(),
            underway: Underway::default(),
        }
    }

    /// Uploads that use the device's kernels, if it has any.
    pub(crate) fn with_kernels(staging: &Staging<D>, device: &D) -> Self {
        Self {
            may_unpack: device.has_kernels(),
            ..Self::new(staging, device)
        }
    }

    /// Whether the device can take blocks as they are stored.
    pub(crate) fn can_unpack(&self) -> Result<bool> {
        Ok(self.may_unpack && self.staging.unpackers.serve(&self.device)?)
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
            && let Some(last) = self.parcels.last_mut()
            && last.block.is_none()
            && last.target.is_followed_by(&target)
        {
            last.target.len += target.len;
        } else {
            self.parcels.push(Parcel {
                offset: self.filled_len,
                target,
                block: None,
            });
        }
        self.mark_filled(len)
    }

    /// Counts `len` more bytes of the slot as filled, and flushes it if it can take no more.
    fn mark_filled(&mut self, len: usize) -> Result<()> {
        self.filled_len += len;
        let has_many = self.may_unpack && self.parcels.len() >= MAX_PIECE_COUNT;
        if has_many || self.filled_len == self.staging.pool().slot_len() {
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
        let parcels = std::mem::take(&mut self.parcels);
        let filled_len = std::mem::take(&mut self.filled_len);
        let Some(mut slot) = self.slot.take() else {
            return Ok(());
        };
        self.partial.move_out_of(&slot.as_ref()[filled_len..]);
        if parcels.is_empty() {
            return Ok(());
        }

        let has_blocks = parcels.iter().any(|parcel| parcel.block.is_some());
        if has_blocks || (parcels.len() > MAX_COPY_COUNT && self.can_unpack()?) {
            let unpackers = &self.staging.unpackers;
            let receipt = unpackers.start(&self.device, slot.pinned(), &parcels)?;
            self.underway.add_unpacking(receipt, parcels);
            return self.underway.check(POLL);
        }

        let as_copy = |parcel: Parcel<D>| (parcel.offset, parcel.target);
        let copies: Vec<_> = parcels.into_iter().map(as_copy).collect();
        let end = self.device.upload(slot.pinned(), &copies)?;
        self.underway.add_copies(end);
        Ok(())
    }

    /// Waits for every upload that has started. Fails if the device has refused a block.
    pub(crate) fn wait(&mut self) -> Result<()> {
        if self.underway.is_empty() {
            return Ok(());
        }
        self.underway.check(BLOCK)?;
        self.staging.pool().release_finished_copies()
    }

    /// Drops what has not started and waits for the rest, so that nothing is written later.
    pub(crate) fn abandon(&mut self) {
        self.slot = None;
        self.filled_len = 0;
        self.parcels.clear();
        self.partial = PartialPayload::default();
        // If a wait fails then the device has stopped, and there is no caller to tell.
        let _ = self.underway.wait();
        let _ = self.wait();
        self.underway = Underway::default();
    }
}
