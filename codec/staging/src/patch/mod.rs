//! Patches for tensors on a device. Its kernels compare, checksum and write the values, so only
//! lists of changes cross the bus. Without kernels, a tensor is patched on the host.

mod check;
mod make;

use varwire_core::{Buffer, DType, Description, Result, Storage, Variable};
use varwire_patch::internal::{BLOCK_LEN, Change};

use crate::values::Repr;
use crate::workbench::{CHANGE_LEN, ChangedBlock, Lease};
use crate::{Device, Span, Staging, Values};
pub use check::Checked;

impl<D: Device> Staging<D> {
    /// A workbench of the device with this ordinal, if that has kernels.
    fn workbench_of(&self, ordinal: u32) -> Result<Option<Lease<D>>> {
        let device = self.device(ordinal)?;
        if !device.has_kernels() {
            return Ok(None);
        }
        self.workbenches
            .lease(device, self.pool().slot_len())
            .map(Some)
    }

    /// Fetches a list of changes. After they have been resolved, each `difference` is a new word.
    fn download_list(&self, ordinal: u32, list: &Span<D>) -> Result<Vec<Change>> {
        let span = list.clone();
        let bytes = self.download(&as_bytes(Values(Repr::Device { ordinal, span }))?)?;
        let (fields, _) = bytes.bytes().as_chunks();
        let change_of = |pair: &[[u8; 4]]| Change {
            position: u32::from_le_bytes(pair[0]),
            difference: u32::from_le_bytes(pair[1]),
        };
        Ok(fields.chunks_exact(2).map(change_of).collect())
    }
}

fn encode_list(changes: &[Change]) -> Buffer {
    let fields = changes
        .iter()
        .flat_map(|change| [change.position, change.difference]);
    fields.collect::<Vec<u32>>().into()
}

/// Cuts `list` into parts with these numbers of changes.
fn cut_list<D: Device>(
    list: &Span<D>,
    counts: impl Iterator<Item = u64>,
) -> impl Iterator<Item = Span<D>> {
    let mut offset = 0;
    counts.map(move |count| {
        let part = list.slice(offset, count * CHANGE_LEN);
        offset += part.len;
        part
    })
}

fn as_bytes<S: Storage>(values: S) -> Result<Variable<S>> {
    Variable::new(Description::new(DType::U8, &[values.byte_len()])?, values)
}

/// The block of `tensor` that starts at `start`.
fn block_at<D: Device>(tensor: &Span<D>, start: u64) -> Span<D> {
    tensor.slice(start, BLOCK_LEN.min(tensor.len - start))
}

/// Each block of two versions of a tensor, with no room to list its changes.
fn blocks_to_compare<D: Device>(
    base: &Span<D>,
    new: &Span<D>,
    word_len: usize,
) -> Vec<ChangedBlock<D>> {
    let block = |start| ChangedBlock {
        base: block_at(base, start),
        new: Some(block_at(new, start)),
        list: base.slice(0, 0),
        word_len,
    };
    (0..base.len)
        .step_by(BLOCK_LEN as usize)
        .map(block)
        .collect()
}
