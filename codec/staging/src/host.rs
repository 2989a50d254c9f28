//! Ordinary memory as a device. It is also the smallest example of how to implement [`Device`].

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use varwire_core::{Buffer, Result};

use crate::{Device, Event, Pinned, Span};

/// How many bytes a copy between two allocations moves at a time.
const COPY_STEP_LEN: usize = 64 << 10;

/// A [`Device`] in host memory, whose copies finish at once. Code that is written for a GPU can run
/// on it where there is none.
#[derive(Clone, Copy, Debug)]
pub struct Host(u32);

impl Host {
    /// A device with this ordinal.
    pub fn new(ordinal: u32) -> Self {
        Self(ordinal)
    }
}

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
        Ok(Block(Buffer::zeroed(len as u64)?))
    }

    fn address(memory: &Self::Memory) -> u64 {
        lock(memory).as_ref().as_ptr().addr() as u64
    }

    fn upload(&self, from: &mut Block, to: &[(usize, Span<Self>)]) -> Result<Done> {
        for (offset, span) in to {
            write(span, &from.as_ref()[*offset..][..span.len as usize]);
        }
        Ok(Done)
    }

    fn download(&self, from: &[(usize, Span<Self>)], to: &mut Block) -> Result<()> {
        for (offset, span) in from {
            read(span, &mut to.as_mut()[*offset..][..span.len as usize]);
        }
        Ok(())
    }

    fn copy(&self, pairs: &[[Span<Self>; 2]]) -> Result<Done> {
        // The bytes go by way of a small buffer, since locking both allocations could deadlock.
        let mut buffer = self.allocate_pinned(COPY_STEP_LEN)?;
        for [from, to] in pairs {
            for offset in (0..from.len).step_by(COPY_STEP_LEN) {
                let len = (from.len - offset).min(COPY_STEP_LEN as u64);
                let piece = &mut buffer.as_mut()[..len as usize];
                read(&from.slice(offset, len), piece);
                write(&to.slice(offset, len), piece);
            }
        }
        Ok(Done)
    }
}

fn read(span: &Span<Host>, to: &mut [u8]) {
    to.copy_from_slice(&lock(&span.memory).as_ref()[indices(span)]);
}

fn write(span: &Span<Host>, from: &[u8]) {
    lock(&span.memory).as_mut()[indices(span)].copy_from_slice(from);
}

fn lock(memory: &Mutex<Block>) -> MutexGuard<'_, Block> {
    memory.lock().unwrap_or_else(PoisonError::into_inner)
}

fn indices(span: &Span<Host>) -> Range<usize> {
    let range = span.range();
    range.start as usize..range.end as usize
}

/// The memory of a [`Host`]. Its buffer is never shared, so writing to it never moves it.
#[derive(Debug)]
pub struct Block(Buffer);

impl Pinned for Block {
    fn is_idle(&mut self, _block: bool) -> Result<bool> {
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

/// The event of a [`Host`], whose work has always finished.
#[derive(Clone, Debug)]
pub struct Done;

impl Event for Done {
    fn is_done(&self, _block: bool) -> Result<bool> {
        Ok(true)
    }
}
