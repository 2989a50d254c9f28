//! The `scale.*` rows: whether time grows in proportion to the size of a message.
//!
//! They would show work that is quadratic, such as parsing a header again whenever more of it
//! arrives. Each row reports the worse of the two wire formats.

use anyhow::{Result, ensure};
use varwire::paddle::brpc;
use varwire::{Bytes, Collector, Decoder, Encoder, Message, Variable, frame};
use varwire_benches::timing::{Job, job};

use crate::race::Growth;
use crate::table::Table;

/// The two sizes that a row compares. They count variables in one row, and bytes in the other.
const SMALL: usize = 100_000;
const LARGE: usize = 10 * SMALL;

/// A wire format.
#[derive(Clone, Copy)]
struct Wire {
    name: &'static str,
    new_encoder: fn() -> Box<dyn Encoder>,
    new_decoder: fn() -> Box<dyn Decoder>,
}

const WIRES: [Wire; 2] = [
    Wire {
        name: "brpc",
        new_encoder: || Box::new(brpc::Encoder::new()),
        new_decoder: || Box::new(brpc::Decoder::new()),
    },
    Wire {
        name: "frame",
        new_encoder: || Box::new(frame::Encoder::new()),
        new_decoder: || Box::new(frame::Decoder::new()),
    },
];

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("scale.variables") {
        add_row(table, "scale.variables", round_trip)?;
    }
    if table.wants("scale.pieces") {
        add_row(table, "scale.pieces", byte_by_byte)?;
    }
    Ok(())
}

/// Adds a row for the jobs that `job_of_size` makes.
fn add_row(
    table: &mut Table,
    row: &str,
    job_of_size: fn(Wire, usize) -> Result<Job<'static>>,
) -> Result<()> {
    // All jobs are set up before any is timed, so both wires start from the same heap.
    let mut jobs = Vec::new();
    for wire in WIRES {
        jobs.push([job_of_size(wire, SMALL)?, job_of_size(wire, LARGE)?]);
    }

    let mut worst_ratio = f64::INFINITY;
    let mut details = Vec::new();
    for (wire, [small, large]) in WIRES.iter().zip(jobs) {
        let growth = Growth::measure(wire.name, small, large);
        worst_ratio = worst_ratio.min(growth.ratio);
        details.push(growth.detail);
    }
    table.add(row, worst_ratio, details.join(", "));
    Ok(())
}

/// Encodes and decodes a message of `variable_count` variables, each of one element.
fn round_trip(wire: Wire, variable_count: usize) -> Result<Job<'static>> {
    let sent = message_of(variable_count, &[1.0])?;
    let round_trip = move |sent: &Message| {
        let mut encoder = (wire.new_encoder)();
        let decoder = (wire.new_decoder)();
        decoder.decode(encoder.encode(sent)?.into_bytes()?)
    };

    ensure!(round_trip(&sent)? == sent, "the message changed");
    Ok(job(move || round_trip(&sent)))
}

/// Decodes a message of about `message_len` bytes, which arrive one at a time. Its variables are
/// empty, so it is nearly all header.
fn byte_by_byte(wire: Wire, message_len: usize) -> Result<Job<'static>> {
    // A sample shows how many variables make a message of that length.
    const SAMPLE_COUNT: usize = 1000;
    let sample_len = encode(wire, &message_of(SAMPLE_COUNT, &[])?)?.len();
    let variable_count = message_len * SAMPLE_COUNT / sample_len;

    let sent = message_of(variable_count, &[])?;
    let bytes = encode(wire, &sent)?;
    let decode = move || {
        let mut collector = Collector::new((wire.new_decoder)());
        let mut received = None;
        for offset in 0..bytes.len() {
            received = collector.next_message(&mut bytes.slice(offset..=offset))?;
        }
        anyhow::Ok(received)
    };

    ensure!(decode()? == Some(sent), "the message changed");
    Ok(job(decode))
}

/// A message of `variable_count` variables, each of which holds `values`.
fn message_of(variable_count: usize, values: &[f32]) -> Result<Message> {
    let variable = Variable::dense(&[values.len() as u64], values.to_vec())?;
    let mut message = Message::new("m");
    for index in 0..variable_count {
        message.push(format!("w{index:07}"), variable.clone())?;
    }
    Ok(message)
}

fn encode(wire: Wire, message: &Message) -> Result<Bytes> {
    let mut encoder = (wire.new_encoder)();
    Ok(encoder.encode(message)?.into_bytes()?)
}
