//! Works out who sends what to whom, from either end, without a look at any uninvolved rank.
//!
//! A *cell* is one distinct part of a sharded tensor. It goes by the position in the mesh of the
//! first rank that holds it.

use varwire_core::dist::Split;
use varwire_core::memory::{try_reserve, try_with_capacity};
use varwire_core::{Description, Result, Sharding};

use crate::axes::Axes;
use crate::reduce::Reducer;
use crate::region::Run;

/// A tensor under one sharding.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    sharding: Sharding,
    splits: Vec<Split>,
    replicas: Axes,
    pub(crate) terms: Axes,
    pub(crate) reducer: Reducer,
}

impl Grid {
    pub(crate) fn new(tensor: &Description, sharding: &Sharding) -> Result<Self> {
        sharding.check_dims(tensor.shape().len())?;
        let splits = tensor
            .shape()
            .iter()
            .enumerate()
            .map(|(dim, &len)| Split::new(sharding, dim, len))
            .collect();
        let (reducer, replicas, terms) = (
            Reducer::new(sharding, tensor.dtype())?,
            Axes::replicas(sharding),
            Axes::terms(sharding),
        );
        Ok(Self {
            sharding: sharding.clone(),
            splits,
            replicas,
            terms,
            reducer,
        })
    }

    /// The position of a rank that is in the mesh.
    pub(crate) fn position(&self, rank: u64) -> u64 {
        self.sharding
            .mesh()
            .position(rank)
            .expect("a plan names only ranks of its meshes")
    }

    pub(crate) fn cell(&self, position: u64) -> u64 {
        self.terms.first(self.replicas.first(position))
    }

    fn rank(&self, position: u64) -> u64 {
        self.sharding.mesh().process_ids()[position as usize]
    }

    /// The cells of `other` that share elements with the piece at `position` here.
    fn cells_met(&self, position: u64, other: &Self) -> Result<Vec<u64>> {
        let (mut cells, rank_count) = (vec![0], other.sharding.mesh().process_ids().len());
        for (own, other) in self.splits.iter().zip(&other.splits) {
            let mut offsets = Vec::new();
            for mut range in own.holding(position).ranges() {
                while range.start < range.end {
                    let owner = other.owner(range.start);
                    // A split factor meets the same cells over and over.
                    if offsets.len() > 2 * rank_count {
                        offsets.sort_unstable();
                        offsets.dedup();
                    }
                    try_reserve(&mut offsets, 1)?;
                    offsets.push(owner.offset);
                    range.start += owner.run;
                }
            }
            offsets.sort_unstable();
            offsets.dedup();
            cells = cells
                .iter()
                .flat_map(|cell| offsets.iter().map(move |offset| cell + offset))
                .collect();
        }
        Ok(cells)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) from: Grid,
    to: Grid,
    /// What the replicas, and the terms that get the values, add to the position of a target cell.
    copies: Vec<u64>,
    /// The replica that goes first.
    turn: u64,
}

impl Route {
    pub(crate) fn new(from: Grid, to: Grid, turn: u64) -> Self {
        let terms = (0..to.terms.count()).filter(|&term| to.reducer.filler(term).is_none());
        let replicas = |term| {
            (0..to.replicas.count())
                .map(|replica| to.replicas.offset(replica))
                .map(move |offset| offset + term)
        };
        let mut copies: Vec<_> = terms
            .map(|term| to.terms.offset(term))
            .flat_map(replicas)
            .collect();
        copies.sort_unstable();
        Self {
            turn: turn % from.replicas.count(),
            from,
            to,
            copies,
        }
    }

    /// The other ranks that `source`, whose piece is not empty, sends to.
    pub(crate) fn targets(&self, source: u64) -> Result<Vec<u64>> {
        let position = self.from.position(source);
        let (first, mut targets) = (self.from.replicas.first(position), Vec::new());
        for cell in self.from.cells_met(position, &self.to)? {
            let copies = (0..)
                .zip(&self.copies)
                .filter(|&(copy, offset)| self.sender(first, cell + offset, copy) == position);
            targets.extend(
                copies
                    .map(|(_, offset)| self.to.rank(cell + offset))
                    .filter(|&target| target != source),
            );
        }
        targets.sort_unstable();
        Ok(targets)
    }

    /// The ranks that `target`, which gets some values, takes them from. It can be among them.
    pub(crate) fn sources(&self, target: u64) -> Result<Vec<u64>> {
        let position = self.to.position(target);
        let copy = self
            .copies
            .partition_point(|&offset| offset < position - self.to.cell(position))
            as u64;
        let (cells, terms) = (self.to.cells_met(position, &self.from)?, &self.from.terms);
        let mut sources = try_with_capacity(cells.len() * terms.count() as usize)?;
        for offset in (0..terms.count()).map(|term| terms.offset(term)) {
            sources.extend(
                cells
                    .iter()
                    .map(|cell| self.from.rank(self.sender(cell + offset, position, copy))),
            );
        }
        sources.sort_unstable();
        Ok(sources)
    }

    /// For each dim, the runs that two ranks share, from the source's piece to the target's.
    pub(crate) fn runs(
        &self,
        source: u64,
        target: u64,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = Run> + use<>> + use<'_> {
        let (source, target) = (self.from.position(source), self.to.position(target));
        self.from
            .splits
            .iter()
            .zip(&self.to.splits)
            .map(move |(from, to)| {
                let (held, wanted, mut from, mut to) =
                    (from.holding(source), to.holding(target), 0, 0);
                std::iter::from_fn(move || {
                    while from < held.count() && to < wanted.count() {
                        let (a, b) = (held.run_at(from), wanted.run_at(to));
                        if a.start == b.start {
                            let run = Run {
                                from,
                                to,
                                len: a.end.min(b.end) - a.start,
                            };
                            (from, to) = (from + run.len, to + run.len);
                            return Some(run);
                        }
                        from += b.start.min(a.end).saturating_sub(a.start);
                        to += a.start.min(b.end).saturating_sub(b.start);
                    }
                    None
                })
            })
    }

    /// Which replica of the source at `first` serves the target at `target`, the `copy`-th of its
    /// cell: that target itself if it is one, and otherwise each in turn.
    fn sender(&self, first: u64, target: u64, copy: u64) -> u64 {
        let replicas = &self.from.replicas;
        if replicas.count() == 1 {
            return first;
        }
        if let Some(own) = self.from.sharding.mesh().position(self.to.rank(target))
            && replicas.first(own) == first
        {
            return own;
        }
        // The target cells that a source cell meets are numbered consecutively, or nearly so if there
        // is a split factor.
        let turn = self
            .from
            .splits
            .iter()
            .zip(&self.to.splits)
            .fold(0, |turn, (own, other)| {
                let held = own.holding(first);
                let [low, high] =
                    [0, held.count() - 1].map(|local| other.owner(held.run_at(local).start).cell);
                turn * (low.abs_diff(high) + 1)
                    + other.owner(other.holding(target).run_at(0).start).cell
            });
        first
            + replicas
                .offset((turn * self.copies.len() as u64 + copy + self.turn) % replicas.count())
    }
}
