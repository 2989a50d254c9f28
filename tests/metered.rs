//! The library under an allocator that counts the memory in use, and can refuse more.
//!
//! This file has a single test, since the count is global and tests would run side by side.

#[path = "../fuzz/src/properties/meter.rs"]
mod meter;

use std::sync::atomic::Ordering::Relaxed;

use varwire::frame::{self, Compression};
use varwire::io::{Budget, Reader};
use varwire::paddle::saved::{self, Record};
use varwire::{
    Buffer, Collector, DType, Decoder, Encoder, Lod, Mesh, Message, Placement, Result, Scope,
    Sharding, Variable,
};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, encode, message, ramp};

use meter::{CAP_LEN, HELD_LEN, PEAK_LEN};

const MIB: usize = 1 << 20;

/// What a reader takes whatever the message: its own buffer, and a trial allocation of 1 MiB that
/// is never touched.
const OVERHEAD_LEN: usize = 3 * MIB / 2;

#[test]
fn memory_is_bounded_counted_and_never_a_cause_to_abort() {
    recycle_keeps_a_bounded_amount();
    a_share_covers_its_message();
    running_out_of_memory_is_an_error();
}

fn held_len() -> usize {
    HELD_LEN.load(Relaxed)
}

fn recycle_keeps_a_bounded_amount() {
    let kept_len = |buffer_len: usize, buffer_count: usize| {
        let len_before = held_len();
        let mut collector = Collector::new(frame::Decoder::new());
        for _ in 0..buffer_count {
            collector.recycle(Buffer::zeroed(buffer_len as u64).unwrap());
        }
        held_len() - len_before
    };

    // Large buffers meet the bound on bytes, and tiny ones the bound on their number.
    assert!(kept_len(MIB, 500) < 66 * MIB);
    assert!(kept_len(1, 200_000) < 4 * MIB + 20_000);
}

/// A message of `count` variables with long names. `make` makes each from its number.
fn many(count: u64, make: impl Fn(u64) -> Variable) -> Message {
    let mut message = Message::new("m");
    for number in 0..count {
        let name = format!("a.name.that.is.too.long.to.be.inline.{number:06}");
        message.push(name, make(number)).unwrap();
    }
    message
}

fn large_envelope() -> Message {
    let mut message = Message::new("m");
    let envelope = message.envelope_mut();
    envelope.recv = vec!["".into(); 100_000];
    for key in 0..50_000 {
        envelope.metadata.insert(key.to_string(), "v".into());
    }
    message
}

fn with_lod(row_count: u64, levels: Vec<Vec<u64>>) -> Variable {
    let lod = Lod::new(levels).unwrap();
    ramp(&[row_count]).with_lod(lod).unwrap()
}

/// A shard whose mesh has only this rank, so that no two shards can share a mesh.
fn shard_on_own_mesh(rank: u64) -> Variable {
    let mesh = Mesh::new(&[1, 1], vec![rank], ["x", "y"]).unwrap();
    let sharding = Sharding::new(mesh, &[Placement::shard(0), Placement::Replicate]).unwrap();
    ramp(&[2]).with_dist(&sharding, &[2], rank).unwrap()
}

/// Messages whose memory is mostly something other than their values, each with a label.
fn awkward_messages() -> Vec<(&'static str, Message)> {
    let one_row = ramp(&[1]).with_rows(9, vec![4]).unwrap();
    let deep_lod = with_lod(1, vec![vec![0, 1]; 8]);
    let long_lod = with_lod(0, vec![vec![0; 400_000]]);
    // Decompressing this takes working memory.
    let sparse = tensor(Texture::Sparse(3), DType::F32, 900_000, 1);
    vec![
        ("a large envelope", large_envelope()),
        ("many names", many(20_000, |_| ramp(&[1]))),
        ("many dims", many(20_000, |_| ramp(&[1; 9]))),
        ("many row ids", many(20_000, |_| one_row.clone())),
        ("many LoD levels", many(10_000, |_| deep_lod.clone())),
        ("many meshes", many(10_000, shard_on_own_mesh)),
        ("a long LoD level", many(1, |_| long_lod.clone())),
        ("a sparse tensor", message("m", [("sparse", sparse)])),
    ]
}

/// A reader's share of a budget is at least the memory that it really takes.
fn a_share_covers_its_message() {
    let mut large_chunks = frame::EncodeOptions::default();
    large_chunks.compression = Compression::Auto;
    large_chunks.chunk_len = 4 << 20;

    for (label, sent) in awkward_messages() {
        for &wire in Wire::ALL {
            let bytes = encode(wire.encoder(), &sent);
            check_share(wire, &bytes, &sent, &format!("{label} on {wire:?}"));
        }

        let bytes = encode(frame::Encoder::with_options(large_chunks), &sent);
        let context = format!("{label} in large chunks");
        check_share(Wire::Frame(Compression::Auto), &bytes, &sent, &context);
    }
}

fn check_share(wire: Wire, bytes: &[u8], sent: &Message, context: &str) {
    let budget = Budget::new(1 << 30, 0);
    // Working memory that the encoder left behind would hide what the decoder needs.
    varwire_compress::free_workspace();
    let len_before = held_len();
    PEAK_LEN.store(len_before, Relaxed);

    let mut reader = Reader::new(bytes, wire.decoder());
    let (received, share) = reader.read_message_within(&budget).unwrap().unwrap();

    let peak_len = PEAK_LEN.load(Relaxed) - len_before;
    let share_len = share.byte_len() as usize;
    assert!(
        peak_len <= share_len + OVERHEAD_LEN,
        "{context}: it took {peak_len} bytes with a share of {share_len}"
    );
    assert!(received == *sent, "{context}");

    drop(received);
    let kept_len = held_len() - len_before;
    assert!(kept_len < MIB / 4, "{context}: it kept {kept_len} bytes");
}

/// Runs `work` with more and more memory until it succeeds. Until then it must fail with an error.
/// If it aborted instead, the whole test would end.
fn raise_cap_until_success<T>(mut work: impl FnMut() -> Result<T>) {
    let mut room_len = OVERHEAD_LEN;
    loop {
        CAP_LEN.store(held_len() + room_len, Relaxed);
        let result = work().map(drop);
        CAP_LEN.store(usize::MAX, Relaxed);

        if result.is_ok() {
            return;
        }
        assert_fails!(result, OutOfMemory { .. });
        room_len += room_len / 7;
    }
}

fn running_out_of_memory_is_an_error() {
    let small_tensors = many(10_000, |_| ramp(&[250]));
    let mut messages = awkward_messages();
    messages.push(("many small tensors", small_tensors.clone()));
    let wires = [
        Wire::Brpc,
        Wire::Frame(Compression::None),
        Wire::Frame(Compression::Auto),
    ];

    for (_, sent) in &messages {
        for wire in wires {
            let bytes = encode(wire.encoder(), sent);
            raise_cap_until_success(|| wire.encoder().encode(sent));
            raise_cap_until_success(|| Scope::new().store(wire.decoder().decode(bytes.clone())?));
            raise_cap_until_success(|| Reader::new(&bytes[..], wire.decoder()).read_message());
        }
    }

    let file = encode(saved::Encoder::new(), &small_tensors);
    raise_cap_until_success(|| saved::Encoder::new().encode(&small_tensors));
    raise_cap_until_success(|| {
        let decoder = saved::Decoder::new(Record::Dense);
        Reader::new(&file[..], decoder).read_message()
    });
}
