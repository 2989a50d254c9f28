//! Mistakes that similar libraries have made, each tried on every format that it could affect.

use serde_json::{Value, json};
use varwire::{DType, Description, Message, Variable, bf16};
use varwire_tests::{assert_includes, message, ramp};

use crate::harness::{ALL_FORMATS, Folder, convert_bytes, frame_bytes, inspect_bytes, tensor_of};

/// safetensors has no selected rows, and it reorders tensors so that each of them is aligned.
const ALL_BUT_SAFETENSORS: [&str; 3] = ["frame", "brpc", "pdiparams"];

/// The records of a `.pdiparams` file have no names.
const FORMATS_WITH_NAMES: [&str; 3] = ["frame", "brpc", "safetensors"];

/// `message` as the tool writes it in `format`.
fn written_as(format: &str, message: &Message) -> Vec<u8> {
    let flags = format!("--to {format} --any-dtype");
    let converted = convert_bytes(&frame_bytes(message), &flags).succeeds();
    converted.stdout
}

/// Writes `variables` in each of `formats`, and asserts what `inspect` then says of them.
#[track_caller]
fn assert_read_back(formats: &[&str], variables: &[Variable], expected: &Value) {
    // They are named 0, 1 and so on, as the tool names the records of a format without names.
    let mut original = Message::new("");
    let mut flags = String::from("--json --roundtrip");
    for (number, variable) in variables.iter().enumerate() {
        original.push(number.to_string(), variable.clone()).unwrap();
        flags += &format!(" --values {number}");
    }

    for format in formats {
        let report = inspect_bytes(&written_as(format, &original), &flags);
        assert_includes(&report.variables(), expected, format);
    }
}

#[test]
fn selected_rows_have_as_many_ids_as_rows_and_keep_their_height() {
    let variables = [
        ramp(&[2, 1]).with_rows(1000, vec![999, 3]).unwrap(),
        ramp(&[0, 4]).with_rows(1000, vec![]).unwrap(),
    ];
    let expected = json!([
        {"height": 1000, "rows": [999, 3], "values": [0.0, 1.0]},
        {"height": 1000, "rows": [], "shape": [0, 4]},
    ]);
    assert_read_back(&ALL_BUT_SAFETENSORS, &variables, &expected);
}

#[test]
fn a_scalar_and_an_empty_tensor_leave_their_neighbours_intact() {
    let variables = [
        ramp(&[2]),
        Variable::dense(&[], vec![7f32]).unwrap(),
        ramp(&[0, 4]),
        ramp(&[3]),
    ];
    let expected = json!([
        {"values": [0.0, 1.0]},
        {"shape": [], "values": [7.0]},
        {"shape": [0, 4], "values": []},
        {"values": [0.0, 1.0, 2.0]},
    ]);
    assert_read_back(&ALL_FORMATS, &variables, &expected);
}

#[test]
fn u16_is_never_bf16_and_odd_bools_keep_their_bytes() {
    let bits_of_bf16_one = 0x3F80u16;
    let three_bools = Description::new(DType::Bool, &[3]).unwrap();
    let variables = [
        tensor_of(&[bits_of_bf16_one]),
        tensor_of(&[bf16::ONE]),
        Variable::new(three_bools, vec![0u8, 1, 2].into()).unwrap(),
    ];
    let expected = json!([
        {"dtype": "u16", "values": [16256]},
        {"dtype": "bf16", "values": [1.0]},
        {"dtype": "bool", "values": [false, true, 2]},
    ]);
    assert_read_back(&ALL_FORMATS, &variables, &expected);
}

#[test]
fn values_at_an_odd_offset_are_right() {
    // Where a format does not pad, the single byte puts the next tensor out of alignment.
    let variables = [tensor_of(&[1u8]), tensor_of(&[1.5f64, -2.0])];
    let expected = json!([{}, {"values": [1.5, -2.0]}]);
    assert_read_back(&ALL_BUT_SAFETENSORS, &variables, &expected);
}

/// A message of `count` small tensors.
fn many_variables(count: usize) -> Message {
    let mut many = Message::new("");
    for number in 0..count {
        many.push(format!("{number:03}"), ramp(&[1])).unwrap();
    }
    many
}

#[test]
fn the_reader_accepts_as_many_variables_as_the_writer_allows() {
    let folder = Folder::new();
    for format in ALL_FORMATS {
        let inspect = "inspect in --limit max_variables=300";
        let convert = format!("convert in - --to {format} --limit max_variables=300");

        folder.write("in", &written_as(format, &many_variables(300)));
        folder.run(inspect).succeeds();
        folder.run(&convert).succeeds();

        folder.write("in", &written_as(format, &many_variables(301)));
        folder.run(inspect).fails("max_variables");
        folder.run(&convert).fails("max_variables");
    }
}

#[test]
fn a_hostile_name_is_printed_escaped_and_never_becomes_a_path() {
    // As a path this would leave the folder, and printed as it is it would clear the terminal.
    let name = "../../\n\x1b[2Jw";
    let hostile = message(name, [(name, ramp(&[]))]);
    let folder = Folder::new();
    folder.write("other", &frame_bytes(&Message::new(name)));

    for format in FORMATS_WITH_NAMES {
        folder.write("in", &written_as(format, &hostile));

        for line in [
            "inspect in",
            "inspect in --json",
            "diff in other",
            "shard in . --mesh 1 --place shard:0",
        ] {
            let printed = folder.run(line).all_text();
            assert!(printed.contains(r"../../\n"), "{line}: {printed}");
            assert!(!printed.contains('\x1b'), "{line}: {printed}");
        }

        assert_eq!(folder.run("inspect in --json").variable_names(), [name]);
        assert_eq!(folder.names(), ["in", "other", "rank0.vwf"]);
    }
}
