//! One rank's part in going from one sharding to another.

use std::ops::Range;

use varwire_core::{Buffer, Description, ErrorKind, Result, Sharding, Variable};

use crate::Receiver;
use crate::reduce::Reducer;
use crate::region::{Region, Side};
use crate::route::{Grid, Route};
use crate::shard::{check_plain, filler};

/// One rank's part in moving a tensor from one sharding to another.
///
/// Each rank makes its own plan, in time that grows only with what it sends and receives, and the
/// plans agree. Each element reaches each target that needs it exactly once, or once for each term
/// if the source is partial. What a rank holds already stays there, and replicas take turns to send.
/// A process id that is in both meshes is one rank.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, Variable};
/// use varwire_shard::{Plan, shard, shard_all};
///
/// let tensor = Variable::dense(&[2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
/// let [rows, columns] = [0, 1].map(|dim| Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(dim)]));
/// let (rows, columns) = (rows?, columns?);
/// let pieces = shard_all(&tensor, &rows)?;
///
/// // On rank 1. The region is an ordinary tensor, for any message to carry.
/// let region = Plan::new(&tensor, &rows, &columns, 1)?.cut(&pieces[1], 0)?;
///
/// // On rank 0.
/// let mut receiver = Plan::new(&tensor, &rows, &columns, 0)?.receiver(Some(&pieces[0]), None)?;
/// receiver.accept(1, &region)?;
/// assert_eq!(receiver.finish()?, shard(&tensor, &columns, 0)?);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    /// This rank's piece before and after, if it has one.
    pub(crate) source: Option<Description>,
    pub(crate) target: Option<Description>,
    pub(crate) reducer: Reducer,
    pub(crate) term_count: usize,
    sends: Vec<Transfer>,
    pub(crate) receives: Vec<Transfer>,
    pub(crate) kept: Option<Transfer>,
}

/// The elements that one rank gives another. Two ranks have at most one transfer each way.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) source: u64,
    pub(crate) target: u64,
    /// From the source's piece to the target's.
    pub(crate) region: Region,
    /// Which term it is, and which part of the target's piece it is a term of.
    pub(crate) term: usize,
    pub(crate) part: usize,
}

impl Transfer {
    /// The rank that sends.
    pub fn source(&self) -> u64 {
        self.source
    }

    /// The rank that receives.
    pub fn target(&self) -> u64 {
        self.target
    }

    /// The shape of the tensor that is sent.
    pub fn shape(&self) -> Vec<u64> {
        self.region.shape()
    }

    /// For each dim, the runs of indices that are sent: where each lies in the source's piece, and
    /// where it goes in the target's.
    pub fn ranges(
        &self,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = (Range<u64>, Range<u64>)>> {
        self.region.0.iter().map(|runs| {
            runs.all().iter().map(|run| (run.from..run.from + run.len, run.to..run.to + run.len))
        })
    }
}

impl Plan {
    /// The plan of `rank` for the global tensor that `tensor` describes. The rank must be in at
    /// least one of the meshes.
    pub fn new(tensor: &Description, from: &Sharding, to: &Sharding, rank: u64) -> Result<Self> {
        check_plain(tensor)?;
        let (sources, targets) = (Grid::new(tensor, from)?, Grid::new(tensor, to)?);
        let piece = |sharding: &Sharding| {
            sharding.mesh().position(rank).map(|_| tensor.piece(sharding, rank)).transpose()
        };
        let mut plan = Self {
            source: piece(from)?,
            target: piece(to)?,
            reducer: sources.reducer.clone(),
            term_count: sources.terms.count() as usize,
            sends: Vec::new(),
            receives: Vec::new(),
            kept: None,
        };
        if plan.source.is_none() && plan.target.is_none() {
            return Err(ErrorKind::InvalidDist(format!("rank {rank} is in neither mesh")).into());
        }
        let route = Route::new(sources, targets);
        if let Some(position) = from.mesh().position(rank)
            && plan.source.as_ref().is_some_and(|piece| piece.byte_len() > 0)
        {
            plan.sends = route.sends(position)?;
        }
        if let Some((position, piece)) = to.mesh().position(rank).zip(plan.target.as_ref())
            && piece.byte_len() > 0
            && filler(piece)?.is_none()
        {
            plan.receives = route.receives(position)?;
        }
        plan.sends.sort_unstable_by_key(Transfer::target);
        plan.receives.sort_unstable_by_key(Transfer::source);
        plan.kept = plan
            .receives
            .binary_search_by_key(&rank, Transfer::source)
            .ok()
            .map(|at| plan.receives.remove(at));
        Ok(plan)
    }

    /// What this rank sends to others, in the order of their ids.
    pub fn sends(&self) -> &[Transfer] {
        &self.sends
    }

    /// What this rank receives from others, in the order of their ids.
    pub fn receives(&self) -> &[Transfer] {
        &self.receives
    }

    /// What this rank takes from its own piece.
    pub fn kept(&self) -> Option<&Transfer> {
        self.kept.as_ref()
    }

    /// The region of this rank's piece that goes to `target`, as a plain dense tensor. If it is
    /// contiguous in the piece, it shares the piece's memory.
    pub fn cut(&self, piece: &Variable, target: u64) -> Result<Variable> {
        self.check_source(piece)?;
        let at = self
            .sends
            .binary_search_by_key(&target, Transfer::target)
            .map_err(|_| ErrorKind::UnexpectedRank(target))?;
        self.sends[at].cut(piece)
    }

    /// Begins this rank's new piece. `own` is its old piece, which is needed if anything is
    /// [`kept`](Self::kept). `buffer` is memory of the new piece's size to fill, if there is some.
    pub fn receiver(&self, own: Option<&Variable>, buffer: Option<Buffer>) -> Result<Receiver> {
        Receiver::new(self.clone(), own, buffer)
    }

    pub(crate) fn check_source(&self, piece: &Description) -> Result<()> {
        if self.source.as_ref() != Some(piece) {
            return Err(ErrorKind::InvalidDist(
                "this is not the piece that the plan starts from".into(),
            )
            .into());
        }
        Ok(())
    }
}

impl Transfer {
    pub(crate) fn cut(&self, piece: &Variable) -> Result<Variable> {
        let packed = Description::new(piece.dtype(), &self.shape())?;
        let values = self.region.pack(piece.storage(), (piece.shape(), Side::From), &packed)?;
        Variable::new(packed, values)
    }
}
