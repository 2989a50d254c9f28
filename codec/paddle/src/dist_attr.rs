//! Paddle's own description of a distribution, `TensorDistAttr`.

use varwire_core::format::non_negative;
use varwire_core::memory::try_reserve;
use varwire_core::{
    Bytes, Error, ErrorKind, Limits, Mesh, Pieces, Placement, Result, Sharding, SplitRule,
    check_limit,
};

use crate::DecodeOptions;
use crate::proto::{Field, Fields, Proto, Sink, Sizes};

const MESH: u32 = 1;
const DIMS_MAPPING: u32 = 2;
const BATCH_DIM: u32 = 3;
const DYNAMIC_DIMS: u32 = 4;
const CHUNK_ID: u32 = 5;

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
    /// The ranks, row-major.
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
    unknown: Vec<u8>,
}

/// The two forms of a [`DistAttr`]. Paddle silently misreads the one that is not its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Generation {
    /// Up to Paddle 3.0: at most one axis for each dim.
    Flat,
    /// From Paddle 3.1: any number of axes for each dim.
    #[default]
    Nested,
}

impl DistAttr {
    /// Reads either generation. One with no dims has the same bytes in both.
    pub fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Self> {
        check_limit!(options.limits, max_header_len, bytes.len())?;
        let (mut attr, mut fields) = (Self::default(), Fields::new(bytes, 0));
        while let Some(field) = fields.next()? {
            let raw = &bytes[field.offset as usize..fields.offset() as usize];
            attr.read(&field, raw, &options.limits)
                .map_err(|error| error.at(field.offset))?;
        }
        Ok(attr)
    }

    /// Writes it in its [`generation`](Self::generation). Fails if that cannot hold it.
    pub fn encode(&self) -> Result<Bytes> {
        let mut out = Pieces::new();
        Sizes::of(self)?.write(self, &mut out)?;
        out.push_copy(&self.unknown);
        out.into_bytes()
    }

    /// The attribute of a tensor of `dim_count` dims. Fails on a partial placement, a split factor,
    /// or anything else that a Paddle of this generation would take to mean something different.
    pub fn from_sharding(
        sharding: &Sharding,
        dim_count: usize,
        generation: Generation,
    ) -> Result<Self> {
        sharding.check_dims(dim_count)?;
        if (generation, sharding.split_rule()) == (Generation::Nested, SplitRule::Balanced) {
            return Err(Error::unrepresentable(
                "Paddle 3.1 and later split by the ceil rule alone",
            ));
        }
        let (mesh, mut shards) = (sharding.mesh(), Vec::new());
        for (axis, placement) in (0..).zip(sharding.placements()) {
            match *placement {
                Placement::Replicate => {}
                Placement::Shard {
                    dim,
                    order,
                    split_factor: 1,
                } => shards.push((order, dim, axis)),
                Placement::Shard { .. } => {
                    return Err(Error::unrepresentable("TensorDistAttr has no split factor"));
                }
                _ => {
                    return Err(Error::unrepresentable(
                        "TensorDistAttr has no partial placement",
                    ));
                }
            }
        }
        let signed = |numbers: &[u64]| numbers.iter().map(|&number| number as i64).collect();
        let mut attr = Self {
            generation,
            mesh_shape: signed(mesh.shape()),
            process_ids: signed(mesh.process_ids()),
            dim_names: mesh.axis_names().iter().map(ToString::to_string).collect(),
            dims_mapping: vec![Vec::new(); dim_count],
            dynamic_dims: vec![false; dim_count],
            ..Self::default()
        };
        shards.sort_unstable();
        shards
            .into_iter()
            .for_each(|(_, dim, axis)| attr.dims_mapping[dim as usize].push(axis));
        Sizes::of(&attr).map(|_| attr)
    }

    /// The sharding that it describes under the split rule of the Paddle that wrote it: balanced up
    /// to 2.6, and ceil from 3.0. Fails if it is invalid, or says more than a sharding can; to drop
    /// that, clear `batch_dim`, `dynamic_dims` and `chunk_id` first.
    pub fn to_sharding(&self, split_rule: SplitRule) -> Result<Sharding> {
        let extras = [
            ("batch_dim", self.batch_dim != 0),
            ("dynamic_dims", self.dynamic_dims.contains(&true)),
            ("chunk_id", self.chunk_id != 0),
            ("unknown fields", !self.unknown.is_empty()),
        ];
        if let Some((what, _)) = extras.iter().find(|(_, is_set)| *is_set) {
            return Err(Error::unrepresentable(format_args!(
                "a sharding has no place for {what}"
            )));
        }
        let unsigned = |what, all: &[i64]| {
            all.iter()
                .map(|&number| non_negative(what, number))
                .collect::<Result<Vec<_>>>()
        };
        let mesh = Mesh::new(
            &unsigned("mesh size", &self.mesh_shape)?,
            unsigned("process id", &self.process_ids)?,
            &self.dim_names,
        )?;
        let mut placements = vec![Placement::Replicate; mesh.shape().len()];
        for (dim, axes) in (0..).zip(&self.dims_mapping) {
            for (order, &axis) in (0..).zip(axes) {
                let invalid = |why| {
                    Err(ErrorKind::InvalidDist(format!(
                        "dim {dim} is cut by axis {axis}, which {why}"
                    ))
                    .into())
                };
                match usize::try_from(axis)
                    .ok()
                    .and_then(|axis| placements.get_mut(axis))
                {
                    Some(free @ Placement::Replicate) => {
                        *free = Placement::Shard {
                            dim,
                            order,
                            split_factor: 1,
                        }
                    }
                    Some(_) => return invalid("is used twice"),
                    None => return invalid("the mesh does not have"),
                }
            }
        }
        Ok(Sharding::new(mesh, &placements)?.with_split_rule(split_rule))
    }

    fn read(&mut self, field: &Field<'_>, raw: &[u8], limits: &Limits) -> Result<()> {
        match field.number {
            MESH => self.read_mesh(field.message()?, limits)?,
            DIMS_MAPPING => self.read_dim(field, limits)?,
            BATCH_DIM => self.batch_dim = field.int64()?,
            DYNAMIC_DIMS => {
                field.each_integer(|flag| push_dim(&mut self.dynamic_dims, flag != 0, limits))?
            }
            CHUNK_ID => self.chunk_id = field.int64()?,
            _ => try_reserve(&mut self.unknown, raw.len()).map(|()| self.unknown.extend(raw))?,
        }
        Ok(())
    }

    fn read_mesh(&mut self, mut fields: Fields<'_>, limits: &Limits) -> Result<()> {
        while let Some(field) = fields.next()? {
            match field.number {
                1 => field.each_integer(|size| push_dim(&mut self.mesh_shape, size, limits))?,
                2 => field.each_integer(|id| {
                    check_limit!(limits, max_mesh_ranks, self.process_ids.len() + 1)?;
                    try_reserve(&mut self.process_ids, 1).map(|()| self.process_ids.push(id))
                })?,
                3 => push_dim(
                    &mut self.dim_names,
                    crate::header::name(&field, limits)?.into(),
                    limits,
                )?,
                code => {
                    return Err(ErrorKind::UnknownCode {
                        what: "field of a mesh",
                        code: code.into(),
                    }
                    .into());
                }
            }
        }
        Ok(())
    }

    fn read_dim(&mut self, field: &Field<'_>, limits: &Limits) -> Result<()> {
        let mut axes = Vec::new();
        let generation = if let Ok(axis) = field.int64() {
            axes.extend(Some(axis).filter(|&axis| axis != -1));
            Generation::Flat
        } else {
            let mut fields = field.message()?;
            while let Some(field) = fields.next()? {
                match field.number {
                    1 => field.each_integer(|axis| push_dim(&mut axes, axis, limits))?,
                    code => {
                        return Err(ErrorKind::UnknownCode {
                            what: "field of dims_mapping",
                            code: code.into(),
                        }
                        .into());
                    }
                }
            }
            Generation::Nested
        };
        if std::mem::replace(&mut self.generation, generation) != generation
            && !self.dims_mapping.is_empty()
        {
            return Err(Error::malformed("dims_mapping mixes the two generations"));
        }
        push_dim(&mut self.dims_mapping, axes, limits)
    }
}

/// Appends to a list that has an item for each dim or axis.
fn push_dim<T>(list: &mut Vec<T>, item: T, limits: &Limits) -> Result<()> {
    check_limit!(limits, max_rank, list.len() + 1).map(|()| list.push(item))
}

impl Proto for DistAttr {
    fn fields(&self, sink: &mut impl Sink) -> Result<()> {
        fn integers(sink: &mut impl Sink, number: u32, values: &[i64]) -> Result<()> {
            values
                .iter()
                .for_each(|&value| sink.integer(number, value as u64));
            Ok(())
        }
        sink.message(MESH, |sink| {
            integers(sink, 1, &self.mesh_shape)?;
            integers(sink, 2, &self.process_ids)?;
            self.dim_names
                .iter()
                .for_each(|name| sink.bytes(3, name.as_bytes()));
            Ok(())
        })?;
        for axes in &self.dims_mapping {
            match (self.generation, &axes[..]) {
                (Generation::Nested, _) => {
                    sink.message(DIMS_MAPPING, |sink| integers(sink, 1, axes))
                }
                (_, []) => integers(sink, DIMS_MAPPING, &[-1]),
                (_, [axis]) if *axis != -1 => integers(sink, DIMS_MAPPING, axes),
                _ => Err(Error::unrepresentable(format_args!(
                    "up to Paddle 3.0, a dim cannot be cut by the axes {axes:?}"
                ))),
            }?;
        }
        sink.integer(BATCH_DIM, self.batch_dim as u64);
        self.dynamic_dims
            .iter()
            .for_each(|&flag| sink.integer(DYNAMIC_DIMS, flag.into()));
        sink.integer(CHUNK_ID, self.chunk_id as u64);
        Ok(())
    }
}
