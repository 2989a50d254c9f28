//! Criterion benchmarks of the paths that `compare` times.
#![allow(missing_docs, reason = "criterion's macros define public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use varwire_benches::{Job, compress, frame, paddle, shard};

fn group(
    criterion: &mut Criterion,
    prefix: &str,
    rows: &[&str],
    make: fn(&str) -> anyhow::Result<Job<'static>>,
) {
    for name in rows {
        // Made on first use, so that a filter also skips the set-up.
        let mut job = None;
        criterion.bench_function(&format!("{prefix}.{name}"), |bencher| {
            bencher.iter(job.get_or_insert_with(|| make(name).expect("the set-up failed")));
        });
    }
}

fn codecs(criterion: &mut Criterion) {
    group(criterion, "paddle", &paddle::ROWS, paddle::row);
    group(criterion, "frame", &frame::ROWS, frame::row);
    group(criterion, "compress", &compress::ROWS, compress::row);
    group(criterion, "shard", &shard::ROWS, shard::row);
}

criterion_group!(benches, codecs);
criterion_main!(benches);
