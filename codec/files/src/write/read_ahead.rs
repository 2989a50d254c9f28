//! Reads the tensors that are being saved on another thread, a little ahead of the writing.
//!
//! A file system takes one write at a time for each file. All that a second core can do is the rest:
//! reading, checking, decompressing, patching, packing and checksumming.

use std::sync::mpsc::sync_channel;
use std::thread;

use varwire_core::Result;
use varwire_core::memory::ITEM_LEN;
use varwire_frame::handover::RAW_BLOCK_LEN;

use crate::{Tensor, Window};

/// Less is written before a thread has paid for its start.
pub const MIN_TOTAL_LEN: u64 = 8 << 20;

/// Steps are handed over in batches of this size, or of one window if that is larger. Three batches
/// are held at most, and usually stay in the cache that the cores share.
const BATCH_LEN: u64 = 2 << 20;

pub enum Step {
    Window {
        window: Window,
        /// If they were asked for, the checksum of each [`RAW_BLOCK_LEN`] bytes of it.
        block_crcs: Vec<u32>,
    },
    /// The tensor has no more windows.
    End,
}

/// Gives `write` the steps of one tensor after another, until reading or writing fails.
pub fn read_ahead(
    tensors: &[&Tensor],
    with_crcs: bool,
    mut write: impl FnMut(Step) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, batches) = sync_channel(1);
        let reader = thread::Builder::new().spawn_scoped(scope, move || {
            let mut steps = steps_of(tensors, with_crcs);
            while let Some(batch) = next_batch(&mut steps).transpose() {
                let has_failed = batch.is_err();
                // Sending fails once the writing has.
                if sender.send(batch).is_err() || has_failed {
                    break;
                }
            }
        });
        if reader.is_err() {
            return steps_of(tensors, false).try_for_each(|step| write(step?));
        }
        for batch in batches {
            batch?.into_iter().try_for_each(&mut write)?;
        }
        Ok(())
    })
}

/// The same steps, read on this thread.
pub fn steps_of(tensors: &[&Tensor], with_crcs: bool) -> impl Iterator<Item = Result<Step>> {
    let step_of = move |window: Window| {
        let mut block_crcs = Vec::new();
        if with_crcs {
            block_crcs.extend(window.values.chunks(RAW_BLOCK_LEN).map(crc32fast::hash));
        }
        Step::Window { window, block_crcs }
    };
    tensors.iter().flat_map(move |tensor| {
        let windows = tensor.windows().map(move |window| window.map(step_of));
        windows.chain([Ok(Step::End)])
    })
}

fn next_batch(steps: &mut impl Iterator<Item = Result<Step>>) -> Result<Option<Vec<Step>>> {
    let mut batch = Vec::new();
    let mut batch_len = 0;
    while batch_len < BATCH_LEN
        && let Some(step) = steps.next().transpose()?
    {
        batch_len += match &step {
            Step::Window { window, .. } => window.values.len() as u64,
            Step::End => ITEM_LEN,
        };
        batch.push(step);
    }
    Ok((!batch.is_empty()).then_some(batch))
}
