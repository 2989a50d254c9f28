//! A report as text: a line for each message, then a table of its variables.

use std::io::{self, Write};
use std::ops::Range;

use varwire::files::Format;
use varwire::files::internal::{abridged, counted, escape};
use varwire::{Description, Dist, Envelope, Kind, Layout, Patch};

use super::columns::write_columns;
use super::stats::Stats;
use super::summary::{MessageSummary, VariableSummary, held_ranges, kind_name};
use crate::placement;
use crate::roundtrip::{Outcome, Trip};
use crate::scalar::{Element, Scalar, unravel};

/// How many values go on one line, when the last dim is longer.
const MAX_LINE_VALUE_COUNT: u64 = 16;

/// How many of the ranges that a shard holds of one dim are shown.
const MAX_SHOWN_RANGE_COUNT: usize = 4;

const STATS_TITLES: [&str; 5] = ["MIN", "MAX", "MEAN", "NAN", "INF"];

pub fn write_message(message: &MessageSummary, out: &mut impl Write) -> io::Result<()> {
    write_heading(
        message.format,
        &message.envelope,
        message.variables.len(),
        out,
    )?;
    write_envelope(&message.envelope, out)?;
    if let Some(first) = message.variables.first() {
        let has_stats = message
            .variables
            .iter()
            .any(|variable| variable.stats.is_some());
        let rows = message
            .variables
            .iter()
            .map(|variable| cells(variable, has_stats));
        write_columns(&titles(first, has_stats), rows, out)?;
    }
    for variable in &message.variables {
        if let Some(values) = &variable.values {
            write_values(variable, values, out)?;
        }
    }
    Ok(())
}

pub fn write_trips(trips: &[Trip], out: &mut impl Write) -> io::Result<()> {
    for trip in trips {
        let outcome = match trip.outcome {
            Outcome::Identical => "identical bytes",
            Outcome::Equal => "equal in meaning",
            Outcome::EqualValues => "equal values, without the envelope, names or layouts",
        };
        writeln!(out, "round trip through {}: {outcome}", trip.format)?;
    }
    Ok(())
}

/// Writes a line such as `brpc reply "step", call 7: 2 variables`.
pub fn write_heading(
    format: Format,
    envelope: &Envelope,
    variable_count: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    write!(out, "{format}")?;
    if envelope.is_reply {
        write!(out, " reply")?;
    }
    if !envelope.name.is_empty() {
        write!(out, " {:?}", envelope.name)?;
    }
    if let Some(call_id) = envelope.call_id {
        write!(out, ", call {call_id}")?;
    }
    writeln!(out, ": {}", counted(variable_count, "variable"))
}

/// Writes the parts of the envelope that the heading has no room for.
pub fn write_envelope(envelope: &Envelope, out: &mut impl Write) -> io::Result<()> {
    if let Some(error) = &envelope.error {
        writeln!(out, "  {error}")?;
    }
    if !envelope.recv.is_empty() {
        let names = envelope.recv.iter().map(|name| escape(name));
        writeln!(out, "  asks for {}", abridged(names))?;
    }
    for (key, value) in &envelope.metadata {
        writeln!(out, "  {} = {}", escape(key), escape(value))?;
    }
    Ok(())
}

/// The titles for the [`cells`] of `variable`. All variables of a message have the same columns.
fn titles(variable: &VariableSummary, has_stats: bool) -> Vec<&'static str> {
    let mut titles = vec!["NAME", "KIND", "DTYPE", "SHAPE", "BYTES", "CRC32"];
    if variable.stored.is_some() {
        titles.extend(["CODEC", "STORED"]);
    }
    if has_stats {
        titles.extend(STATS_TITLES);
    }
    // The last column holds the details, and has no title.
    titles.push("");
    titles
}

fn cells(variable: &VariableSummary, has_stats: bool) -> Vec<String> {
    let description = &variable.description;
    let mut cells = vec![
        escape(&variable.name).into_owned(),
        kind_name(description).into(),
        description.dtype().to_string(),
        format!("{:?}", description.shape()),
        description.byte_len().to_string(),
        variable.crc32(),
    ];
    if let Some(stored) = &variable.stored {
        cells.push(stored.codecs.join("+"));
        cells.push(stored.len.to_string());
    }
    if let Some(stats) = &variable.stats {
        cells.push(number_or_dash(stats.min()));
        cells.push(number_or_dash(stats.max()));
        cells.push(number_or_dash(rounded_mean(stats)));
        cells.push(stats.nan_count.to_string());
        cells.push(stats.infinity_count.to_string());
    } else if has_stats {
        cells.extend(STATS_TITLES.map(|_| "-".into()));
    }
    cells.push(details(description));
    cells
}

fn number_or_dash(number: Option<Scalar>) -> String {
    match number {
        Some(number) => number.to_string(),
        None => "-".into(),
    }
}

/// The mean to seven significant digits. More would only widen the table.
fn rounded_mean(stats: &Stats) -> Option<Scalar> {
    let digits = format!("{:.6e}", stats.mean?);
    digits.parse().ok().map(Scalar::Double)
}

/// What a variable has besides its dtype and shape.
fn details(description: &Description) -> String {
    let mut details = Vec::new();
    match description.kind() {
        Kind::Dense(lod) if !lod.is_empty() => {
            let levels = lod.levels().iter();
            let levels: Vec<String> = levels.map(|level| abridged(level.iter())).collect();
            details.push(format!("lod {}", levels.join(" ")));
        }
        Kind::SelectedRows(rows) => {
            details.push(format!("height {}", rows.height()));
            details.push(format!("rows {}", abridged(rows.ids())));
        }
        Kind::Dist(dist) => {
            details.push(describe_shard(description, dist));
            details.push(placement::describe(dist.sharding()));
        }
        Kind::Patch(patch) => details.push(describe_patch(patch)),
        _ => {}
    }
    if description.layout() != Layout::default() {
        details.push(format!("layout {}", description.layout()));
    }
    details.join(", ")
}

/// Gives text such as `3 changes (0.50%) in bf16 [20, 30], from CRC32 0a1b2c3d to 4e5f6a7b`.
pub fn describe_patch(patch: &Patch) -> String {
    let Patch::Changes(changes) = patch else {
        return "removes the tensor".into();
    };
    let tensor = changes.tensor();
    let word_count = tensor.byte_len() / tensor.dtype().word_len() as u64;
    let text = format!(
        "{} ({:.2}%) in {} {:?}, from CRC32 {:08x} to {:08x}",
        counted(changes.count() as usize, "change"),
        100.0 * changes.count() as f64 / word_count.max(1) as f64,
        tensor.dtype(),
        tensor.shape(),
        changes.base_crc(),
        changes.new_crc(),
    );
    match details(tensor) {
        more if more.is_empty() => text,
        more => format!("{text}, {more}"),
    }
}

/// Gives text such as `rank 1 holds [2..4, 0..3] of [4, 3]`.
fn describe_shard(description: &Description, dist: &Dist) -> String {
    let held = if description.byte_len() == 0 {
        "nothing".into()
    } else {
        let dims: Vec<String> = held_ranges(description, dist).map(first_ranges).collect();
        format!("[{}]", dims.join(", "))
    };

    let rank = dist.rank();
    let global_shape = dist.global_shape();
    format!("rank {rank} holds {held} of {global_shape:?}")
}

/// The first few of `ranges`, and `..` if there are more.
fn first_ranges(mut ranges: impl Iterator<Item = Range<u64>>) -> String {
    let mut shown = Vec::new();
    for range in ranges.by_ref().take(MAX_SHOWN_RANGE_COUNT) {
        shown.push(format!("{range:?}"));
    }
    if ranges.next().is_some() {
        shown.push("..".into());
    }
    shown.join(" ")
}

/// Writes a line for each run along the last dim. A line starts with the index of its first value.
fn write_values(variable: &VariableSummary, values: &[u8], out: &mut impl Write) -> io::Result<()> {
    let dtype = variable.description.dtype();
    let shape = variable.description.shape();
    let last_dim = shape.last().copied().unwrap_or(1);

    write!(out, "values of {}:", escape(&variable.name))?;
    for (position, element) in (0..).zip(Element::all(dtype, values)) {
        let column = position % last_dim;
        if column.is_multiple_of(MAX_LINE_VALUE_COUNT) {
            write!(out, "\n  {:?}", unravel(position, shape))?;
        }
        write!(out, " {element}")?;
    }
    writeln!(out)
}
