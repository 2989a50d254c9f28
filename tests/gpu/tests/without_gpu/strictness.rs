//! Tests of the tests: the stand-in and the suite do notice the faults that they are meant to.

use std::panic::{AssertUnwindSafe, catch_unwind};

use varwire::staging::Cuda;
use varwire_cuda_stand_in::{Settings, StandIn};
use varwire_gpu_check::fixtures::{FIRST, staging, tensor};
use varwire_gpu_check::foreign::BRIEFLY;
use varwire_gpu_check::framework::Framework;
use varwire_gpu_check::{coexistence, encoding};

#[track_caller]
fn assert_has_violation(stand_in: &StandIn, text: &str) {
    let violations = stand_in.report().violations;
    let is_reported = violations.iter().any(|violation| violation.contains(text));
    assert!(is_reported, "{violations:?}");
}

#[test]
fn the_suite_fails_if_slots_are_not_waited_for() {
    let stand_in = StandIn::start(Settings {
        skips_waits: true,
        ..Settings::default()
    });
    let devices = Cuda::all().unwrap();

    let encode = || encoding::encoding_gives_the_bytes_of_the_host(&devices);
    assert!(catch_unwind(AssertUnwindSafe(encode)).is_err());

    let staging = staging(&devices, 1).unwrap();
    let uploaded = staging.upload(&tensor(&[500_000], 0).unwrap(), FIRST);
    drop(uploaded);
    drop(staging);
    stand_in.settle();
    assert_has_violation(&stand_in, "reused while a copy");
}

#[test]
fn the_stand_in_reports_a_pageable_copy_and_a_leak() {
    let stand_in = StandIn::start(Settings::default());

    std::mem::forget(Cuda::new(0).unwrap());
    assert!(catch_unwind(|| Framework::new(&[0; 8]).download_pageable()).is_err());

    let report = stand_in.report();
    assert!(report.violations[0].contains("pageable"), "{report:?}");
    let leaked = ["context", "stream", "stream", "stream", "stream"];
    assert_eq!(report.live, leaked);
}

#[test]
fn the_stand_in_reports_a_broken_capture() {
    let stand_in = StandIn::start(Settings::default());
    coexistence::a_careless_allocation_breaks_a_capture(&Cuda::all().unwrap()).unwrap();
    assert_has_violation(&stand_in, "broke the capture");
}

#[test]
fn a_free_that_is_not_in_stream_order_waits_for_the_application() {
    let stand_in = StandIn::start(Settings {
        lacks_memory_pools: true,
        ..Settings::default()
    });
    let is_still_stalled = coexistence::free_during_a_stall(&Cuda::all().unwrap(), BRIEFLY);
    assert!(!is_still_stalled.unwrap());
    stand_in.finish();
}
