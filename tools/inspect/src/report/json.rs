//! A report as one JSON document, written as it goes, since it may list millions of row ids.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;
use varwire::{DType, Kind, Layout, Name, Placement};

use super::{MessageReport, VariableReport, held_ranges, kind_name, stats::Stats};
use crate::{files::Format, roundtrip::Outcome, scalar};

/// Opens the document and its list of messages.
pub fn write_start(format: Format, out: &mut impl Write) -> io::Result<()> {
    write!(out, r#"{{"format":"{format}","messages":["#)
}

pub(super) fn write_message(message: &MessageReport, out: &mut impl Write) -> io::Result<()> {
    Ok(
        message.serialize(&mut serde_json::Serializer::with_formatter(
            out,
            TerminalSafe,
        ))?,
    )
}

pub fn write_end(roundtrips: &[(Format, Outcome)], out: &mut impl Write) -> io::Result<()> {
    write!(out, "]")?;
    if !roundtrips.is_empty() {
        let mut outcomes = serde_json::Map::new();
        for (format, outcome) in roundtrips {
            let outcome = match outcome {
                Outcome::Identical => "identical",
                Outcome::Equal => "equal",
                Outcome::EqualValues => "equal_values",
            };
            outcomes.insert(format.to_string(), outcome.into());
        }
        write!(
            out,
            r#","roundtrip":{}"#,
            serde_json::Value::Object(outcomes)
        )?;
    }
    writeln!(out, "}}")
}

/// Also escapes the control characters that JSON would let through.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|c| match c.is_control() {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}

/// A JSON array of what an iterator yields.
struct Array<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

impl Serialize for MessageReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, envelope) = (serializer.serialize_map(None)?, &self.envelope);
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

impl Serialize for VariableReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, description) = (serializer.serialize_map(None)?, &self.description);
        let dtype = description.dtype();
        map.serialize_entry("name", self.name.as_str())?;
        map.serialize_entry("kind", kind_name(description))?;
        map.serialize_entry("dtype", dtype.name())?;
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
            Kind::Dist(dist) => {
                let (sharding, mesh) = (dist.sharding(), dist.sharding().mesh());
                map.serialize_entry("global_shape", dist.global_shape())?;
                map.serialize_entry("rank", &dist.rank())?;
                let axis_names: Vec<_> = mesh.axis_names().iter().map(Name::as_str).collect();
                map.serialize_entry("mesh", &json!({"shape": mesh.shape(), "process_ids": mesh.process_ids(), "axis_names": axis_names}))?;
                map.serialize_entry(
                    "placements",
                    &Array(sharding.placements().iter().map(placement)),
                )?;
                map.serialize_entry("split", &sharding.split_rule().to_string())?;
                let ranges = held_ranges(description)
                    .map(|dim| Array(dim.map(|range| [range.start, range.end])));
                map.serialize_entry("ranges", &Array(ranges))?;
            }
            _ => {}
        }
        map.serialize_entry("crc32", &self.crc32())?;
        if let Some(stored) = &self.stored {
            map.serialize_entry("codecs", &stored.codecs)?;
            map.serialize_entry("stored_bytes", &stored.len)?;
        }
        if let Some(stats) = &self.stats {
            map.serialize_entry("stats", stats)?;
        }
        if let Some(values) = &self.values {
            let elements = values.chunks(dtype.element_len());
            map.serialize_entry(
                "values",
                &Array(elements.map(|bytes| Element(dtype, bytes))),
            )?;
        }
        map.end()
    }
}

fn placement(placement: &Placement) -> serde_json::Value {
    match placement {
        Placement::Shard {
            dim,
            order,
            split_factor,
        } => {
            json!({"kind": "shard", "dim": dim, "order": order, "split_factor": split_factor})
        }
        Placement::Partial(reduction) => {
            json!({"kind": "partial", "reduction": reduction.to_string()})
        }
        _ => json!({"kind": "replicate"}),
    }
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, (min, max)) = (serializer.serialize_map(None)?, self.range.unzip());
        map.serialize_entry("min", &min)?;
        map.serialize_entry("max", &max)?;
        map.serialize_entry("mean", &self.mean)?;
        map.serialize_entry("nan", &self.nan_count)?;
        map.serialize_entry("inf", &self.infinity_count)?;
        map.end()
    }
}

struct Element<'a>(DType, &'a [u8]);

impl Serialize for Element<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.1, &scalar::collect(self.0, self.1)[..]) {
            (DType::Bool, [bit @ (0 | 1)], _) => serializer.serialize_bool(*bit == 1),
            (_, _, [only]) => only.serialize(serializer),
            (_, _, parts) => parts.serialize(serializer),
        }
    }
}
