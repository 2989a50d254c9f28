//! What a seal guarantees, to a reader of a stream, to a view, and to ranged reads.

use varwire::files::{Checkpoint, ReadOptions};
use varwire::frame::{self, Compression, EncodeOptions};
use varwire::{Bytes, DType, Decoder, Encoder, Message, Pieces, Result, Variable};
use varwire_tests::strategies::noise;
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{assert_fails, encode, message};

use crate::frame::{every_kind, view_all};

const COMPRESSIONS: [Compression; 3] = [Compression::None, Compression::Lz4, Compression::Auto];

fn sealed_options(compression: Compression) -> EncodeOptions {
    EncodeOptions::default()
        .with_compression(compression)
        .with_sealed(true)
}

/// A frame whose chunks are so small that even small tensors have several.
fn in_small_chunks(compression: Compression, sealed: bool, sent: &Message) -> Bytes {
    let options = sealed_options(compression)
        .with_chunk_len(128)
        .with_sealed(sealed);
    encode(frame::Encoder::with_options(options), sent)
}

fn open(bytes: Bytes) -> Result<Checkpoint> {
    Checkpoint::from_source(bytes, "file", &ReadOptions::default())
}

#[track_caller]
fn assert_refused_every_way(bytes: Bytes, context: &str) {
    assert!(
        frame::Decoder::new().decode(bytes.clone()).is_err(),
        "{context}, streamed"
    );
    assert!(
        open(bytes.clone()).and_then(|file| file.verify()).is_err(),
        "{context}, by ranges"
    );
    assert!(
        bytes.is_empty() || view_all(bytes).is_err(),
        "{context}, viewed"
    );
}

/// Panics if any read of `bytes` succeeds with other values than those of `sent`.
#[track_caller]
fn assert_no_read_lies(bytes: Bytes, sent: &Message, context: &str) {
    let Ok(file) = open(bytes) else {
        return;
    };
    for (name, variable) in sent.variables() {
        let tensor = file.get(name).unwrap();
        if let Ok(description) = tensor.description() {
            assert_eq!(&description, variable.description(), "{context}");
        }
        for (start, expected) in (0..).step_by(50).zip(variable.bytes().chunks(50)) {
            let mut read = vec![0; expected.len()];
            if tensor.read_at(start, &mut read).is_ok() {
                assert_eq!(read, expected, "{context}");
            }
        }
    }
}

#[test]
fn every_damaged_byte_and_every_cut_is_refused_and_no_ranged_read_lies() {
    let sent = every_kind();
    for compression in COMPRESSIONS {
        for sealed in [true, false] {
            let bytes = in_small_chunks(compression, sealed, &sent);
            open(bytes.clone()).unwrap().verify().unwrap();

            for offset in 0..bytes.len() {
                let context = format!("{compression:?}, sealed {sealed}, byte {offset}");
                assert_refused_every_way(bytes.slice(..offset), &context);

                for mask in [0x01, 0x80, 0xFF] {
                    let mut damaged = bytes.to_vec();
                    damaged[offset] ^= mask;
                    assert_refused_every_way(damaged.clone().into(), &context);
                    assert_no_read_lies(damaged.into(), &sent, &context);
                }
            }
        }
    }
}

/// Models that differ only in their values, which do not shrink and so lie at the same offsets.
fn model(seed: u64) -> Message {
    let variable = |offset| Variable::dense(&[300], noise(300, seed + offset)).unwrap();
    message(
        "m",
        [("a", variable(0)), ("b", variable(1)), ("c", variable(2))],
    )
}

#[test]
fn every_splice_of_two_checkpoints_is_refused_only_if_they_are_sealed() {
    for compression in COMPRESSIONS {
        let splices = |sealed| {
            let old = in_small_chunks(compression, sealed, &model(10));
            let new = in_small_chunks(compression, sealed, &model(20));
            let mut splices: Vec<Bytes> = (0..old.len())
                .map(|at| [&old[..at], &new[at..]].concat().into())
                .collect();
            splices.retain(|spliced| *spliced != old && *spliced != new);
            splices
        };

        for (number, spliced) in splices(true).into_iter().enumerate() {
            assert_refused_every_way(spliced, &format!("{compression:?}, splice {number}"));
        }
        let passes = |spliced| frame::Decoder::new().decode(spliced).is_ok();
        assert!(splices(false).into_iter().any(passes));
    }
}

#[test]
fn a_damaged_block_leaves_the_others_of_its_tensor_readable() {
    const BLOCK_LEN: usize = 256 << 10;
    let values = noise(3 * BLOCK_LEN as u64, 0);
    let sent = message(
        "m",
        [(
            "w",
            Variable::dense(&[values.len() as u64], values.clone()).unwrap(),
        )],
    );
    let mut bytes = encode(
        frame::Encoder::with_options(sealed_options(Compression::None)),
        &sent,
    )
    .to_vec();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;

    let file = open(bytes.into()).unwrap();
    let read = |start: usize| {
        let mut out = [0; 8];
        file.get("w")?.read_at(start as u64, &mut out).map(|()| out)
    };

    assert_eq!(
        read(BLOCK_LEN - 8).unwrap(),
        values[BLOCK_LEN - 8..BLOCK_LEN]
    );
    assert_eq!(read(2 * BLOCK_LEN).unwrap(), values[2 * BLOCK_LEN..][..8]);
    let error = assert_fails!(read(BLOCK_LEN - 7), Checksum { .. });
    assert_eq!(error.variable(), Some("w"));
    assert!(error.to_string().starts_with("file: "), "{error}");
}

#[test]
fn a_sealed_frame_is_the_same_however_its_values_arrive() {
    let weights = tensor(Texture::Weights, DType::BF16, 400_000, 0);
    let sent = message("m", [("w", weights.clone())]);
    for compression in [Compression::None, Compression::Auto] {
        let expected = encode(
            frame::Encoder::with_options(sealed_options(compression)),
            &sent,
        );
        assert_eq!(open(expected.clone()).unwrap().load().unwrap(), sent);

        for (piece_len, parallel) in [(1000, false), (256 << 10, false), (300_001, true)] {
            let mut encoder =
                frame::Encoder::with_options(sealed_options(compression).with_parallel(parallel));
            let mut out = Pieces::new();
            encoder.start(sent.outline(), &mut out).unwrap();
            for piece in weights.bytes().chunks(piece_len) {
                let crc = crc32fast::hash(piece);
                encoder
                    .write_with_crc(&piece.to_vec().into(), crc, &mut out)
                    .unwrap();
            }
            encoder.finish(&mut out).unwrap();

            assert_eq!(
                out.into_bytes().unwrap(),
                expected,
                "{compression:?} {piece_len}"
            );
        }
    }
}
