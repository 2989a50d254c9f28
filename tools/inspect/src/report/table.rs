//! A report as text: a line for each message, then a table of its variables.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use varwire::{Description, Envelope, Kind, Layout};

use super::{MessageReport, VariableReport, held_ranges, kind_name};
use crate::text::{abridged, counted, escape};
use crate::{files::Format, placement, roundtrip::Outcome, scalar};

/// A longer cell runs over, instead of widening its column for every row.
const MAX_COLUMN_WIDTH: usize = 80;

/// Values on one line, when the last dim is longer.
const MAX_LINE_VALUES: u64 = 16;

pub(super) fn write_message(
    message: &MessageReport,
    format: Format,
    stats: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let count = counted(message.variables.len(), "variable");
    writeln!(out, "{format}{}: {count}", heading(&message.envelope))?;
    write_envelope(&message.envelope, out)?;
    write_variables(message, stats, out)?;
    message
        .variables
        .iter()
        .try_for_each(|variable| write_values(variable, out))
}

pub fn write_roundtrips(roundtrips: &[(Format, Outcome)], out: &mut impl Write) -> io::Result<()> {
    for (format, outcome) in roundtrips {
        let outcome = match outcome {
            Outcome::Identical => "identical bytes",
            Outcome::Equal => "equal in meaning",
            Outcome::EqualValues => "equal values, without the envelope, names or layouts",
        };
        writeln!(out, "round trip through {format}: {outcome}")?;
    }
    Ok(())
}

fn heading(envelope: &Envelope) -> String {
    let direction = if envelope.is_reply { " reply" } else { "" };
    let name = Some(&envelope.name).filter(|name| !name.is_empty());
    let name = name.map_or(String::new(), |name| format!(" {name:?}"));
    let call = envelope
        .call_id
        .map_or(String::new(), |id| format!(", call {id}"));
    format!("{direction}{name}{call}")
}

fn write_envelope(envelope: &Envelope, out: &mut impl Write) -> io::Result<()> {
    if let Some(error) = &envelope.error {
        writeln!(out, "  {error}")?;
    }
    if !envelope.recv.is_empty() {
        writeln!(
            out,
            "  asks for {}",
            abridged(envelope.recv.iter().map(|name| escape(name)))
        )?;
    }
    let mut metadata = envelope.metadata.iter();
    metadata.try_for_each(|(key, value)| writeln!(out, "  {} = {}", escape(key), escape(value)))
}

fn write_variables(message: &MessageReport, stats: bool, out: &mut impl Write) -> io::Result<()> {
    if message.variables.is_empty() {
        return Ok(());
    }
    let mut titles = vec!["NAME", "KIND", "DTYPE", "SHAPE", "BYTES", "CRC32"];
    if message.variables[0].stored.is_some() {
        titles.extend(["CODEC", "STORED"]);
    }
    if stats {
        titles.extend(["MIN", "MAX", "MEAN", "NAN", "INF"]);
    }
    let titles: Vec<_> = titles.into_iter().map(String::from).collect();
    let rows = || std::iter::once(titles.clone()).chain(message.variables.iter().map(cells));
    let mut widths = vec![0; titles.len() + 1];
    for row in rows() {
        for (width, cell) in widths.iter_mut().zip(&row) {
            *width = cell.width().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }
    for row in rows() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line.extend(["  ", cell, &" ".repeat(width.saturating_sub(cell.width()))]);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn cells(variable: &VariableReport) -> Vec<String> {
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
        cells.extend([stored.codecs.join("+"), stored.len.to_string()]);
    }
    if let Some(stats) = &variable.stats {
        let (min, max) = stats.range.unzip();
        // More digits would only widen the table.
        let mean = stats
            .mean
            .and_then(|mean| format!("{mean:.6e}").parse().ok());
        let finite = [min, max, mean.map(scalar::Scalar::Double)];
        cells.extend(finite.map(|value| value.map_or("-".into(), |value| value.to_string())));
        cells.extend([stats.nan_count, stats.infinity_count].map(|count| count.to_string()));
    }
    cells.push(details(description).join(", "));
    cells
}

fn details(description: &Description) -> Vec<String> {
    let mut details = Vec::new();
    match description.kind() {
        Kind::Dense(lod) if !lod.is_empty() => {
            let levels: Vec<_> = lod
                .levels()
                .iter()
                .map(|level| abridged(level.iter()))
                .collect();
            details.push(format!("lod {}", levels.join(" ")));
        }
        Kind::SelectedRows(rows) => {
            details.push(format!(
                "height {}, rows {}",
                rows.height(),
                abridged(rows.ids())
            ));
        }
        Kind::Dist(dist) => {
            let dims = held_ranges(description).map(|mut ranges| {
                let shown: Vec<_> = ranges
                    .by_ref()
                    .take(4)
                    .map(|range| format!("{range:?}"))
                    .collect();
                shown.join(" ") + if ranges.next().is_some() { " .." } else { "" }
            });
            let held = if description.byte_len() == 0 {
                "nothing".into()
            } else {
                format!("[{}]", dims.collect::<Vec<_>>().join(", "))
            };
            details.push(format!(
                "rank {} holds {held} of {:?}",
                dist.rank(),
                dist.global_shape()
            ));
            details.push(placement::describe(dist.sharding()));
        }
        _ => {}
    }
    if description.layout() != Layout::default() {
        details.push(format!("layout {}", description.layout()));
    }
    details
}

/// Each line starts with the index of its first value.
fn write_values(variable: &VariableReport, out: &mut impl Write) -> io::Result<()> {
    let Some(values) = &variable.values else {
        return Ok(());
    };
    let (dtype, shape) = (variable.description.dtype(), variable.description.shape());
    let last_dim = shape.last().copied().unwrap_or(1);
    write!(out, "values of {}:", escape(&variable.name))?;
    for (position, element) in (0..).zip(values.chunks(dtype.element_len())) {
        if (position % last_dim).is_multiple_of(MAX_LINE_VALUES) {
            write!(out, "\n  {:?}", scalar::unravel(position, shape))?;
        }
        write!(out, " {}", scalar::element_text(dtype, element))?;
    }
    writeln!(out)
}
