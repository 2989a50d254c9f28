//! [`DistAttr`], and how it is decoded and encoded.

use prost::Message;
use varwire_core::{Bytes, Result, check_limit};

use super::schema::{DimMapping, FlatAttr, Generation, NestedAttr, ProcessMesh};
use super::survey::Survey;
use crate::DecodeOptions;
use crate::proto::{Fields, derived};

/// A `TensorDistAttr` as Paddle serializes it, valid or not. What Paddle wrote encodes to the same
/// bytes again.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, SplitRule};
/// use varwire_paddle::{DistAttr, Generation};
///
/// let rows = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(0)])?;
/// let bytes = DistAttr::from_sharding(&rows, 2, Generation::Nested)?.encode()?;
/// let attr = DistAttr::decode(&bytes, &Default::default())?;
/// assert_eq!(attr.dims_mapping, [vec![0], vec![]]);
/// assert_eq!(attr.to_sharding(SplitRule::Ceil)?, rows);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DistAttr {
    /// The form of `dims_mapping` that was read, and that will be written.
    pub generation: Generation,
    /// The size of each axis of the mesh.
    pub mesh_shape: Vec<i64>,
    /// The ranks in the mesh, row-major.
    pub process_ids: Vec<i64>,
    /// The name of each axis.
    pub dim_names: Vec<String>,
    /// For each dim of the tensor, the axes that cut it, the outermost first.
    pub dims_mapping: Vec<Vec<i64>>,
    /// Which dim is the batch.
    pub batch_dim: i64,
    /// Whether each dim's size is unknown.
    pub dynamic_dims: Vec<bool>,
    /// The chunk of a virtual pipeline that the tensor belongs to.
    pub chunk_id: i64,
    /// Fields of later Paddle releases, as they were read.
    pub(super) unknown_fields: Vec<u8>,
}

impl DistAttr {
    /// Reads either generation. One with no dims has the same bytes in both.
    ///
    /// # Errors
    /// Fails if the bytes are not a `TensorDistAttr` of one generation, if it is over a limit, or
    /// if memory runs out. Whether it describes a valid sharding is left to
    /// [`to_sharding`](Self::to_sharding).
    pub fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Self> {
        check_limit!(options.limits, max_header_len, bytes.len())?;
        let survey = Survey::of(bytes, &options.limits)?;

        let message = Fields::new(bytes, 0);
        let attr: NestedAttr = match survey.generation {
            Generation::Nested => derived::decode(message, survey.lists_len())?,
            Generation::Flat => {
                let flat: FlatAttr = derived::decode(message, survey.lists_len())?;
                flat.into_nested()
            }
        };

        Ok(Self {
            generation: survey.generation,
            mesh_shape: attr.mesh.shape,
            process_ids: attr.mesh.process_ids,
            dim_names: attr.mesh.dim_names,
            dims_mapping: attr.dims_mapping.into_iter().map(|dim| dim.axes).collect(),
            batch_dim: attr.batch_dim,
            dynamic_dims: attr.dynamic_dims,
            chunk_id: attr.chunk_id,
            unknown_fields: survey.unknown_fields,
        })
    }

    /// Writes it in its [`generation`](Self::generation).
    ///
    /// # Errors
    /// [`Unrepresentable`](varwire_core::ErrorKind::Unrepresentable) if the generation is flat, and
    /// a dim is cut by several axes or by the axis -1.
    pub fn encode(&self) -> Result<Bytes> {
        let attr = self.to_nested();
        let mut bytes = match self.generation {
            Generation::Nested => attr.encode_to_vec(),
            Generation::Flat => attr.into_flat()?.encode_to_vec(),
        };
        bytes.extend_from_slice(&self.unknown_fields);
        Ok(bytes.into())
    }

    /// A copy of the known fields, in the form that prost encodes.
    fn to_nested(&self) -> NestedAttr {
        let mesh = ProcessMesh {
            shape: self.mesh_shape.clone(),
            process_ids: self.process_ids.clone(),
            dim_names: self.dim_names.clone(),
        };
        let dims_mapping = self
            .dims_mapping
            .iter()
            .map(|axes| DimMapping { axes: axes.clone() })
            .collect();
        NestedAttr {
            mesh,
            dims_mapping,
            batch_dim: self.batch_dim,
            dynamic_dims: self.dynamic_dims.clone(),
            chunk_id: self.chunk_id,
        }
    }
}
