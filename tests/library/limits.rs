//! `Limits`, and how each built-in format counts against them.

use varwire::paddle::saved::{self, Record};
use varwire::paddle::{self, brpc};
use varwire::{Bytes, Decoder, Encoder, Limits, Lod, Message, Pieces, Placement, frame, shard};
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, assert_over_limit, encode, message, ramp, sharding};

use crate::frame::every_kind;

const RAW_FRAME: Wire = Wire::Frame(frame::Compression::None);

/// The default limits, with the field called `name` set to `max` by its builder method.
fn limits_with(name: &str, max: u64) -> Limits {
    let limits = Limits::default();
    match name {
        "max_header_len" => limits.with_max_header_len(max),
        "max_variables" => limits.with_max_variables(max),
        "max_rank" => limits.with_max_rank(max),
        "max_lod_levels" => limits.with_max_lod_levels(max),
        "max_mesh_ranks" => limits.with_max_mesh_ranks(max),
        "max_name_len" => limits.with_max_name_len(max),
        "max_values_len" => limits.with_max_values_len(max),
        "max_index_len" => limits.with_max_index_len(max),
        _ => panic!("there is no limit called {name}"),
    }
}

#[test]
fn each_builder_method_sets_its_own_field_and_keeps_the_others() {
    macro_rules! check {
        ($($field:ident),*) => {$(
            let mut expected = Limits::default();
            expected.$field = 7;
            assert_eq!(limits_with(stringify!($field), 7), expected);
        )*};
    }
    check!(max_header_len, max_values_len, max_index_len, max_name_len);
    check!(max_variables, max_rank, max_lod_levels, max_mesh_ranks);

    let chained = Limits::default().with_max_rank(3).with_max_name_len(4);
    assert_eq!(chained.max_rank, 3);
    assert_eq!(chained.max_name_len, 4);
}

/// Asserts that the writer and the reader both accept `sent`, whose encoding is `bytes`, when the
/// limit called `name` is `needed`, and that both refuse it when the limit is one less.
#[track_caller]
fn assert_needs(wire: Wire, sent: &Message, bytes: &Bytes, name: &str, needed: u64) {
    let enough = limits_with(name, needed);
    assert_eq!(encode(wire.encoder_within(enough), sent), bytes);
    wire.decoder_within(enough).decode(bytes.clone()).unwrap();

    let too_low = limits_with(name, needed - 1);
    let mut out = Pieces::new();
    let written = wire.encoder_within(too_low).encode_into(sent, &mut out);
    let read = wire.decoder_within(too_low).decode(bytes.clone());
    for result in [written, read.map(drop)] {
        assert_fails!(result, OverLimit { limit, value, .. } if *limit == name && *value == needed);
    }
    assert_eq!(out.byte_len(), 0, "a refusal writes nothing");
}

#[test]
fn the_frames_writer_and_reader_agree_on_every_limit() {
    let sent = every_kind();
    let bytes = encode(frame::Encoder::new(), &sent);
    let header_len = u64::from_le_bytes(bytes[8..16].try_into().unwrap());
    // The frame counts LoD offsets and row ids as values. There are two levels, and 20 ids.
    let index_len = 8 * (2 + 21 + 20);
    let values_len = 320 + 240 + 4 + 200;

    for (name, needed) in [
        ("max_header_len", header_len),
        ("max_variables", 5),
        ("max_rank", 2),
        ("max_lod_levels", 2),
        ("max_name_len", 5),
        ("max_values_len", index_len + values_len),
    ] {
        assert_needs(RAW_FRAME, &sent, &bytes, name, needed);
    }
}

#[test]
fn brpcs_writer_and_reader_agree_on_every_limit() {
    let lod = Lod::from_lengths([vec![1], vec![2]]).unwrap();
    let nested = ramp(&[2, 1, 1]).with_lod(lod).unwrap();
    let sent = message("m", [("four", nested), ("b", ramp(&[1]))]);
    let bytes = encode(brpc::Encoder::new(), &sent);
    let prefix_len = 12;
    let values_len = 12;
    // Each of the two variables has a length of 8 bytes in front of its values.
    let attachment_len = 2 * 8 + values_len;
    let header_len = bytes.len() as u64 - prefix_len - attachment_len;

    for (name, needed) in [
        ("max_header_len", header_len),
        ("max_variables", 2),
        ("max_rank", 3),
        ("max_lod_levels", 2),
        ("max_name_len", 4),
        ("max_values_len", values_len),
    ] {
        assert_needs(Wire::Brpc, &sent, &bytes, name, needed);
    }
}

struct Codec {
    encoder: Box<dyn Encoder>,
    decoder: Box<dyn Decoder>,
}

/// The frame, brpc and saved tensors of the kind `record`, all within `limits`.
fn codecs(limits: Limits, record: Record) -> [Codec; 3] {
    let [frame, brpc] = [RAW_FRAME, Wire::Brpc].map(|wire| Codec {
        encoder: wire.encoder_within(limits),
        decoder: wire.decoder_within(limits),
    });

    let mut encode_options = paddle::EncodeOptions::default();
    encode_options.limits = limits;
    let mut decode_options = paddle::DecodeOptions::default();
    decode_options.limits = limits;
    let saved = Codec {
        encoder: Box::new(saved::Encoder::with_options(encode_options)),
        decoder: Box::new(saved::Decoder::with_options(record, decode_options)),
    };
    [frame, brpc, saved]
}

#[test]
fn lod_offsets_and_row_ids_have_a_limit_of_their_own_in_every_format() {
    // One has four offsets and the other four ids, so each has an index of 32 bytes.
    let lod = Lod::from_lengths([[1, 1, 2]]).unwrap();
    let sequences = ramp(&[4]).with_lod(lod).unwrap();
    let rows = ramp(&[4]).with_rows(9, vec![1, 2, 3, 4]).unwrap();

    for (variable, record) in [(sequences, Record::Dense), (rows, Record::SelectedRows)] {
        let sent = message("", [("0", variable.clone()), ("1", variable)]);
        let sufficient = codecs(Limits::default().with_max_index_len(64), record);
        let too_strict = codecs(Limits::default().with_max_index_len(63), record);

        for (codec, mut strict) in sufficient.into_iter().zip(too_strict) {
            let bytes = encode(codec.encoder, &sent);
            assert_eq!(codec.decoder.decode(bytes.clone()).unwrap(), sent);

            assert_over_limit(strict.encoder.encode(&sent), "max_index_len");
            assert_over_limit(strict.decoder.decode(bytes), "max_index_len");
        }
    }
}

#[test]
fn a_mesh_is_stored_once_and_counts_against_the_limit() {
    let replica = |rank_count| {
        let replicated = sharding(&[rank_count], &[Placement::Replicate]);
        shard::shard(&ramp(&[4]), &replicated, 0).unwrap()
    };
    let used_once = message("m", [("a", replica(5000))]);
    let used_thrice = message("m", ["a", "b", "c"].map(|name| (name, replica(5000))));
    let two_meshes = message("m", [("a", replica(5000)), ("b", replica(1))]);

    for wire in Wire::ALL {
        let once_len = encode(wire.encoder(), &used_once).len();
        let thrice_len = encode(wire.encoder(), &used_thrice).len();
        assert!(thrice_len < once_len + 1000);
    }

    let limits = Limits::default().with_max_mesh_ranks(5000);
    encode(RAW_FRAME.encoder_within(limits), &used_thrice);
    let written = RAW_FRAME.encoder_within(limits).encode(&two_meshes);
    assert_fails!(
        written,
        OverLimit {
            limit: "max_mesh_ranks",
            value: 5001,
            ..
        }
    );

    let mut options = frame::DecodeOptions::default();
    options.limits = limits;
    let bytes = encode(frame::Encoder::new(), &two_meshes);
    assert_over_limit(frame::View::with_options(bytes, options), "max_mesh_ranks");
}
