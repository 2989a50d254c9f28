//! Frames that are written and read on several threads are the same as on one.

use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use varwire::frame::{self, Compression, DecodeOptions, EncodeOptions};
use varwire::{Bytes, DType, Encoder, Message, Pieces};
use varwire_tests::strategies::{piece_lens, seeded};
use varwire_tests::tensors::{Texture, any_tensor, tensor};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

// These tests compare with `assert!`, since `assert_eq!` would print megabytes if it failed.

fn pool(thread_count: usize) -> ThreadPool {
    let builder = ThreadPoolBuilder::new().num_threads(thread_count);
    builder.build().unwrap()
}

fn options(compression: Compression, chunk_len: u32) -> EncodeOptions {
    let mut options = EncodeOptions::default();
    options.compression = compression;
    options.chunk_len = chunk_len;
    options
}

fn parallel_encoder(mut options: EncodeOptions) -> frame::Encoder {
    options.parallel = true;
    frame::Encoder::with_options(options)
}

fn parallel_decoder() -> frame::Decoder {
    let mut options = DecodeOptions::default();
    options.parallel = true;
    frame::Decoder::with_options(options)
}

#[track_caller]
fn assert_decodes_to(decoder: frame::Decoder, pieces: Vec<Bytes>, sent: &Message) {
    let received = decode_all(decoder, pieces).unwrap();
    assert_eq!(received.len(), 1);
    assert!(received[0] == *sent);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn threads_and_cuts_never_change_the_bytes(
        variable in any_tensor(),
        chunk_len in prop_oneof![1..40u32, 200..1000u32].prop_map(|units| 64 * units),
        lens in piece_lens(),
        thread_count in 1..5usize,
    ) {
        let values = variable.storage().to_bytes();
        let sent = message("m", [("w", variable)]);
        let options = options(Compression::Auto, chunk_len);
        let bytes = encode(frame::Encoder::with_options(options), &sent);

        pool(thread_count).install(|| {
            let mut encoder = parallel_encoder(options);
            let mut out = Pieces::new();
            encoder.start(sent.outline(), &mut out).unwrap();
            for piece in cut(&values, &lens) {
                encoder.write(&piece.into(), &mut out).unwrap();
            }
            encoder.finish(&mut out).unwrap();
            assert!(out.into_bytes().unwrap() == bytes);
            assert!(encode(encoder, &sent) == bytes);

            assert_decodes_to(parallel_decoder(), vec![bytes.clone()], &sent);
            assert_decodes_to(parallel_decoder(), cut(&bytes, &lens), &sent);
        });
    }
}

#[test]
fn large_tensors_are_alike_on_several_threads() {
    let weights = tensor(Texture::Weights, DType::BF16, 5_000_001, 0);
    let sent = message("m", [("w", weights)]);

    for compression in [Compression::None, Compression::Auto] {
        let options = options(compression, 256 << 10);
        let bytes = encode(frame::Encoder::with_options(options), &sent);
        assert!(encode(parallel_encoder(options), &sent) == bytes);

        for piece_len in [usize::MAX, 1_000_003] {
            assert_decodes_to(frame::Decoder::new(), cut(&bytes, &[piece_len]), &sent);
            assert_decodes_to(parallel_decoder(), cut(&bytes, &[piece_len]), &sent);
        }
    }
}

#[test]
fn threads_share_the_checksum_of_a_large_raw_section() {
    let sent = message("m", [("w", ramp(&[1_000_003]))]);
    let options = options(Compression::None, 64);
    let bytes = encode(frame::Encoder::with_options(options), &sent);
    let mut damaged = bytes.to_vec();
    damaged[3_000_000] ^= 1;
    let damaged = Bytes::from(damaged);

    pool(3).install(|| {
        assert!(encode(parallel_encoder(options), &sent) == bytes);

        for piece_len in [usize::MAX, 1_500_001] {
            assert_decodes_to(parallel_decoder(), cut(&bytes, &[piece_len]), &sent);

            let result = decode_all(parallel_decoder(), cut(&damaged, &[piece_len]));
            assert_fails!(result, Checksum { .. });
        }
    });
}
