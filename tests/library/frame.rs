//! The frame, against golden files that an independent writer made from the specification.

use std::io::Write;

use memmap2::Mmap;
use proptest::prelude::*;
use serde_json::Value;
use varwire::frame::{self, Compression, DecodeOptions, EncodeOptions, View};
use varwire::paddle::brpc;
use varwire::{
    Bytes, CallError, DType, Decoder, Encoder, ErrorKind, Event, Layout, Lod, Message, Pieces,
    Result, Variable,
};
use varwire_tests::strategies::{message_of, noise, seeded, variable};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::wire::Wire;
use varwire_tests::{
    assert_fails, assert_includes, cut, decode_all, describe, encode, expected, flatc, message,
    ramp, repair, vector,
};

/// A frame starts with a prefix of this size, and its header follows.
const PREFIX_LEN: usize = 24;
const CHUNK_HEADER_LEN: usize = 16;
/// Every section of a frame starts at a multiple of this.
const ALIGNMENT: usize = 64;
/// So small that even the tensors of `every_kind` have several chunks.
const SMALL_CHUNK_LEN: usize = 128;

/// A tensor with LoD, an empty one, selected rows, a scalar, and last some noise.
pub fn every_kind() -> Message {
    let lod = Lod::from_lengths([vec![20], vec![2; 20]]).unwrap();
    let words = tensor(Texture::Rising(9), DType::I64, 40, 0);
    let rows = ramp(&[20, 3]).with_rows(1000, (0..20).collect());
    let variables = [
        ("words", words.with_lod(lod).unwrap()),
        ("none", ramp(&[0, 4])),
        ("rows", rows.unwrap()),
        ("one", ramp(&[])),
        ("noise", tensor(Texture::Noise, DType::U8, 200, 0)),
    ];
    message("m", variables)
}

fn encode_in_small_chunks(compression: Compression, sent: &Message) -> Bytes {
    let mut options = EncodeOptions::default();
    options.compression = compression;
    options.chunk_len = SMALL_CHUNK_LEN as u32;
    encode(frame::Encoder::with_options(options), sent)
}

fn decode(bytes: Bytes) -> Result<Message> {
    frame::Decoder::new().decode(bytes)
}

fn decode_without_checksums(bytes: Bytes) -> Result<Message> {
    let mut options = DecodeOptions::default();
    options.skip_checksums = true;
    frame::Decoder::with_options(options).decode(bytes)
}

/// Every message in `bytes`, each read through a `View`.
pub fn view_all(mut bytes: Bytes) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        let view = View::new(bytes.clone())?;
        let mut message = Message::from(view.envelope().clone());
        for name in view.names() {
            message.push(name, view.get(name)?)?;
        }
        messages.push(message);
        bytes = bytes.slice(view.byte_len()..);
    }
    Ok(messages)
}

/// What `expected.json` calls this kind of fault.
fn fault_name(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Truncated { .. } => "truncated",
        ErrorKind::Checksum { .. } => "checksum",
        ErrorKind::UnknownCode { .. } => "unknown",
        ErrorKind::RepeatedName | ErrorKind::RepeatedKey(_) => "repeated_name",
        ErrorKind::InvalidLod { .. } => "lod",
        ErrorKind::ShapeOverflow => "shape_overflow",
        ErrorKind::SplitsByte { .. } => "splits_byte",
        _ => "malformed",
    }
}

/// Version 1 frames must open for ever: these files are never rewritten.
#[test]
fn every_valid_golden_frame_decodes() {
    for (path, meaning) in expected("frame", "valid/") {
        let bytes = vector(&path);
        let in_pieces = |lens| decode_all(frame::Decoder::new(), cut(&bytes, lens));
        let results = [
            in_pieces(&[usize::MAX]),
            in_pieces(&[1]),
            in_pieces(&[61, 0, 7]),
            view_all(bytes.clone()),
        ];
        for result in results {
            let described: Value = result.expect(&path).iter().map(describe).collect();
            assert_includes(&described, &meaning["messages"], &path);
        }
    }
}

#[test]
fn every_invalid_golden_frame_is_refused_for_its_fault() {
    for (path, meaning) in expected("frame", "invalid/") {
        let bytes = vector(&path);
        for piece_len in [usize::MAX, 1] {
            let result = decode_all(frame::Decoder::new(), cut(&bytes, &[piece_len]));

            let error = result.expect_err(&path);
            let fault = fault_name(error.kind());
            assert_eq!(fault, meaning["fault"], "{path}: {error}");
            assert!(error.offset().is_some(), "{path}: {error}");
        }
        assert!(view_all(bytes).is_err(), "{path}");
    }
}

#[test]
fn any_flipped_bit_and_any_cut_is_an_error() {
    for compression in [Compression::None, Compression::Lz4, Compression::Auto] {
        let bytes = encode_in_small_chunks(compression, &every_kind());
        assert_eq!(bytes.len() % ALIGNMENT, 0);

        for offset in 0..bytes.len() {
            assert_fails!(decode(bytes.slice(..offset)), Truncated { .. });
            assert_fails!(View::new(bytes.slice(..offset)), Truncated { .. });

            for bit in 0..8 {
                let mut damaged = bytes.to_vec();
                damaged[offset] ^= 1 << bit;
                let damaged = Bytes::from(damaged);

                let context = format!("{compression:?}: bit {bit} of byte {offset}");
                assert!(decode(damaged.clone()).is_err(), "{context}");
                assert!(view_all(damaged).is_err(), "{context}, viewed");
            }
        }
    }
}

#[test]
fn a_moved_repeated_or_dropped_chunk_is_an_error_even_among_equal_ones() {
    // Noise does not shrink, so the frame ends in four stored chunks of this size.
    const STORED_LEN: usize = CHUNK_HEADER_LEN + SMALL_CHUNK_LEN;
    let values = noise(SMALL_CHUNK_LEN as u64, 0).repeat(4);
    let variable = Variable::dense(&[values.len() as u64], values).unwrap();
    let sent = message("m", [("v", variable)]);
    let bytes = encode_in_small_chunks(Compression::Lz4, &sent);
    let (front, section) = bytes.split_at(bytes.len() - 4 * STORED_LEN);
    let chunks: Vec<&[u8]> = section.chunks(STORED_LEN).collect();

    let decode_in_order = |order: &[usize]| {
        let mut frame = front.to_vec();
        for &index in order {
            frame.extend(chunks[index]);
        }
        decode(frame.into())
    };

    assert_eq!(decode_in_order(&[0, 1, 2, 3]).unwrap(), sent);
    let wrong_orders: [&[usize]; 5] = [
        &[1, 0, 2, 3],
        &[0, 1, 3, 2],
        &[0, 0, 2, 3],
        &[0, 1, 1, 2, 3],
        &[0, 2, 3],
    ];
    for order in wrong_orders {
        let error = assert_fails!(decode_in_order(order), Checksum { .. });
        assert_eq!(error.variable(), Some("v"));
    }
}

#[test]
fn raw_sections_are_aligned_slices_of_the_input() {
    let bytes = encode(frame::Encoder::new(), &every_kind());
    let assert_aligned_slice = |section: &[u8]| {
        assert!(bytes.as_ptr_range().contains(&section.as_ptr()));
        let offset = section.as_ptr().addr() - bytes.as_ptr().addr();
        assert_eq!(offset % ALIGNMENT, 0);
    };

    let decoded = decode(bytes.clone()).unwrap();
    let viewed = view_all(bytes.clone()).unwrap().remove(0);
    for received in [decoded, viewed] {
        for name in ["words", "rows", "one", "noise"] {
            assert_aligned_slice(received.get(name).unwrap().bytes());
        }
        let rows = received.get("rows").unwrap().rows().unwrap();
        assert_aligned_slice(rows.id_bytes());
    }
}

/// A copy of `bytes` in a mapped file.
#[allow(unsafe_code)]
fn mapped(bytes: &[u8]) -> Bytes {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    // SAFETY: the file has no name, so nothing else can change it.
    let mapping = unsafe { Mmap::map(&file) }.unwrap();
    Bytes::from_owner(mapping)
}

#[test]
fn a_mapped_file_gives_one_variable_and_verifies_only_that() {
    let sent = every_kind();
    for compression in [Compression::None, Compression::Auto] {
        let mut damaged = encode_in_small_chunks(compression, &sent).to_vec();
        // This byte is one of the values of `noise`, however they are stored.
        let offset = damaged.len() - 70;
        damaged[offset] ^= 1;

        let view = View::new(mapped(&damaged)).unwrap();
        for name in ["rows", "words", "none", "one"] {
            assert_eq!(&view.get(name).unwrap(), sent.get(name).unwrap());
        }
        let error = assert_fails!(view.get("noise"), Checksum { .. });
        assert_eq!(error.variable(), Some("noise"));
        let error = assert_fails!(view.get("absent"), UnknownName);
        assert_eq!(error.variable(), Some("absent"));

        let unchecked = decode_without_checksums(damaged.into()).unwrap();
        assert_ne!(unchecked.get("noise"), sent.get("noise"));
        assert_eq!(unchecked.get("rows"), sent.get("rows"));
    }
}

#[test]
fn a_skipped_variable_is_not_decompressed() {
    let weights = tensor(Texture::Weights, DType::BF16, 5000, 0);
    let sent = message("m", [("a", weights), ("b", ramp(&[2]))]);
    let mut damaged = encode(frame::Encoder::with_compression(Compression::Auto), &sent).to_vec();
    // These bytes lie inside the compressed values of `a`.
    damaged[300..2000].fill(0xFF);

    let mut input = Bytes::from(damaged);
    let mut decoder = frame::Decoder::new();
    let mut received = Vec::new();
    while let Some(event) = decoder.next_event(&mut input).unwrap() {
        match event {
            Event::VariableStart(name, _) if name == "a" => decoder.skip_values(),
            Event::Data(values) => received.extend(values),
            _ => {}
        }
    }

    assert!(decoder.is_idle());
    assert_eq!(received, sent.get("b").unwrap().bytes());
}

#[test]
fn a_sender_starts_before_it_has_all_values() {
    const DEFAULT_CHUNK_LEN: usize = 256 << 10;
    let weights = tensor(Texture::Weights, DType::BF16, 1 << 18, 0);
    let first_chunk = weights.storage().slice(..DEFAULT_CHUNK_LEN);
    let sent = message("m", [("w", weights)]);

    let mut encoder = frame::Encoder::with_compression(Compression::Auto);
    let mut out = Pieces::new();
    encoder.start(sent.outline(), &mut out).unwrap();
    encoder.write(&first_chunk, &mut out).unwrap();

    let mut input = out.into_bytes().unwrap();
    let mut decoder = frame::Decoder::new();
    let events: Vec<_> = decoder.push(&mut input).map(Result::unwrap).collect();
    // The first two events start the message and the variable.
    assert_eq!(events[2..], [Event::Data(first_chunk.to_bytes())]);
}

#[test]
fn paddles_captures_pass_through_a_frame_unchanged() {
    for (path, _) in expected("paddle", "brpc/") {
        let capture = vector(&path);
        let sent = brpc::Decoder::new().decode(capture.clone()).unwrap();
        for compression in [Compression::None, Compression::Auto] {
            let frame = encode(frame::Encoder::with_compression(compression), &sent);
            let received = decode(frame).unwrap();

            assert_eq!(encode(Wire::Brpc.encoder(), &received), capture, "{path}");
        }
    }
}

#[test]
fn noise_grows_by_the_chunk_headers_alone() {
    // 2 MiB make eight chunks of the default size.
    let sent = message("m", [("w", tensor(Texture::Noise, DType::F32, 1 << 19, 0))]);
    let raw_len = encode(frame::Encoder::new(), &sent).len();

    for compression in [Compression::Auto, Compression::Lz4] {
        let len = encode(frame::Encoder::with_compression(compression), &sent).len();
        assert!(len <= raw_len + 8 * CHUNK_HEADER_LEN + ALIGNMENT);
    }
}

#[test]
fn a_chunk_length_must_be_a_multiple_of_the_alignment() {
    let mut options = EncodeOptions::default();
    options.compression = Compression::Auto;
    options.chunk_len = 100;

    let result = frame::Encoder::with_options(options).encode(&every_kind());

    assert_fails!(result, Misuse(_));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn flatc_reads_our_headers_as_we_do(
        mut sent in message_of(variable()),
        error: Option<(i32, u8)>,
        offset in 0..600usize,
        byte: u8,
    ) {
        sent.envelope_mut().error = error.map(|(code, text)| CallError::new(code, text));
        // The push fails only if the name is taken, and then the message will do as it is.
        let _ = sent.push("image", ramp(&[1, 2]).with_layout(Layout::Nhwc));
        let mut bytes = encode(frame::Encoder::new(), &sent).to_vec();
        assert_includes(&describe(&sent), &flatc::describe(&bytes).unwrap(), "written");

        // If we still accept a damaged header, flatc's verifier must too, with the same meaning.
        let offset = PREFIX_LEN + offset % flatc::header(&bytes).len();
        bytes[offset] = byte;
        repair::header(&mut bytes);
        if let Ok(received) = decode_without_checksums(bytes.clone().into()) {
            assert_includes(&describe(&received), &flatc::describe(&bytes).unwrap(), "damaged");
        }
    }
}
