//! Scratch memory, kept for each thread so that no chunk pays for fresh pages.

use std::cell::Cell;

use varwire_core::Result;
use varwire_core::memory::check_headroom;

use crate::Isa;
use crate::symbols::{Block, Scratch};

pub(crate) struct Workspace {
    pub(crate) isa: Isa,
    pub(crate) symbols: Scratch,
    /// One for each field of a block's elements.
    pub(crate) fields: Vec<Block>,
    spare: Vec<Vec<u8>>,
}

thread_local! {
    static KEPT: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
    /// The size that this thread's workspace is known to have memory for.
    static CHECKED_LEN: Cell<usize> = const { Cell::new(0) };
}

/// Fails unless this thread's workspace can grow to compress chunks of `chunk_len` bytes.
pub fn check_workspace(chunk_len: usize) -> Result<()> {
    // A trial's output, and within it up to three loans of one or two chunks.
    check_growth(6 * chunk_len)
}

/// Fails unless this thread's workspace can lend `len` bytes in all.
pub(crate) fn check_growth(len: usize) -> Result<()> {
    if len > CHECKED_LEN.get() {
        const BLOCKS_LEN: usize = 200 << 10;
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

impl Workspace {
    pub(crate) fn with<T>(isa: Isa, work: impl FnOnce(&mut Self) -> T) -> T {
        let fresh = || Self {
            isa,
            symbols: Scratch::new(),
            fields: Vec::new(),
            spare: Vec::new(),
        };
        let kept = KEPT.try_with(Cell::take).ok().flatten();
        let mut workspace = kept.unwrap_or_else(|| Box::new(fresh()));
        workspace.isa = isa;
        let result = work(&mut workspace);
        // A thread that is ending has nowhere to keep it.
        let _ = KEPT.try_with(|kept| kept.set(Some(workspace)));
        result
    }

    /// Lends `len` bytes of unspecified contents.
    pub(crate) fn lend<T>(
        &mut self,
        len: usize,
        work: impl FnOnce(&mut Self, &mut [u8]) -> T,
    ) -> T {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.reserve_exact(len.saturating_sub(bytes.len()));
        bytes.resize(bytes.len().max(len), 0);
        let result = work(self, &mut bytes[..len]);
        self.spare.push(bytes);
        result
    }
}
