//! `varwire inspect`

use std::process::Stdio;

use serde_json::json;
use varwire::Variable;
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header};
use varwire_tests::{assert_includes, expected, message, ramp, vector, vector_path};

use crate::harness::{Folder, Outcome, brpc_bytes, run, run_with, tool};

fn inspect(bytes: &[u8], flags: &[&str]) -> Outcome {
    run_with(tool(&[&["inspect", "-"], flags].concat()), bytes)
}

#[test]
fn every_capture_is_described_and_round_trips() {
    for (path, meaning) in expected("paddle", "brpc/") {
        let expected = json!({"format": "brpc", "messages": [meaning]});
        assert_includes(&inspect(&vector(&path), &["--json"]).json(), &expected, &path);
        let report = run(&["inspect", &vector_path(&path), "--json", "--roundtrip"]).json();
        assert_includes(&report, &expected, &path);
        assert_eq!(report["roundtrip"]["brpc"], "identical", "{path}");
    }
}

#[test]
fn the_table_lines_up() {
    let text = inspect(&vector("paddle/brpc/unaligned_mix.brpc"), &[]).ok().text().to_owned();
    assert_eq!(
        text.lines().skip(1).take(4).collect::<Vec<_>>(),
        [
            "  NAME  KIND           DTYPE  SHAPE   BYTES  CRC32",
            "  mask  dense          bool   [3]     3      915dd8c5",
            "  w     dense          f64    [2, 2]  32     c5555e9f",
            "  g     selected_rows  f32    [1, 5]  20     f9bfaa33  height 4, rows [3]",
        ]
    );
}

#[test]
fn other_bytes_of_the_same_meaning_are_reported_as_equal() {
    let frame = brpc_frame(&REQUEST.replace('}', "log_id: 1 }"), &header("message_name: 'm'"), &[]);
    assert!(
        inspect(&frame, &["--roundtrip"]).ok().text().contains("through brpc: equal in meaning")
    );
}

#[test]
fn stats_and_values_are_exact() {
    let floats = vec![1.5f32, f32::NAN, -0.5, f32::INFINITY, 2.0, f32::NEG_INFINITY];
    let variables = [
        ("f", Variable::dense(&[2, 3], floats).unwrap()),
        ("i", Variable::dense(&[2], vec![i64::MAX, i64::MAX - 1]).unwrap()),
        ("e", ramp(&[0, 4])),
        ("c", Variable::dense(&[], vec![[1f32, -3.0]]).unwrap()),
    ];
    let bytes = brpc_bytes(&message("m", variables));
    let report = inspect(&bytes, &["--json", "--stats", "--values", "f", "--values", "c"]).json();
    let expected = json!([
        {"stats": {"min": -0.5, "max": 2.0, "mean": 1.0, "nan": 1, "inf": 2}, "values": [1.5, "NaN", -0.5, "inf", 2.0, "-inf"]},
        {"stats": {"min": i64::MAX - 1, "max": i64::MAX}, "values": null},
        {"stats": {"min": null, "mean": null, "nan": 0}},
        {"values": [[1.0, -3.0]]},
    ]);
    assert_includes(&report["messages"][0]["variables"], &expected, "variables");
    let text =
        inspect(&bytes, &["--stats", "--values", "f", "--values", "e"]).ok().text().to_owned();
    assert!(
        text.contains("values of f:\n  [0, 0] 1.5 NaN -0.5\n  [1, 0] inf 2.0 -inf\n"),
        "{text}"
    );
    assert!(
        text.lines()
            .nth(2)
            .unwrap()
            .split_whitespace()
            .skip(7)
            .eq(["-0.5", "2.0", "1.0", "1", "2"])
    );
    inspect(&bytes, &["--values", "absent"]).fails("no variable named \"absent\"");
}

#[test]
fn names_stay_text() {
    let name = "../a\n\u{1b}[2J\u{9b}";
    let mut hostile = message(name, [(name, ramp(&[1]))]);
    hostile.envelope_mut().recv.push(name.into());
    let bytes = brpc_bytes(&hostile);
    let outcomes = [
        inspect(&bytes, &["--values", name]),
        inspect(&bytes, &["--json"]),
        inspect(&bytes[..bytes.len() - 1], &[]),
    ];
    for outcome in &outcomes {
        let printed = format!("{}{}", outcome.text(), outcome.stderr);
        assert!(
            printed.contains(r"../a\n") && !printed.contains(['\u{1b}', '\u{9b}']),
            "{printed}"
        );
    }
    assert_eq!(outcomes[1].json()["messages"][0]["variables"][0]["name"], name);
}

#[test]
fn bad_input_prints_only_an_error_that_says_what_to_do() {
    let sum = vector("paddle/brpc/sum.brpc");
    let cut = inspect(&[&sum[..], &sum[..500]].concat(), &["--json"]);
    assert_eq!(
        cut.fails("byte 1011, variable \"x1\": input ends at least 11 bytes early").text(),
        ""
    );
    inspect(&sum, &["--limit", "max_rank=1"]).fails("pass --limit max_rank=N");
    run(&["inspect", &Folder::new().path("absent")]).fails("absent: No such file");
    assert_eq!(run(&["inspect"]).code, Some(2));

    let head = header(
        "message_name: 'm' send_var_names: 'v' var_messages { varname: 'v' dims: 1 lod_level: 1 lod { lod_data: [0, 2] } }",
    );
    let bad_lod = brpc_frame(REQUEST, &head, &attachment(&[&[1]]));
    inspect(&bad_lod, &[]).fails("pass --drop-invalid-lod");
    assert_eq!(
        inspect(&bad_lod, &["--drop-invalid-lod", "--json"]).json()["messages"][0]["variables"][0]
            ["lod"],
        json!([])
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let folder = Folder::new();
    let path = folder.write("big", &brpc_bytes(&message("m", [("v", ramp(&[100_000]))])));
    for flags in [&[][..], &["--json"]] {
        let mut command = tool(&[&["inspect", &path, "--values", "v"], flags].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
    }
}
