//! Tensors on NVIDIA's GPUs. The driver is loaded when the first one is met.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use varwire::Result;
use varwire::staging::{Cuda, Options, Place, Producer, Staging, Values};

pub type OnGpu = Values<Cuda>;

/// An encoding keeps half of the slots in flight, and the package holds two rounds of its pieces.
const SLOT_COUNT: usize = 16;

/// Only the GPUs that hold tensors are opened, since a context takes hundreds of megabytes on each.
static GPUS: Mutex<BTreeMap<u32, Cuda>> = Mutex::new(BTreeMap::new());
static STAGINGS: Mutex<BTreeMap<BTreeSet<u32>, Staging<Cuda>>> = Mutex::new(BTreeMap::new());

/// The `len` bytes at `address`, once the work that is queued on `stream` has finished.
pub fn borrow(
    ordinal: u32,
    address: u64,
    len: u64,
    stream: Option<usize>,
    owner: Py<PyAny>,
) -> Result<OnGpu> {
    let producer = stream.map_or(Producer::Finished, Producer::Stream);
    let gpu = gpu(ordinal)?;
    // SAFETY: the package's adapters vouch that `owner` keeps the memory allocated, and that the stream
    // is one of that GPU's.
    #[allow(unsafe_code)]
    unsafe {
        gpu.borrow(address, len, producer, owner)
    }
}

/// A staging for the GPUs among `places`, if there are any.
pub fn staging_for(places: impl IntoIterator<Item = Place>) -> Result<Option<Staging<Cuda>>> {
    let mut ordinals = BTreeSet::new();
    for place in places {
        if let Place::Device(ordinal) = place {
            ordinals.insert(ordinal);
        }
    }
    if ordinals.is_empty() {
        return Ok(None);
    }

    let mut stagings = STAGINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let staging = match stagings.entry(ordinals) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let gpus = new.key().iter().copied().map(gpu).collect::<Result<_>>()?;
            new.insert(Staging::with_options(
                gpus,
                Options::default().with_slot_count(SLOT_COUNT),
            )?)
        }
    };
    Ok(Some(staging.clone()))
}

fn gpu(ordinal: u32) -> Result<Cuda> {
    let mut gpus = GPUS.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match gpus.entry(ordinal) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(Cuda::new(ordinal)?).clone(),
    })
}
