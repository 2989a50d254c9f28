//! What a collector waits for. A wait holds all that it needs and writes nothing, so it can run on
//! another thread, and can outlive its collector without harm.

use varwire_core::Result;

use crate::device::BLOCK;
use crate::uploads::Underway;
use crate::{Device, Span, Staging};

pub(crate) enum Wait<D: Device> {
    /// For the work that is still writing this lent memory.
    Producer(Span<D>),
    /// For a slot to be free. It keeps none, since the collector may never come back for it.
    Slot(Staging<D>),
    /// For the copies of the items so far, and for the checksums of some of them.
    Uploads {
        staging: Staging<D>,
        device: D,
        underway: Underway<D>,
        unchecked: Vec<Span<D>>,
    },
}

/// What has come of a wait.
#[derive(Debug)]
pub(crate) enum Waited {
    /// The collector can try its step again.
    Retry,
    /// All items are on the device, and these are the checksums that were asked for.
    Uploaded(Vec<u32>),
}

impl<D: Device> Wait<D> {
    /// Blocks until it is over.
    pub(crate) fn run(self) -> Result<Waited> {
        match self {
            Self::Producer(span) => {
                span.is_ready(BLOCK)?;
                Ok(Waited::Retry)
            }
            Self::Slot(staging) => {
                staging.wait_for_slot()?;
                Ok(Waited::Retry)
            }
            Self::Uploads {
                staging,
                device,
                underway,
                unchecked,
            } => {
                underway.wait()?;
                Ok(Waited::Uploaded(checksums(&staging, &device, &unchecked)?))
            }
        }
    }
}

/// A device reads its own memory many times faster than the bus fills it, so this takes too little
/// time to be worth overlapping with the uploads.
fn checksums<D: Device>(staging: &Staging<D>, device: &D, spans: &[Span<D>]) -> Result<Vec<u32>> {
    if spans.is_empty() {
        return Ok(Vec::new());
    }
    // Whoever has a workbench holds a slot, which bounds the number of workbenches.
    let _slot = staging.wait_for_slot()?;
    let mut lease = staging
        .workbenches
        .lease(device, staging.pool().slot_len())?;
    lease.workbench().checksums(spans)
}
