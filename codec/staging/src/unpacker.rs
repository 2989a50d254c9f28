//! What staging asks of a device that has kernels, on the way in: to take a whole slot in one copy,
//! and then to check, decode and scatter what is in it.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use varwire_core::{Name, Result};
use varwire_frame::Codec;
use varwire_frame::handover::{Claim, Fault};

use crate::workbench::unless_out_of_memory;
use crate::{Device, Span};

/// So many slots keep any bus busy. With more, a slot waits for the scratch memory of an earlier one.
const MAX_UNPACKER_COUNT: usize = 16;

/// The kernels have the layouts of the `fields` codec below this one, which is that of f64.
const LAYOUT_COUNT: u8 = 6;

/// Some bytes of a slot, and where they go.
#[derive(Debug)]
pub struct Parcel<D: Device> {
    /// Where they start in the slot.
    pub(crate) offset: usize,
    pub(crate) target: Span<D>,
    /// Without this they are values that need no check, and as long as the target.
    pub(crate) block: Option<Block>,
}

/// A block of a frame that the host has neither checked nor decoded.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) claim: Claim,
    pub(crate) variable: Name,
}

/// Whether the kernels can decode a block.
pub(crate) fn can_unpack(claim: &Claim) -> bool {
    if claim.codec_id == Codec::None.id() {
        return claim.stored_len == claim.decoded_len;
    }
    claim.codec_id == Codec::Fields.id() && claim.first_byte < LAYOUT_COUNT
}

/// The scratch memory and the stream with which a device empties one slot at a time.
pub trait Unpacker<D: Device>: Debug + Send {
    /// Whether its last slot is done with.
    fn is_idle(&mut self) -> Result<bool>;

    /// Waits for that, and starts on `slot`. The parcels are in order, and their targets are ready.
    fn start(&mut self, slot: &mut D::Pinned, parcels: &[Parcel<D>]) -> Result<Arc<dyn Receipt>>;
}

/// Tells what has come of one slot, however long ago that was.
pub trait Receipt: Debug + Send + Sync + RefUnwindSafe {
    /// Whether the device has finished. If `block` is true, this waits until it has.
    fn is_done(&self, block: bool) -> Result<bool>;

    /// Waits for the device. Gives the index of the first parcel whose claim was false, if any.
    fn first_fault(&self) -> Result<Option<(usize, Fault)>>;
}

/// The unpackers of all devices. A clone shares them.
#[derive(Clone, Debug)]
pub(crate) struct Unpackers<D: Device> {
    all: Arc<Mutex<Vec<Arc<Entry<D>>>>>,
    slot_len: usize,
}

#[derive(Debug)]
struct Entry<D: Device> {
    ordinal: u32,
    unpacker: Mutex<Box<dyn Unpacker<D>>>,
}

impl<D: Device> Unpackers<D> {
    pub(crate) fn new(slot_len: usize) -> Self {
        Self {
            all: Arc::default(),
            slot_len,
        }
    }

    /// Whether `device` has an unpacker, or can have one now. Once it is true, it stays true.
    pub(crate) fn serve(&self, device: &D) -> Result<bool> {
        if !device.has_kernels() {
            return Ok(false);
        }
        Ok(!self.of(device).is_empty() || self.add(device)?.is_some())
    }

    /// Has an unpacker of `device` start on `slot`. There must be one.
    pub(crate) fn start(
        &self,
        device: &D,
        slot: &mut D::Pinned,
        parcels: &[Parcel<D>],
    ) -> Result<Arc<dyn Receipt>> {
        let entry = self.choose(device)?;
        lock(&entry.unpacker).start(slot, parcels)
    }

    /// The unpacker that has rested longest, or a new one if even that is busy. It goes to the back
    /// of the queue.
    fn choose(&self, device: &D) -> Result<Arc<Entry<D>>> {
        let entries = self.of(device);
        let oldest = entries[0].clone();
        if entries.len() < MAX_UNPACKER_COUNT
            && !lock(&oldest.unpacker).is_idle()?
            && let Some(new) = self.add(device)?
        {
            return Ok(new);
        }
        lock(&self.all).sort_by_key(|entry| Arc::ptr_eq(entry, &oldest));
        Ok(oldest)
    }

    fn of(&self, device: &D) -> Vec<Arc<Entry<D>>> {
        let mut entries = lock(&self.all).clone();
        entries.retain(|entry| entry.ordinal == device.ordinal());
        entries
    }

    /// A new unpacker, unless the device has no memory to spare.
    fn add(&self, device: &D) -> Result<Option<Arc<Entry<D>>>> {
        let Some(unpacker) = unless_out_of_memory(device.new_unpacker(self.slot_len))? else {
            return Ok(None);
        };
        let entry = Arc::new(Entry {
            ordinal: device.ordinal(),
            unpacker: Mutex::new(unpacker),
        });
        lock(&self.all).push(entry.clone());
        Ok(Some(entry))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
