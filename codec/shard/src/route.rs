//! Works out which rank sends what to which, when a tensor goes from one sharding to another.
//!
//! The ranks that hold the tensor before are *sources*, and those that hold it afterwards are
//! *targets*. Each sharding divides the tensor into *cells*, which are its distinct parts, and a
//! rank goes by its *position* in the mesh: see [`Grid`].
//!
//! A target needs something from every source cell that overlaps its own cell. If the source is a
//! partial sum, the target needs that from each term. If the source is replicated, any one replica
//! can send it, and [`Route::sender`] chooses which.
//!
//! The ranks do not talk to each other to agree on this. A source and a target each compute the
//! same answer from the two shardings, and neither looks at ranks whose cells do not meet its own.

use varwire_core::Result;
use varwire_core::dist::Holding;
use varwire_core::memory::try_with_capacity;

use crate::grid::Grid;

/// The way of one tensor from one sharding to another. It is the same on every rank.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) from: Grid,
    to: Grid,
    /// Each target cell has one or more *copies*: the ranks that must be sent its values. These are
    /// their positions relative to the cell's, sorted. Every replica is a copy, but a term that is
    /// only filled with zeros or ones is not.
    copy_offsets: Vec<u64>,
    /// The replica of the source that sends first, when they take turns.
    first_turn: u64,
}

impl Route {
    pub(crate) fn new(from: Grid, to: Grid, first_turn: u64) -> Self {
        let mut copy_offsets = Vec::new();
        for term in 0..to.terms.count() {
            if to.partials.filler(term).is_some() {
                continue;
            }
            let term_offset = to.terms.offset(term);
            let replicas = 0..to.replicas.count();
            copy_offsets.extend(replicas.map(|replica| term_offset + to.replicas.offset(replica)));
        }
        copy_offsets.sort_unstable();

        Self {
            first_turn: first_turn % from.replicas.count(),
            from,
            to,
            copy_offsets,
        }
    }

    /// The other ranks that the rank `source` sends to, sorted. Its shard must not be empty.
    pub(crate) fn targets(&self, source: u64) -> Result<Vec<u64>> {
        let position = self.from.position(source);
        let first_replica = self.from.replicas.first(position);

        let mut targets = Vec::new();
        for cell in self.from.overlapping_cells(position, &self.to)? {
            for (copy, offset) in self.copy_offsets.iter().enumerate() {
                let target_position = cell + offset;
                if self.sender(first_replica, target_position, copy) != position {
                    continue;
                }
                let target = self.to.rank(target_position);
                if target != source {
                    targets.push(target);
                }
            }
        }
        targets.sort_unstable();
        Ok(targets)
    }

    /// The ranks that the rank `target` gets its values from, sorted. It can be one of them itself.
    /// Its shard must not be empty, nor a term that is only filled with zeros or ones.
    pub(crate) fn sources(&self, target: u64) -> Result<Vec<u64>> {
        let position = self.to.position(target);
        let own_offset = position - self.to.cell(position);
        let copy = self
            .copy_offsets
            .partition_point(|&offset| offset < own_offset);
        debug_assert_eq!(self.copy_offsets.get(copy), Some(&own_offset));

        let cells = self.to.overlapping_cells(position, &self.from)?;
        let terms = &self.from.terms;
        let mut sources = try_with_capacity(cells.len() * terms.count() as usize)?;
        for term in 0..terms.count() {
            let term_offset = terms.offset(term);
            for cell in &cells {
                let sender = self.sender(cell + term_offset, position, copy);
                sources.push(self.from.rank(sender));
            }
        }
        sources.sort_unstable();
        Ok(sources)
    }

    /// For each dim, the indices that the shards of the ranks `source` and `target` have in common.
    pub(crate) fn common_runs(
        &self,
        source: u64,
        target: u64,
    ) -> impl ExactSizeIterator<Item = CommonRuns> + use<'_> {
        let source_position = self.from.position(source);
        let target_position = self.to.position(target);
        let dims = self.from.splits.iter().zip(&self.to.splits);
        dims.map(move |(source_split, target_split)| CommonRuns {
            source: source_split.holding(source_position),
            target: target_split.holding(target_position),
            source_index: 0,
            target_index: 0,
        })
    }

    /// Chooses which replica of a source shard sends to a target, and returns its position.
    ///
    /// `first_replica` is the position of the first of those replicas. The target is at
    /// `target_position`, and is the copy with the index `copy` of its cell.
    fn sender(&self, first_replica: u64, target_position: u64, copy: usize) -> u64 {
        let replicas = &self.from.replicas;
        if replicas.count() == 1 {
            return first_replica;
        }

        // A target that is one of the replicas itself has the values already.
        let target = self.to.rank(target_position);
        if let Some(own_position) = self.from.find(target)
            && replicas.first(own_position) == first_replica
        {
            return own_position;
        }

        // Otherwise the targets are numbered and dealt out to the replicas in turn, to spread the
        // load. With 2 replicas, one serves the targets 0, 2, 4 and the other 1, 3, 5.
        let cell_number = self.target_cell_number(first_replica, target_position);
        let target_number = cell_number * self.copy_offsets.len() as u64 + copy as u64;
        let replica = (self.first_turn + target_number) % replicas.count();
        first_replica + replicas.offset(replica)
    }

    /// Numbers the target cells that one source shard overlaps, and returns the number of the one
    /// at `target_position`.
    ///
    /// The numbers are consecutive, or nearly so if there is a split factor, but need not start at
    /// 0. Say that the shard overlaps the target cells in rows 1 and 2 and in columns 4 to 6 of
    /// their grid. That is three columns, so a cell's number is `row * 3 + column`: 7 to 12.
    fn target_cell_number(&self, source_position: u64, target_position: u64) -> u64 {
        let mut number = 0;
        for (source_split, target_split) in self.from.splits.iter().zip(&self.to.splits) {
            // Along this dim, which of the target cells holds the index `local` of some shard.
            let target_cell_at = |holding: &Holding, local: u64| {
                let global_index = holding.run_at(local).start;
                target_split.owner(global_index).cell
            };

            let source = source_split.holding(source_position);
            let first_cell = target_cell_at(&source, 0);
            let last_cell = target_cell_at(&source, source.count() - 1);
            let overlapped_count = first_cell.abs_diff(last_cell) + 1;

            let target = target_split.holding(target_position);
            number = number * overlapped_count + target_cell_at(&target, 0);
        }
        number
    }
}

/// Some indices of one dim that are consecutive in both the source's shard and the target's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) source_start: u64,
    pub(crate) target_start: u64,
    pub(crate) count: u64,
}

/// Yields the runs of indices that a source and a target both hold of one dim.
///
/// If the source holds the global indices 0 to 5 and the target 4 to 7, there is one run of two
/// indices. It starts at 4 within the source's shard, and at 0 within the target's.
pub(crate) struct CommonRuns {
    source: Holding,
    target: Holding,
    /// The next index to look at, within the source's shard.
    source_index: u64,
    /// The next index to look at, within the target's shard.
    target_index: u64,
}

impl Iterator for CommonRuns {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        // Both hold their global indices in rising order, so this is a merge of two sorted lists.
        while self.source_index < self.source.count() && self.target_index < self.target.count() {
            let held = self.source.run_at(self.source_index);
            let wanted = self.target.run_at(self.target_index);

            // The one that is behind catches up, but no further than the end of its current run.
            if held.start < wanted.start {
                self.source_index += wanted.start.min(held.end) - held.start;
            } else if wanted.start < held.start {
                self.target_index += held.start.min(wanted.end) - wanted.start;
            } else {
                let run = Run {
                    source_start: self.source_index,
                    target_start: self.target_index,
                    count: held.end.min(wanted.end) - held.start,
                };
                self.source_index += run.count;
                self.target_index += run.count;
                return Some(run);
            }
        }
        None
    }
}
