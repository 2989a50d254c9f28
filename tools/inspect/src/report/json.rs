//! A report as one JSON document, with the keys that `docs/tool.md` lists.
//!
//! The document may list millions of row ids, so it is written as it goes and never built in
//! memory: [`write_start`], then [`write_message`] for each message, then [`write_end`].

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use varwire::files::Format;
use varwire::{Description, Dist, Kind, Layout, Mesh, Name, Patch, Placement};

use super::stats::Stats;
use super::summary::{MessageSummary, VariableSummary, action_name, held_ranges, kind_name};
use crate::roundtrip::{Outcome, Trip};
use crate::scalar::Element;

/// Opens the document and its list of messages.
pub fn write_start(format: Format, out: &mut impl Write) -> io::Result<()> {
    write!(out, r#"{{"format":"{format}","messages":["#)
}

pub fn write_message(message: &MessageSummary, out: &mut impl Write) -> io::Result<()> {
    write_document(message, out)
}

/// Writes any JSON value, in a form that is safe to show on a terminal.
pub fn write_document(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(out, TerminalSafe);
    value.serialize(&mut serializer)?;
    Ok(())
}

/// Closes the list of messages, adds the round trips if there are any, and closes the document.
pub fn write_end(trips: &[Trip], out: &mut impl Write) -> io::Result<()> {
    write!(out, "]")?;
    if !trips.is_empty() {
        let mut outcomes = serde_json::Map::new();
        for trip in trips {
            outcomes.insert(trip.format.to_string(), outcome_name(trip.outcome).into());
        }
        write!(out, r#","roundtrip":{}"#, Value::Object(outcomes))?;
    }
    writeln!(out, "}}")
}

fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Identical => "identical",
        Outcome::Equal => "equal",
        Outcome::EqualValues => "equal_values",
    }
}

impl Serialize for MessageSummary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let envelope = &self.envelope;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", envelope.name.as_str())?;
        map.serialize_entry("recv", &Array(envelope.recv.iter().map(Name::as_str)))?;
        if envelope.is_reply {
            map.serialize_entry("reply", &true)?;
        }
        if let Some(call_id) = envelope.call_id {
            map.serialize_entry("call_id", &call_id)?;
        }
        if let Some(error) = &envelope.error {
            map.serialize_entry("error", &error.text)?;
            map.serialize_entry("error_code", &error.code)?;
        }
        if !envelope.metadata.is_empty() {
            map.serialize_entry("metadata", &envelope.metadata)?;
        }
        map.serialize_entry("variables", &self.variables)?;
        map.end()
    }
}

impl Serialize for VariableSummary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.name.as_str())?;
        add_description(&mut map, &self.description)?;
        map.serialize_entry("crc32", &self.crc32())?;
        if let Some(stored) = &self.stored {
            map.serialize_entry("codecs", &stored.codecs)?;
            map.serialize_entry("stored_bytes", &stored.len)?;
        }
        if let Some(stats) = &self.stats {
            map.serialize_entry("stats", stats)?;
        }
        if let Some(values) = &self.values {
            let elements = Element::all(self.description.dtype(), values);
            map.serialize_entry("values", &Array(elements))?;
        }
        map.end()
    }
}

fn add_description<M: SerializeMap>(
    map: &mut M,
    description: &Description,
) -> Result<(), M::Error> {
    map.serialize_entry("kind", kind_name(description))?;
    map.serialize_entry("dtype", description.dtype().name())?;
    map.serialize_entry("shape", description.shape())?;
    if description.layout() != Layout::default() {
        map.serialize_entry("layout", &description.layout().to_string())?;
    }
    match description.kind() {
        Kind::Dense(lod) => map.serialize_entry("lod", lod.levels())?,
        Kind::SelectedRows(rows) => {
            map.serialize_entry("height", &rows.height())?;
            map.serialize_entry("rows", &Array(rows.ids()))?;
        }
        Kind::Dist(dist) => add_dist(map, description, dist)?,
        Kind::Patch(patch) => add_patch(map, patch)?,
        _ => {}
    }
    Ok(())
}

fn add_patch<M: SerializeMap>(map: &mut M, patch: &Patch) -> Result<(), M::Error> {
    map.serialize_entry("action", action_name(patch))?;
    if let Patch::Changes(changes) = patch {
        map.serialize_entry("tensor", &Described(changes.tensor()))?;
        map.serialize_entry("change_count", &changes.count())?;
        map.serialize_entry("base_crc32", &format!("{:08x}", changes.base_crc()))?;
        map.serialize_entry("new_crc32", &format!("{:08x}", changes.new_crc()))?;
    }
    Ok(())
}

/// A description as an object of its own.
struct Described<'a>(&'a Description);

impl Serialize for Described<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        add_description(&mut map, self.0)?;
        map.end()
    }
}

fn add_dist<M: SerializeMap>(
    map: &mut M,
    description: &Description,
    dist: &Dist,
) -> Result<(), M::Error> {
    let sharding = dist.sharding();
    let placements = sharding.placements().iter().map(placement_object);
    // For each dim, an array of `[start, end]` pairs.
    let ranges = held_ranges(description, dist).map(|ranges_of_dim| {
        let pairs = ranges_of_dim.map(|range| [range.start, range.end]);
        Array(pairs)
    });

    map.serialize_entry("global_shape", dist.global_shape())?;
    map.serialize_entry("rank", &dist.rank())?;
    map.serialize_entry("mesh", &mesh_object(sharding.mesh()))?;
    map.serialize_entry("placements", &Array(placements))?;
    map.serialize_entry("split", &sharding.split_rule().to_string())?;
    map.serialize_entry("ranges", &Array(ranges))
}

fn mesh_object(mesh: &Mesh) -> Value {
    let axis_names: Vec<&str> = mesh.axis_names().iter().map(Name::as_str).collect();
    json!({
        "shape": mesh.shape(),
        "process_ids": mesh.process_ids(),
        "axis_names": axis_names,
    })
}

fn placement_object(placement: &Placement) -> Value {
    match placement {
        Placement::Shard {
            dim,
            order,
            split_factor,
        } => json!({
            "kind": "shard",
            "dim": dim,
            "order": order,
            "split_factor": split_factor,
        }),
        Placement::Blocks {
            dim,
            order,
            block_size,
        } => json!({
            "kind": "blocks",
            "dim": dim,
            "order": order,
            "block_size": block_size,
        }),
        Placement::Partial(reduction) => json!({
            "kind": "partial",
            "reduction": reduction.to_string(),
        }),
        _ => json!({ "kind": "replicate" }),
    }
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("min", &self.min())?;
        map.serialize_entry("max", &self.max())?;
        map.serialize_entry("mean", &self.mean)?;
        map.serialize_entry("nan", &self.nan_count)?;
        map.serialize_entry("inf", &self.infinity_count)?;
        map.end()
    }
}

/// A JSON array of what an iterator yields, written without collecting it first.
struct Array<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Compact JSON that also escapes the control characters that JSON would let through, since a
/// terminal could act on them.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut utf8 = [0; 4];
        for character in text.chars() {
            if character.is_control() {
                write!(out, "\\u{:04x}", u32::from(character))?;
            } else {
                out.write_all(character.encode_utf8(&mut utf8).as_bytes())?;
            }
        }
        Ok(())
    }
}
