//! What is copied, as a counting allocator sees it.
//!
//! This file has a single test, since the count is global and tests would run side by side.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use varwire::io::{Reader, Writer};
use varwire::paddle::{EncodeOptions, brpc, parts};
use varwire::{Decoder, Encoder, Message, Scope, Variable};
use varwire_tests::{decode_all, encode, message, ramp};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const ROW_COUNT: u64 = 1 << 16;
const TABLE_LEN: usize = 16 << 20;
/// Far below the size of the table, and below the 512 KiB of its row ids.
const SMALL_LEN: usize = 16 << 10;

#[test]
fn large_values_are_not_copied() {
    the_allocator_sees_a_copy();
    encoding_shares_the_values();
    decoding_slices_the_input();
    a_scope_keeps_the_values_that_it_is_given();
    a_reader_allocates_the_tensor_once();
    adding_a_few_rows_works_in_place();
}

/// The bytes that `work` allocates, whether or not it frees them again.
fn allocated_len<T>(work: impl FnOnce() -> T) -> usize {
    let region = Region::new(ALLOCATOR);
    drop(work());
    region.change().bytes_allocated
}

#[track_caller]
fn assert_allocates_little<T>(work: impl FnOnce() -> T) {
    let len = allocated_len(work);
    assert!(len < SMALL_LEN, "{len} bytes were allocated");
}

fn table() -> Variable {
    ramp(&[ROW_COUNT, 64])
}

/// The table twice: as a dense tensor and as selected rows.
fn two_tables() -> Message {
    let ids = (0..ROW_COUNT as i64).collect();
    let rows = table().with_rows(1 << 40, ids).unwrap();
    message("m", [("table", table()), ("rows", rows)])
}

fn the_allocator_sees_a_copy() {
    let sent = two_tables();

    // This helper joins the encoder's pieces into one.
    let len = allocated_len(|| encode(brpc::Encoder::new(), &sent));

    assert!(len > 2 * TABLE_LEN);
}

fn encoding_shares_the_values() {
    let sent = two_tables();

    assert_allocates_little(|| brpc::Encoder::new().encode(&sent).unwrap());
    assert_allocates_little(|| parts::encode(&sent, &EncodeOptions::default()).unwrap());
    assert_allocates_little(|| {
        let mut writer = Writer::new(std::io::sink(), brpc::Encoder::new());
        writer.write_message(&sent).unwrap();
    });
}

fn decoding_slices_the_input() {
    let frame = encode(brpc::Encoder::new(), &two_tables());

    assert_allocates_little(|| brpc::Decoder::new().decode(frame.clone()).unwrap());
}

fn a_scope_keeps_the_values_that_it_is_given() {
    let sent = message("m", [("table", table())]);
    let pieces = brpc::Encoder::new().encode(&sent).unwrap();

    assert_allocates_little(|| {
        let mut messages = decode_all(brpc::Decoder::new(), pieces).unwrap();
        Scope::new().store(messages.remove(0)).unwrap();
    });
}

fn a_reader_allocates_the_tensor_once() {
    let frame = encode(brpc::Encoder::new(), &message("m", [("table", table())]));

    let len = allocated_len(|| {
        let mut reader = Reader::new(&frame[..], brpc::Decoder::new());
        reader.read_message().unwrap()
    });

    assert!(len >= TABLE_LEN, "{len}");
    assert!(len < TABLE_LEN * 5 / 4, "{len}");
}

fn adding_a_few_rows_works_in_place() {
    let mut table = table();
    let rows = ramp(&[2, 64]).with_rows(ROW_COUNT, vec![5, 60_000]);
    let rows = rows.unwrap();

    assert_allocates_little(|| table.add(&rows).unwrap());

    // The second element of row 5 was 321, and the second of the added row is 1.
    assert_eq!(table.values::<f32>().unwrap()[5 * 64 + 1], 322.0);
}
