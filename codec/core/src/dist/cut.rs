//! The arithmetic of one sharded dim: which indices a rank holds, and which ranks hold an index.
//!
//! An axis of the mesh cuts a list of indices into runs, and deals them out to its ranks in turn.
//! With 10 indices, 2 ranks and a split factor of 2, the runs are 3 long:
//!
//! ```text
//! index       0 1 2   3 4 5   6 7 8   9
//! coordinate    0       1       0     1
//! ```
//!
//! An axis that keeps blocks whole deals out the blocks in that way, in a single round.
//!
//! If a second axis shards the same dim, it cuts the list that the first left to each rank. Nothing
//! here takes time in proportion to a dim or a mesh, since a peer chooses their sizes.

use std::ops::Range;

use smallvec::SmallVec;

use super::{PlacementFields, Sharding, SplitRule};

/// How one dim is sharded: the axes that cut it, in turn.
#[derive(Clone, Debug)]
pub struct Split {
    index_count: u64,
    rule: SplitRule,
    axes: SmallVec<[Axis; 2]>,
}

/// An axis of the mesh that cuts the dim.
#[derive(Clone, Copy, Debug)]
struct Axis {
    /// Its turn among those axes.
    order: u64,
    /// The number of ranks along it.
    size: u64,
    /// What a step along it adds to a position in the mesh.
    stride: u64,
    split_factor: u64,
    /// It cuts only between blocks of this many indices. If this is above 1, the split factor is 1.
    block_size: u64,
}

/// The indices of one dim that a rank holds.
#[derive(Clone, Debug)]
pub struct Holding {
    index_count: u64,
    /// What each axis left to the rank, the outermost first.
    cuts: SmallVec<[Cut; 2]>,
}

/// The part of a list of indices that one coordinate of an axis gets: runs at regular intervals.
#[derive(Clone, Copy, Debug)]
struct Cut {
    /// Where in the list the first run begins.
    start: u64,
    /// The number of indices in a run. The end of the list can cut the last one short.
    run: u64,
    /// The distance from the start of a run to the start of the next.
    period: u64,
    /// The number of indices in all the runs.
    index_count: u64,
}

/// Which ranks hold an index. They have the same coordinates along the axes that cut its dim.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// What those coordinates add to the ranks' positions in the mesh.
    pub offset: u64,
    /// Those coordinates as the digits of one number, in the order of the cuts.
    pub cell: u64,
    /// The index within the ranks' shard.
    pub local: u64,
    /// How many indices from this one on they hold without a gap.
    pub run: u64,
}

impl Split {
    /// The split of the dim `dim`, which has `index_count` indices.
    pub fn new(sharding: &Sharding, dim: usize, index_count: u64) -> Self {
        let mut axes = SmallVec::<[Axis; 2]>::new();
        let mut stride = 1;
        let sizes = sharding.mesh().shape();
        // The mesh is row-major, so strides grow from its last axis to its first.
        for (&size, &placement) in sizes.iter().zip(sharding.placements()).rev() {
            // An axis of one rank cuts nothing. Leaving it out means that runs are never adjacent.
            if size > 1
                && placement
                    .dim()
                    .is_some_and(|cut_dim| cut_dim as usize == dim)
            {
                let fields = PlacementFields::of(placement);
                axes.push(Axis {
                    order: fields.order,
                    size,
                    stride,
                    split_factor: fields.split_factor,
                    block_size: fields.block_size,
                });
            }
            stride *= size;
        }
        axes.sort_unstable_by_key(|axis| axis.order);
        Self {
            index_count,
            rule: sharding.split_rule(),
            axes,
        }
    }

    /// What the rank at this position in the mesh holds.
    pub fn holding(&self, position: u64) -> Holding {
        let mut index_count = self.index_count;
        let mut cuts = SmallVec::new();
        for axis in &self.axes {
            let coordinate = position / axis.stride % axis.size;
            let cut = self.cut(axis, index_count, coordinate);
            index_count = cut.index_count;
            cuts.push(cut);
        }
        Holding { index_count, cuts }
    }

    /// Which ranks hold `index`, which must exist.
    pub fn owner(&self, index: u64) -> Owner {
        debug_assert!(index < self.index_count);
        let mut index_count = self.index_count;
        let mut owner = Owner {
            offset: 0,
            cell: 0,
            local: index,
            run: index_count - index,
        };
        // Follow the index through each cut, into the shorter list that this leaves.
        for axis in &self.axes {
            let coordinate = self.coordinate_of(axis, index_count, owner.local);
            let cut = self.cut(axis, index_count, coordinate);
            let runs_before = (owner.local - cut.start) / cut.period;
            let within_run = (owner.local - cut.start) % cut.period;

            owner.offset += coordinate * axis.stride;
            owner.cell = owner.cell * axis.size + coordinate;
            owner.local = runs_before * cut.run + within_run;
            owner.run = owner.run.min(cut.run - within_run);
            index_count = cut.index_count;
        }
        owner
    }

    /// A split factor always cuts by the ceil rule.
    fn is_balanced(&self, axis: &Axis) -> bool {
        self.rule == SplitRule::Balanced && axis.split_factor == 1
    }

    /// The coordinate along `axis` that gets `index`, of a list of `index_count`.
    fn coordinate_of(&self, axis: &Axis, index_count: u64, index: u64) -> u64 {
        let block = index / axis.block_size;
        let block_count = index_count.div_ceil(axis.block_size);
        if !self.is_balanced(axis) {
            return block / axis.ceil_run(block_count) % axis.size;
        }
        let short_run = block_count / axis.size;
        let long_run = short_run + 1;
        let long_run_count = block_count % axis.size;
        let long_runs_end = long_run_count * long_run;
        if block < long_runs_end {
            block / long_run
        } else {
            long_run_count + (block - long_runs_end) / short_run
        }
    }

    /// What `coordinate` along `axis` gets of a list of `index_count`.
    fn cut(&self, axis: &Axis, index_count: u64, coordinate: u64) -> Cut {
        if axis.block_size == 1 {
            return self.deal(axis, index_count, coordinate);
        }
        let blocks = self.deal(axis, index_count.div_ceil(axis.block_size), coordinate);
        let index_of = |block: u64| block.saturating_mul(axis.block_size).min(index_count);
        let start = index_of(blocks.start);
        let run = index_of(blocks.start + blocks.index_count) - start;
        Cut {
            start,
            run,
            period: index_count,
            index_count: run,
        }
    }

    /// Like [`cut`](Self::cut), for a list that can be cut anywhere.
    fn deal(&self, axis: &Axis, index_count: u64, coordinate: u64) -> Cut {
        if self.is_balanced(axis) {
            // Each rank gets one run. The first few are one index longer, to use up the remainder.
            let short_run = index_count / axis.size;
            let long_run_count = index_count % axis.size;
            let run = short_run + u64::from(coordinate < long_run_count);
            return Cut {
                start: coordinate * short_run + coordinate.min(long_run_count),
                run,
                period: index_count,
                index_count: run,
            };
        }
        let run = axis.ceil_run(index_count);
        let start = coordinate * run;
        let period = axis.size * run;
        let whole_round_count = index_count / period;
        let last_run = (index_count % period).saturating_sub(start).min(run);
        Cut {
            start,
            run,
            period,
            index_count: whole_round_count * run + last_run,
        }
    }
}

impl Axis {
    /// The length of a run under the ceil rule. It is never 0, since it is used as a divisor.
    fn ceil_run(&self, index_count: u64) -> u64 {
        let run_count = self.size.saturating_mul(self.split_factor);
        index_count.div_ceil(run_count).max(1)
    }
}

impl Holding {
    /// How many indices are held.
    pub fn count(&self) -> u64 {
        self.index_count
    }

    /// The global indices of the run that starts at the local index `local`, which must exist.
    pub fn run_at(&self, local: u64) -> Range<u64> {
        debug_assert!(local < self.index_count);
        let mut index = local;
        let mut run = self.index_count - local;
        // Undo the cuts, the innermost first. A run ends wherever any of them has a gap.
        for cut in self.cuts.iter().rev() {
            let runs_before = index / cut.run;
            let within_run = index % cut.run;
            index = cut.start + runs_before * cut.period + within_run;
            run = run.min(cut.run - within_run);
        }
        index..index + run
    }

    /// The global indices, in runs.
    pub fn ranges(self) -> impl Iterator<Item = Range<u64>> + Clone {
        let mut local = 0;
        std::iter::from_fn(move || {
            if local == self.index_count {
                return None;
            }
            let run = self.run_at(local);
            local += run.end - run.start;
            Some(run)
        })
    }
}
