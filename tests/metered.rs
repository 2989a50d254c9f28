//! The library under an allocator that counts what is held, and can refuse more. It is one test,
//! since the count is global.

#[path = "../fuzz/src/properties/meter.rs"]
mod meter;

use std::sync::atomic::Ordering::Relaxed;

use varwire::frame::{self, Compression};
use varwire::io::{Budget, Reader};
use varwire::paddle::saved::{self, Record};
use varwire::{
    Buffer, Collector, DType, Decoder, Encoder, ErrorKind, Lod, Mesh, Message, Placement, Result,
    Scope, Sharding, Variable,
};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::wire::Wire;
use varwire_tests::{encode, message, ramp};

use meter::{CAP_LEN, HELD_LEN, PEAK_LEN};

const MIB: usize = 1 << 20;

#[test]
fn memory_is_bounded_counted_and_never_a_cause_to_abort() {
    recycle_keeps_a_bounded_amount();
    a_share_covers_its_message();
    running_out_of_memory_is_an_error();
}

fn recycle_keeps_a_bounded_amount() {
    for (len, count) in [(MIB, 500), (1, 200_000)] {
        let before = HELD_LEN.load(Relaxed);
        let mut collector = Collector::new(frame::Decoder::new());
        for _ in 0..count {
            collector.recycle(Buffer::zeroed(len as u64).unwrap());
        }
        assert!(HELD_LEN.load(Relaxed) - before < (66 * MIB).min(len * 20_000 + 4 * MIB));
    }
}

/// `count` variables, each of which `make` makes from its number.
fn many(count: u64, make: impl Fn(u64) -> Variable) -> Message {
    let mut message = Message::new("m");
    for number in 0..count {
        message
            .push(
                format!("a.name.that.is.too.long.to.be.inline.{number:06}"),
                make(number),
            )
            .unwrap();
    }
    message
}

/// Messages whose memory is mostly something other than their values.
fn awkward_messages() -> Vec<Message> {
    let mut talkative = Message::new("m");
    talkative.envelope_mut().recv = vec!["".into(); 100_000];
    talkative
        .envelope_mut()
        .metadata
        .extend((0..50_000).map(|key| (key.to_string(), "v".into())));
    let piece = |rank| {
        let mesh = Mesh::new(&[1, 1], vec![rank], ["x", "y"]).unwrap();
        let sharding = Sharding::new(mesh, &[Placement::shard(0), Placement::Replicate]).unwrap();
        ramp(&[2]).with_dist(&sharding, &[2], rank).unwrap()
    };
    vec![
        talkative,
        many(20_000, |_| ramp(&[1])),
        many(20_000, |_| ramp(&[1; 9])),
        many(20_000, |_| ramp(&[1]).with_rows(9, vec![4]).unwrap()),
        many(10_000, |_| {
            ramp(&[1])
                .with_lod(Lod::new(vec![vec![0, 1]; 8]).unwrap())
                .unwrap()
        }),
        many(10_000, piece),
        many(1, |_| {
            ramp(&[0])
                .with_lod(Lod::new(vec![vec![0; 400_000]]).unwrap())
                .unwrap()
        }),
        message(
            "m",
            [("sparse", tensor(Texture::Sparse(3), DType::F32, 900_000, 1))],
        ),
    ]
}

fn a_share_covers_its_message() {
    let mut large_chunks = frame::EncodeOptions::default();
    large_chunks.compression = Compression::Auto;
    large_chunks.chunk_len = 4 << 20;
    let budget = Budget::new(1 << 30, 0);
    for (number, sent) in awkward_messages().iter().enumerate() {
        let mut inputs: Vec<_> = Wire::ALL
            .iter()
            .map(|&wire| (wire, encode(wire.encoder(), sent)))
            .collect();
        inputs.push((
            Wire::Frame(Compression::Auto),
            encode(frame::Encoder::with_options(large_chunks), sent),
        ));
        for (wire, bytes) in inputs {
            varwire_compress::free_workspace();
            let before = HELD_LEN.load(Relaxed);
            PEAK_LEN.store(before, Relaxed);
            let mut reader = Reader::new(&bytes[..], wire.decoder());
            let (received, share) = reader.read_message_within(&budget).unwrap().unwrap();
            let peak_len = PEAK_LEN.load(Relaxed) - before;
            let share_len = share.byte_len() as usize;
            // The trial allocation of 1 MiB is never touched, and the reader has its buffer.
            assert!(
                peak_len <= share_len + 3 * MIB / 2,
                "{number} on {wire:?}: {peak_len} of {share_len}"
            );
            assert!(received == *sent);
            drop(received);
            assert!(
                HELD_LEN.load(Relaxed) - before < MIB / 4,
                "{number} on {wire:?}: it keeps little"
            );
        }
    }
}

/// Runs `work` under ever higher caps until it succeeds. An abort ends the test.
fn sweep<T>(mut work: impl FnMut() -> Result<T>) {
    let mut room = 3 * MIB / 2;
    loop {
        CAP_LEN.store(HELD_LEN.load(Relaxed) + room, Relaxed);
        let outcome = work().map(drop);
        CAP_LEN.store(usize::MAX, Relaxed);
        match outcome {
            Ok(()) => return,
            Err(error) => assert!(
                matches!(error.kind(), ErrorKind::OutOfMemory { .. }),
                "{error}"
            ),
        }
        room += room / 7;
    }
}

fn running_out_of_memory_is_an_error() {
    let small = many(10_000, |_| ramp(&[250]));
    for sent in awkward_messages().iter().chain([&small]) {
        for wire in [
            Wire::Brpc,
            Wire::Frame(Compression::None),
            Wire::Frame(Compression::Auto),
        ] {
            let bytes = encode(wire.encoder(), sent);
            sweep(|| wire.encoder().encode(sent));
            sweep(|| Scope::new().store(wire.decoder().decode(bytes.clone())?));
            sweep(|| Reader::new(&bytes[..], wire.decoder()).read_message());
        }
    }
    let file = encode(saved::Encoder::new(), &small);
    sweep(|| saved::Encoder::new().encode(&small));
    sweep(|| Reader::new(&file[..], saved::Decoder::new(Record::Dense)).read_message());
}
