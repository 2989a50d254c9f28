//! The `frame.*` rows: against safetensors, arrow-ipc, a bare checksum and a bare copy.

mod arrow;
mod safetensors;

use std::hint::black_box;

use anyhow::Result;
use serde_json::json;
use varwire::Buffer;
use varwire_benches::frame;
use varwire_benches::timing::{job, memcpy};
use varwire_benches::workloads::{Workload, only_variable};

use crate::peers::{run_for_json, seconds, this_program};
use crate::race::race;
use crate::table::{Table, format_seconds};

pub fn run(table: &mut Table) -> Result<()> {
    for workload in [Workload::Tiny, Workload::Many] {
        let row = format!("frame.{}", workload.name());
        if table.wants(&row) {
            add_round_trip(table, &row, workload)?;
        }
    }
    if table.wants("frame.verify") {
        add_verify(table)?;
    }
    if table.wants("frame.copy") {
        add_copy(table)?;
    }
    if table.wants("frame.fresh") {
        add_fresh(table)?;
    }
    Ok(())
}

/// Encoding and decoding, against whichever of the two other formats is faster.
fn add_round_trip(table: &mut Table, row: &str, workload: Workload) -> Result<()> {
    let message = workload.message()?;
    let [ours, safetensors, arrow] = race([
        frame::round_trip(workload)?,
        safetensors::round_trip(&message)?,
        arrow::round_trip(&message)?,
    ]);

    let detail = format!(
        "varwire {}, safetensors {}, arrow-ipc {}",
        format_seconds(ours),
        format_seconds(safetensors),
        format_seconds(arrow)
    );
    table.add(row, safetensors.min(arrow) / ours, detail);
    Ok(())
}

fn add_verify(table: &mut Table) -> Result<()> {
    let verify = frame::verify()?;
    let values = huge_values()?;
    let checksum = job(|| anyhow::Ok(crc32fast::hash(black_box(&values))));

    let [ours, theirs] = race([verify, checksum]);
    table.add_times("frame.verify", ours, "crc32fast", theirs);
    Ok(())
}

fn add_copy(table: &mut Table) -> Result<()> {
    let [ours, theirs] = race([frame::copy()?, memcpy(huge_values()?)?]);
    table.add_times("frame.copy", ours, "memcpy", theirs);
    Ok(())
}

/// The values of the huge workload, moved into a `Buffer` so that they lie in huge pages as
/// varwire's frame does.
fn huge_values() -> Result<Buffer> {
    let message = Workload::Huge.message()?;
    let variable = only_variable(&message);
    let mut values = Buffer::zeroed(variable.byte_len())?;
    values.make_mut()?.copy_from_slice(variable.bytes());
    Ok(values)
}

/// Reading into newly allocated memory, where page faults are much of the time.
///
/// varwire asks the kernel for huge pages, which fault far less often, and Arrow does not. To give
/// both the same kind of memory, the row runs in a process whose `malloc` asks for huge pages for
/// every large allocation. glibc reads that setting only when a process starts.
fn add_fresh(table: &mut Table) -> Result<()> {
    let mut command = this_program(&["--time-fresh"])?;
    command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
    let report = run_for_json(command)?;

    let ours = seconds(&report["varwire_ns"])?;
    let theirs = seconds(&report["arrow_ns"])?;
    table.add_times("frame.fresh", ours, "arrow-ipc", theirs);
    Ok(())
}

/// The work of the process that [`add_fresh`] starts.
pub fn print_fresh_times() -> Result<()> {
    let [ours, theirs] = race([frame::fresh()?, arrow::read(&Workload::Huge.message()?)?]);
    let report = json!({ "varwire_ns": ours * 1e9, "arrow_ns": theirs * 1e9 });
    println!("{report}");
    Ok(())
}
