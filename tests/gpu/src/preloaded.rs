//! A source that costs the host nothing, so that a timed decoding starts with its bytes in the slots.
//!
//! A real reader has the operating system or a network card write into each slot. Here the pool has
//! room for the whole message, and each round takes its slots in the same order. So after the first
//! round a long read finds its bytes in place, and skips the copy. The checksums vouch for that.

use std::collections::HashMap;
use std::io::{self, Read};

use varwire::io::Reader;
use varwire::staging::{Cuda, Options, Staging, Values};
use varwire::{Bytes, Decoder, Result};

pub(crate) struct Preloaded {
    staging: Staging<Cuda>,
    bytes: Bytes,
    /// The addresses of all slots, in order.
    slots: Vec<usize>,
    slot_len: usize,
    /// By the address in a slot, the range of `bytes` that was last read to there.
    in_place: HashMap<usize, (usize, usize)>,
    position: usize,
    /// How many bytes the latest round has copied.
    pub(crate) copied_len: usize,
}

impl Preloaded {
    pub(crate) fn new(device: &Cuda, bytes: Bytes) -> Result<Self> {
        let slot_len = Options::default().slot_len;
        // A slot is not filled to its end if the next chunk does not fit.
        let slot_count = bytes.len() / slot_len * 9 / 8 + 4;
        let options = Options::default().with_slot_count(slot_count);
        let staging = Staging::with_options(vec![device.clone()], options)?;

        let mut slots = Vec::new();
        for _ in 0..slot_count {
            slots.push(next_slot(&staging)?);
        }
        slots.sort_unstable();
        Ok(Self {
            staging,
            bytes,
            slots,
            slot_len,
            in_place: HashMap::new(),
            position: 0,
            copied_len: 0,
        })
    }

    /// Puts the slots in the order of their addresses, and the source at its start.
    pub(crate) fn rewind(&mut self) -> Result<()> {
        let mut held = Vec::new();
        for _ in &self.slots {
            held.push(self.staging.pool().take(Options::default().timeout)?);
        }
        held.sort_by_key(|slot| slot.as_ref().as_ptr());
        // They go back to the pool from first to last.
        drop(held);
        self.position = 0;
        self.copied_len = 0;
        Ok(())
    }

    /// Decodes the message, whose only variable `w` overwrites `target`.
    pub(crate) fn decode(&mut self, decoder: impl Decoder, target: &Values<Cuda>) -> Result<()> {
        let mut collector = self.staging.collector(0)?;
        collector.lend("w", target.clone())?;
        let received = collector.read_message(&mut Reader::new(self, decoder))?;
        assert!(received.is_some());
        Ok(())
    }

    fn is_in_a_slot(&self, address: usize) -> bool {
        let count_before = self.slots.partition_point(|&start| start <= address);
        count_before > 0 && address < self.slots[count_before - 1] + self.slot_len
    }
}

impl Read for Preloaded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.bytes.len() - self.position);
        let range = (self.position, len);
        let address = out.as_ptr().addr();
        let is_in_place =
            self.is_in_a_slot(address) && self.in_place.insert(address, range) == Some(range);
        if !is_in_place {
            out[..len].copy_from_slice(&self.bytes[self.position..][..len]);
            self.copied_len += len;
        }
        self.position += len;
        Ok(len)
    }
}

/// The address of the slot at the front of the pool, which then goes to the back.
fn next_slot(staging: &Staging<Cuda>) -> Result<usize> {
    let slot = staging.pool().take(Options::default().timeout)?;
    Ok(slot.as_ref().as_ptr().addr())
}
