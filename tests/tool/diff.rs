//! Which differences `varwire diff` reports, and how it words them.

use varwire::{DType, Description, Lod, Message, Variable};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Outcome, brpc_stream, frame_bytes, tensor_of};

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

/// Runs `diff` with these flags on two files of one tensor each.
fn diff_of(a: Variable, b: Variable, flags: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("a", &frame_bytes(&message("", [("w", a)])));
    folder.write("b", &frame_bytes(&message("", [("w", b)])));
    folder.run(&format!("diff a b {flags}"))
}

#[test]
fn a_tolerance_prints_the_largest_difference_and_where_it_is() {
    let a = Variable::dense(&[2, 2], vec![1f32, 2.0, 100.0, -0.0]).unwrap();
    let b = Variable::dense(&[2, 2], vec![1.25f32, 2.0, 100.5, 0.0]).unwrap();
    let largest = "the largest difference is 0.5, at [1, 0]: 100.0 vs 100.5\n";
    let diff = |flags| diff_of(a.clone(), b.clone(), flags);

    for flags in ["--atol 0.5", "--rtol 0.2", "--atol 0.25 --rtol 0.003"] {
        assert_eq!(
            diff(flags).succeeds().text(),
            format!("w: within the tolerance; {largest}")
        );
    }
    for flags in ["--atol 0.3", "--rtol 0.01"] {
        let expected = format!("w: 1 of 4 values differ beyond the tolerance; {largest}");
        assert_eq!(diff(flags).fails("").text(), expected);
    }
    diff("--atol=-1").rejects_usage();
    diff("--rtol nan").rejects_usage();
}

#[test]
fn no_tolerance_covers_a_nan_an_infinity_or_a_rounded_integer() {
    let specials = tensor_of(&[f64::NAN, f64::INFINITY]);
    diff_of(
        specials.clone(),
        tensor_of(&[-f64::NAN, f64::INFINITY]),
        "--atol 0",
    )
    .succeeds();

    let outcome = diff_of(tensor_of(&[1f64, 1.0]), specials, "--atol 1e300 --rtol 1").fails("");
    assert!(outcome.text().starts_with("w: 2 of 2 values differ"));

    diff_of(
        tensor_of(&[i64::MAX]),
        tensor_of(&[i64::MAX - 1]),
        "--atol 0.5",
    )
    .fails("");
}

#[test]
fn a_difference_is_placed_rightly_far_into_a_tensor_of_fp6() {
    // Four elements take three bytes, so byte 3,300,002 has the last element of group 1,100,000.
    let description = Description::new(DType::F6E2M3, &[2, 3_000_000]).unwrap();
    let zeros = Variable::zeroed(description).unwrap();
    let mut changed = zeros.clone();
    changed.bytes_mut().unwrap()[3_300_002] = 0b001000 << 2;

    for flags in ["", "--atol 0.5"] {
        let outcome = diff_of(zeros.clone(), changed.clone(), flags).fails("");

        let text = outcome.text();
        assert!(text.starts_with("w: 1 of 6000000 values differ"), "{text}");
        assert!(text.ends_with("at [1, 1400003]: 0.0 vs 1.0\n"), "{text}");
    }
}

#[test]
fn metadata_can_be_ignored() {
    let folder = Folder::with_input(&original());
    folder
        .run("convert in.vwf out.vwf --metadata step=7")
        .succeeds();

    assert!(
        folder
            .run("diff in.vwf out.vwf")
            .fails("")
            .text()
            .starts_with("metadata: ")
    );
    folder
        .run("diff in.vwf out.vwf --ignore-metadata")
        .succeeds();
}
