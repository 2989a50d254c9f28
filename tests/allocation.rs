//! What is copied, as a counting allocator sees it. It is one test, since the count is global.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use varwire::io::{Reader, Writer};
use varwire::paddle::{brpc, parts};
use varwire::{Decoder, Encoder, Scope};
use varwire_tests::{decode_all, encode, message, ramp};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TABLE_LEN: usize = 16 << 20;
/// Far below the table, and below the 512 KiB of its row ids.
const LITTLE: usize = 16 << 10;

fn allocated<T>(work: impl FnOnce() -> T) -> usize {
    let region = Region::new(ALLOCATOR);
    drop(work());
    region.change().bytes_allocated
}

#[test]
fn large_values_are_not_copied() {
    let table = || ramp(&[1 << 16, 64]);
    let rows = table().with_rows(1 << 40, (0..1 << 16).collect()).unwrap();
    let sent = message("m", [("table", table()), ("rows", rows)]);
    let frame = encode(brpc::Encoder::new(), &sent);
    assert!(
        allocated(|| encode(brpc::Encoder::new(), &sent)) > 2 * TABLE_LEN,
        "a copy is seen"
    );

    assert!(allocated(|| brpc::Encoder::new().encode(&sent).unwrap()) < LITTLE);
    assert!(allocated(|| parts::encode(&sent, &Default::default()).unwrap()) < LITTLE);
    assert!(
        allocated(|| Writer::new(std::io::sink(), brpc::Encoder::new())
            .write_message(&sent)
            .unwrap())
            < LITTLE
    );
    assert!(allocated(|| brpc::Decoder::new().decode(frame.clone()).unwrap()) < LITTLE);

    let dense = message("m", [("table", table())]);
    let pieces = brpc::Encoder::new().encode(&dense).unwrap();
    assert!(
        allocated(|| Scope::new()
            .store(decode_all(brpc::Decoder::new(), pieces).unwrap().remove(0))
            .unwrap())
            < LITTLE
    );

    let frame = encode(brpc::Encoder::new(), &dense);
    let read = allocated(|| {
        Reader::new(&frame[..], brpc::Decoder::new())
            .read_message()
            .unwrap()
    });
    assert!(
        (TABLE_LEN..TABLE_LEN * 5 / 4).contains(&read),
        "a reader allocates the tensor once"
    );

    let (mut table, few) = (
        table(),
        ramp(&[2, 64]).with_rows(1 << 16, vec![5, 60_000]).unwrap(),
    );
    assert!(allocated(|| table.add(&few).unwrap()) < LITTLE);
    assert_eq!(table.values::<f32>().unwrap()[5 * 64 + 1], 322.0);
}
