//! Scratch memory for the codecs. Each thread keeps its own from one chunk to the next, since fresh
//! pages would cost more than the codecs do.

use std::cell::Cell;

use varwire_core::Result;
use varwire_core::memory::check_headroom;

use crate::isa::Isa;
use crate::level::Block;
use crate::symbols::Scratch;

/// What a codec needs besides its input and output.
pub(crate) struct Workspace {
    /// The instructions to use.
    pub(crate) isa: Isa,
    /// The memory in which a symbol stream is encoded or decoded.
    pub(crate) scratch: Scratch,
    /// Memory for the symbols of the streams that a codec works on at one time.
    pub(crate) blocks: Vec<Block>,
    /// The buffers of [`with_scratch`](Self::with_scratch) that are not on loan.
    spare_buffers: Vec<Vec<u8>>,
}

thread_local! {
    /// This thread's workspace, while it is not in use.
    static KEPT: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
    /// How much this thread's workspace is known to be able to lend.
    static CHECKED_LEN: Cell<usize> = const { Cell::new(0) };
}

/// An upper bound on the size of a workspace's `scratch` and `blocks`.
const BLOCKS_LEN: usize = 200 << 10;

impl Workspace {
    fn new(isa: Isa) -> Self {
        Self {
            isa,
            scratch: Scratch::new(),
            blocks: Vec::new(),
            spare_buffers: Vec::new(),
        }
    }

    /// Runs `work` with this thread's workspace, which is made on first use.
    pub(crate) fn with<T>(isa: Isa, work: impl FnOnce(&mut Self) -> T) -> T {
        // `try_with` fails on a thread that is ending. There, a workspace lasts for one call.
        let mut workspace = match KEPT.try_with(Cell::take) {
            Ok(Some(kept)) => kept,
            Ok(None) | Err(_) => Box::new(Self::new(isa)),
        };
        workspace.isa = isa;

        let result = work(&mut workspace);
        let _ = KEPT.try_with(|kept| kept.set(Some(workspace)));
        result
    }

    /// Lends `work` a buffer of `len` bytes, whose contents are unspecified. It gets the workspace
    /// too, so that it can borrow further buffers.
    pub(crate) fn with_scratch<T>(
        &mut self,
        len: usize,
        work: impl FnOnce(&mut Self, &mut [u8]) -> T,
    ) -> T {
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        if buffer.len() < len {
            // `resize` alone could double the capacity, and take more than was checked for.
            buffer.reserve_exact(len - buffer.len());
            buffer.resize(len, 0);
        }

        let result = work(self, &mut buffer[..len]);
        self.spare_buffers.push(buffer);
        result
    }
}

/// Checks that this thread's workspace can grow to compress chunks of `chunk_len` bytes.
///
/// # Errors
/// Fails if that much memory cannot be had.
pub fn check_workspace(chunk_len: usize) -> Result<()> {
    // A trial of a codec borrows a buffer for its output. Within it there are up to three more
    // loans, of one or two chunks each.
    check_growth(6 * chunk_len)
}

/// Checks that this thread's workspace can grow to decode a chunk of `chunk_len` bytes.
pub(crate) fn check_decoding_workspace(chunk_len: usize) -> Result<()> {
    // The sparse codec borrows up to two chunks, and the codec within it one.
    check_growth(3 * chunk_len)
}

/// Fails unless this thread's workspace can lend `len` bytes in all. Checking beforehand turns a
/// lack of memory into an error, where a failed allocation would end the process.
fn check_growth(len: usize) -> Result<()> {
    if len > CHECKED_LEN.get() {
        check_headroom((len + BLOCKS_LEN) as u64)?;
        CHECKED_LEN.set(len);
    }
    Ok(())
}

/// Frees this thread's workspace, which takes up to six times the longest chunk that it has seen.
pub fn free_workspace() {
    CHECKED_LEN.set(0);
    // A thread that is ending has freed it already.
    let _ = KEPT.try_with(Cell::take);
}
