//! `varwire ls`, which reads only headers.

use serde_json::json;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, frame_bytes, tensor_of, tool};

fn folder_with_model() -> Folder {
    let folder = Folder::with_input(&message(
        "m",
        [("w", ramp(&[300, 4])), ("ids", tensor_of(&[7i64]))],
    ));
    folder
        .run("convert in.vwf m.vwf --metadata step=3 --compress auto")
        .succeeds();
    folder
}

#[test]
fn it_prints_a_table_and_totals() {
    let outcome = folder_with_model().run("ls m.vwf").succeeds();

    let expected = [
        r#"sealed frame "m": 2 variables"#,
        "  step = 3",
        "  NAME  DTYPE  SHAPE     BYTES",
        "  w     f32    [300, 4]  4800",
        "  ids   i64    [1]       8",
        "total: 2 variables, 1201 elements, 4808 bytes (4.70 KiB)",
    ];
    assert_eq!(Vec::from_iter(outcome.text().lines()), expected);
}

#[test]
fn it_prints_one_json_document() {
    let document = folder_with_model().run("ls m.vwf --json --only w").json();

    let variable = json!({"name": "w", "dtype": "f32", "shape": [300, 4], "bytes": 4800});
    let expected = json!({
        "format": "frame",
        "messages": [{"name": "m", "metadata": {"step": "3"}, "sealed": true, "variables": [variable]}],
        "total": {"variables": 1, "elements": 1200, "bytes": 4800},
    });
    assert_eq!(document, expected);
}

#[test]
fn it_does_not_look_at_values_but_sees_that_a_file_is_cut_short() {
    let mut bytes = frame_bytes(&message("m", [("w", ramp(&[1000]))])).to_vec();
    bytes[1000] ^= 1;

    tool("ls -").run_with_input(&bytes).succeeds();

    let outcome = tool("ls -")
        .run_with_input(&bytes[..2000])
        .fails("input ends");
    assert!(outcome.stdout.is_empty());
}
