//! Saved tensors, and the programs that name them.

use proptest::prelude::*;
use serde_json::Value;
use varwire::paddle::saved::{self, Parameter, Record};
use varwire::paddle::{DecodeOptions, program};
use varwire::{Bytes, DType, Decoder, Encoder, Layout, Limits, Message, frame};
use varwire_tests::strategies::{paddle_variable, piece_lens, seeded};
use varwire_tests::{
    assert_fails, assert_includes, cut, decode_all, describe, encode, expected, message, ramp,
    vector,
};

fn named(parameters: Vec<Parameter>) -> saved::Decoder {
    saved::Decoder::with_parameters(Record::Dense, parameters, DecodeOptions::default()).unwrap()
}

fn pir_parameters() -> Vec<Parameter> {
    program::parameters(&vector("paddle/pir/model.json"), &Limits::default()).unwrap()
}

#[test]
fn every_saved_vector_decodes_and_comes_back_from_a_frame_identical() {
    for (path, meaning) in expected("paddle", "saved/") {
        let record = if path.contains("selected_rows") {
            Record::SelectedRows
        } else {
            Record::Dense
        };
        let (bytes, decoder) = (vector(&path), || saved::Decoder::new(record));
        let decoded = decoder().decode(bytes.clone()).unwrap();
        assert_includes(&describe(&decoded), &meaning, &path);
        assert_eq!(
            decode_all(decoder(), cut(&bytes, &[1])).unwrap(),
            std::slice::from_ref(&decoded)
        );
        let back = frame::Decoder::new()
            .decode(encode(frame::Encoder::new(), &decoded))
            .unwrap();
        assert_eq!(encode(saved::Encoder::new(), &back), bytes, "{path}");
        for len in 0..bytes.len().min(200) {
            assert_fails!(decoder().decode(bytes.slice(..len)), Truncated { .. });
        }
    }
}

#[test]
fn a_program_names_the_records_in_bytewise_order() {
    let (bytes, meaning) = (
        vector("paddle/pir/model.pdiparams"),
        vector("paddle/pir/expected.json"),
    );
    let decoded = named(pir_parameters()).decode(bytes.clone()).unwrap();
    assert_includes(
        &describe(&decoded),
        &serde_json::from_slice::<Value>(&meaning).unwrap()["model.pdiparams"],
        "pir",
    );
    assert_eq!(
        [&decoded.variables()[5].0, &decoded.variables()[6].0],
        ["w_10", "w_2"]
    );
    assert_eq!(encode(saved::Encoder::new(), &decoded), bytes);
}

#[test]
fn records_are_checked_against_the_program() {
    const RECORD_LEN: usize = 32;
    let bytes = vector("paddle/pir/model.pdiparams");
    let six = named(pir_parameters()[..5].into()).decode(bytes.slice(..6 * RECORD_LEN));
    assert!(
        assert_fails!(
            six,
            CountMismatch {
                expected: 5,
                found: 6,
                ..
            }
        )
        .to_string()
        .contains("6 records, but the program calls for 5")
    );
    assert_fails!(
        named(pir_parameters()).decode(bytes.slice(..7 * RECORD_LEN)),
        CountMismatch {
            expected: 8,
            found: 7,
            ..
        }
    );

    let mut parameters = pir_parameters();
    parameters[6].shape = Some(vec![1, 2]);
    assert_eq!(
        assert_fails!(
            named(parameters.clone()).decode(bytes.clone()),
            ShapeMismatch { .. }
        )
        .variable(),
        Some("w_2")
    );
    parameters[1].dtype = Some(DType::I32);
    assert_eq!(
        assert_fails!(named(parameters).decode(bytes), DTypeMismatch { .. }).variable(),
        Some("a.b")
    );
}

#[test]
fn a_protobuf_program_gives_its_persistable_variables() {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let var = |name: &str, code: u8, persistable: u8| {
        let dense = field(3, &field(1, &[0x08, 5, 0x10, 2, 0x10, 3]));
        field(
            3,
            &[
                field(1, name.as_bytes()),
                field(2, &[&[0x08, code][..], &dense].concat()),
                vec![0x18, persistable],
            ]
            .concat(),
        )
    };
    let blocks = [
        [var("w_2", 7, 1), var("feed", 9, 1), var("x", 7, 0)],
        [var("w_10", 7, 1), var("w_2", 7, 1), var("reader", 15, 1)],
    ];
    let bytes = blocks.map(|vars| field(1, &vars.concat())).concat();
    let parameters = program::parameters(&bytes, &Limits::default()).unwrap();
    let found: Vec<_> = parameters
        .iter()
        .map(|p| (p.name.as_str(), p.dtype, p.shape.as_deref()))
        .collect();
    assert_eq!(
        found,
        ["w_10", "w_2"].map(|name| (name, Some(DType::F32), Some(&[2, 3][..])))
    );
    for bad in [&bytes[..20], b"", b"{}", b"{\"program\": 3}"] {
        assert_fails!(program::parameters(bad, &Limits::default()), Malformed(_));
    }
}

#[test]
fn what_a_file_could_not_give_back_is_refused() {
    let rows = || ramp(&[1]).with_rows(2, vec![0]).unwrap();
    let mut asking = message("", [("a", ramp(&[1]))]);
    asking.envelope_mut().recv.push("x".into());
    let refused = [
        Message::new(""),
        message("", [("w_2", ramp(&[1])), ("w_10", ramp(&[1]))]),
        message("", [("a", ramp(&[1])), ("b", rows())]),
        message("", [("a", ramp(&[1]).with_layout(Layout::Nhwc))]),
        asking,
    ];
    refused
        .iter()
        .for_each(|sent| _ = assert_fails!(saved::Encoder::new().encode(sent), Unrepresentable(_)));
}

#[test]
fn claimed_sizes_are_checked_before_anything_is_allocated() {
    let start = |count: u64, more: u64| {
        Bytes::from([&[0; 4][..], &count.to_le_bytes(), &more.to_le_bytes()].concat())
    };
    assert_fails!(
        saved::Decoder::new(Record::Dense).decode(start(33, 0)),
        OverLimit {
            limit: "max_lod_levels",
            ..
        }
    );
    assert_fails!(
        saved::Decoder::new(Record::Dense).decode(start(1, 1 << 62)),
        OverLimit {
            limit: "max_values_len",
            ..
        }
    );
    assert_fails!(
        saved::Decoder::new(Record::SelectedRows).decode(start(u64::MAX, 0)),
        OverLimit { .. }
    );
    assert_fails!(
        saved::Decoder::new(Record::SelectedRows).decode(start(1 << 32, 0)),
        Truncated { .. }
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn numbered_records_survive_any_cuts(variables in proptest::collection::vec(paddle_variable(), 1..14), lens in piece_lens()) {
        let has_rows = variables[0].rows().is_some();
        let alike = variables.into_iter().filter(|variable| variable.rows().is_some() == has_rows);
        let sent = alike.zip(0..).try_fold(Message::new(""), |all, (variable, number)| all.with(format!("{number}"), variable)).unwrap();
        let decoder = saved::Decoder::new(if has_rows { Record::SelectedRows } else { Record::Dense });
        assert_eq!(decode_all(decoder, cut(&encode(saved::Encoder::new(), &sent), &lens)).unwrap(), [sent]);
    }
}
