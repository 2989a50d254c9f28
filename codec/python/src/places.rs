//! Tells where a piece of a message belongs before the decoder has come to it, so that many pieces
//! can be on their way at once. A *place* is an offset in all the values of a message, end to end.

use std::collections::{HashSet, VecDeque};

use varwire::{Description, Name, Pieces, Result};

use crate::memory::Region;
use crate::targets::Targets;

/// The sender's side: the values that an encoder was given, and may pass on as they are.
#[derive(Default)]
pub struct Sources {
    given: VecDeque<Given>,
    next_place: u64,
}

struct Given {
    address: usize,
    len: usize,
    place: u64,
}

impl Sources {
    /// Notes the next values.
    pub fn add(&mut self, values: &[u8]) {
        let len = values.len();
        if Pieces::shares(len) {
            let address = values.as_ptr().addr();
            self.given.push_back(Given {
                address,
                len,
                place: self.next_place,
            });
        }
        self.next_place += len as u64;
    }

    /// The place of the encoder's next piece, if that is the next of those values.
    pub fn place_of(&mut self, piece: &[u8]) -> Option<u64> {
        let given = self.given.front()?;
        if given.address != piece.as_ptr().addr() || given.len != piece.len() {
            return None;
        }
        self.given.pop_front().map(|given| given.place)
    }
}

/// The receiver's side: the memory of each variable that is written straight to it, by rising place.
pub struct Destinations(Vec<(u64, Region)>);

impl Destinations {
    pub fn new(variables: &[(Name, Description)], targets: &Targets) -> Result<Self> {
        let mut destinations = Vec::new();
        let mut filled = HashSet::new();
        let mut place = 0;
        for (name, description) in variables {
            // Of tied names, the later ones are only compared with the first.
            if filled.insert(targets.owner(name)?)
                && let Some(region) = targets.region_of(name)
            {
                destinations.push((place, region));
            }
            place += description.byte_len();
        }
        Ok(Self(destinations))
    }

    pub fn memory_at(&self, place: u64, len: usize) -> Option<Region> {
        let earlier_count = self.0.partition_point(|(start, _)| *start <= place);
        let (start, region) = self.0[..earlier_count].last()?;
        let offset = usize::try_from(place - start).ok()?;
        let end = offset.checked_add(len)?;
        (end <= region.range().len()).then(|| region.slice(offset..end))
    }
}
