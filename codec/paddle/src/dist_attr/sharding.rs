//! Converts between Paddle's [`DistAttr`] and varwire's [`Sharding`].
//!
//! Both say how a tensor is cut over a grid of processes, the *mesh*, but from opposite ends. An
//! attribute lists the axes of the mesh for each dim of the tensor. A sharding has a *placement*
//! for each axis, which names the dim that it cuts, and its order among the axes on that dim.

use varwire_core::format::non_negative;
use varwire_core::{Error, ErrorKind, Mesh, Placement, Result, Sharding, SplitRule};

use super::attr::DistAttr;
use super::schema::{Generation, flat_axis};

impl DistAttr {
    /// The attribute of a tensor of `dim_count` dims.
    ///
    /// # Errors
    /// Fails if the sharding cuts a dim that the tensor does not have. It also fails on a partial
    /// placement, a split factor, or anything else that a Paddle of this generation would take to
    /// mean something different.
    pub fn from_sharding(
        sharding: &Sharding,
        dim_count: usize,
        generation: Generation,
    ) -> Result<Self> {
        sharding.check_dims(dim_count)?;
        if generation == Generation::Nested && sharding.split_rule() == SplitRule::Balanced {
            let reason = "Paddle 3.1 and later split by the ceil rule alone";
            return Err(Error::unrepresentable(reason));
        }

        let dims_mapping = dims_mapping_of(sharding.placements(), dim_count)?;
        if generation == Generation::Flat {
            // What could not be encoded later is refused now.
            for axes in &dims_mapping {
                flat_axis(axes)?;
            }
        }

        let mesh = sharding.mesh();
        Ok(Self {
            generation,
            mesh_shape: to_signed(mesh.shape()),
            process_ids: to_signed(mesh.process_ids()),
            dim_names: mesh.axis_names().iter().map(ToString::to_string).collect(),
            dims_mapping,
            dynamic_dims: vec![false; dim_count],
            ..Self::default()
        })
    }

    /// The sharding that it describes under the split rule of the Paddle that wrote it: balanced up
    /// to 2.6, and ceil from 3.0.
    ///
    /// # Errors
    /// Fails if the attribute is invalid, or says more than a sharding can. To drop what a sharding
    /// has no place for, clear `batch_dim`, `dynamic_dims` and `chunk_id` first.
    pub fn to_sharding(&self, split_rule: SplitRule) -> Result<Sharding> {
        if let Some(field) = self.first_field_beyond_sharding() {
            let reason = format!("a sharding has no place for {field}");
            return Err(Error::unrepresentable(reason));
        }

        let shape = to_unsigned("mesh size", &self.mesh_shape)?;
        let process_ids = to_unsigned("process id", &self.process_ids)?;
        let mesh = Mesh::new(&shape, process_ids, &self.dim_names)?;

        let placements = placements_of(&self.dims_mapping, shape.len())?;
        let sharding = Sharding::new(mesh, &placements)?;
        Ok(sharding.with_split_rule(split_rule))
    }

    /// The name of the first field that is set and that a sharding has no place for.
    fn first_field_beyond_sharding(&self) -> Option<&'static str> {
        if self.batch_dim != 0 {
            Some("batch_dim")
        } else if self.dynamic_dims.contains(&true) {
            Some("dynamic_dims")
        } else if self.chunk_id != 0 {
            Some("chunk_id")
        } else if !self.unknown_fields.is_empty() {
            Some("unknown fields")
        } else {
            None
        }
    }
}

/// An axis of the mesh that cuts a dim of the tensor.
struct Cut {
    axis: i64,
    dim: usize,
    /// Its turn among the axes that cut the same dim.
    order: u32,
}

/// For each of `dim_count` dims, the axes whose placements cut it, the outermost first.
fn dims_mapping_of(placements: &[Placement], dim_count: usize) -> Result<Vec<Vec<i64>>> {
    let mut cuts = Vec::new();
    for (axis, placement) in placements.iter().enumerate() {
        match *placement {
            Placement::Replicate => {}
            Placement::Shard {
                dim,
                order,
                split_factor,
            } => {
                if split_factor != 1 {
                    return Err(Error::unrepresentable("TensorDistAttr has no split factor"));
                }
                let axis = axis as i64;
                let dim = dim as usize;
                cuts.push(Cut { axis, dim, order });
            }
            Placement::Blocks { .. } => {
                return Err(Error::unrepresentable("TensorDistAttr has no blocks"));
            }
            _ => {
                let reason = "TensorDistAttr has no partial placement";
                return Err(Error::unrepresentable(reason));
            }
        }
    }

    cuts.sort_by_key(|cut| cut.order);
    let mut dims_mapping = vec![Vec::new(); dim_count];
    for cut in cuts {
        debug_assert_eq!(dims_mapping[cut.dim].len(), cut.order as usize);
        dims_mapping[cut.dim].push(cut.axis);
    }
    Ok(dims_mapping)
}

/// The placement of each of `axis_count` axes. One that cuts no dim replicates the tensor.
fn placements_of(dims_mapping: &[Vec<i64>], axis_count: usize) -> Result<Vec<Placement>> {
    let mut placements = vec![Placement::Replicate; axis_count];
    for (dim, axes) in dims_mapping.iter().enumerate() {
        for (order, &axis) in axes.iter().enumerate() {
            let invalid = |fault: &str| {
                let reason = format!("dim {dim} is cut by axis {axis}, which {fault}");
                Error::from(ErrorKind::InvalidDist(reason))
            };
            if !(0..axis_count as i64).contains(&axis) {
                return Err(invalid("the mesh does not have"));
            }

            let placement = &mut placements[axis as usize];
            if *placement != Placement::Replicate {
                return Err(invalid("is used twice"));
            }
            *placement = Placement::Shard {
                dim: dim as u32,
                order: order as u32,
                split_factor: 1,
            };
        }
    }
    Ok(placements)
}

/// The sizes and the process ids of a valid mesh are all below 2^63.
fn to_signed(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().map(|&number| number as i64).collect()
}

/// Fails on a negative number, which the error calls a `what`.
fn to_unsigned(what: &'static str, numbers: &[i64]) -> Result<Vec<u64>> {
    numbers
        .iter()
        .map(|&number| non_negative(what, number))
        .collect()
}
