//! Staging shares a GPU with an application, and must neither stall it nor ruin its work.
//!
//! Several tests have the application *capture a CUDA graph*: it records a stream's work, to replay
//! it later. Meanwhile CUDA by default forbids every thread to allocate or to wait.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::sync::Arc;
use std::time::Duration;

use varwire::staging::{Cuda, Device, Producer, Target};
use varwire::{Result, Scope, frame};

use crate::assert_fails;
use crate::fixtures::{
    FIRST, check_round_trip, drain, frame_of, receive_frame, sample, staging, tensor,
};
use crate::framework::{self, Framework};

pub fn allocating_and_freeing_do_not_wait_for_the_application(devices: &[Cuda]) -> Result<()> {
    if !framework::has_memory_pools() {
        println!("SKIPPED: the GPU cannot free in stream order");
        return Ok(());
    }
    let is_still_stalled = free_during_a_stall(devices, Duration::from_secs(20))?;
    assert!(is_still_stalled, "staging waited for the application");
    Ok(())
}

/// Allocates and frees while the application's stream is stalled for at most `limit`. Returns
/// whether the stall outlasted that.
pub fn free_during_a_stall(devices: &[Cuda], limit: Duration) -> Result<bool> {
    // Large enough that the driver takes memory from the system for it, and gives that back.
    const LARGE_LEN: u64 = 40 << 20;
    let staging = staging(devices, 2)?;
    let uploaded = staging.upload(&tensor(&[30_000], 0)?, FIRST)?;
    uploaded.storage().wait()?;
    let application = Framework::new(&[0; 8]);
    let _stall = application.stall(limit);

    drop(uploaded);
    for len in [LARGE_LEN, 1] {
        drop(devices[0].allocate(len)?);
    }

    Ok(application.is_busy())
}

pub fn running_out_of_memory_leaves_the_device_usable(devices: &[Cuda]) -> Result<()> {
    const TOO_LARGE: u64 = 1 << 50;
    let result = devices[0].allocate(TOO_LARGE);
    assert_fails!(result, OutOfMemory { len: TOO_LARGE });
    check_round_trip(&staging(devices, 2)?)
}

/// Shows that the driver does have the rule against which the next test guards.
pub fn a_careless_allocation_breaks_a_capture(_devices: &[Cuda]) -> Result<()> {
    let application = Framework::new(&[0; 8]);

    application.begin_capture();
    let allocate = || application.allocate_carelessly();
    let is_allowed = std::thread::scope(|scope| scope.spawn(allocate).join().unwrap());
    let has_survived = application.end_capture();

    assert!(!is_allowed && !has_survived);
    Ok(())
}

pub fn staging_does_not_break_a_capture(devices: &[Cuda]) -> Result<()> {
    let application = Framework::new(&[0; 8]);
    let work = || -> Result<()> {
        use_every_kind_of_call(devices[0].ordinal())?;
        let was_restored = application.reset_capture_mode();
        assert!(was_restored, "the thread's capture mode was left changed");
        Ok(())
    };

    // The capture must end whatever happens, or it would fail the tests that follow.
    application.begin_capture();
    let outcome = std::thread::scope(|scope| scope.spawn(work).join());
    let has_survived = application.end_capture();

    outcome.unwrap()?;
    assert!(has_survived, "the capture was ruined");
    Ok(())
}

/// Opens a device, pins, allocates, copies in all directions, waits, and releases everything.
fn use_every_kind_of_call(ordinal: u32) -> Result<()> {
    let staging = staging(&[Cuda::new(ordinal)?], 2)?;
    let bytes = frame_of(&sample()?)?;
    let received = receive_frame(&staging, ordinal, bytes.clone())?;
    assert!(drain(staging.encode(&received, frame::Encoder::new())?)? == bytes);

    let mut scopes = [Scope::default()];
    scopes[0].store(received)?;
    let targets = [Target::new(FIRST, 0, "copy")];
    let copies = staging.broadcast(&mut scopes, 0, "large", &targets)?;
    copies[0].wait()
}

pub fn a_capturing_stream_is_refused_as_a_producer(devices: &[Cuda]) -> Result<()> {
    let application = Arc::new(Framework::new(&[0; 8]));

    application.begin_capture();
    let result = application.lend(&devices[0], Producer::Stream(application.stream));
    let has_survived = application.end_capture();

    assert_fails!(result, Misuse(_));
    assert!(has_survived, "the capture was ruined");
    Ok(())
}
