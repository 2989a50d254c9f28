//! Blocks of a frame that go to the device as they are stored. Each lies whole in one slot.

use varwire_core::Result;

use super::Uploads;
use crate::unpacker::{Block, Parcel};
use crate::{Device, Span};

/// The payload that has begun to arrive, if any. It lies after the filled bytes of the slot, unless
/// that slot has had to be given back.
#[derive(Debug, Default)]
pub(super) struct PartialPayload {
    arrived_len: usize,
    /// Where it is otherwise. It then stays here until it is complete, so that a peer that pauses
    /// often cannot have it copied each time.
    moved: Vec<u8>,
}

impl PartialPayload {
    /// Saves it from `room`, the unfilled part of a slot that is about to go.
    pub(super) fn move_out_of(&mut self, room: &[u8]) {
        if self.moved.is_empty() {
            self.moved.extend_from_slice(&room[..self.arrived_len]);
        }
    }
}

impl<D: Device> Uploads<D> {
    /// Room for the missing bytes of a payload of `stored_len`. Call [`make_room`](Self::make_room)
    /// before its first.
    pub(crate) fn payload_window(&mut self, stored_len: usize) -> Result<&mut [u8]> {
        let arrived_len = self.partial.arrived_len;
        if self.partial.moved.is_empty() {
            return Ok(&mut self.window(stored_len as u64)?[arrived_len..]);
        }
        self.partial.moved.resize(stored_len, 0);
        Ok(&mut self.partial.moved[arrived_len..])
    }

    /// Records that `len` bytes of that window are filled. Returns whether the payload is complete,
    /// and so on its way to `offset` in `to`.
    pub(crate) fn advance_payload(
        &mut self,
        len: usize,
        block: &Block,
        to: &Span<D>,
        offset: u64,
    ) -> Result<bool> {
        let stored_len = block.claim.stored_len;
        self.partial.arrived_len += len;
        if self.partial.arrived_len < stored_len {
            return Ok(false);
        }

        let PartialPayload { moved, .. } = std::mem::take(&mut self.partial);
        if !moved.is_empty() {
            self.window(stored_len as u64)?.copy_from_slice(&moved);
        }
        self.advance_blocks(stored_len, [(0, block.clone())], to, offset)?;
        Ok(true)
    }

    /// Records that the first `len` bytes of the window hold these blocks, each with its payload at
    /// the offset beside it. Their values belong at `offset` in `to`, one after another.
    pub(crate) fn advance_blocks(
        &mut self,
        len: usize,
        blocks: impl IntoIterator<Item = (usize, Block)>,
        to: &Span<D>,
        mut offset: u64,
    ) -> Result<()> {
        for (payload_offset, block) in blocks {
            let target = to.slice(offset, block.claim.decoded_len as u64);
            offset += target.len;
            self.parcels.push(Parcel {
                offset: self.filled_len + payload_offset,
                target,
                block: Some(block),
            });
        }
        self.mark_filled(len)
    }
}
