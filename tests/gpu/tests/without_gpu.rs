//! The suite on host memory and on the stand-in driver, and what only the stand-in can show.
#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use varwire::staging::{Cuda, Host, Place, Producer, Staging, Target};
use varwire::{
    DType, Description, Encoder, Envelope, ErrorKind, Message, Outline, Pieces, Result, Scope,
    Variable, frame,
};
use varwire_cuda_stand_in::{Report, Settings, StandIn};
use varwire_gpu_check::framework::Framework;
use varwire_gpu_check::*;

/// Runs `work` on the stand-in's devices, and fails on any misuse or leak.
fn checked(work: impl FnOnce(&[Cuda], &StandIn) -> Result<()>) -> Report {
    let stand_in = StandIn::start(Settings::default());
    work(&Cuda::all().unwrap(), &stand_in).unwrap();
    stand_in.finish()
}

#[test]
fn the_suite_passes_on_host_memory() {
    for (name, case) in cases() {
        case(&[Host::new(0), Host::new(1)]).expect(name);
    }
}

#[test]
fn the_suite_passes_on_the_stand_in() {
    for (name, case) in cuda_cases() {
        println!("{name}");
        checked(|devices, _| case(devices));
    }
}

#[test]
fn the_suite_fails_if_slots_are_not_waited_for() {
    let stand_in = StandIn::start(Settings {
        skips_waits: true,
        ..Settings::default()
    });
    let devices = Cuda::all().unwrap();
    assert!(
        catch_unwind(AssertUnwindSafe(|| {
            wire::encoding_gives_the_bytes_of_the_host(&devices)
        }))
        .is_err()
    );
    let staging = staging(&devices, 1).unwrap();
    let uploaded = staging.upload(&tensor(&[500_000], 0).unwrap(), Place::Device(0));
    drop((uploaded, staging));
    stand_in.settle();
    assert!(
        stand_in
            .report()
            .violations
            .iter()
            .any(|what| what.contains("reused while a copy"))
    );
}

#[test]
fn the_stand_in_reports_a_pageable_copy_and_a_leak() {
    let stand_in = StandIn::start(Settings::default());
    std::mem::forget(Cuda::new(0).unwrap());
    assert!(catch_unwind(|| Framework::new(&[0; 8]).download_pageable()).is_err());
    let report = stand_in.report();
    assert!(report.violations[0].contains("pageable"), "{report:?}");
    assert_eq!(report.live, ["context", "stream", "stream", "stream"]);
}

/// Every path to the driver: up, down, across, and through the wire in both directions.
fn round_trip() -> Result<()> {
    let devices = [Cuda::new(0)?, Cuda::new(1)?];
    let (staging, sent) = (
        staging(&devices, 2)?,
        Message::new("m")
            .with("w", tensor(&[16_000], 1)?)?
            .with("b", tensor(&[3], 2)?)?,
    );
    let bytes = wire::drain(staging.encode(
        &upload(&staging, &sent, &[Place::Device(0)])?,
        frame::Encoder::new(),
    )?)?;
    assert!(bytes == frame::Encoder::new().encode(&sent)?.into_bytes()?);
    let mut scopes = [Scope::default(), Scope::default()];
    scopes[0].store(
        staging
            .collector(1)?
            .next_message(&mut frame::Decoder::new(), &mut bytes.into())?
            .unwrap(),
    )?;
    let targets = [
        Target::new(Place::Device(0), 1, "w"),
        Target::new(Place::Host, 1, "v"),
    ];
    staging
        .broadcast(&mut scopes, 0, "w", &targets)
        .inspect_err(|_| assert_eq!(scopes[1].iter().count(), 0))?;
    scopes[1].iter().try_for_each(|(_, copy)| {
        staging
            .download(copy)
            .map(|copy| assert!(Some(&copy) == sent.get("w")))
    })
}

#[test]
fn an_error_at_any_call_is_reported_and_never_frees_or_reuses_memory_early() {
    let mut reported_count = 0;
    for failing_call in 1.. {
        for is_sticky in [false, true] {
            let stand_in = StandIn::start(Settings {
                failing_call: Some(failing_call),
                is_sticky,
                ..Settings::default()
            });
            let (result, report) = (round_trip(), stand_in.report());
            assert!(
                report.violations.is_empty(),
                "call {failing_call}: {report:?}"
            );
            let Some(function) = &report.failed_function else {
                result.unwrap();
                return assert!(reported_count > 300, "{reported_count}");
            };
            // A release that fails, or cannot enter its context, leaves that one thing behind.
            let can_leak = ["Free", "Destroy", "Release", "CtxP"]
                .iter()
                .any(|part| function.contains(part));
            assert!(
                is_sticky || report.live.len() <= usize::from(can_leak),
                "call {failing_call}: {report:?}"
            );
            match result {
                Err(error) => {
                    assert!(
                        matches!(error.kind(), ErrorKind::Device(text) if is_sticky || text.contains(function)),
                        "{error}"
                    );
                    reported_count += 1;
                }
                Ok(()) => assert!(
                    can_leak || function.contains("Synchronize") || function.contains("Query"),
                    "{function} failed unnoticed"
                ),
            }
        }
    }
}

#[test]
fn a_stalled_producer_holds_up_only_its_own_tensor() {
    checked(|devices, _| {
        let (staging, expected) = (staging(devices, 2)?, tensor(&[100], 0)?);
        let framework = Arc::new(Framework::new(expected.bytes()));
        let key = framework.stall(Duration::from_secs(60));
        let late = foreign::borrow(
            &devices[0],
            &framework,
            framework.address,
            400,
            Producer::Event(framework.upload().event),
        )?;
        let mut scopes = [Scope::default()];
        scopes[0].insert("late", Variable::new(expected.description().clone(), late)?);
        let copies = staging.broadcast(
            &mut scopes,
            0,
            "late",
            &[
                Target::new(Place::Device(0), 0, "late"),
                Target::new(Place::Device(1), 0, "copy"),
            ],
        )?;

        assert!(
            download(
                &staging,
                &upload(&staging, &sample()?, &[Place::Device(0)])?
            )? == sample()?
        );
        assert!(!copies[0].is_ready()? && !copies[1].is_ready()?);
        drop(key);
        assert_eq!(staging.download(scopes[0].get("copy")?)?, expected);
        Ok(())
    });
}

#[test]
fn a_variable_is_yielded_only_once_its_copies_have_finished() {
    checked(|devices, _| {
        let (staging, sent) = (
            staging(devices, 2)?,
            Message::new("m").with("w", tensor(&[100], 0)?)?,
        );
        let framework = Arc::new(Framework::new(&[0; 400]));
        let _key = framework.stall(Duration::from_millis(100));
        let lent = foreign::borrow(
            &devices[0],
            &framework,
            framework.address,
            400,
            Producer::Stream(framework.stream),
        )?;
        let mut collector = staging.collector(0)?;
        collector.lend("w", lent.clone())?;
        collector
            .next_message(
                &mut frame::Decoder::new(),
                &mut frame::Encoder::new().encode(&sent)?.into_bytes()?,
            )?
            .unwrap();
        assert!(
            lent.is_ready()?,
            "the upload comes after the stall, so that must be over"
        );
        Ok(())
    });
}

#[test]
fn a_broadcast_uploads_once_and_a_bad_one_copies_nothing() {
    let report = checked(|devices, _| broadcast::a_bad_broadcast_changes_nothing(devices));
    assert_eq!(report.copy_counts, [0; 3]);
    let report = checked(|devices, _| {
        let (staging, mut scopes) = (Staging::new(devices.to_vec())?, vec![Scope::default(); 4]);
        let names = Vec::from_iter((0..200).map(|at| format!("w{at}")));
        names.iter().try_for_each(|name| {
            staging
                .upload(&tensor(&[100], 0)?, Place::Host)
                .map(|w| _ = scopes[3].insert(name, w))
        })?;
        let targets = Vec::from_iter(places(devices).into_iter().zip(0..));
        staging.broadcast(
            &mut scopes,
            3,
            "w0",
            &Vec::from_iter(
                targets
                    .iter()
                    .map(|&(place, at)| Target::new(place, at, "w0")),
            ),
        )?;
        let fused = staging.fuse(&scopes[3], &names, Place::Device(0))?;
        staging
            .broadcast_fused(&mut scopes, &fused, &targets[..3])
            .map(drop)
    });
    assert_eq!(
        report.copy_counts,
        [2, 0, 4],
        "one upload and two copies for each"
    );
}

#[test]
fn pinned_memory_stays_at_the_pools_size_and_small_tensors_share_a_slot() {
    let report = checked(|devices, _| {
        let (staging, sent) = (
            staging(devices, 2)?,
            Message::new("m").with("w", tensor(&[100 * SLOT_LEN as u64 / 4], 0)?)?,
        );
        staging
            .encode(
                &upload(&staging, &sent, &[Place::Device(0)])?,
                frame::Encoder::new(),
            )?
            .try_for_each(|piece| piece.map(drop))?;

        // Each is large enough to be a slice of its slot, and with them all kept no slot comes back.
        let small = (0..8).try_fold(Message::new("m"), |all, at| {
            all.with(format!("w{at}"), tensor(&[1024], at)?)
        })?;
        let mut bytes = frame::Encoder::new().encode(&small)?.into_bytes()?;
        let placed = staging
            .collector(0)?
            .next_message(&mut frame::Decoder::new(), &mut bytes.clone())?
            .unwrap();
        assert!(
            staging
                .encode(&placed, frame::Encoder::new())?
                .collect::<Result<Vec<_>>>()?
                .concat()
                == bytes.split_off(0)
        );
        Ok(())
    });
    assert_eq!(report.peak_pinned_len, 2 * SLOT_LEN);
}

#[test]
fn a_tensor_too_large_for_the_device_is_an_error() {
    checked(|devices, _| {
        let (claimed, mut front) = (
            [("w".into(), Description::new(DType::U8, &[60 << 30])?)],
            Pieces::new(),
        );
        frame::Encoder::new().start(Outline::new(&Envelope::default(), &claimed)?, &mut front)?;
        refused!(
            staging(devices, 1)?
                .collector(0)?
                .next_message(&mut frame::Decoder::new(), &mut front.into_bytes()?),
            OutOfMemory { .. }
        );
        Ok(())
    });
}

/// Its times are not looked at: they are not a GPU's.
#[test]
fn the_code_of_the_gpu_rows_runs() {
    checked(|devices, _| {
        rows::measure(&devices[0], 5 << 20, false).map(|rows| assert_eq!(rows.len(), 6))
    });
}

#[test]
fn without_a_driver_the_binary_says_so() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_gpu-check"))
        .env("CUDA_VISIBLE_DEVICES", "")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1)
            && (text.contains("driver (libcuda) is not installed")
                || text.contains("cuInit failed")),
        "{text}"
    );
}

#[test]
fn a_dropped_collector_writes_nothing_later_and_keeps_no_memory() {
    checked(|devices, _| {
        let (staging, sent) = (
            staging(devices, 4)?,
            Message::new("m").with("w", tensor(&[20_000], 0)?)?,
        );
        let framework = Arc::new(Framework::new(&[0; 80_000]));
        let _key = framework.stall(Duration::from_millis(100));
        let lent = foreign::borrow(
            &devices[0],
            &framework,
            framework.address,
            80_000,
            Producer::Stream(framework.stream),
        )?;
        let mut collector = staging.collector(0)?;
        collector.lend("w", lent)?;
        let mut start = frame::Encoder::new()
            .encode(&sent)?
            .into_bytes()?
            .split_to(50_000);
        assert!(
            collector
                .next_message(&mut frame::Decoder::new(), &mut start)?
                .is_none()
        );
        drop(collector);
        assert_eq!(
            Arc::strong_count(&framework),
            1,
            "a copy in flight would hold it"
        );
        Ok(())
    });
}

#[test]
fn taking_a_slot_times_out_behind_a_stalled_producer() {
    checked(|devices, _| {
        let (staging, framework) = (staging(devices, 1)?, Arc::new(Framework::new(&[0; 400])));
        let key = framework.stall(Duration::from_secs(60));
        let late = foreign::borrow(
            &devices[0],
            &framework,
            framework.address,
            400,
            Producer::Stream(framework.stream),
        )?;
        let message = Message::from(Envelope::default()).with(
            "w",
            Variable::new(Description::new(DType::F32, &[100])?, late)?,
        )?;
        staging.encode(&message, frame::Encoder::new())?.next();
        refused!(
            staging.pool().take(Duration::from_millis(5)),
            PoolExhausted { .. }
        );
        drop(key);
        staging.pool().take(Duration::from_secs(60)).map(drop)
    });
}
