//! How much memory `inspect` takes, and what the commands do when there is too little.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Stdio;

use serde_json::Value;
use varwire::Message;
use varwire_tests::huge::peak_memory;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, brpc_bytes, confined, frame_bytes, tool};

#[test]
fn inspect_does_not_grow_with_the_number_of_messages() {
    const BATCH_COUNT: usize = 5;
    const MESSAGES_PER_BATCH: usize = 20_000;
    const MAX_GROWTH_LEN: u64 = 2 << 20;
    let batch = frame_bytes(&message("m", [("w", ramp(&[2]))])).repeat(MESSAGES_PER_BATCH);
    let mut child = tool("inspect - --json")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let mut peak_lens = Vec::new();
    for _ in 0..BATCH_COUNT {
        child.stdin.as_mut().unwrap().write_all(&batch).unwrap();
        peak_lens.push(peak_memory(child.id()));
    }
    let output = child.wait_with_output().unwrap();

    let growth_len = peak_lens[BATCH_COUNT - 1] - peak_lens[0];
    assert!(growth_len < MAX_GROWTH_LEN, "{peak_lens:?}");

    // The report still has every message.
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let messages = report["messages"].as_array().unwrap();
    assert_eq!(messages.len(), BATCH_COUNT * MESSAGES_PER_BATCH);
    assert!(messages.iter().all(|message| *message == messages[0]));
}

/// Runs `line` with more and more address space, until it succeeds. Each run before that must
/// end with an error and leave no file. Returns the number of those runs.
fn count_clean_failures(folder: &Folder, line: &str) -> usize {
    /// The tool just starts with this much.
    const FIRST_CAP_KIB: u64 = 24 << 10;
    const STEP_KIB: u64 = 7 << 10;
    let names_before = folder.names();

    let mut cap_kib = FIRST_CAP_KIB;
    let mut failure_count = 0;
    loop {
        let setup = format!("ulimit -v {cap_kib}");
        let outcome = confined(&setup, line).current_dir(folder).run();
        if outcome.is_success() {
            return failure_count;
        }
        outcome.fails("cannot allocate");
        assert_eq!(folder.names(), names_before);

        failure_count += 1;
        cap_kib += STEP_KIB;
    }
}

#[test]
fn many_small_tensors_that_exhaust_memory_are_an_error() {
    // Rust aborts when a small allocation fails, so the tool must notice the shortage before that.
    let mut many = Message::new("m");
    for number in 0..60_000 {
        let name = format!("a.name.that.is.too.long.to.be.inline.{number}");
        many.push(name, ramp(&[16])).unwrap();
    }
    let as_frame = frame_bytes(&many);
    let as_brpc = brpc_bytes(&many);

    for line in [
        "diff in.vwf in.brpc",
        "inspect in.brpc --stats",
        "convert in.vwf out.safetensors",
        "assemble out.safetensors in.brpc",
    ] {
        let folder = Folder::new();
        folder.write("in.vwf", &as_frame);
        folder.write("in.brpc", &as_brpc);

        let failure_count = count_clean_failures(&folder, line);

        assert!(failure_count > 0, "`{line}` never ran out of memory");
    }
}
