//! What one rank sends to one other rank when a tensor is resharded.

use std::ops::Range;

use varwire_core::{Description, Result, Variable};

use crate::region::{Region, Run};
use crate::route::{CommonRuns, Route};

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

    /// The region that leads from the source's shard to the target's.
    pub(crate) fn region(self) -> Result<Region> {
        Region::new(self.runs())
    }

    /// Cuts the region out of the source's shard, as a tensor of its own.
    pub(crate) fn cut(self, shard: &Variable) -> Result<Variable> {
        let packed = Description::new(shard.dtype(), &self.shape())?;
        let region = self.region()?;
        let values = region.pack(shard.storage(), shard.shape(), &packed)?;
        Variable::new(packed, values)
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
