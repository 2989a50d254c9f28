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
        assert_includes(
            &inspect(&vector(&path), &["--json"]).json(),
            &expected,
            &path,
        );
        let report = run(&["inspect", &vector_path(&path), "--json", "--roundtrip"]).json();
        assert_includes(&report, &expected, &path);
        assert_eq!(report["roundtrip"]["brpc"], "identical", "{path}");
    }
}

#[test]
fn the_table_lines_up() {
    let text = inspect(&vector("paddle/brpc/unaligned_mix.brpc"), &[])
        .ok()
        .text()
        .to_owned();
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
    let frame = brpc_frame(
        &REQUEST.replace('}', "log_id: 1 }"),
        &header("message_name: 'm'"),
        &[],
    );
    assert!(
        inspect(&frame, &["--roundtrip"])
            .ok()
            .text()
            .contains("through brpc: equal in meaning")
    );
}

#[test]
fn stats_and_values_are_exact() {
    let floats = vec![
        1.5f32,
        f32::NAN,
        -0.5,
        f32::INFINITY,
        2.0,
        f32::NEG_INFINITY,
    ];
    let variables = [
        ("f", Variable::dense(&[2, 3], floats).unwrap()),
        (
            "i",
            Variable::dense(&[2], vec![i64::MAX, i64::MAX - 1]).unwrap(),
        ),
        ("e", ramp(&[0, 4])),
        ("c", Variable::dense(&[], vec![[1f32, -3.0]]).unwrap()),
    ];
    let bytes = brpc_bytes(&message("m", variables));
    let report = inspect(
        &bytes,
        &["--json", "--stats", "--values", "f", "--values", "c"],
    )
    .json();
    let expected = json!([
        {"stats": {"min": -0.5, "max": 2.0, "mean": 1.0, "nan": 1, "inf": 2}, "values": [1.5, "NaN", -0.5, "inf", 2.0, "-inf"]},
        {"stats": {"min": i64::MAX - 1, "max": i64::MAX}, "values": null},
        {"stats": {"min": null, "mean": null, "nan": 0}},
        {"values": [[1.0, -3.0]]},
    ]);
    assert_includes(&report["messages"][0]["variables"], &expected, "variables");
    let text = inspect(&bytes, &["--stats", "--values", "f", "--values", "e"])
        .ok()
        .text()
        .to_owned();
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
    assert_eq!(
        outcomes[1].json()["messages"][0]["variables"][0]["name"],
        name
    );
}

#[test]
fn bad_input_prints_only_an_error_that_says_what_to_do() {
    let sum = vector("paddle/brpc/sum.brpc");
    let cut = inspect(&[&sum[..], &sum[..500]].concat(), &["--json"]);
    assert_eq!(
        cut.fails("byte 1011, variable \"x1\": input ends at least 11 bytes early")
            .text(),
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
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(0), &[][..])
        );
    }
}

#[test]
fn the_mean_is_exact_where_large_values_cancel() {
    let doubles = |values: &[f64]| Variable::dense(&[values.len() as u64], values.into()).unwrap();
    let cases = [
        (doubles(&[1e16, 1.0, -1e16]), 1.0 / 3.0),
        (
            doubles(&[1e300, 1e100, 1e16, 7.0, -1e300, -1e100, -1e16]),
            1.0,
        ),
        (
            doubles(&[f64::MAX, f64::MAX, 5.0, -f64::MAX, -f64::MAX]),
            1.0,
        ),
        (
            Variable::dense(&[4], vec![1e30f32, 1.0, -1e30, 1.0]).unwrap(),
            0.5,
        ),
        (
            Variable::dense(&[2], vec![i64::MAX, i64::MIN]).unwrap(),
            -0.5,
        ),
    ];
    for (variable, mean) in cases {
        let report = inspect(
            &brpc_bytes(&message("m", [("v", variable)])),
            &["--json", "--stats"],
        )
        .json();
        assert_eq!(report["messages"][0]["variables"][0]["stats"]["mean"], mean);
    }
}

#[test]
fn a_failed_download_or_a_bad_header_has_its_cause_named() {
    let inspect_case = |case| Folder::of_fault(case).run(&["inspect", "m.safetensors"]);
    inspect_case("zero-filled").fails("starts with zeros");
    inspect_case("html-page").fails("web page");
    inspect_case("bad-tensor-unnamed").fails("variable \"short\"");
    inspect_case("header-leading-space").ok();
    Folder::of_fault("brpc")
        .run(&["inspect", "checksum_wrong.brpc"])
        .fails("checksum");

    for page in [
        "\r\n<html lang=en>",
        "<?xml version='1.0'?><Error>",
        "\u{feff}<!doctype html>",
    ] {
        inspect(page.as_bytes(), &[]).fails("web page");
    }
    inspect(br#"{"error": "no access"}"#, &[]).fails("JSON text");
    let safetensors = |header: &str| [&header.len().to_le_bytes(), header.as_bytes()].concat();
    inspect(&safetensors("\n\t {}"), &[]).ok();
    let gap = r#"{"late": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]}}"#;
    inspect(&safetensors(gap), &[]).fails("variable \"late\"");
}

#[test]
fn bytes_after_the_last_tensor_are_dropped_only_on_request() {
    let folder = Folder::of_fault("trailing-bytes");
    folder
        .run(&["inspect", "m.safetensors"])
        .fails("4 bytes are left over")
        .fails("--lossy");
    folder
        .run(&["convert", "m.safetensors", "out.vwf"])
        .fails("--lossy");
    assert!(
        folder
            .run(&["convert", "m.safetensors", "out.vwf", "--lossy"])
            .ok()
            .stderr
            .contains("dropped 4 bytes")
    );
    let report = folder
        .run(&["inspect", "out.vwf", "--json", "--values", "w"])
        .json();
    assert_eq!(
        report["messages"][0]["variables"][0]["values"],
        json!([1.0])
    );
}
