//! What `varwire inspect` reports about valid input.

use std::process::Stdio;

use serde_json::json;
use varwire::{Bytes, Variable};
use varwire_tests::schema::{REQUEST, brpc_frame, header};
use varwire_tests::{assert_includes, expected, message, ramp, vector, vector_path};

use crate::harness::{Folder, Run, asking, brpc_bytes, inspect_bytes, tensor_of, tool};

#[test]
fn every_capture_is_described_and_round_trips() {
    for (path, meaning) in expected("paddle", "brpc/") {
        let expected_report = json!({"format": "brpc", "messages": [meaning]});

        let from_pipe = inspect_bytes(&vector(&path), "--json").json();
        assert_includes(&from_pipe, &expected_report, &path);

        let mut inspect = tool("inspect --json --roundtrip");
        let from_file = inspect.arg(vector_path(&path)).run().json();
        assert_includes(&from_file, &expected_report, &path);
        assert_eq!(from_file["roundtrip"]["brpc"], "identical", "{path}");
    }
}

#[test]
fn the_columns_of_the_table_line_up() {
    let capture = vector("paddle/brpc/unaligned_mix.brpc");

    let outcome = inspect_bytes(&capture, "").succeeds();

    // The first line describes the message, and the table of its variables follows.
    let lines: Vec<_> = outcome.text().lines().collect();
    assert_eq!(
        lines[1..5],
        [
            "  NAME  KIND           DTYPE  SHAPE   BYTES  CRC32",
            "  mask  dense          bool   [3]     3      915dd8c5",
            "  w     dense          f64    [2, 2]  32     c5555e9f",
            "  g     selected_rows  f32    [1, 5]  20     f9bfaa33  height 4, rows [3]",
        ]
    );
}

#[test]
fn a_round_trip_that_changes_only_the_bytes_is_equal_in_meaning() {
    // varwire does not keep brpc's `log_id`, so it cannot write these bytes again.
    let meta = REQUEST.replace('}', "log_id: 1 }");
    let call = brpc_frame(&meta, &header("message_name: 'm'"), &[]);

    let outcome = inspect_bytes(&call, "--roundtrip").succeeds();

    assert!(outcome.text().contains("through brpc: equal in meaning"));
}

/// Floats that are not all finite (`f`), integers that no `f64` can hold (`i`), an empty tensor
/// (`e`) and a complex number (`c`).
fn awkward_values() -> Bytes {
    let floats = vec![1.5, f32::NAN, -0.5, f32::INFINITY, 2.0, f32::NEG_INFINITY];
    let variables = [
        ("f", Variable::dense(&[2, 3], floats).unwrap()),
        ("i", tensor_of(&[i64::MAX, i64::MAX - 1])),
        ("e", ramp(&[0, 4])),
        ("c", Variable::dense(&[], vec![[1f32, -3.0]]).unwrap()),
    ];
    brpc_bytes(&message("m", variables))
}

#[test]
fn stats_and_values_are_exact_in_json() {
    let outcome = inspect_bytes(&awkward_values(), "--json --stats --values f --values c");

    let expected = json!([
        {
            "stats": {"min": -0.5, "max": 2.0, "mean": 1.0, "nan": 1, "inf": 2},
            "values": [1.5, "NaN", -0.5, "inf", 2.0, "-inf"],
        },
        {"stats": {"min": i64::MAX - 1, "max": i64::MAX}, "values": null},
        {"stats": {"min": null, "mean": null, "nan": 0}},
        {"values": [[1.0, -3.0]]},
    ]);
    assert_includes(&outcome.variables(), &expected, "variables");
}

#[test]
fn stats_and_values_are_exact_in_text() {
    let outcome = inspect_bytes(&awkward_values(), "--stats --values f --values e").succeeds();

    let text = outcome.text();
    let values = "values of f:\n  [0, 0] 1.5 NaN -0.5\n  [1, 0] inf 2.0 -inf\n";
    assert!(text.contains(values), "{text}");

    // Seven words describe `f`. Its min, max, mean and counts of NaNs and infinities follow.
    let row_of_f = text.lines().nth(2).unwrap();
    let stats: Vec<_> = row_of_f.split_whitespace().skip(7).collect();
    assert_eq!(stats, ["-0.5", "2.0", "1.0", "1", "2"]);
}

#[test]
fn asking_for_the_values_of_an_absent_variable_fails() {
    inspect_bytes(&awkward_values(), "--values absent").fails(r#"no variable named "absent""#);
}

#[test]
fn the_mean_is_exact_where_large_values_cancel() {
    let max = f64::MAX;
    let many_magnitudes = [1e300, 1e100, 1e16, 7.0, -1e300, -1e100, -1e16];
    let cases = [
        (tensor_of(&[1e16f64, 1.0, -1e16]), 1.0 / 3.0),
        (tensor_of::<f64>(&many_magnitudes), 1.0),
        (tensor_of(&[max, max, 5.0, -max, -max]), 1.0),
        (tensor_of(&[1e30f32, 1.0, -1e30, 1.0]), 0.5),
        (tensor_of(&[i64::MAX, i64::MIN]), -0.5),
    ];
    for (variable, mean) in cases {
        let input = brpc_bytes(&message("m", [("v", variable)]));

        let outcome = inspect_bytes(&input, "--json --stats");

        assert_eq!(outcome.variables()[0]["stats"]["mean"], mean);
    }
}

#[test]
fn control_characters_in_names_are_escaped() {
    // A terminal takes either of these characters as the start of a command.
    let controls = ['\u{1b}', '\u{9b}'];
    let name = "../a\n\u{1b}[2J\u{9b}";
    let hostile = asking(message(name, [(name, ramp(&[1]))]), &[name]);
    let input = brpc_bytes(&hostile);

    let table = tool("inspect - --values").arg(name).run_with_input(&input);
    let report = inspect_bytes(&input, "--json");
    let error = inspect_bytes(&input[..input.len() - 1], "");

    for outcome in [&table, &report, &error] {
        let printed = outcome.all_text();
        assert!(printed.contains(r"../a\n"), "{printed}");
        assert!(!printed.contains(controls), "{printed}");
    }
    assert_eq!(report.variable_names(), [name]);
}

#[test]
fn a_closed_output_pipe_is_a_quiet_exit() {
    // These values take more text than a pipe holds, so the tool must meet the closed end.
    let folder = Folder::new();
    folder.write("big", &brpc_bytes(&message("m", [("v", ramp(&[100_000]))])));

    for line in ["inspect big --values v", "inspect big --values v --json"] {
        let mut child = folder
            .tool(line)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();

        assert_eq!(output.status.code(), Some(0), "{line}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
    }
}
