//! One rank's part in *resharding*: moving a tensor from one sharding to another.

use varwire_core::{Description, ErrorKind, Result, Sharding, Variable};

use crate::checks::{check_plain, invalid_dist};
use crate::grid::Grid;
use crate::partial::filler_of;
use crate::route::Route;
use crate::transfer::Transfer;

/// One rank's part in moving a tensor from one sharding to another.
///
/// Where one rank's old shard overlaps another rank's new shard, the first sends that *region* to
/// the second. The plan only says which regions those are. A rank [`cut`](Self::cut)s the ones that
/// it [`sends`](Self::sends), carries them by any transport, and gives the ones that reach it to
/// its [`receiver`](Self::receiver).
///
/// Each rank makes its own plan, without talking to the others. The plans agree as long as all
/// ranks run the same release. Planning takes time in proportion to the ranks whose shards overlap
/// this rank's.
///
/// Each element reaches each rank that needs it exactly once, or once for each term if the source
/// is a partial sum. What a rank holds already stays there, and replicas take turns to send. A
/// process id that is in both meshes is one rank.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, Variable};
/// use varwire_shard::{Plan, shard_all};
///
/// let tensor = Variable::dense(&[2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
/// let by_rows = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(0)])?;
/// let by_columns = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
/// let rows = shard_all(&tensor, &by_rows)?;
///
/// // Rank 1 holds the row [3, 4], of which rank 0 needs the 3 for its column.
/// let plan = Plan::new(&tensor, &by_rows, &by_columns, 1)?;
/// let region = plan.cut(&rows[1], 0)?;
/// assert_eq!(*region.values::<f32>()?, [3.0]);
///
/// // Rank 0 keeps the 1 of its own row, and receives the 3.
/// let plan = Plan::new(&tensor, &by_rows, &by_columns, 0)?;
/// let mut receiver = plan.receiver(Some(&rows[0]), None)?;
/// receiver.accept(1, &region)?;
/// assert_eq!(*receiver.finish()?.values::<f32>()?, [1.0, 3.0]);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    /// The rank whose plan this is.
    rank: u64,
    /// This rank's shard before the move, if it is in the source mesh.
    pub(crate) old_shard: Option<Description>,
    /// This rank's shard after the move, if it is in the target mesh.
    pub(crate) new_shard: Option<Description>,
    pub(crate) route: Route,
    /// The other ranks that this one sends to, sorted.
    targets: Vec<u64>,
    /// The other ranks that this one receives from, sorted.
    pub(crate) sources: Vec<u64>,
    /// Whether a region of the new shard comes from this rank's own old shard.
    keeps_a_region: bool,
}

impl Plan {
    /// The plan of `rank` for the global tensor that `tensor` describes.
    ///
    /// # Errors
    /// Fails if memory runs out, or if:
    /// - the tensor has LoD or row ids, or is a shard itself;
    /// - `rank` is in neither mesh;
    /// - a sharding cuts a dim that the tensor lacks, or has a reduction that its dtype lacks.
    pub fn new(tensor: &Description, from: &Sharding, to: &Sharding, rank: u64) -> Result<Self> {
        Self::in_turn(tensor, from, to, rank, 0)
    }

    /// Like [`new`](Self::new), but the replica with the index `turn` is the first to send.
    ///
    /// If there are more replicas than targets, the same few replicas would send every tensor of a
    /// model. A [`ModelPlan`](crate::ModelPlan) chooses the turns so that all of them send. Every
    /// rank must use the same turn for a tensor.
    ///
    /// # Errors
    /// Fails as [`new`](Self::new) does.
    pub fn in_turn(
        tensor: &Description,
        from: &Sharding,
        to: &Sharding,
        rank: u64,
        turn: u64,
    ) -> Result<Self> {
        check_plain(tensor)?;
        let route = Route::new(Grid::new(tensor, from)?, Grid::new(tensor, to)?, turn);
        let old_shard = describe_shard(tensor, from, rank)?;
        let new_shard = describe_shard(tensor, to, rank)?;
        if old_shard.is_none() && new_shard.is_none() {
            return Err(invalid_dist(format!("rank {rank} is in neither mesh")));
        }

        let mut targets = Vec::new();
        if let Some(shard) = &old_shard
            && shard.byte_len() > 0
        {
            targets = route.targets(rank)?;
        }

        // A term that is only filled with zeros or ones needs nothing from anyone.
        let mut sources = Vec::new();
        if let Some(shard) = &new_shard
            && shard.byte_len() > 0
            && filler_of(shard)?.is_none()
        {
            sources = route.sources(rank)?;
        }

        let mut keeps_a_region = false;
        if let Ok(own_index) = sources.binary_search(&rank) {
            sources.remove(own_index);
            keeps_a_region = true;
        }

        Ok(Self {
            rank,
            old_shard,
            new_shard,
            route,
            targets,
            sources,
            keeps_a_region,
        })
    }

    /// What this rank sends to others, in the order of their ids.
    pub fn sends(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> {
        self.targets.iter().map(|&rank| self.transfer_to(rank))
    }

    /// What this rank receives from others, in the order of their ids.
    pub fn receives(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> {
        self.sources.iter().map(|&rank| self.transfer_from(rank))
    }

    /// What this rank takes from its own old shard, if anything.
    pub fn kept(&self) -> Option<Transfer<'_>> {
        if self.keeps_a_region {
            Some(self.transfer_from(self.rank))
        } else {
            None
        }
    }

    /// The region of this rank's old shard that goes to `target`, as a plain dense tensor. If the
    /// region is contiguous in the shard, it shares the shard's memory.
    ///
    /// # Errors
    /// Fails if `shard` is not this rank's old shard, if this rank sends nothing to `target`, or if
    /// memory runs out.
    pub fn cut(&self, shard: &Variable, target: u64) -> Result<Variable> {
        self.check_old_shard(shard)?;
        if self.targets.binary_search(&target).is_err() {
            return Err(ErrorKind::UnexpectedRank(target).into());
        }
        self.transfer_to(target).cut(shard)
    }

    pub(crate) fn transfer_to(&self, target: u64) -> Transfer<'_> {
        Transfer::new(&self.route, self.rank, target)
    }

    pub(crate) fn transfer_from(&self, source: u64) -> Transfer<'_> {
        Transfer::new(&self.route, source, self.rank)
    }

    /// Fails unless `shard` describes what this rank holds before the move.
    pub(crate) fn check_old_shard(&self, shard: &Description) -> Result<()> {
        if self.old_shard.as_ref() != Some(shard) {
            let reason = "this is not the shard that the plan starts from";
            return Err(invalid_dist(reason));
        }
        Ok(())
    }
}

/// The description of the shard that `rank` holds, or `None` if the rank is not in the mesh.
fn describe_shard(
    tensor: &Description,
    sharding: &Sharding,
    rank: u64,
) -> Result<Option<Description>> {
    if sharding.mesh().position(rank).is_none() {
        return Ok(None);
    }
    Ok(Some(tensor.piece(sharding, rank)?))
}
