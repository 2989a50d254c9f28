//! `varwire diff`

use varwire::{Lod, Message, Variable};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, brpc_bytes, run};

fn diff(a: &[Message], b: &[Message]) -> Vec<String> {
    let folder = Folder::new();
    let write = |name, all: &[Message]| {
        folder.write(name, &all.iter().flat_map(brpc_bytes).collect::<Vec<_>>())
    };
    let outcome = run(&["diff", &write("a", a), &write("b", b)]);
    assert_eq!(
        outcome.code,
        Some(i32::from(!outcome.stdout.is_empty())),
        "{outcome:?}"
    );
    outcome.text().lines().map(String::from).collect()
}

#[test]
fn order_call_ids_and_equal_nans_are_no_difference() {
    let nan = Variable::dense(&[], vec![f32::NAN]).unwrap();
    let mut reordered = message("m", [("b", ramp(&[2])), ("a", nan.clone())]);
    reordered.envelope_mut().call_id = Some(4);
    assert_eq!(
        diff(
            &[message("m", [("a", nan), ("b", ramp(&[2]))])],
            &[reordered]
        ),
        [""; 0]
    );
}

#[test]
fn each_difference_is_named() {
    let lod = |lengths: [u64; 2]| {
        ramp(&[3])
            .with_lod(Lod::from_lengths([lengths]).unwrap())
            .unwrap()
    };
    let rows = |height, id| ramp(&[2]).with_rows(height, vec![0, id]).unwrap();
    let pairs = [
        (
            "v",
            ramp(&[2, 2]),
            Variable::dense(&[2, 2], vec![-0f32, 1.0, 2.0, 4.0]).unwrap(),
        ),
        ("s", ramp(&[2]), ramp(&[1, 2])),
        ("t", ramp(&[1]), Variable::dense(&[1], vec![0i32]).unwrap()),
        ("l", lod([1, 2]), lod([2, 1])),
        ("r", rows(5, 1), rows(6, 2)),
        ("k", ramp(&[2]), rows(5, 1)),
    ];
    let a = message("m", pairs.clone().map(|(name, a, _)| (name, a)))
        .with("x", ramp(&[]))
        .unwrap();
    let b = message("n", pairs.map(|(name, _, b)| (name, b)))
        .with("y", ramp(&[]))
        .unwrap();
    assert_eq!(
        diff(std::slice::from_ref(&a), &[b]),
        [
            "name: \"m\" vs \"n\"",
            "v: 2 of 4 values differ, first at [0, 0]: 0.0 vs -0.0",
            "s: shape: [2] vs [1, 2]",
            "t: dtype: \"f32\" vs \"i32\"",
            "l: LoD level 0: first at 1: 1 vs 2",
            "r: height: 5 vs 6",
            "r: row ids: first at 1: 1 vs 2",
            "k: kind: \"dense\" vs \"selected_rows\"",
            "x: only in the first file",
            "y: only in the second file",
        ]
    );
    assert_eq!(
        diff(&[a.clone(), a.clone()], &[a]),
        ["number of messages: 2 vs 1"]
    );
}
