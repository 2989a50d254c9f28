//! One rank's part in going from one sharding to another.

use std::ops::Range;

use varwire_core::{Buffer, Description, ErrorKind, Result, Sharding, Variable};

use crate::Receiver;
use crate::region::{Region, Side};
use crate::route::{Grid, Route};
use crate::shard::{check_plain, filler};

/// One rank's part in moving a tensor from one sharding to another.
///
/// Each rank makes its own plan, in time that grows with the ranks whose pieces meet its own, and the
/// plans of one release agree.
///
/// Each element reaches each target that needs it exactly once, or once for each term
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
    pub(crate) route: Route,
    rank: u64,
    /// Other ranks, sorted.
    targets: Vec<u64>,
    pub(crate) sources: Vec<u64>,
    keeps: bool,
}

/// The elements that one rank gives another. Two ranks have at most one transfer each way.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    route: &'a Route,
    source: u64,
    target: u64,
}

impl Plan {
    /// The plan of `rank` for the global tensor that `tensor` describes. The rank must be in at
    /// least one of the meshes.
    pub fn new(tensor: &Description, from: &Sharding, to: &Sharding, rank: u64) -> Result<Self> {
        Self::in_turn(tensor, from, to, rank, 0)
    }

    /// The plan in which the replica `turn` sends first. Where there are more replicas than targets,
    /// give each tensor of a model its index as the turn, on every rank, so that all of them send.
    pub fn in_turn(
        tensor: &Description,
        from: &Sharding,
        to: &Sharding,
        rank: u64,
        turn: u64,
    ) -> Result<Self> {
        check_plain(tensor)?;
        let route = Route::new(Grid::new(tensor, from)?, Grid::new(tensor, to)?, turn);
        let piece = |sharding: &Sharding| {
            sharding
                .mesh()
                .position(rank)
                .map(|_| tensor.piece(sharding, rank))
                .transpose()
        };
        let (source, target) = (piece(from)?, piece(to)?);
        if source.is_none() && target.is_none() {
            return Err(ErrorKind::InvalidDist(format!("rank {rank} is in neither mesh")).into());
        }
        let targets = match &source {
            Some(piece) if piece.byte_len() > 0 => route.targets(rank)?,
            _ => Vec::new(),
        };
        let mut sources = match &target {
            Some(piece) if piece.byte_len() > 0 && filler(piece)?.is_none() => {
                route.sources(rank)?
            }
            _ => Vec::new(),
        };
        let keeps = sources
            .binary_search(&rank)
            .map(|at| sources.remove(at))
            .is_ok();
        Ok(Self {
            source,
            target,
            route,
            rank,
            targets,
            sources,
            keeps,
        })
    }

    /// What this rank sends to others, in the order of their ids.
    pub fn sends(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> {
        self.targets.iter().map(|&target| Transfer {
            route: &self.route,
            source: self.rank,
            target,
        })
    }

    /// What this rank receives from others, in the order of their ids.
    pub fn receives(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> {
        self.sources.iter().map(|&source| self.receive(source))
    }

    /// What this rank takes from its own piece.
    pub fn kept(&self) -> Option<Transfer<'_>> {
        self.keeps.then(|| self.receive(self.rank))
    }

    /// The region of this rank's piece that goes to `target`, as a plain dense tensor. If it is
    /// contiguous in the piece, it shares the piece's memory.
    pub fn cut(&self, piece: &Variable, target: u64) -> Result<Variable> {
        self.check_source(piece)?;
        self.targets
            .binary_search(&target)
            .map_err(|_| ErrorKind::UnexpectedRank(target))?;
        Transfer {
            route: &self.route,
            source: self.rank,
            target,
        }
        .cut(piece)
    }

    /// Begins this rank's new piece. `own` is its old piece, which is needed if anything is
    /// [`kept`](Self::kept). `buffer` is memory of the new piece's size to fill, if there is some.
    pub fn receiver(&self, own: Option<&Variable>, buffer: Option<Buffer>) -> Result<Receiver> {
        Receiver::new(self.clone(), own, buffer)
    }

    pub(crate) fn receive(&self, source: u64) -> Transfer<'_> {
        Transfer {
            route: &self.route,
            source,
            target: self.rank,
        }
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

impl<'a> Transfer<'a> {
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
        self.route
            .runs(self.source, self.target)
            .map(|runs| runs.map(|run| run.len).sum())
            .collect()
    }

    /// For each dim, the runs of indices that are sent: where each lies in the source's piece, and
    /// where it goes in the target's.
    pub fn ranges(
        self,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = (Range<u64>, Range<u64>)> + use<>> + use<'a>
    {
        let dims = self.route.runs(self.source, self.target);
        dims.map(|runs| runs.map(|run| (run.from..run.from + run.len, run.to..run.to + run.len)))
    }

    pub(crate) fn region(self) -> Result<Region> {
        Region::new(self.route.runs(self.source, self.target))
    }

    pub(crate) fn cut(self, piece: &Variable) -> Result<Variable> {
        let packed = Description::new(piece.dtype(), &self.shape())?;
        let values = self
            .region()?
            .pack(piece.storage(), (piece.shape(), Side::From), &packed)?;
        Variable::new(packed, values)
    }
}
