//! Scratch memory, kept for each thread so that no chunk pays for fresh pages.

use std::cell::Cell;

use crate::Isa;
use crate::symbols::{Block, Scratch};

pub(crate) struct Workspace {
    pub(crate) isa: Isa,
    pub(crate) symbols: Scratch,
    /// One for each field of a block's elements.
    pub(crate) fields: Vec<Block>,
    spare: Vec<Vec<u8>>,
}

impl Workspace {
    pub(crate) fn with<T>(isa: Isa, work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static KEPT: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });
        let fresh = || Self { isa, symbols: Scratch::new(), fields: Vec::new(), spare: Vec::new() };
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
        bytes.resize(bytes.len().max(len), 0);
        let result = work(self, &mut bytes[..len]);
        self.spare.push(bytes);
        result
    }
}
