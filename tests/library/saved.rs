//! Paddle's saved tensors, and the programs that name them.
//!
//! A file of saved tensors is a run of records without names. A program lists the parameters of a
//! model, and the records follow the bytewise order of their names.

use proptest::collection::vec;
use proptest::prelude::*;
use varwire::paddle::saved::{self, Parameter, Record};
use varwire::paddle::{DecodeOptions, program};
use varwire::{Bytes, DType, Decoder, Encoder, Layout, Limits, Message, Result, Variable, frame};
use varwire_tests::strategies::{paddle_variable, piece_lens, seeded};
use varwire_tests::{
    assert_fails, assert_includes, assert_over_limit, cut, decode_all, describe, encode, expected,
    message, ramp, vector, vector_json,
};

/// The eight parameters of the golden model, whose program is JSON.
fn model_parameters() -> Vec<Parameter> {
    program::parameters(&vector("paddle/pir/model.json"), &Limits::default()).unwrap()
}

/// The eight records of the golden model.
fn model_file() -> Bytes {
    vector("paddle/pir/model.pdiparams")
}

fn decode_as(parameters: &[Parameter], file: Bytes) -> Result<Message> {
    let options = DecodeOptions::default();
    let decoder = saved::Decoder::with_parameters(Record::Dense, parameters.to_vec(), options);
    decoder.unwrap().decode(file)
}

#[test]
fn every_saved_vector_decodes_and_comes_back_from_a_frame_identical() {
    for (path, meaning) in expected("paddle", "saved/") {
        let file = vector(&path);
        let record = if path.contains("selected_rows") {
            Record::SelectedRows
        } else {
            Record::Dense
        };
        let decoder = || saved::Decoder::new(record);

        let decoded = decoder().decode(file.clone()).unwrap();
        assert_includes(&describe(&decoded), &meaning, &path);

        let frame = encode(frame::Encoder::new(), &decoded);
        let returned = frame::Decoder::new().decode(frame).unwrap();
        assert_eq!(encode(saved::Encoder::new(), &returned), file, "{path}");

        assert_eq!(decode_all(decoder(), cut(&file, &[1])).unwrap(), [decoded]);
        for len in 0..file.len().min(200) {
            assert_fails!(decoder().decode(file.slice(..len)), Truncated { .. });
        }
    }
}

#[test]
fn a_program_names_the_records_in_bytewise_order() {
    let decoded = decode_as(&model_parameters(), model_file()).unwrap();

    let meaning = &vector_json("paddle/pir/expected.json")["model.pdiparams"];
    assert_includes(&describe(&decoded), meaning, "pir");
    let names: Vec<_> = decoded.variables().iter().map(|(name, _)| name).collect();
    assert_eq!(names[5..7], ["w_10", "w_2"]);
    assert_eq!(encode(saved::Encoder::new(), &decoded), model_file());
}

#[test]
fn the_number_of_records_is_checked_against_the_program() {
    const RECORD_LEN: usize = 32;
    let first_records = |count| model_file().slice(..count * RECORD_LEN);
    let parameters = model_parameters();

    let too_many = decode_as(&parameters[..5], first_records(6));
    let error = assert_fails!(
        too_many,
        CountMismatch {
            expected: 5,
            found: 6,
            ..
        }
    );
    let text = error.to_string();
    assert!(text.contains("6 records, but the program calls for 5"));

    let too_few = decode_as(&parameters, first_records(7));
    assert_fails!(
        too_few,
        CountMismatch {
            expected: 8,
            found: 7,
            ..
        }
    );
}

#[test]
fn shapes_and_dtypes_are_checked_against_the_program() {
    let mut parameters = model_parameters();

    parameters[6].shape = Some(vec![1, 2]);
    let error = assert_fails!(decode_as(&parameters, model_file()), ShapeMismatch { .. });
    assert_eq!(error.variable(), Some("w_2"));

    parameters[1].dtype = Some(DType::I32);
    let error = assert_fails!(decode_as(&parameters, model_file()), DTypeMismatch { .. });
    assert_eq!(error.variable(), Some("a.b"));
}

/// A protobuf field that holds a number below 128.
fn number_field(field_number: u8, value: u8) -> Vec<u8> {
    vec![field_number << 3, value]
}

/// A protobuf field that holds fewer than 128 bytes: a string or another message.
fn bytes_field(field_number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![field_number << 3 | 2, bytes.len() as u8];
    field.extend(bytes);
    field
}

/// An entry of `vars` in a block of Paddle's `ProgramDesc`, for an `f32` tensor of 2 by 3.
fn program_variable(name: &str, type_code: u8, persistable: u8) -> Vec<u8> {
    const FP32: u8 = 5;
    let data_type = number_field(1, FP32);
    let dims = [number_field(2, 2), number_field(2, 3)].concat();
    let tensor_desc = [data_type, dims].concat();
    let dense_tensor = bytes_field(1, &tensor_desc);
    let var_type = [number_field(1, type_code), bytes_field(3, &dense_tensor)].concat();
    let var_desc = [
        bytes_field(1, name.as_bytes()),
        bytes_field(2, &var_type),
        number_field(3, persistable),
    ];
    bytes_field(3, &var_desc.concat())
}

#[test]
fn a_protobuf_program_gives_its_persistable_variables() {
    const DENSE_TENSOR: u8 = 7;
    const FEED_MINIBATCH: u8 = 9;
    const READER: u8 = 15;
    const TEMPORARY: u8 = 0;
    const PERSISTABLE: u8 = 1;
    let first_block = [
        program_variable("w_2", DENSE_TENSOR, PERSISTABLE),
        program_variable("feed", FEED_MINIBATCH, PERSISTABLE),
        program_variable("x", DENSE_TENSOR, TEMPORARY),
    ];
    let second_block = [
        program_variable("w_10", DENSE_TENSOR, PERSISTABLE),
        program_variable("w_2", DENSE_TENSOR, PERSISTABLE),
        program_variable("reader", READER, PERSISTABLE),
    ];
    let blocks = [first_block, second_block].map(|block| bytes_field(1, &block.concat()));
    let bytes = blocks.concat();

    let parameters = program::parameters(&bytes, &Limits::default()).unwrap();

    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    assert_eq!(names, ["w_10", "w_2"]);
    for parameter in parameters {
        assert_eq!(parameter.dtype, Some(DType::F32));
        assert_eq!(parameter.shape, Some(vec![2, 3]));
    }

    for bad in [&bytes[..20], b"", b"{}", b"{\"program\": 3}"] {
        assert_fails!(program::parameters(bad, &Limits::default()), Malformed(_));
    }
}

#[test]
fn what_a_file_could_not_give_back_is_refused() {
    let dense = || ramp(&[1]);
    let rows = dense().with_rows(2, vec![0]).unwrap();

    let empty = Message::new("");
    let out_of_order = message("", [("w_2", dense()), ("w_10", dense())]);
    let mixed_kinds = message("", [("a", dense()), ("b", rows)]);
    let with_layout = message("", [("a", dense().with_layout(Layout::Nhwc))]);
    let mut with_recv = message("", [("a", dense())]);
    with_recv.envelope_mut().recv.push("x".into());

    for sent in [empty, out_of_order, mixed_kinds, with_layout, with_recv] {
        assert_fails!(saved::Encoder::new().encode(&sent), Unrepresentable(_));
    }
}

#[test]
fn claimed_sizes_are_checked_before_anything_is_allocated() {
    // A record starts with a version. In a dense one, the number of LoD levels and the size of the
    // first level follow. In selected rows, the number of ids follows.
    let decode = |record, numbers: [u64; 2]| {
        let mut start = 0u32.to_le_bytes().to_vec();
        for number in numbers {
            start.extend(number.to_le_bytes());
        }
        saved::Decoder::new(record).decode(start.into())
    };

    assert_over_limit(decode(Record::Dense, [33, 0]), "max_lod_levels");
    assert_over_limit(decode(Record::Dense, [1, 1 << 62]), "max_values_len");
    assert_fails!(
        decode(Record::SelectedRows, [u64::MAX, 0]),
        OverLimit { .. }
    );
    // These 32 GiB of ids are within the limits, but memory is taken only as they arrive.
    assert_fails!(decode(Record::SelectedRows, [1 << 32, 0]), Truncated { .. });
}

fn record_of(variable: &Variable) -> Record {
    match variable.rows() {
        Some(_) => Record::SelectedRows,
        None => Record::Dense,
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn numbered_records_survive_any_cuts(
        mut variables in vec(paddle_variable(), 1..14),
        lens in piece_lens(),
    ) {
        // A file holds records of one kind. Without a program, they are named by their numbers.
        let record = record_of(&variables[0]);
        variables.retain(|variable| record_of(variable) == record);
        let mut sent = Message::new("");
        for (number, variable) in variables.into_iter().enumerate() {
            sent.push(number.to_string(), variable).unwrap();
        }

        let file = encode(saved::Encoder::new(), &sent);
        let received = decode_all(saved::Decoder::new(record), cut(&file, &lens));

        assert_eq!(received.unwrap(), [sent]);
    }
}
