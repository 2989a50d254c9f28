//! Which differences `varwire diff` reports, and how it words them.

use varwire::{Lod, Message, Variable};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, brpc_stream, tensor_of};

/// The lines that `diff` prints for two files. It must exit with 1 exactly if there are any.
#[track_caller]
fn differences(first: &[Message], second: &[Message]) -> Vec<String> {
    let folder = Folder::new();
    folder.write("a", &brpc_stream(first));
    folder.write("b", &brpc_stream(second));

    let outcome = folder.run("diff a b");

    if outcome.stdout.is_empty() {
        assert!(outcome.is_success(), "{outcome:?}");
    } else {
        assert!(outcome.is_failure(), "{outcome:?}");
    }
    outcome.text().lines().map(String::from).collect()
}

/// A tensor of three rows, which LoD groups into two sequences of these lengths.
fn sequences(lengths: [u64; 2]) -> Variable {
    let lod = Lod::from_lengths([lengths]).unwrap();
    ramp(&[3]).with_lod(lod).unwrap()
}

/// Two selected rows of a table that has `height` rows.
fn rows(height: u64, ids: [i64; 2]) -> Variable {
    ramp(&[2]).with_rows(height, ids.into()).unwrap()
}

/// The first of two messages that differ in every variable.
fn original() -> Message {
    let variables = [
        ("v", ramp(&[2, 2])),
        ("s", ramp(&[2])),
        ("t", ramp(&[1])),
        ("l", sequences([1, 2])),
        ("r", rows(5, [0, 1])),
        ("k", ramp(&[2])),
        ("x", ramp(&[])),
    ];
    message("m", variables)
}

/// The second of them.
fn changed() -> Message {
    let other_values = vec![-0f32, 1.0, 2.0, 4.0];
    let variables = [
        ("v", Variable::dense(&[2, 2], other_values).unwrap()),
        ("s", ramp(&[1, 2])),
        ("t", tensor_of(&[0i32])),
        ("l", sequences([2, 1])),
        ("r", rows(6, [0, 2])),
        ("k", rows(5, [0, 1])),
        ("y", ramp(&[])),
    ];
    message("n", variables)
}

#[test]
fn each_difference_is_named() {
    assert_eq!(
        differences(&[original()], &[changed()]),
        [
            r#"name: "m" vs "n""#,
            "v: 2 of 4 values differ, first at [0, 0]: 0.0 vs -0.0",
            "s: shape: [2] vs [1, 2]",
            r#"t: dtype: "f32" vs "i32""#,
            "l: LoD level 0: first at 1: 1 vs 2",
            "r: height: 5 vs 6",
            "r: row ids: first at 1: 1 vs 2",
            r#"k: kind: "dense" vs "selected_rows""#,
            "x: only in the first file",
            "y: only in the second file",
        ]
    );
}

#[test]
fn a_further_message_is_a_difference() {
    let lines = differences(&[original(), original()], &[original()]);

    assert_eq!(lines, ["number of messages: 2 vs 1"]);
}

#[test]
fn order_call_ids_and_equal_nans_are_no_difference() {
    let nan = Variable::dense(&[], vec![f32::NAN]).unwrap();
    let first = message("m", [("a", nan.clone()), ("b", ramp(&[2]))]);
    let mut second = message("m", [("b", ramp(&[2])), ("a", nan)]);
    second.envelope_mut().call_id = Some(4);

    let lines = differences(&[first], &[second]);

    assert!(lines.is_empty(), "{lines:?}");
}
