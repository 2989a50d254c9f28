//! Host memory as a device.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use varwire_core::{Buffer, Result};

use crate::{Device, Event, Pinned, Span};

/// A [`Device`] in host memory, whose copies finish at once. Code that is written for a GPU runs on
/// it where there is none.
#[derive(Clone, Copy, Debug)]
pub struct Host(u32);

impl Host {
    /// A device with this ordinal.
    pub fn new(ordinal: u32) -> Self {
        Self(ordinal)
    }
}

/// A buffer that is never shared, so writing it never moves it.
#[derive(Debug)]
pub struct Block(Buffer);

#[derive(Clone, Debug)]
pub struct Done;

impl Device for Host {
    type Memory = Mutex<Block>;
    type Pinned = Block;
    type Event = Done;

    fn ordinal(&self) -> u32 {
        self.0
    }

    fn allocate(&self, len: u64) -> Result<Self::Memory> {
        Ok(Mutex::new(Block(Buffer::zeroed(len)?)))
    }

    fn allocate_pinned(&self, len: usize) -> Result<Block> {
        Buffer::zeroed(len as u64).map(Block)
    }

    fn address(memory: &Self::Memory) -> u64 {
        lock(memory).0.as_ptr().addr() as u64
    }

    fn upload(&self, from: &mut Block, to: &[(usize, Span<Self>)]) -> Result<Done> {
        for (at, span) in to {
            lock(&span.memory).as_mut()[range(span)]
                .copy_from_slice(&from.0[*at..][..span.len as usize]);
        }
        Ok(Done)
    }

    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Block) -> Result<()> {
        for (at, span) in from {
            to.as_mut()[*at..][..span.len as usize]
                .copy_from_slice(&lock(&span.memory).0[range(span)]);
        }
        Ok(())
    }

    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Done> {
        // By way of a small block, since holding two locks could deadlock.
        const STEP_LEN: u64 = 64 << 10;
        let mut block = self.allocate_pinned(STEP_LEN as usize)?;
        for [from, to] in pairs {
            for at in (0..from.len).step_by(STEP_LEN as usize) {
                let part = |span: &Span<Self>| [(0, span.slice(at, STEP_LEN.min(from.len - at)))];
                self.download(&part(from), &mut block)?;
                self.upload(&mut block, &part(to))?;
            }
        }
        Ok(Done)
    }
}

fn lock(memory: &Mutex<Block>) -> MutexGuard<'_, Block> {
    memory.lock().unwrap_or_else(PoisonError::into_inner)
}

fn range(span: &Span<Host>) -> Range<usize> {
    span.offset as usize..(span.offset + span.len) as usize
}

impl Event for Done {
    fn is_done(&self, _: bool) -> Result<bool> {
        Ok(true)
    }
}

impl Pinned for Block {
    fn is_idle(&mut self, _: bool) -> Result<bool> {
        Ok(true)
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsMut<[u8]> for Block {
    fn as_mut(&mut self) -> &mut [u8] {
        self.0
            .make_mut()
            .expect("a buffer with one owner is not copied")
    }
}
