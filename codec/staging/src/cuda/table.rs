//! The jobs of the kernels, in pinned memory. A GPU reads them there and writes its results there,
//! so they need no copies of their own.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use varwire_core::{ErrorKind, Result};

use super::context::Context;
use super::pinned::Pinned;

/// Arrays of jobs, one after another.
#[derive(Debug)]
pub(super) struct Table {
    pub(super) pinned: Pinned,
    filled_len: usize,
}

/// Where one array lies in a table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Jobs<J> {
    offset: usize,
    pub(super) count: usize,
    job: PhantomData<J>,
}

impl Table {
    pub(super) fn new(context: &Arc<Context>, len: usize) -> Result<Self> {
        Ok(Self {
            pinned: Pinned::allocate(context, len)?,
            filled_len: 0,
        })
    }

    pub(super) fn clear(&mut self) {
        self.filled_len = 0;
    }

    /// Fails if the table is in use by a GPU, or full.
    pub(super) fn push<J: Pod>(&mut self, jobs: &[J]) -> Result<Jobs<J>> {
        let bytes: &[u8] = bytemuck::cast_slice(jobs);
        let offset = self.filled_len;
        debug_assert!(offset.is_multiple_of(align_of::<J>()));
        let Some(room) = self.pinned.as_mut().get_mut(offset..offset + bytes.len()) else {
            return Err(ErrorKind::Misuse("the table of jobs is busy or too short").into());
        };
        room.copy_from_slice(bytes);
        self.filled_len += bytes.len();
        Ok(Jobs {
            offset,
            count: jobs.len(),
            job: PhantomData,
        })
    }

    /// The jobs with their results. The table must be idle.
    pub(super) fn read<J: Pod>(&self, jobs: Jobs<J>) -> Vec<J> {
        let bytes = &self.pinned.as_ref()[jobs.offset..][..jobs.count * size_of::<J>()];
        let each = bytes.chunks_exact(size_of::<J>());
        each.map(bytemuck::pod_read_unaligned).collect()
    }

    pub(super) fn address<J>(&self, jobs: Jobs<J>) -> *mut J {
        self.pinned.block().start().wrapping_add(jobs.offset).cast()
    }
}
