//! Pieces that come to the host together, by plain copies or through a device's kernels.

use std::collections::VecDeque;

use varwire_core::{Buffer, Result};

use super::Piece;
use crate::device::POLL;
use crate::workbench::{
    Lease, MAX_COPY_COUNT, Made, PIECE_ALIGNMENT, Placed, Task, unless_out_of_memory,
};
use crate::{Device, Pinned, Slot, Span, Staging};

#[derive(Debug)]
pub(super) enum Batch<D: Device> {
    /// Values that were on the host already, and only wait for their turn.
    Host(Buffer),
    /// A slot that a device is filling.
    Slot {
        /// The kernels' workbench, while it is in use. It comes first, so that it goes back before
        /// the slot does, and whoever gets that slot finds it.
        lease: Option<Lease<D>>,
        slot: Slot<D>,
        /// Where each piece lies. With kernels, that is known only at the end.
        pieces: Vec<Placed>,
    },
}

impl<D: Device> Batch<D> {
    /// Starts to fill `slot` with `pieces`, which are on the device `ordinal`.
    pub(super) fn start(
        staging: &Staging<D>,
        ordinal: u32,
        pieces: Vec<(Span<D>, Task)>,
        mut slot: Slot<D>,
    ) -> Result<Self> {
        let device = staging.device(ordinal)?;
        if let Some(mut lease) = lease_if_useful(staging, device, &pieces)? {
            lease.workbench().start(pieces, slot.pinned())?;
            return Ok(Self::Slot {
                lease: Some(lease),
                slot,
                pieces: Vec::new(),
            });
        }

        let mut copies = Vec::new();
        let mut places = Vec::new();
        let mut offset = 0;
        for (span, _) in pieces {
            let end = offset + span.len as usize;
            places.push(Placed {
                range: offset..end,
                made: Made::Values,
            });
            copies.push((offset, span));
            offset = end.next_multiple_of(PIECE_ALIGNMENT);
        }
        device.download(&copies, slot.pinned())?;
        Ok(Self::Slot {
            lease: None,
            slot,
            pieces: places,
        })
    }

    /// Starts whatever has become possible, without waiting.
    pub(super) fn go_on(&mut self) -> Result<()> {
        match self {
            Self::Slot {
                lease: Some(lease),
                slot,
                ..
            } => lease.workbench().go_on(slot.pinned(), POLL),
            _ => Ok(()),
        }
    }

    /// Whether the pieces are on the host. If `block` is true, this waits until they are.
    pub(super) fn has_arrived(&mut self, block: bool) -> Result<bool> {
        let Self::Slot {
            lease,
            slot,
            pieces,
        } = self
        else {
            return Ok(true);
        };
        if let Some(held) = lease {
            let Some(places) = held.workbench().finish(slot.pinned(), block)? else {
                return Ok(false);
            };
            *pieces = places;
            *lease = None;
        }
        slot.pinned().is_idle(block)
    }

    /// Appends the pieces of a batch that has arrived. They share its slot, without a copy.
    pub(super) fn unpack(self, out: &mut VecDeque<Piece>) {
        match self {
            Self::Host(bytes) => out.push_back(Piece {
                bytes,
                made: Made::Values,
            }),
            Self::Slot { slot, pieces, .. } => {
                let whole = slot.into_bytes();
                for Placed { range, made } in pieces {
                    let bytes = whole.slice(range).into();
                    out.push_back(Piece { bytes, made });
                }
            }
        }
    }
}

/// A workbench that is ready for `pieces`, or `None` if plain copies will do, or must.
fn lease_if_useful<D: Device>(
    staging: &Staging<D>,
    device: &D,
    pieces: &[(Span<D>, Task)],
) -> Result<Option<Lease<D>>> {
    let has_tasks = pieces.iter().any(|(_, task)| *task != Task::Copy);
    if !device.has_kernels() || (!has_tasks && pieces.len() <= MAX_COPY_COUNT) {
        return Ok(None);
    }
    let mut lease = staging
        .workbenches
        .lease(device, staging.pool().slot_len())?;
    let compresses = pieces.iter().any(|(_, task)| task.is_compression());
    let reserved = unless_out_of_memory(lease.workbench().reserve(compresses))?;
    Ok(reserved.map(|()| lease))
}
