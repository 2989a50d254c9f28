//! How the driver's library is found. A process loads it once, so each test runs `gpu-check`.

use std::process::{Command, Output};

use varwire_cuda_stand_in::StandIn;

/// A quick test of the suite, which allocates, copies and frees.
const QUICK_TEST: &str = "lent_memory_is_filled_in_place";

/// Runs `gpu-check` with any real GPUs hidden. `libraries` are the only files in a folder that the
/// dynamic loader searches first.
fn gpu_check(libraries: &[(&str, Vec<u8>)]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (file_name, bytes) in libraries {
        std::fs::write(folder.path().join(file_name), bytes).unwrap();
    }
    Command::new(env!("CARGO_BIN_EXE_gpu-check"))
        .arg(QUICK_TEST)
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("LD_LIBRARY_PATH", folder.path())
        .output()
        .unwrap()
}

fn stand_in() -> Vec<u8> {
    std::fs::read(StandIn::library_path()).unwrap()
}

/// The stand-in's library, with one function renamed so that it cannot be found.
fn stand_in_without(function: &str) -> Vec<u8> {
    let mut library = stand_in();
    // The table of exported names comes first in the file, and a zero byte ends each name.
    let entry = format!("\0{function}\0");
    let mut windows = library.windows(entry.len());
    let start = windows.position(|bytes| bytes == entry.as_bytes()).unwrap();
    library[start + 1] = b'_';
    library
}

/// What a run that failed cleanly has said.
#[track_caller]
fn complaint(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_found_no_driver(output: Output) {
    // A machine that has a real driver fails later, since its GPUs are hidden.
    let text = complaint(output);
    let is_absent = text.contains("driver (libcuda) is not installed");
    assert!(is_absent || text.contains("cuInit failed"), "{text}");
}

#[test]
fn without_a_driver_the_binary_says_so() {
    assert_found_no_driver(gpu_check(&[]));
}

#[test]
fn a_library_with_the_name_of_the_toolkits_stub_is_ignored() {
    assert_found_no_driver(gpu_check(&[("libcuda.so", stand_in())]));
}

#[test]
fn a_missing_function_is_an_error_that_names_it() {
    let output = gpu_check(&[("libcuda.so.1", stand_in_without("cuEventQuery"))]);
    let text = complaint(output);
    assert!(text.contains("has no function cuEventQuery"), "{text}");
}

#[test]
fn a_driver_that_cannot_free_in_stream_order_still_works() {
    let output = gpu_check(&[("libcuda.so.1", stand_in_without("cuMemFreeAsync"))]);
    assert!(output.status.success(), "{output:?}");
}
