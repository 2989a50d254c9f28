//! The protobuf messages of `TensorDistAttr`, as `format-spec/dist.md` specifies them.
//!
//! Paddle 3.1 changed the type of the field `dims_mapping`, so there is a message for each
//! generation. To give Paddle's bytes, repeated integers are not packed, and single fields are
//! `required`, which makes prost write them even when they are empty or 0.

use prost::Message;
use varwire_core::{Error, Result};

/// In a [`FlatAttr`], this stands for a dim that no axis cuts.
const NO_AXIS: i64 = -1;

/// The two forms of a [`DistAttr`](crate::DistAttr). Paddle silently misreads the one that is
/// not its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Generation {
    /// Up to Paddle 3.0: at most one axis for each dim.
    Flat,
    /// From Paddle 3.1: any number of axes for each dim.
    #[default]
    Nested,
}

/// `TensorDistAttr` from Paddle 3.1 on.
#[derive(Message)]
pub(super) struct NestedAttr {
    #[prost(message, required, tag = "1")]
    pub(super) mesh: ProcessMesh,
    #[prost(message, repeated, tag = "2")]
    pub(super) dims_mapping: Vec<DimMapping>,
    #[prost(int64, required, tag = "3")]
    pub(super) batch_dim: i64,
    #[prost(bool, repeated, packed = "false", tag = "4")]
    pub(super) dynamic_dims: Vec<bool>,
    #[prost(int64, required, tag = "5")]
    pub(super) chunk_id: i64,
}

/// `TensorDistAttr` up to Paddle 3.0.
#[derive(Message)]
pub(super) struct FlatAttr {
    #[prost(message, required, tag = "1")]
    mesh: ProcessMesh,
    /// For each dim of the tensor, the one axis that cuts it, or [`NO_AXIS`].
    #[prost(int64, repeated, packed = "false", tag = "2")]
    dims_mapping: Vec<i64>,
    #[prost(int64, required, tag = "3")]
    batch_dim: i64,
    #[prost(bool, repeated, packed = "false", tag = "4")]
    dynamic_dims: Vec<bool>,
    #[prost(int64, required, tag = "5")]
    chunk_id: i64,
}

/// The grid of processes that a tensor is spread over.
#[derive(Message)]
pub(super) struct ProcessMesh {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub(super) shape: Vec<i64>,
    #[prost(int64, repeated, packed = "false", tag = "2")]
    pub(super) process_ids: Vec<i64>,
    #[prost(string, repeated, tag = "3")]
    pub(super) dim_names: Vec<String>,
}

/// The axes of the mesh that cut one dim of the tensor, the outermost first.
#[derive(Message)]
pub(super) struct DimMapping {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub(super) axes: Vec<i64>,
}

/// The field numbers above once more, for the code that looks at a message before prost does.
pub(super) mod number {
    // `NestedAttr` and `FlatAttr`.
    pub(crate) const MESH: u32 = 1;
    pub(crate) const DIMS_MAPPING: u32 = 2;
    pub(crate) const BATCH_DIM: u32 = 3;
    pub(crate) const DYNAMIC_DIMS: u32 = 4;
    pub(crate) const CHUNK_ID: u32 = 5;

    // `ProcessMesh`.
    pub(crate) const SHAPE: u32 = 1;
    pub(crate) const PROCESS_IDS: u32 = 2;
    pub(crate) const DIM_NAMES: u32 = 3;

    // `DimMapping`.
    pub(crate) const AXES: u32 = 1;
}

impl NestedAttr {
    /// The same attribute for Paddle 3.0 and earlier. Fails if a dim has no flat form.
    pub(super) fn into_flat(self) -> Result<FlatAttr> {
        let mut dims_mapping = Vec::new();
        for dim in &self.dims_mapping {
            dims_mapping.push(flat_axis(&dim.axes)?);
        }
        Ok(FlatAttr {
            mesh: self.mesh,
            dims_mapping,
            batch_dim: self.batch_dim,
            dynamic_dims: self.dynamic_dims,
            chunk_id: self.chunk_id,
        })
    }
}

impl FlatAttr {
    /// The same attribute for Paddle 3.1 and later.
    pub(super) fn into_nested(self) -> NestedAttr {
        let mut dims_mapping = Vec::new();
        for axis in self.dims_mapping {
            let axes = if axis == NO_AXIS { vec![] } else { vec![axis] };
            dims_mapping.push(DimMapping { axes });
        }
        NestedAttr {
            mesh: self.mesh,
            dims_mapping,
            batch_dim: self.batch_dim,
            dynamic_dims: self.dynamic_dims,
            chunk_id: self.chunk_id,
        }
    }
}

/// The number that stands for a dim's `axes` in a [`FlatAttr`]. Fails if there is none.
pub(super) fn flat_axis(axes: &[i64]) -> Result<i64> {
    match *axes {
        [] => Ok(NO_AXIS),
        [axis] if axis != NO_AXIS => Ok(axis),
        _ => Err(Error::unrepresentable(format_args!(
            "up to Paddle 3.0, a dim cannot be cut by the axes {axes:?}"
        ))),
    }
}
