//! What one rank sends to one other rank when a tensor is resharded.

use std::ops::Range;

use varwire_core::{Description, Readable, Result, Variable};

use crate::route::{CommonRuns, Route, Run};
use crate::selection::Selection;

/// The elements that one rank gives another in a [`Plan`](crate::Plan).
///
/// They are the *region* in which the source's old shard and the target's new shard overlap. Two
/// ranks have at most one transfer each way.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    route: &'a Route,
    source: u64,
    target: u64,
}

impl<'a> Transfer<'a> {
    pub(crate) fn new(route: &'a Route, source: u64, target: u64) -> Self {
        Self {
            route,
            source,
            target,
        }
    }

    /// The rank that sends.
    pub fn source(self) -> u64 {
        self.source
    }

    /// The rank that receives.
    pub fn target(self) -> u64 {
        self.target
    }

    /// The shape of the tensor that is sent.
    pub fn shape(self) -> Vec<u64> {
        self.runs()
            .map(|runs| runs.map(|run| run.count).sum())
            .collect()
    }

    /// For each dim, the runs of indices that are sent. Each is a pair of ranges: where it lies in
    /// the source's shard, and where it goes in the target's.
    pub fn ranges(
        self,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = (Range<u64>, Range<u64>)> + use<>> + use<'a>
    {
        self.runs().map(|runs| runs.map(ranges_of))
    }

    /// Where the region lies in the source's shard, which has this description.
    pub(crate) fn in_source(self, shard: &Description) -> Result<Selection> {
        let dims = self.ranges();
        Selection::new(shard, dims.map(|runs| runs.map(|(source, _)| source)))
    }

    /// Where the region lies in the target's shard, which has this description.
    pub(crate) fn in_target(self, shard: &Description) -> Result<Selection> {
        let dims = self.ranges();
        Selection::new(shard, dims.map(|runs| runs.map(|(_, target)| target)))
    }

    /// Cuts the region out of the source's shard, as a tensor of its own.
    pub(crate) fn cut(self, shard: &Variable<impl Readable>) -> Result<Variable> {
        let region = self.in_source(shard)?;
        let description = Description::new(shard.dtype(), region.shape())?;
        Variable::new(description, region.cut_from(shard.storage())?)
    }

    fn runs(self) -> impl ExactSizeIterator<Item = CommonRuns> + use<'a> {
        self.route.common_runs(self.source, self.target)
    }
}

fn ranges_of(run: Run) -> (Range<u64>, Range<u64>) {
    let in_source = run.source_start..run.source_start + run.count;
    let in_target = run.target_start..run.target_start + run.count;
    (in_source, in_target)
}
