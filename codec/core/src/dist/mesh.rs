//! Processes, arranged in a grid.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use foldhash::quality::RandomState;

use crate::memory::try_with_capacity;
use crate::repeats::find_repeat;
use crate::{Error, Name, Result};

/// Makes fingerprints. Its seed is random, so that a peer cannot make them collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The processes of a job, arranged in a grid with named axes. A clone shares them.
///
/// A process's id is also called its *rank*.
#[derive(Clone, Debug)]
pub struct Mesh(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    /// A hash of the other fields. It comes first, so that unequal meshes are told apart at once.
    fingerprint: u64,
    shape: Box<[u64]>,
    process_ids: Vec<u64>,
    axis_names: Box<[Name]>,
    /// Positions in the order of their ids. It is empty if the ids are in that order already.
    positions_by_id: Vec<usize>,
}

impl Mesh {
    /// A mesh with the process ids 0, 1, 2 and so on, and the axes `d0`, `d1` and so on, as Paddle
    /// names them.
    ///
    /// # Errors
    /// Fails if the shape is empty, holds a 0, or is too large for memory.
    pub fn of_shape(shape: &[u64]) -> Result<Self> {
        let rank_count = count_ranks(shape)?;
        let capacity = usize::try_from(rank_count).unwrap_or(usize::MAX);
        let mut process_ids = try_with_capacity(capacity)?;
        process_ids.extend(0..rank_count);
        let axis_names = (0..shape.len()).map(|axis| format!("d{axis}"));
        Self::new(shape, process_ids, axis_names)
    }

    /// A mesh with a process id at each position, row-major, and a name for each axis.
    ///
    /// # Errors
    /// Fails if the shape is empty or holds a 0, if the ids or the names are too few, too many or
    /// repeated, or if an id is above `i64::MAX`.
    pub fn new(
        shape: &[u64],
        process_ids: Vec<u64>,
        axis_names: impl IntoIterator<Item: Into<Name>>,
    ) -> Result<Self> {
        let rank_count = count_ranks(shape)?;
        let id_count = process_ids.len() as u64;
        if id_count != rank_count {
            return Err(Error::invalid_dist(format_args!(
                "a mesh of shape {shape:?} needs {rank_count} process ids, but has {id_count}"
            )));
        }
        let axis_names: Box<[Name]> = axis_names.into_iter().map(Into::into).collect();
        check_axis_names(&axis_names, shape.len())?;
        let positions_by_id = sort_positions_by_id(&process_ids)?;
        Ok(Self(Arc::new(Parts {
            fingerprint: HASHER.hash_one((shape, &process_ids, &axis_names)),
            shape: shape.into(),
            process_ids,
            axis_names,
            positions_by_id,
        })))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// The ranks, row-major.
    pub fn process_ids(&self) -> &[u64] {
        &self.0.process_ids
    }

    /// The name of each axis.
    pub fn axis_names(&self) -> &[Name] {
        &self.0.axis_names
    }

    /// Where a rank is in [`process_ids`](Self::process_ids), if it is there.
    pub fn position(&self, rank: u64) -> Option<u64> {
        let ids = self.process_ids();
        let positions = &self.0.positions_by_id;
        let position = if positions.is_empty() {
            ids.binary_search(&rank).ok()?
        } else {
            let index = positions.binary_search_by_key(&rank, |&position| ids[position]);
            positions[index.ok()?]
        };
        Some(position as u64)
    }
}

impl PartialEq for Mesh {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Mesh {}

impl Hash for Mesh {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.fingerprint);
    }
}

fn count_ranks(shape: &[u64]) -> Result<u64> {
    if shape.is_empty() {
        return Err(Error::invalid_dist("the mesh has no axes"));
    }
    let mut rank_count = 1u64;
    for &size in shape {
        if size == 0 {
            return Err(Error::invalid_dist("the mesh has an axis of size 0"));
        }
        rank_count = rank_count
            .checked_mul(size)
            .ok_or_else(|| Error::invalid_dist("the size of the mesh overflows"))?;
    }
    Ok(rank_count)
}

fn check_axis_names(names: &[Name], axis_count: usize) -> Result<()> {
    let name_count = names.len();
    if name_count != axis_count {
        return Err(Error::invalid_dist(format_args!(
            "the mesh has {axis_count} axes, but {name_count} axis names"
        )));
    }
    if let Some(repeat) = find_repeat(names, |name| name)? {
        let name = &names[repeat];
        return Err(Error::invalid_dist(format_args!(
            "the mesh has two axes named {name:?}"
        )));
    }
    Ok(())
}

/// Checks the ids, and returns [`Parts::positions_by_id`].
fn sort_positions_by_id(ids: &[u64]) -> Result<Vec<usize>> {
    for &id in ids {
        // Paddle stores ids signed, and would see this one as negative.
        let signed_id = id.cast_signed();
        if signed_id < 0 {
            return Err(Error::invalid_dist(format_args!(
                "the process id {signed_id} is outside 0 to 2^63-1"
            )));
        }
    }
    if ids.is_sorted_by(|a, b| a < b) {
        return Ok(Vec::new());
    }
    let mut positions = try_with_capacity(ids.len())?;
    positions.extend(0..ids.len());
    positions.sort_unstable_by_key(|&position| ids[position]);
    for pair in positions.windows(2) {
        let id = ids[pair[0]];
        if id == ids[pair[1]] {
            return Err(Error::invalid_dist(format_args!(
                "the mesh has the process id {id} twice"
            )));
        }
    }
    Ok(positions)
}
