//! What happens when the driver fails.

use varwire::staging::{Cuda, Place, Target};
use varwire::{
    DType, Description, Encoder, Envelope, ErrorKind, Message, Outline, Pieces, Result, Scope,
    frame,
};
use varwire_cuda_stand_in::{Report, Settings, StandIn};
use varwire_gpu_check::assert_fails;
use varwire_gpu_check::fixtures::{FIRST, drain, frame_of, receive_frame, staging, tensor, upload};

use crate::on_the_stand_in;

#[test]
fn an_error_at_any_call_is_reported_and_never_frees_or_reuses_memory_early() {
    fail_each_call(Settings::default(), round_trip);
}

/// Makes `trip` once for each of its calls to the driver, and has that call fail.
pub fn fail_each_call(usual: Settings, trip: impl Fn() -> Result<()>) {
    let mut reported_count = 0;
    'calls: for failing_call in 1.. {
        for is_sticky in [false, true] {
            let settings = Settings {
                failing_call: Some(failing_call),
                is_sticky,
                ..usual
            };
            let stand_in = StandIn::start(settings);
            let result = trip();
            let report = stand_in.report();

            assert!(report.violations.is_empty(), "{settings:?}: {report:?}");
            if report.failed_function.is_none() {
                // The trip made fewer calls than this, so each of them has now had its turn.
                result.unwrap();
                break 'calls;
            }
            if result.is_err() {
                reported_count += 1;
            }
            check_failed_trip(settings, result, &report);
        }
    }
    assert!(reported_count > 300, "{reported_count}");
}

/// Checks the result of a trip in which a call was made to fail, and what the trip left behind.
fn check_failed_trip(settings: Settings, result: Result<()>, report: &Report) {
    let function = report.failed_function.as_deref().unwrap();
    let is_one_of = |parts: &[&str]| parts.iter().any(|part| function.contains(part));

    // A release that fails, or cannot prepare its thread, leaves that one thing behind.
    let can_leak = is_one_of(&[
        "Free",
        "Destroy",
        "Release",
        "Unload",
        "CtxP",
        "CaptureMode",
    ]);
    if !settings.is_sticky {
        let max_leak_count = usize::from(can_leak);
        let leak_count = report.live.len();
        assert!(leak_count <= max_leak_count, "{settings:?}: {report:?}");
    }

    let Err(error) = result else {
        // Only a drop has nobody to tell, and it does nothing but wait and release.
        let can_be_in_a_drop = can_leak || is_one_of(&["Synchronize", "Query"]);
        assert!(can_be_in_a_drop, "{function} failed unnoticed");
        return;
    };
    let ErrorKind::Device(text) = error.kind() else {
        panic!("{error}");
    };
    // When all later calls fail too, the first to be noticed may be another.
    assert!(settings.is_sticky || text.contains(function), "{error}");
}

/// Takes every path to the driver: up, down, across, and through the wire in both directions.
fn round_trip() -> Result<()> {
    let devices = [Cuda::new(0)?, Cuda::new(1)?];
    let staging = staging(&devices, 2)?;
    let weights = tensor(&[16_000], 1)?;
    let sent = Message::new("m")
        .with("w", weights.clone())?
        .with("b", tensor(&[3], 2)?)?;

    let placed = upload(&staging, &sent, &[FIRST])?;
    let encoding = staging.encode(&placed, frame::Encoder::new())?;
    drop(placed);
    let bytes = drain(encoding)?;
    assert!(bytes == frame_of(&sent)?);

    let mut scopes = [Scope::default(), Scope::default()];
    scopes[0].store(receive_frame(&staging, 1, bytes.into())?)?;

    let targets = [Target::new(FIRST, 1, "w"), Target::new(Place::Host, 1, "v")];
    if let Err(error) = staging.broadcast(&mut scopes, 0, "w", &targets) {
        assert_eq!(scopes[1].iter().count(), 0, "an error changes no scope");
        return Err(error);
    }
    for (_, copy) in scopes[1].iter() {
        assert!(staging.download(copy)? == weights);
    }
    Ok(())
}

#[test]
fn any_status_is_an_ordinary_error_even_if_the_driver_has_no_name_for_it() {
    for (status, expected) in [
        (999, "CUDA_ERROR_UNKNOWN: an error of the stand-in"),
        (12_345, "the unknown code 12345"),
        (u32::MAX, "the unknown code 4294967295"),
    ] {
        let stand_in = StandIn::start(Settings {
            failing_call: Some(1),
            failure_status: Some(status),
            ..Settings::default()
        });

        let error = Cuda::new(0).unwrap_err();

        assert!(matches!(error.kind(), ErrorKind::Device(_)));
        assert_eq!(error.to_string(), format!("cuInit failed with {expected}"));
        stand_in.finish();
    }
}

#[test]
fn a_tensor_too_large_for_the_device_is_an_error() {
    on_the_stand_in(|devices| {
        // Only the header of a frame, which announces 60 GiB.
        let envelope = Envelope::default();
        let announced = [("w".into(), Description::new(DType::U8, &[60 << 30])?)];
        let mut header = Pieces::new();
        frame::Encoder::new().start(Outline::new(&envelope, &announced)?, &mut header)?;

        let result = receive_frame(&staging(devices, 1)?, 0, header.into_bytes()?);

        assert_fails!(result, OutOfMemory { .. });
        Ok(())
    });
}
