//! The parts of descriptions and envelopes, as plain Python values.

use std::collections::BTreeMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use varwire::patch::internal::forget_marks;
use varwire::{Description, Envelope, Kind, Mesh, Name, Placement, Reduction, Sharding, SplitRule};

use crate::error::Result;
use crate::memory::{Bytes, Region};

/// The fields of the package's `Placement`: kind, dim, order, split factor, block size and reduction.
type PlacementFields = (String, u32, u32, u64, u64, String);

/// The fields of its `Sharding`: the mesh's shape, ranks and axis names, the placements, and the rule
/// for an uneven split.
pub type ShardingFields = (
    Vec<u64>,
    Vec<u64>,
    Vec<String>,
    Vec<PlacementFields>,
    String,
);

/// What a tensor has besides its dtype and shape.
#[derive(IntoPyObject)]
pub enum KindFields {
    Lod {
        lod: Vec<Vec<u64>>,
    },
    Rows {
        ids: Bytes,
        height: u64,
    },
    Dist {
        sharding: ShardingFields,
        global_shape: Vec<u64>,
        rank: u64,
    },
}

/// The fields of an envelope that a sender chooses.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct EnvelopeFields {
    name: String,
    recv: Vec<String>,
    metadata: BTreeMap<String, String>,
    call_id: Option<u64>,
    is_reply: bool,
}

impl From<EnvelopeFields> for Envelope {
    fn from(fields: EnvelopeFields) -> Self {
        let mut envelope = Self::new(fields.name);
        envelope.recv = fields.recv.into_iter().map(Name::from).collect();
        envelope.metadata = fields.metadata;
        envelope.call_id = fields.call_id;
        envelope.is_reply = fields.is_reply;
        envelope
    }
}

/// Fails if the envelope is that of an error reply.
pub fn envelope_fields(mut envelope: Envelope) -> varwire::Result<EnvelopeFields> {
    envelope.check_succeeded()?;
    forget_marks(&mut envelope);
    Ok(EnvelopeFields {
        name: envelope.name.to_string(),
        recv: envelope.recv.iter().map(Name::to_string).collect(),
        metadata: envelope.metadata,
        call_id: envelope.call_id,
        is_reply: envelope.is_reply,
    })
}

pub fn kind_fields(description: &Description) -> Result<Option<KindFields>> {
    Ok(Some(match description.kind() {
        Kind::Dense(lod) if !lod.is_empty() => KindFields::Lod {
            lod: lod.levels().to_vec(),
        },
        Kind::SelectedRows(rows) => KindFields::Rows {
            ids: Bytes(Region::owning(rows.id_bytes().clone())?),
            height: rows.height(),
        },
        Kind::Dist(dist) => KindFields::Dist {
            sharding: sharding_fields(dist.sharding()),
            global_shape: dist.global_shape().to_vec(),
            rank: dist.rank(),
        },
        _ => return Ok(None),
    }))
}

pub fn sharding_fields(sharding: &Sharding) -> ShardingFields {
    let fields = |placement: &Placement| {
        let (kind, dim, order, split_factor, block_size, reduction) = match *placement {
            Placement::Shard {
                dim,
                order,
                split_factor,
            } => ("shard", dim, order, split_factor, 1, Reduction::Sum),
            Placement::Blocks {
                dim,
                order,
                block_size,
            } => ("blocks", dim, order, 1, block_size, Reduction::Sum),
            Placement::Partial(reduction) => ("partial", 0, 0, 1, 1, reduction),
            _ => ("replicate", 0, 0, 1, 1, Reduction::Sum),
        };
        (
            kind.into(),
            dim,
            order,
            split_factor,
            block_size,
            reduction.to_string(),
        )
    };
    let mesh = sharding.mesh();
    (
        mesh.shape().to_vec(),
        mesh.process_ids().to_vec(),
        mesh.axis_names().iter().map(Name::to_string).collect(),
        sharding.placements().iter().map(fields).collect(),
        sharding.split_rule().to_string(),
    )
}

pub fn sharding_of(
    (shape, ranks, axis_names, placements, split_rule): ShardingFields,
) -> Result<Sharding> {
    let mesh = Mesh::new(&shape, ranks, axis_names)?;
    let placements: Vec<Placement> = placements
        .into_iter()
        .map(placement_of)
        .collect::<PyResult<_>>()?;
    let split_rule = named(
        "split rule",
        &split_rule,
        [SplitRule::Ceil, SplitRule::Balanced],
    )?;
    Ok(Sharding::new(mesh, &placements)?.with_split_rule(split_rule))
}

fn placement_of(
    (kind, dim, order, split_factor, block_size, reduction): PlacementFields,
) -> PyResult<Placement> {
    use Reduction::{All, Any, Avg, Max, Min, Prod, Sum};
    Ok(match kind.as_str() {
        "replicate" => Placement::Replicate,
        "shard" => Placement::Shard {
            dim,
            order,
            split_factor,
        },
        "blocks" => Placement::Blocks {
            dim,
            order,
            block_size,
        },
        "partial" => Placement::Partial(named(
            "reduction",
            &reduction,
            [Sum, Max, Min, Prod, Avg, Any, All],
        )?),
        _ => return Err(unknown("placement", &kind)),
    })
}

fn named<T: ToString>(what: &str, name: &str, choices: impl IntoIterator<Item = T>) -> PyResult<T> {
    let mut choices = choices.into_iter();
    choices
        .find(|choice| choice.to_string() == name)
        .ok_or_else(|| unknown(what, name))
}

pub fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {what} {name:?}"))
}
