//! Decides what a device does to each variable on its way out, and into what pieces it is cut.

use varwire_core::{DType, Variable};
use varwire_frame::{self as frame, Compression};

use crate::workbench::Task;
use crate::{Device, Place, Staging, Values};

/// The longest run that is not cut into blocks.
const ENDLESS: u64 = u64::MAX;

/// How one variable comes to the host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Treatment {
    pub(crate) task: Task,
    /// No piece crosses a multiple of this.
    block_len: u64,
}

impl Treatment {
    /// The host gets the values as they are, and does all the work.
    pub(crate) const COPY: Self = Self {
        task: Task::Copy,
        block_len: ENDLESS,
    };

    /// As much of the work of `encoder` as the variable's device can take over.
    pub(crate) fn for_frame<D: Device>(
        staging: &Staging<D>,
        encoder: &frame::Encoder,
        variable: &Variable<Values<D>>,
    ) -> Self {
        let Place::Device(ordinal) = variable.storage().place() else {
            return Self::COPY;
        };
        if !staging.device(ordinal).is_ok_and(Device::has_kernels) {
            return Self::COPY;
        }
        let Some(chunk_len) = encoder.chunk_len_for(variable.byte_len()) else {
            return Self {
                task: Task::Checksum,
                block_len: encoder.sealed_block_len().map_or(ENDLESS, |len| len as u64),
            };
        };

        let is_wanted =
            staging.compression_on_device && encoder.options().compression == Compression::Auto;
        let fits_a_slot = (1..=staging.pool().slot_len()).contains(&chunk_len);
        match layout_of(variable.dtype()) {
            Some(layout) if is_wanted && fits_a_slot => Self {
                task: Task::Compress { layout },
                block_len: chunk_len as u64,
            },
            _ => Self::COPY,
        }
    }

    /// The size of the piece at `offset`, of values that have `left_len` more bytes. It is `None` if
    /// that piece is a chunk, which cannot be cut, and needs more than `room_len`.
    pub(crate) fn piece_len(self, offset: u64, left_len: u64, room_len: u64) -> Option<u64> {
        let len = left_len.min(self.block_len - offset % self.block_len);
        match self.task {
            Task::Compress { .. } => (len <= room_len).then_some(len),
            _ => Some(len.min(room_len)),
        }
    }
}

/// The layout that format-spec/codecs.md has for a dtype, if the kernels should compress it. The
/// host has better codecs for integers, and the kernels lack the layout of f64.
fn layout_of(dtype: DType) -> Option<u32> {
    match dtype {
        DType::F8E4M3 => Some(1),
        DType::F8E5M2 => Some(2),
        DType::F16 => Some(3),
        DType::BF16 => Some(4),
        DType::F32 | DType::C64 => Some(5),
        _ => None,
    }
}
