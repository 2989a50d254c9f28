//! The arithmetic of one sharded dim. Nothing here takes time in proportion to a dim or a mesh.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Placement, Sharding, SplitRule};

/// The axes that cut one dim, in turn.
#[derive(Clone, Debug)]
pub struct Split {
    len: u64,
    rule: SplitRule,
    axes: SmallVec<[Axis; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    order: u32,
    size: u64,
    /// What a step along it adds to a position in the mesh.
    stride: u64,
    split_factor: u64,
}

/// The indices of one dim that a rank holds.
#[derive(Clone, Debug)]
pub struct Holding {
    len: u64,
    cuts: SmallVec<[Cut; 2]>,
}

/// From a list, runs of `run` indices that begin at `start` and every `period` after it.
#[derive(Clone, Copy, Debug)]
struct Cut {
    start: u64,
    run: u64,
    period: u64,
    len: u64,
}

/// Who holds an index.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// What the coordinates of the holders along the axes of this dim add to their positions.
    pub offset: u64,
    /// Those coordinates as one number, in the order of the cuts.
    pub cell: u64,
    /// The index within their piece.
    pub local: u64,
    /// How many indices from this one on they hold in a row.
    pub run: u64,
}

impl Split {
    /// The split of the dim `dim`, which has `len` indices.
    pub fn new(sharding: &Sharding, dim: usize, len: u64) -> Self {
        let (mut axes, mut stride) = (SmallVec::<[Axis; 2]>::new(), 1);
        for (&size, placement) in sharding
            .mesh()
            .shape()
            .iter()
            .zip(sharding.placements())
            .rev()
        {
            // An axis of one rank cuts nothing, so runs are never adjacent.
            if let &Placement::Shard {
                dim: cut,
                order,
                split_factor,
            } = placement
                && cut as usize == dim
                && size > 1
            {
                axes.push(Axis {
                    order,
                    size,
                    stride,
                    split_factor,
                });
            }
            stride *= size;
        }
        axes.sort_unstable_by_key(|axis| axis.order);
        Self {
            len,
            rule: sharding.split_rule(),
            axes,
        }
    }

    /// What the rank at this position in the mesh holds.
    pub fn holding(&self, position: u64) -> Holding {
        let mut holding = Holding {
            len: self.len,
            cuts: SmallVec::new(),
        };
        for axis in &self.axes {
            let cut = self.cut(axis, holding.len, position / axis.stride % axis.size);
            holding.len = cut.len;
            holding.cuts.push(cut);
        }
        holding
    }

    /// Who holds `index`, which must exist.
    pub fn owner(&self, index: u64) -> Owner {
        let (mut len, mut owner) = (
            self.len,
            Owner {
                offset: 0,
                cell: 0,
                local: index,
                run: self.len - index,
            },
        );
        for axis in &self.axes {
            let (share, rest) = (len / axis.size, len % axis.size);
            let coordinate = match owner.local.checked_sub(rest * (share + 1)) {
                _ if !self.is_balanced(axis) => owner.local / run_len(axis, len) % axis.size,
                Some(beyond) => rest + beyond / share,
                None => owner.local / (share + 1),
            };
            let cut = self.cut(axis, len, coordinate);
            let (round, within) = (
                (owner.local - cut.start) / cut.period,
                (owner.local - cut.start) % cut.period,
            );
            len = cut.len;
            owner = Owner {
                offset: owner.offset + coordinate * axis.stride,
                cell: owner.cell * axis.size + coordinate,
                local: round * cut.run + within,
                run: owner.run.min(cut.run - within),
            };
        }
        owner
    }

    fn is_balanced(&self, axis: &Axis) -> bool {
        self.rule == SplitRule::Balanced && axis.split_factor == 1
    }

    fn cut(&self, axis: &Axis, len: u64, coordinate: u64) -> Cut {
        if self.is_balanced(axis) {
            let (share, rest) = (len / axis.size, len % axis.size);
            let run = share + u64::from(coordinate < rest);
            return Cut {
                start: coordinate * share + coordinate.min(rest),
                run,
                period: len,
                len: run,
            };
        }
        let run = run_len(axis, len);
        let (start, period) = (coordinate * run, axis.size * run);
        Cut {
            start,
            run,
            period,
            len: len / period * run + (len % period).saturating_sub(start).min(run),
        }
    }
}

fn run_len(axis: &Axis, len: u64) -> u64 {
    len.div_ceil(axis.size.saturating_mul(axis.split_factor))
        .max(1)
}

impl Holding {
    /// How many indices are held.
    pub fn count(&self) -> u64 {
        self.len
    }

    /// The global indices of the run that starts at the local index `local`, which must exist.
    pub fn run_at(&self, local: u64) -> Range<u64> {
        let (start, len) =
            self.cuts
                .iter()
                .rev()
                .fold((local, self.len - local), |(at, len), cut| {
                    (
                        cut.start + at / cut.run * cut.period + at % cut.run,
                        len.min(cut.run - at % cut.run),
                    )
                });
        start..start + len
    }

    /// The global indices, in runs.
    pub fn ranges(self) -> impl Iterator<Item = Range<u64>> + Clone {
        let mut local = 0;
        std::iter::from_fn(move || {
            let run = (local < self.len).then(|| self.run_at(local))?;
            local += run.end - run.start;
            Some(run)
        })
    }
}
