//! Uploads that have started, and what the device has found in them.

use std::collections::VecDeque;
use std::sync::Arc;

use varwire_core::Result;

use crate::device::BLOCK;
use crate::unpacker::{Block, Parcel, Receipt};
use crate::{Device, Event};

/// The uploads of one device that are not yet known to have gone well.
#[derive(Clone, Debug)]
pub(crate) struct Underway<D: Device> {
    /// The end of the latest plain copies. A device finishes those in order.
    latest: Option<D::Event>,
    unpackings: VecDeque<Unpacking>,
}

/// One slot that the kernels are emptying.
#[derive(Clone, Debug)]
struct Unpacking {
    receipt: Arc<dyn Receipt>,
    /// One entry for each parcel.
    blocks: Arc<[Option<Block>]>,
}

impl<D: Device> Underway<D> {
    pub(super) fn add_copies(&mut self, end: D::Event) {
        self.latest = Some(end);
    }

    pub(super) fn add_unpacking(&mut self, receipt: Arc<dyn Receipt>, parcels: Vec<Parcel<D>>) {
        let blocks = parcels.into_iter().map(|parcel| parcel.block).collect();
        self.unpackings.push_back(Unpacking { receipt, blocks });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.latest.is_none() && self.unpackings.is_empty()
    }

    /// The end of all the uploads, if they were plain copies.
    pub(crate) fn latest(&self) -> Option<&D::Event> {
        debug_assert!(self.unpackings.is_empty());
        self.latest.as_ref()
    }

    /// Waits until nothing more will be written.
    pub(crate) fn wait(&self) -> Result<()> {
        for unpacking in &self.unpackings {
            unpacking.receipt.is_done(BLOCK)?;
        }
        if let Some(latest) = &self.latest {
            latest.is_done(BLOCK)?;
        }
        Ok(())
    }

    /// Forgets the uploads that have gone well, and fails at the first block that was refused. If
    /// `block` is true, this waits for them all.
    pub(crate) fn check(&mut self, block: bool) -> Result<()> {
        while let Some(unpacking) = self.unpackings.front()
            && unpacking.receipt.is_done(block)?
        {
            unpacking.check()?;
            self.unpackings.pop_front();
        }
        if let Some(latest) = &self.latest
            && latest.is_done(block)?
        {
            self.latest = None;
        }
        Ok(())
    }
}

impl<D: Device> Default for Underway<D> {
    fn default() -> Self {
        Self {
            latest: None,
            unpackings: VecDeque::new(),
        }
    }
}

impl Unpacking {
    fn check(&self) -> Result<()> {
        let Some((index, fault)) = self.receipt.first_fault()? else {
            return Ok(());
        };
        let block = self.blocks[index]
            .as_ref()
            .expect("only a block is checked");
        Err(block.claim.error(fault).in_variable(&block.variable))
    }
}
