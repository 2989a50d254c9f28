//! The `paddle.*` rows: against Paddle's own encoder and decoder, which are timed inside C++.

use anyhow::Result;
use varwire_benches::paddle;
use varwire_benches::timing::{Job, time};
use varwire_benches::workloads::Workload;

use crate::peers::{oracle, run_for_json, seconds};
use crate::race::ROUND_COUNT;
use crate::table::Table;

/// One row, and the best times that it has seen so far, in seconds.
struct Row {
    name: String,
    workload: Workload,
    work: Work,
    job: Job<'static>,
    ours: f64,
    paddle_encode: f64,
    paddle_decode: f64,
}

/// What both sides of a row do with its message.
#[derive(Clone, Copy)]
enum Work {
    EncodeAndDecode,
    DecodeIntoBuffer,
}

pub fn run(table: &mut Table) -> Result<()> {
    let mut rows = wanted_rows(table)?;
    if rows.is_empty() {
        return Ok(());
    }

    // Paddle is slow to start, so one run of the oracle times every workload for a round.
    for _ in 0..ROUND_COUNT {
        let report = run_for_json(oracle(&["bench"]))?;
        for row in &mut rows {
            let paddle = &report[row.workload.name()];
            row.paddle_encode = row.paddle_encode.min(seconds(&paddle["encode_ns"])?);
            row.paddle_decode = row.paddle_decode.min(seconds(&paddle["decode_ns"])?);
            row.ours = row.ours.min(time(&mut row.job));
        }
    }

    for row in rows {
        let theirs = match row.work {
            Work::EncodeAndDecode => row.paddle_encode + row.paddle_decode,
            Work::DecodeIntoBuffer => row.paddle_decode,
        };
        table.add_times(&row.name, row.ours, "Paddle", theirs);
    }
    Ok(())
}

fn wanted_rows(table: &Table) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for workload in paddle::WORKLOADS {
        let name = format!("paddle.{}", workload.name());
        if table.wants(&name) {
            rows.push(Row::new(&name, workload, Work::EncodeAndDecode)?);
        }
    }

    let name = "paddle.large_into";
    if table.wants(name) {
        rows.push(Row::new(name, Workload::Large, Work::DecodeIntoBuffer)?);
    }
    Ok(rows)
}

impl Row {
    fn new(name: &str, workload: Workload, work: Work) -> Result<Self> {
        let job = match work {
            Work::EncodeAndDecode => paddle::round_trip(workload)?,
            Work::DecodeIntoBuffer => paddle::into_buffer(workload)?,
        };
        Ok(Self {
            name: name.into(),
            workload,
            work,
            job,
            ours: f64::INFINITY,
            paddle_encode: f64::INFINITY,
            paddle_decode: f64::INFINITY,
        })
    }
}
