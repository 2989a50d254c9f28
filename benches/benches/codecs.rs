//! Criterion benchmarks of varwire's side of the codec and shard rows of `compare`.
#![allow(missing_docs, reason = "criterion's macros define public functions")]

use anyhow::Result;
use criterion::{Criterion, criterion_group, criterion_main};
use varwire::Variable;
use varwire::frame::Compression;
use varwire_benches::compress::{self, Case};
use varwire_benches::timing::Job;
use varwire_benches::workloads::{self, Workload};
use varwire_benches::{frame, paddle, shard};

criterion_group!(benches, paddle_rows, frame_rows, compress_rows, shard_rows);
criterion_main!(benches);

fn paddle_rows(criterion: &mut Criterion) {
    for workload in paddle::WORKLOADS {
        let row = format!("paddle.{}", workload.name());
        bench(criterion, &row, || paddle::round_trip(workload));
    }
    bench(criterion, "paddle.large_into", || {
        paddle::into_buffer(Workload::Large)
    });
}

fn frame_rows(criterion: &mut Criterion) {
    for workload in [Workload::Tiny, Workload::Many] {
        let row = format!("frame.{}", workload.name());
        bench(criterion, &row, || frame::round_trip(workload));
    }
    bench(criterion, "frame.verify", frame::verify);
    bench(criterion, "frame.copy", frame::copy);
    bench(criterion, "frame.fresh", frame::fresh);
}

fn compress_rows(criterion: &mut Criterion) {
    encode_and_decode(criterion, "compress.bf16", compress::normal_bf16);
    encode_and_decode(criterion, "compress.sparse", compress::mostly_zeros);
    encode_and_decode(criterion, "compress.ids", compress::sorted_ids);
}

fn encode_and_decode(criterion: &mut Criterion, group: &str, generate: fn() -> Result<Variable>) {
    let case = || Case::new(generate()?, Compression::Auto);
    bench(criterion, &format!("{group}_encode"), || case()?.encode());
    bench(criterion, &format!("{group}_decode"), || case()?.decode());
}

fn shard_rows(criterion: &mut Criterion) {
    bench(criterion, "shard.columns", || {
        shard::columns(workloads::normal(&shard::COLUMNS_SHAPE)?)
    });
    bench(criterion, "shard.plan", || shard::plan(1024));
}

/// Times one row. Its job is set up on first use, so a row that is filtered out costs nothing.
fn bench(criterion: &mut Criterion, row: &str, set_up: impl Fn() -> Result<Job<'static>>) {
    let mut job = None;
    criterion.bench_function(row, |bencher| {
        let job = job.get_or_insert_with(|| set_up().expect("the set-up failed"));
        bencher.iter(job);
    });
}
