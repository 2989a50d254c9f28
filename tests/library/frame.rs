//! The frame, against golden files that an independent writer made from the specification.

use proptest::prelude::*;
use serde_json::{Value, json};
use varwire::frame::{self, Compression, DecodeOptions, EncodeOptions, View};
use varwire::paddle::brpc;
use varwire::{
    Bytes, CallError, DType, Decoder, Encoder, ErrorKind, Event, Layout, Lod, Message, Pieces,
};
use varwire_tests::flatc;
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::tensors::{Texture, any_tensor, tensor};
use varwire_tests::{
    assert_fails, assert_includes, cut, decode_all, describe, encode, expected, message, ramp,
    vector,
};

pub fn encoder(compression: Compression, chunk_len: u32, parallel: bool) -> frame::Encoder {
    let mut options = EncodeOptions::default();
    (options.compression, options.chunk_len, options.parallel) = (compression, chunk_len, parallel);
    frame::Encoder::with_options(options)
}

pub fn decoder(change: impl FnOnce(&mut DecodeOptions)) -> frame::Decoder {
    let mut options = DecodeOptions::default();
    change(&mut options);
    frame::Decoder::with_options(options)
}

fn every_kind() -> Message {
    let words = tensor(Texture::Rising(9), DType::I64, 40, 0)
        .with_lod(Lod::from_lengths([vec![20], vec![2; 20]]).unwrap());
    let rows = ramp(&[20, 3]).with_rows(1000, (0..20).collect());
    let variables = [
        ("words", words.unwrap()),
        ("none", ramp(&[0, 4])),
        ("rows", rows.unwrap()),
        ("one", ramp(&[])),
    ];
    message(
        "m",
        variables
            .into_iter()
            .chain([("noise", tensor(Texture::Noise, DType::U8, 200, 0))]),
    )
}

fn viewed(mut bytes: Bytes) -> varwire::Result<Vec<Message>> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        let view = View::new(bytes.clone())?;
        messages.push(
            view.names()
                .try_fold(Message::from(view.envelope().clone()), |all, name| {
                    all.with(name, view.get(name)?)
                })?,
        );
        bytes = bytes.slice(view.byte_len()..);
    }
    Ok(messages)
}

fn fault_name(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Truncated { .. } => "truncated",
        ErrorKind::Checksum { .. } => "checksum",
        ErrorKind::UnknownCode { .. } => "unknown",
        ErrorKind::RepeatedName | ErrorKind::RepeatedKey(_) => "repeated_name",
        ErrorKind::InvalidLod { .. } => "lod",
        ErrorKind::ShapeOverflow => "shape_overflow",
        _ => "malformed",
    }
}

/// Version 1 frames must open for ever: these files are never rewritten.
#[test]
fn every_valid_golden_frame_decodes() {
    for (path, meaning) in expected("frame", "valid/") {
        let bytes = vector(&path);
        let by_pieces = |lens| decode_all(frame::Decoder::new(), cut(&bytes, lens));
        for result in [
            by_pieces(&[usize::MAX]),
            by_pieces(&[1]),
            by_pieces(&[61, 0, 7]),
            viewed(bytes.clone()),
        ] {
            let messages = result.unwrap_or_else(|error| panic!("{path}: {error}"));
            assert_includes(
                &Value::from_iter(messages.iter().map(describe)),
                &meaning["messages"],
                &path,
            );
        }
    }
}

#[test]
fn every_invalid_golden_frame_is_refused_for_its_fault() {
    for (path, meaning) in expected("frame", "invalid/") {
        let bytes = vector(&path);
        for lens in [[usize::MAX], [1]] {
            let Err(error) = decode_all(frame::Decoder::new(), cut(&bytes, &lens)) else {
                panic!("{path} was accepted")
            };
            assert_eq!(
                json!(fault_name(error.kind())),
                meaning["fault"],
                "{path}: {error}"
            );
            assert!(error.offset().is_some(), "{path}: {error}");
        }
        assert!(viewed(bytes).is_err(), "{path}");
    }
}

#[test]
fn any_flipped_bit_and_any_cut_is_an_error() {
    for compression in [Compression::None, Compression::Lz4, Compression::Auto] {
        let bytes = encode(encoder(compression, 128, false), &every_kind());
        assert_eq!(bytes.len() % 64, 0);
        for at in 0..bytes.len() {
            assert_fails!(
                frame::Decoder::new().decode(bytes.slice(..at)),
                Truncated { .. }
            );
            assert_fails!(View::new(bytes.slice(..at)), Truncated { .. });
            for bit in 0..8 {
                let mut damaged = bytes.to_vec();
                damaged[at] ^= 1 << bit;
                let damaged = Bytes::from(damaged);
                assert!(
                    frame::Decoder::new().decode(damaged.clone()).is_err(),
                    "{compression:?}: bit {bit} of byte {at}"
                );
                assert!(
                    viewed(damaged).is_err(),
                    "{compression:?}: bit {bit} of byte {at}, viewed"
                );
            }
        }
    }
}

#[test]
fn a_moved_repeated_or_dropped_chunk_is_an_error_even_among_equal_ones() {
    const CHUNK_LEN: usize = 16 + 128;
    let sent = message("m", [("v", tensor(Texture::Noise, DType::U8, 128, 0))]);
    let same = Bytes::from(sent.variables()[0].1.bytes().repeat(4));
    let sent = message(
        "m",
        [(
            "v",
            varwire::Variable::dense(&[512], same.to_vec()).unwrap(),
        )],
    );
    let bytes = encode(encoder(Compression::Lz4, 128, false), &sent);
    let (front, chunks) = bytes.split_at(bytes.len() - 4 * CHUNK_LEN);
    let arranged = |order: &[usize]| {
        let chunks = order
            .iter()
            .flat_map(|at| &chunks[at * CHUNK_LEN..][..CHUNK_LEN]);
        frame::Decoder::new().decode(front.iter().chain(chunks).copied().collect())
    };
    assert_eq!(arranged(&[0, 1, 2, 3]).unwrap(), sent);
    for order in [
        &[1, 0, 2, 3][..],
        &[0, 1, 3, 2],
        &[0, 0, 2, 3],
        &[0, 1, 1, 2, 3],
        &[0, 2, 3],
    ] {
        assert_eq!(
            assert_fails!(arranged(order), Checksum { .. }).variable(),
            Some("v")
        );
    }
}

#[test]
fn raw_sections_are_aligned_slices_of_the_input() {
    let bytes = encode(frame::Encoder::new(), &every_kind());
    for decoded in [
        frame::Decoder::new().decode(bytes.clone()).unwrap(),
        viewed(bytes.clone()).unwrap().remove(0),
    ] {
        let ids = decoded.get("rows").unwrap().rows().unwrap().id_bytes();
        for section in decoded
            .variables()
            .iter()
            .map(|(_, found)| found.bytes())
            .chain([&ids[..]])
            .filter(|found| !found.is_empty())
        {
            assert!(bytes.as_ptr_range().contains(&section.as_ptr()));
            assert_eq!((section.as_ptr().addr() - bytes.as_ptr().addr()) % 64, 0);
        }
    }
}

#[test]
#[allow(unsafe_code)]
fn a_mapped_file_gives_one_variable_and_verifies_only_that() {
    for compression in [Compression::None, Compression::Auto] {
        let (sent, mut file) = (every_kind(), tempfile::tempfile().unwrap());
        let mut bytes = encode(encoder(compression, 128, false), &sent).to_vec();
        let at = bytes.len() - 70;
        bytes[at] ^= 1;
        std::io::Write::write_all(&mut file, &bytes).unwrap();
        // SAFETY: the file has no name, so nothing else can change it.
        let view = View::new(Bytes::from_owner(
            unsafe { memmap2::Mmap::map(&file) }.unwrap(),
        ))
        .unwrap();
        for name in ["rows", "words", "none", "one"] {
            assert_eq!(&view.get(name).unwrap(), sent.get(name).unwrap());
        }
        assert_eq!(
            assert_fails!(view.get("noise"), Checksum { .. }).variable(),
            Some("noise")
        );
        assert_eq!(
            assert_fails!(view.get("absent"), UnknownName).variable(),
            Some("absent")
        );

        let unchecked = decoder(|options| options.skip_checksums = true)
            .decode(bytes.into())
            .unwrap();
        assert!(
            unchecked.get("noise") != sent.get("noise")
                && unchecked.get("rows") == sent.get("rows")
        );
    }
}

#[test]
fn a_skipped_variable_is_not_decompressed() {
    let sent = message(
        "m",
        [
            ("a", tensor(Texture::Weights, DType::BF16, 5000, 0)),
            ("b", ramp(&[2])),
        ],
    );
    let mut bytes = encode(frame::Encoder::with_compression(Compression::Auto), &sent).to_vec();
    bytes[300..2000].fill(0xFF);
    let (mut decoder, mut bytes, mut data) =
        (frame::Decoder::new(), Bytes::from(bytes), Vec::new());
    while let Some(event) = decoder.next_event(&mut bytes).unwrap() {
        match event {
            Event::VariableStart(name, _) if name == "a" => decoder.skip_values(),
            Event::Data(values) => data.extend(values),
            _ => {}
        }
    }
    assert!(decoder.is_idle() && data == sent.get("b").unwrap().bytes());
}

#[test]
fn a_sender_starts_before_it_has_all_values() {
    let sent = message(
        "m",
        [("w", tensor(Texture::Weights, DType::BF16, 1 << 18, 0))],
    );
    let (mut encoder, mut out) = (
        frame::Encoder::with_compression(Compression::Auto),
        Pieces::new(),
    );
    encoder.start(sent.outline(), &mut out).unwrap();
    let first = sent.variables()[0]
        .1
        .storage()
        .to_bytes()
        .slice(..256 << 10);
    encoder.write(&first.clone().into(), &mut out).unwrap();
    let events: Vec<_> = frame::Decoder::new()
        .push(&mut out.into_bytes().unwrap())
        .map(Result::unwrap)
        .collect();
    assert_eq!(events[2..], [Event::Data(first)]);
}

#[test]
fn paddles_captures_pass_through_a_frame_unchanged() {
    let mut options = varwire::paddle::EncodeOptions::default();
    options.any_dtype = true;
    for (path, _) in expected("paddle", "brpc/") {
        let captured = brpc::Decoder::new().decode(vector(&path)).unwrap();
        for compression in [Compression::None, Compression::Auto] {
            let back = frame::Decoder::new()
                .decode(encode(
                    frame::Encoder::with_compression(compression),
                    &captured,
                ))
                .unwrap();
            assert_eq!(
                encode(brpc::Encoder::with_options(options), &back),
                vector(&path),
                "{path}"
            );
        }
    }
}

#[test]
fn noise_grows_by_the_chunk_headers_alone() {
    let sent = message("m", [("w", tensor(Texture::Noise, DType::F32, 1 << 19, 0))]);
    let len = |compression| encode(frame::Encoder::with_compression(compression), &sent).len();
    assert!(
        len(Compression::Auto).max(len(Compression::Lz4)) <= len(Compression::None) + 8 * 16 + 64
    );
}

#[test]
fn reader_and_writer_agree_on_every_limit() {
    let sent = every_kind();
    let bytes = encode(frame::Encoder::new(), &sent);
    let header_len = u64::from_le_bytes(bytes[8..16].try_into().unwrap());
    type Field = fn(&mut varwire::Limits) -> &mut u64;
    let needs: [(Field, u64); 6] = [
        (|all| &mut all.max_header_len, header_len),
        (|all| &mut all.max_variables, 5),
        (|all| &mut all.max_rank, 2),
        (|all| &mut all.max_lod_levels, 2),
        (|all| &mut all.max_name_len, 5),
        (
            |all| &mut all.max_values_len,
            8 * (2 + 21 + 20) + 320 + 240 + 4 + 200,
        ),
    ];
    for (field, needed) in needs {
        for max in [needed, needed - 1] {
            let mut options = EncodeOptions::default();
            *field(&mut options.limits) = max;
            let mut out = Pieces::new();
            let written = frame::Encoder::with_options(options).encode_into(&sent, &mut out);
            let read = decoder(|reading| reading.limits = options.limits)
                .decode(bytes.clone())
                .map(drop);
            for result in [written, read] {
                if max == needed {
                    result.unwrap()
                } else {
                    _ = assert_fails!(result, OverLimit { value, .. } if *value == needed)
                }
            }
            assert_eq!(out.byte_len() == 0, max < needed);
        }
    }
    assert_fails!(
        encoder(Compression::Auto, 100, false).encode(&sent),
        Misuse(_)
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn threads_and_cuts_never_change_the_bytes(sent in any_tensor(), chunk_len in prop_oneof![1..40u32, 200..1000u32], lens in piece_lens(), thread_count in 1..5usize) {
        let sent = message("m", [("w", sent)]);
        let whole = encode(encoder(Compression::Auto, 64 * chunk_len, false), &sent);
        rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap().install(|| {
            let (mut encoder, mut out) = (encoder(Compression::Auto, 64 * chunk_len, true), Pieces::new());
            encoder.start(sent.outline(), &mut out).unwrap();
            for piece in cut(&sent.variables()[0].1.storage().to_bytes(), &lens) {
                encoder.write(&piece.into(), &mut out).unwrap();
            }
            encoder.finish(&mut out).unwrap();
            assert!(out.into_bytes().unwrap() == whole && encode(encoder, &sent) == whole);
            for pieces in [vec![whole.clone()], cut(&whole, &lens)] {
                assert!(decode_all(decoder(|options| options.parallel = true), pieces).unwrap() == [sent.clone()]);
            }
        });
    }

    #[test]
    fn flatc_reads_our_headers_as_we_do(mut sent in message_of(variable()), error: Option<(i32, u8)>, at in 0..600usize, byte: u8) {
        sent.envelope_mut().error = error.map(|(code, text)| CallError::new(code, text));
        let _ = sent.push("image", ramp(&[1, 2]).with_layout(Layout::Nhwc));
        let mut bytes = encode(frame::Encoder::new(), &sent).to_vec();
        assert_includes(&describe(&sent), &flatc::describe(&bytes).unwrap(), "written");

        // Whatever damaged header we still accept, its verifier accepts too, and with the same meaning.
        let at = 24 + at % flatc::header(&bytes).len();
        bytes[at] = byte;
        varwire_tests::repair::header(&mut bytes);
        if let Ok(read) = decoder(|options| options.skip_checksums = true).decode(bytes.clone().into()) {
            assert_includes(&describe(&read), &flatc::describe(&bytes).unwrap(), "damaged");
        }
    }
}

#[test]
fn large_tensors_are_alike_on_several_threads() {
    let sent = message(
        "m",
        [("w", tensor(Texture::Weights, DType::BF16, 5_000_001, 0))],
    );
    for compression in [Compression::None, Compression::Auto] {
        let bytes = encode(encoder(compression, 256 << 10, false), &sent);
        assert!(encode(encoder(compression, 256 << 10, true), &sent) == bytes);
        for parallel in [false, true] {
            for pieces in [vec![bytes.clone()], cut(&bytes, &[1_000_003])] {
                assert!(
                    decode_all(decoder(|options| options.parallel = parallel), pieces).unwrap()
                        == [sent.clone()]
                );
            }
        }
    }
}

#[test]
fn threads_share_the_checksum_of_a_large_raw_section() {
    let sent = message("m", [("w", ramp(&[1_000_003]))]);
    let bytes = encode(encoder(Compression::None, 64, false), &sent);
    let mut damaged = bytes.to_vec();
    damaged[3_000_000] ^= 1;
    rayon::ThreadPoolBuilder::new()
        .num_threads(3)
        .build()
        .unwrap()
        .install(|| {
            assert!(encode(encoder(Compression::None, 64, true), &sent) == bytes);
            for lens in [[usize::MAX], [1_500_001]] {
                let decode = |bytes| {
                    decode_all(
                        decoder(|options| options.parallel = true),
                        cut(&bytes, &lens),
                    )
                };
                assert!(decode(bytes.clone()).unwrap() == [sent.clone()]);
                assert_fails!(decode(damaged.clone().into()), Checksum { .. });
            }
        });
}
