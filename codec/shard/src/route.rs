//! Works out who sends what to whom, from either end, without a look at any uninvolved rank.
//!
//! A *cell* is one distinct part of a sharded tensor. It goes by the position in the mesh of the
//! first rank that holds it.

use varwire_core::support::{Split, check_sharded_dims, try_reserve};
use varwire_core::{Description, Result, Sharding};

use crate::Transfer;
use crate::axes::Axes;
use crate::reduce::Reducer;
use crate::region::{Region, Run, Runs};

/// A tensor under one sharding.
pub(crate) struct Grid<'a> {
    sharding: &'a Sharding,
    splits: Vec<Split>,
    replicas: Axes,
    pub(crate) terms: Axes,
    pub(crate) reducer: Reducer,
}

/// What one cell shares, along one dim, with a cell of the other sharding.
struct Overlap {
    /// What this dim adds to the other cell's position.
    offset: u64,
    runs: Runs,
}

impl<'a> Grid<'a> {
    pub(crate) fn new(tensor: &Description, sharding: &'a Sharding) -> Result<Self> {
        check_sharded_dims(sharding, tensor.shape().len())?;
        let splits = tensor
            .shape()
            .iter()
            .enumerate()
            .map(|(dim, &len)| Split::new(sharding, dim, len))
            .collect();
        let reducer = Reducer::new(sharding, tensor.dtype())?;
        Ok(Self {
            sharding,
            splits,
            replicas: Axes::replicas(sharding),
            terms: Axes::terms(sharding),
            reducer,
        })
    }

    fn rank(&self, position: u64) -> u64 {
        self.sharding.mesh().process_ids()[position as usize]
    }

    /// Calls `visit` with each cell of `other` that shares elements with the one at `position` here,
    /// and those elements. `run` makes a run of its starts here and there, and its length.
    fn overlaps(
        &self,
        position: u64,
        other: &Self,
        run: fn(u64, u64, u64) -> Run,
        mut visit: impl FnMut(u64, &Region) -> Result<()>,
    ) -> Result<()> {
        let dims = self
            .splits
            .iter()
            .zip(&other.splits)
            .map(|(own, other)| overlaps_along(own, position, other, run));
        let (dims, mut region) = (dims.collect::<Result<Vec<_>>>()?, Region::default());
        for mut index in 0..dims.iter().map(Vec::len).product() {
            region.0.clear();
            let cell = dims.iter().fold(0, |cell, dim| {
                let Overlap { offset, runs } = &dim[index % dim.len()];
                index /= dim.len();
                region.0.push(runs.clone());
                cell + offset
            });
            visit(cell, &region)?;
        }
        Ok(())
    }
}

fn overlaps_along(
    own: &Split,
    position: u64,
    other: &Split,
    run: fn(u64, u64, u64) -> Run,
) -> Result<Vec<Overlap>> {
    let (mut found, mut local) = (Vec::new(), 0);
    for mut range in own.holding(position).ranges() {
        while !range.is_empty() {
            let owner = other.owner(range.start);
            let len = owner.run.min(range.end - range.start);
            try_reserve(&mut found, 1)?;
            found.push((owner.offset, run(local, owner.local, len)));
            (local, range.start) = (local + len, range.start + len);
        }
    }
    found.sort_by_key(|&(offset, _)| offset);
    let overlap = |group: &[(u64, Run)]| {
        let mut runs = Runs::One([group[0].1]);
        group[1..].iter().try_for_each(|&(_, run)| runs.push(run))?;
        Ok(Overlap { offset: group[0].0, runs })
    };
    found.chunk_by(|a, b| a.0 == b.0).map(overlap).collect()
}

pub(crate) struct Route<'a> {
    from: Grid<'a>,
    to: Grid<'a>,
    /// What the replicas, and the terms that get the values, add to the position of a target cell.
    copies: Vec<u64>,
}

impl<'a> Route<'a> {
    pub(crate) fn new(from: Grid<'a>, to: Grid<'a>) -> Self {
        let terms = (0..to.terms.count()).filter(|&term| to.reducer.filler(term).is_none());
        let replicas = |term| {
            (0..to.replicas.count())
                .map(|replica| to.replicas.offset(replica))
                .map(move |offset| offset + term)
        };
        let mut copies: Vec<_> =
            terms.map(|term| to.terms.offset(term)).flat_map(replicas).collect();
        copies.sort_unstable();
        Self { from, to, copies }
    }

    /// What the source at `position` sends to other ranks.
    pub(crate) fn sends(&self, position: u64) -> Result<Vec<Transfer>> {
        let (source, first, mut sends) =
            (self.from.rank(position), self.from.replicas.first(position), Vec::new());
        self.from.overlaps(
            position,
            &self.to,
            |from, to, len| Run { from, to, len },
            |cell, region| {
                for (copy, offset) in (0..).zip(&self.copies) {
                    let target = self.to.rank(cell + offset);
                    if target != source && self.sender(first, cell + offset, copy) == position {
                        try_reserve(&mut sends, 1)?;
                        sends.push(Transfer {
                            source,
                            target,
                            region: region.clone(),
                            term: 0,
                            part: 0,
                        });
                    }
                }
                Ok(())
            },
        )?;
        Ok(sends)
    }

    /// What the target at `position`, which gets the values, takes from any rank.
    pub(crate) fn receives(&self, position: u64) -> Result<Vec<Transfer>> {
        let offset = position - self.to.terms.first(self.to.replicas.first(position));
        let (target, copy) =
            (self.to.rank(position), self.copies.partition_point(|&other| other < offset) as u64);
        let (mut receives, mut part) = (Vec::new(), 0);
        self.to.overlaps(
            position,
            &self.from,
            |to, from, len| Run { from, to, len },
            |cell, region| {
                for term in 0..self.from.terms.count() {
                    let source = self.from.rank(self.sender(
                        cell + self.from.terms.offset(term),
                        position,
                        copy,
                    ));
                    try_reserve(&mut receives, 1)?;
                    receives.push(Transfer {
                        source,
                        target,
                        region: region.clone(),
                        term: term as usize,
                        part,
                    });
                }
                part += 1;
                Ok(())
            },
        )?;
        Ok(receives)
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
        let turn = self.from.splits.iter().zip(&self.to.splits).fold(0, |turn, (own, other)| {
            let held = own.holding(first);
            let [low, high] =
                [0, held.count() - 1].map(|local| other.owner(held.run_at(local).start).cell);
            turn * (low.abs_diff(high) + 1)
                + other.owner(other.holding(target).run_at(0).start).cell
        });
        first + replicas.offset((turn * self.copies.len() as u64 + copy) % replicas.count())
    }
}
