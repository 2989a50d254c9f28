//! Processes, arranged in a grid.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use super::invalid;
use crate::format::find_repeat;
use crate::memory::try_with_capacity;
use crate::{Name, Result};

/// Process ids in a grid with named axes. A clone shares them.
#[derive(Clone, Debug)]
pub struct Mesh(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    /// Comes first, so that unequal meshes are told apart at once.
    fingerprint: u64,
    shape: Box<[u64]>,
    process_ids: Vec<u64>,
    axis_names: Box<[Name]>,
    /// Positions in the order of their ids; empty if the ids are in that order already.
    by_id: Vec<usize>,
}

impl Mesh {
    /// A mesh with the process ids 0, 1, 2 and so on, and the axes `d0`, `d1` and so on, as Paddle
    /// names them.
    pub fn of_shape(shape: &[u64]) -> Result<Self> {
        let count = size(shape)?;
        let mut process_ids = try_with_capacity(count.try_into().unwrap_or(usize::MAX))?;
        process_ids.extend(0..count);
        Self::new(
            shape,
            process_ids,
            (0..shape.len()).map(|axis| format!("d{axis}")),
        )
    }

    /// A mesh with a distinct process id at each position, row-major, and a distinct name for each
    /// axis.
    pub fn new(
        shape: &[u64],
        process_ids: Vec<u64>,
        axis_names: impl IntoIterator<Item: Into<Name>>,
    ) -> Result<Self> {
        let (count, id_count) = (size(shape)?, process_ids.len());
        if count != id_count as u64 {
            return Err(invalid(format_args!(
                "a mesh of shape {shape:?} needs {count} process ids, but has {id_count}"
            )));
        }
        let names: Vec<(Name, ())> = axis_names
            .into_iter()
            .map(|name| (name.into(), ()))
            .collect();
        if names.len() != shape.len() {
            return Err(invalid(format_args!(
                "the mesh has {} axes, but {} axis names",
                shape.len(),
                names.len()
            )));
        }
        if let Some(at) = find_repeat(&names)? {
            return Err(invalid(format_args!(
                "the mesh has two axes named {:?}",
                names[at].0
            )));
        }
        let (by_id, axis_names): (_, Box<[_]>) = (
            order(&process_ids)?,
            names.into_iter().map(|(name, ())| name).collect(),
        );
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let fingerprint = HASHER.hash_one((shape, &process_ids, &axis_names));
        Ok(Self(Arc::new(Parts {
            fingerprint,
            shape: shape.into(),
            process_ids,
            axis_names,
            by_id,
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
        let Parts {
            process_ids: ids,
            by_id,
            ..
        } = &*self.0;
        let found = match by_id.is_empty() {
            true => ids.binary_search(&rank),
            false => by_id
                .binary_search_by_key(&rank, |&at| ids[at])
                .map(|at| by_id[at]),
        };
        found.ok().map(|at| at as u64)
    }
}

fn size(shape: &[u64]) -> Result<u64> {
    match shape
        .iter()
        .try_fold(1u64, |size, &axis| size.checked_mul(axis))
    {
        _ if shape.is_empty() => Err(invalid("the mesh has no axes")),
        Some(0) => Err(invalid("the mesh has an axis of size 0")),
        size => size.ok_or_else(|| invalid("the size of the mesh overflows")),
    }
}

fn order(ids: &[u64]) -> Result<Vec<usize>> {
    if let Some(&id) = ids.iter().find(|&&id| i64::try_from(id).is_err()) {
        return Err(invalid(format_args!(
            "the process id {} is outside 0 to 2^63-1",
            id as i64
        )));
    }
    if ids.is_sorted_by(|a, b| a < b) {
        return Ok(Vec::new());
    }
    let mut by_id = try_with_capacity(ids.len())?;
    by_id.extend(0..ids.len());
    by_id.sort_unstable_by_key(|&at| ids[at]);
    match by_id.windows(2).find(|pair| ids[pair[0]] == ids[pair[1]]) {
        Some(pair) => Err(invalid(format_args!(
            "the mesh has the process id {} twice",
            ids[pair[0]]
        ))),
        None => Ok(by_id),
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
