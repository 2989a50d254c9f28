//! Pinned host memory that the CPU cannot touch while a GPU may be copying it.

use std::sync::Arc;

use varwire_core::Result;

use super::block::Block;
use super::context::Context;
use super::flight::Flight;
use crate::Event;

/// Pinned memory, which reads as empty while a copy may be using it.
#[derive(Debug)]
pub struct Pinned {
    /// A copy holds a clone, so the memory outlives this value if need be.
    block: Arc<Block>,
    /// The last copy, until it is known to have finished.
    flight: Option<Flight>,
}

impl Pinned {
    pub(super) fn allocate(context: &Arc<Context>, len: usize) -> Result<Self> {
        Ok(Self {
            block: Arc::new(Block::zeroed(context, len)?),
            flight: None,
        })
    }

    pub(super) fn block(&self) -> &Arc<Block> {
        &self.block
    }

    /// Puts the bytes out of reach until `flight` has finished.
    pub(super) fn occupy(&mut self, flight: &Flight) {
        self.flight = Some(flight.clone());
    }
}

impl crate::Pinned for Pinned {
    fn is_idle(&mut self, block: bool) -> Result<bool> {
        if let Some(flight) = &self.flight
            && flight.is_done(block)?
        {
            self.flight = None;
        }
        Ok(self.flight.is_none())
    }
}

impl AsRef<[u8]> for Pinned {
    fn as_ref(&self) -> &[u8] {
        if self.flight.is_some() {
            return &[];
        }
        // SAFETY: the bytes are initialised, no copy is in flight, and starting one takes
        // `&mut self`.
        unsafe { std::slice::from_raw_parts(self.block.start(), self.block.len()) }
    }
}

impl AsMut<[u8]> for Pinned {
    fn as_mut(&mut self) -> &mut [u8] {
        if self.flight.is_some() {
            return &mut [];
        }
        // SAFETY: as in `as_ref`, and `self` is the only way to the bytes.
        unsafe { std::slice::from_raw_parts_mut(self.block.start(), self.block.len()) }
    }
}
