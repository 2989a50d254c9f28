//! The tool when memory is short, and the memory that `inspect` takes.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Stdio;

use varwire::Message;
use varwire_tests::huge::peak_memory;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, brpc_bytes, confined, frame_bytes, run_with, tool};

#[test]
fn inspect_does_not_grow_with_the_number_of_messages() {
    const BATCH_COUNT: usize = 20_000;
    let batch = frame_bytes(&message("m", [("w", ramp(&[2]))])).repeat(BATCH_COUNT);
    let mut inspect = tool(&["inspect", "-", "--json"]);
    let mut child = inspect
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut peaks = Vec::new();
    for _ in 0..5 {
        child.stdin.as_mut().unwrap().write_all(&batch).unwrap();
        peaks.push(peak_memory(child.id()));
    }
    assert!(peaks[4] - peaks[0] < 2 << 20, "{peaks:?}");

    let report: serde_json::Value =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    let messages = report["messages"].as_array().unwrap();
    assert_eq!(messages.len(), 5 * BATCH_COUNT);
    assert!(messages.iter().all(|message| *message == messages[0]));
}

#[test]
fn many_small_tensors_that_exhaust_memory_are_an_error() {
    let mut many = Message::new("m");
    for number in 0..60_000 {
        many.push(
            format!("a.name.that.is.too.long.to.be.inline.{number}"),
            ramp(&[16]),
        )
        .unwrap();
    }
    let folder = Folder::new();
    let frame = folder.write("in.vwf", &frame_bytes(&many));
    let brpc = folder.write("in.brpc", &brpc_bytes(&many));
    let out = folder.path("out.safetensors");
    let commands: [&[&str]; 4] = [
        &["diff", &frame, &brpc],
        &["inspect", &brpc, "--stats"],
        &["convert", &frame, &out],
        &["assemble", &out, &brpc],
    ];
    for args in commands {
        let mut failure_count = 0;
        // From a cap that the tool just starts under, to one that it succeeds under.
        for cap_mib in (24..).step_by(7) {
            let outcome = run_with(confined(&format!("ulimit -v {}", cap_mib << 10), args), &[]);
            if outcome.code == Some(0) {
                break;
            }
            outcome.fails("cannot allocate");
            assert_eq!(folder.names(), ["in.brpc", "in.vwf"]);
            failure_count += 1;
        }
        assert!(failure_count > 0, "{args:?} never ran out of memory");
        let _ = std::fs::remove_file(&out);
    }
}
