//! What staging asks of a device that has kernels: to checksum, compress and gather the pieces of
//! one slot on their way to the host, and to checksum what has come from there.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use varwire_core::{ErrorKind, Result};

use crate::{Device, Span};

/// Pieces that share a slot each start on a cache line of their own.
pub(crate) const PIECE_ALIGNMENT: usize = 64;

/// The most pieces that a workbench takes at once.
pub(crate) const MAX_PIECE_COUNT: usize = 1024;

/// More copies than this take longer to start than a kernel that gathers or scatters their bytes.
pub(crate) const MAX_COPY_COUNT: usize = 4;

/// What a device does to a piece of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Copy,
    Checksum,
    /// With this layout of the frame's `fields` codec.
    Compress {
        layout: u32,
    },
}

impl Task {
    pub(crate) fn is_compression(self) -> bool {
        matches!(self, Self::Compress { .. })
    }
}

/// What a device has made of a piece.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub enum Made {
    /// Only a copy.
    Values,
    CheckedValues {
        crc: u32,
    },
    /// A chunk's payload. If compressing did not pay, that is the values themselves.
    Chunk {
        decoded_len: usize,
        decoded_crc: u32,
        payload_crc: u32,
    },
}

/// Where a piece lies in its slot, and what it is.
#[derive(Debug)]
pub struct Placed {
    pub(crate) range: Range<usize>,
    pub(crate) made: Made,
}

/// What a device does with the changes of a patch.
#[derive(Clone, Copy, Debug)]
pub enum ChangeTask {
    /// Lists the words in which the base and the new version differ, as far as the list has room.
    Find,
    /// Turns each difference in the list into the word that it gives.
    Resolve,
    /// Writes those words to the base.
    Store,
}

/// The size of an entry in a list of changes: a position, and a difference or a word.
pub(crate) const CHANGE_LEN: u64 = 8;

/// One block of a patch.
#[derive(Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub struct ChangedBlock<D: Device> {
    pub(crate) base: Span<D>,
    /// The new version, if changes are to be found. It is as long as the base.
    pub(crate) new: Option<Span<D>>,
    pub(crate) list: Span<D>,
    pub(crate) word_len: usize,
}

/// The scratch memory and the stream with which a device fills one slot at a time.
///
/// It is `Sync` because an [`Encoding`](crate::Encoding), which holds some, must be.
pub trait Workbench<D: Device>: Debug + Send + Sync {
    /// Allocates the scratch memory that [`start`](Self::start) needs, unless it has that already.
    fn reserve(&mut self, compresses: bool) -> Result<()>;

    /// Starts on these pieces. They are ready, and fit in the slot as they are, each aligned.
    fn start(&mut self, pieces: Vec<(Span<D>, Task)>, slot: &mut D::Pinned) -> Result<()>;

    /// Starts the copy if compressing has finished. How much there is to copy is known only then.
    fn go_on(&mut self, slot: &mut D::Pinned, block: bool) -> Result<()>;

    /// Once the pieces have arrived, tells where in the slot each is.
    fn finish(&mut self, slot: &mut D::Pinned, block: bool) -> Result<Option<Vec<Placed>>>;

    /// The CRC-32 of each span. They are ready, and this waits for the results.
    fn checksums(&mut self, spans: &[Span<D>]) -> Result<Vec<u32>>;

    /// Does `task` on each block. They are ready, and this waits for the kernels. When finding, it
    /// returns the number of changes in each.
    fn work_on(&mut self, task: ChangeTask, blocks: &[ChangedBlock<D>]) -> Result<Vec<u32>>;

    /// Waits for what has been started, and lets go of the pieces.
    fn clear(&mut self) -> Result<()>;
}

/// The workbenches that are not in use, each with its device's ordinal. A clone shares them.
///
/// One is made only for a patch, or for a transfer that holds a slot, so they are few.
#[derive(Clone, Debug)]
pub(crate) struct Workbenches<D: Device>(Arc<Mutex<Vec<Idle<D>>>>);

#[derive(Debug)]
struct Idle<D: Device> {
    ordinal: u32,
    workbench: Box<dyn Workbench<D>>,
}

impl<D: Device> Workbenches<D> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// An idle workbench of `device`, or else a new one.
    pub(crate) fn lease(&self, device: &D, slot_len: usize) -> Result<Lease<D>> {
        let ordinal = device.ordinal();
        let mut idle = self.idle();
        let position = idle.iter().position(|idle| idle.ordinal == ordinal);
        let found = position.map(|position| idle.swap_remove(position).workbench);
        drop(idle);

        let workbench = match found {
            Some(workbench) => workbench,
            None => device.new_workbench(slot_len)?,
        };
        Ok(Lease {
            held: Some(Idle { ordinal, workbench }),
            home: self.clone(),
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Idle<D>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The use of a workbench, which goes back when this is dropped.
#[derive(Debug)]
pub(crate) struct Lease<D: Device> {
    /// This is `None` only while the lease is being dropped.
    held: Option<Idle<D>>,
    home: Workbenches<D>,
}

impl<D: Device> Lease<D> {
    pub(crate) fn workbench(&mut self) -> &mut dyn Workbench<D> {
        let held = self
            .held
            .as_mut()
            .expect("it is there until the lease is dropped");
        held.workbench.as_mut()
    }
}

impl<D: Device> Drop for Lease<D> {
    fn drop(&mut self) {
        // One that cannot be cleared is of no more use, and is dropped.
        if let Some(mut held) = self.held.take()
            && held.workbench.clear().is_ok()
        {
            self.home.idle().push(held);
        }
    }
}

pub(crate) fn no_kernels<T>() -> Result<T> {
    Err(ErrorKind::Misuse("the device has no kernels").into())
}

/// A framework may have taken all of a device's memory. The host then does the work.
pub(crate) fn unless_out_of_memory<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
