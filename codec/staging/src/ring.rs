//! Broadcasts through a library that links several devices, as NCCL does.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use varwire_core::Result;

use crate::values::Repr;
use crate::{Device, Place, Span, Staging, Values};

/// Some devices that are linked for broadcasts. Each has a *rank*, which is its index among them.
pub trait Ring<D: Device>: Debug + Send {
    /// Starts to fill the span of each rank from that of `root`. Returns the end of that for each
    /// other rank, in order. After an error the ring is of no more use.
    fn broadcast(&mut self, spans: &[Span<D>], root: usize) -> Result<Vec<D::Event>>;
}

/// The rings so far, by the ordinals of their devices. Making one takes seconds. A clone shares them.
#[derive(Clone, Debug)]
pub(crate) struct Rings<D: Device>(Arc<Mutex<HashMap<Vec<u32>, MaybeRing<D>>>>);

/// It is `None` if the devices cannot be linked.
type MaybeRing<D> = Option<Box<dyn Ring<D>>>;

impl<D: Device> Rings<D> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }
}

impl<D: Device> Staging<D> {
    /// Starts to copy `source` to each other device among `places`, and returns the copies. It
    /// returns none if there is no ring for that.
    pub(crate) fn copy_by_ring(
        &self,
        source: &Values<D>,
        places: &[Place],
    ) -> Result<Vec<Values<D>>> {
        let (Some(rings), Repr::Device { ordinal, span }) = (&self.rings, &source.0) else {
            return Ok(Vec::new());
        };
        let mut ordinals = vec![*ordinal];
        for place in places {
            if let Place::Device(ordinal) = place {
                ordinals.push(*ordinal);
            }
        }
        ordinals.sort_unstable();
        ordinals.dedup();
        if ordinals.len() == 1 || span.len == 0 {
            return Ok(Vec::new());
        }
        let root = ordinals.partition_point(|other| other < ordinal);
        let devices = ordinals
            .iter()
            .map(|&ordinal| self.device(ordinal).cloned());
        let devices = devices.collect::<Result<Vec<D>>>()?;

        // The lock also keeps broadcasts in one order on all devices, without which they can hang.
        let mut rings = rings.0.lock().unwrap_or_else(PoisonError::into_inner);
        let ring = match rings.entry(ordinals.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(D::new_ring(&devices)?),
        };
        let Some(ring) = ring else {
            return Ok(Vec::new());
        };

        let mut spans = Vec::new();
        for (rank, device) in devices.iter().enumerate() {
            if rank == root {
                spans.push(span.clone());
            } else {
                spans.push(self.allocate(device, span.len)?);
            }
        }
        let ends = ring
            .broadcast(&spans, root)
            .inspect_err(|_| drop(rings.remove(&ordinals)))?;

        ordinals.remove(root);
        spans.remove(root);
        let mut copies = Vec::new();
        for ((ordinal, mut span), end) in ordinals.into_iter().zip(spans).zip(ends) {
            span.ready = Some(end);
            copies.push(Values(Repr::Device { ordinal, span }));
        }
        Ok(copies)
    }
}
