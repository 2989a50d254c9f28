//! Checks that some shards make up a global tensor, and sorts them by the part that they hold.
//!
//! Several ranks can hold the same elements, as replicas or as the terms of a partial sum. The
//! distinct parts of the tensor are its *cells*.

use varwire_core::memory::{try_reserve, try_with_capacity};
use varwire_core::{Description, Error, ErrorKind, Result, Sharding};

use crate::axes::Axes;
use crate::checks::dist_of;
use crate::partial::Partials;
use crate::selection::Selection;

/// The cells of a global tensor, and which shards hold them.
#[derive(Clone, Debug)]
pub(crate) struct Cells {
    pub(crate) global: Description,
    pub(crate) partials: Partials,
    /// Those that have elements, in the order of the mesh.
    pub(crate) list: Vec<Cell>,
}

/// One distinct part of the global tensor.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub(crate) selection: Selection,
    /// In the order in which they are reduced. Without a partial placement there is just one.
    pub(crate) terms: Vec<Term>,
}

/// The shards that were given of one set of replicas, in the order of the mesh.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(crate) first: Holder,
    pub(crate) others: Vec<Holder>,
}

/// A shard that was given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holder {
    /// Its place in the caller's list.
    pub(crate) index: usize,
    rank: u64,
}

/// Which shards must be given.
#[derive(Clone, Copy)]
pub(crate) enum Required {
    EveryRank,
    /// One of each set of replicas, unless they have no elements.
    OneReplica,
}

impl Cells {
    /// Fails unless the shards are of one tensor, no rank is there twice, and none that is required
    /// is missing.
    pub(crate) fn new(shards: &[&Description], required: Required) -> Result<Self> {
        let roster = Roster::new(shards)?;
        let missing_ranks = roster.missing_ranks(required)?;
        if !missing_ranks.is_empty() {
            return Err(ErrorKind::MissingRanks(missing_ranks).into());
        }
        let partials = Partials::new(roster.sharding, roster.global.dtype())?;

        let mut list = Vec::new();
        for position in roster.positions() {
            // The first replica of the first term stands for its cell.
            if roster.replicas.index(position) > 0 || roster.terms.index(position) > 0 {
                continue;
            }
            // By now, only a cell without elements can lack a term.
            let Some(terms) = roster.terms_at(position) else {
                continue;
            };
            let selection = Selection::of_shard(shards[terms[0].first.index])?;
            if selection.byte_len() > 0 {
                try_reserve(&mut list, 1)?;
                list.push(Cell { selection, terms });
            }
        }
        Ok(Self {
            global: roster.global,
            partials,
            list,
        })
    }
}

impl Term {
    /// The error for one of the [`others`](Self::others) whose values are not those of the first.
    pub(crate) fn differs_in(&self, other: Holder) -> Error {
        let ranks = [self.first.rank, other.rank];
        ErrorKind::ReplicasDiffer { ranks }.into()
    }
}

/// Which shard was given for each position in the mesh.
struct Roster<'a> {
    global: Description,
    sharding: &'a Sharding,
    replicas: Axes,
    terms: Axes,
    slots: Vec<Option<Holder>>,
}

impl<'a> Roster<'a> {
    fn new(shards: &[&'a Description]) -> Result<Self> {
        let Some(&first) = shards.first() else {
            return Err(ErrorKind::Misuse("there are no shards to assemble").into());
        };
        let sharding = dist_of(first)?.sharding();
        let rank_count = sharding.mesh().process_ids().len();

        let mut slots = try_with_capacity(rank_count)?;
        slots.resize(rank_count, None);
        for (index, shard) in shards.iter().enumerate() {
            check_same_tensor(first, shard)?;
            let dist = dist_of(shard)?;
            let rank = dist.rank();
            let slot = &mut slots[dist.position() as usize];
            if slot.is_some() {
                return Err(ErrorKind::UnexpectedRank(rank).into());
            }
            *slot = Some(Holder { index, rank });
        }
        Ok(Self {
            global: first.global(),
            sharding,
            replicas: Axes::replicas(sharding),
            terms: Axes::terms(sharding),
            slots,
        })
    }

    fn positions(&self) -> impl Iterator<Item = u64> {
        0..self.slots.len() as u64
    }

    /// The ranks that are required and absent. The first of a set of replicas stands for the set.
    fn missing_ranks(&self, required: Required) -> Result<Vec<u64>> {
        let mut missing_ranks = Vec::new();
        for (position, &rank) in (0..).zip(self.sharding.mesh().process_ids()) {
            let is_missing = match required {
                Required::EveryRank => self.slots[position as usize].is_none(),
                Required::OneReplica => {
                    self.replicas.index(position) == 0
                        && self.term_at(position).is_none()
                        && self.global.piece(self.sharding, rank)?.byte_len() > 0
                }
            };
            if is_missing {
                missing_ranks.push(rank);
            }
        }
        Ok(missing_ranks)
    }

    /// The terms of the cell whose first rank is at `position`, if each was given.
    fn terms_at(&self, position: u64) -> Option<Vec<Term>> {
        let mut terms = Vec::new();
        for term in 0..self.terms.count() {
            terms.push(self.term_at(position + self.terms.offset(term))?);
        }
        Some(terms)
    }

    /// The set of replicas whose first rank is at `position`, if any of them was given.
    fn term_at(&self, position: u64) -> Option<Term> {
        let mut given = (0..self.replicas.count())
            .map(|replica| position + self.replicas.offset(replica))
            .filter_map(|position| self.slots[position as usize]);
        Some(Term {
            first: given.next()?,
            others: given.collect(),
        })
    }
}

/// Fails unless two shards describe the same global tensor and the same sharding.
fn check_same_tensor(first: &Description, other: &Description) -> Result<()> {
    let first_dist = dist_of(first)?;
    let other_dist = dist_of(other)?;
    let first_sharding = first_dist.sharding();
    let other_sharding = other_dist.sharding();

    let what = if first.dtype() != other.dtype() {
        "dtype"
    } else if first_dist.global_shape() != other_dist.global_shape() {
        "global shape"
    } else if first.layout() != other.layout() {
        "layout"
    } else if first_sharding.mesh() != other_sharding.mesh() {
        "mesh"
    } else if first_sharding.placements() != other_sharding.placements() {
        "placements"
    } else if first_sharding.split_rule() != other_sharding.split_rule() {
        "split rule"
    } else {
        return Ok(());
    };
    let ranks = [first_dist.rank(), other_dist.rank()];
    Err(ErrorKind::DifferentTensors { ranks, what }.into())
}
