//! What waits for a stalled producer, and what does not. These need the stand-in, since a real GPU
//! may put two streams in one hardware queue, where either holds up the other.

use std::sync::Arc;
use std::time::Duration;

use varwire::staging::{Cuda, Place, Producer, Target, Values};
use varwire::{Message, Result, Scope, Variable, frame};
use varwire_cuda_stand_in::{Settings, StandIn};
use varwire_gpu_check::assert_fails;
use varwire_gpu_check::fixtures::{
    FIRST, SLOT_LEN, check_round_trip, frame_of, receive_frame, staging, tensor,
};
use varwire_gpu_check::foreign::{BRIEFLY, LateTensor};
use varwire_gpu_check::framework::Framework;

use crate::on_the_stand_in;

/// For a stall that the test ends itself. The limit only keeps a faulty run from hanging.
const UNTIL_RELEASED: Duration = Duration::from_secs(60);

/// Borrows a tensor into which a stalled framework is going to write `contents`.
pub fn borrow_late(
    device: &Cuda,
    contents: &Variable,
    limit: Duration,
    producer: fn(&LateTensor) -> Producer,
) -> Result<(LateTensor, Variable<Values<Cuda>>)> {
    let late = LateTensor::new(Framework::new(contents.bytes()), limit);
    let values = late.framework.lend(device, producer(&late))?;
    let borrowed = Variable::new(contents.description().clone(), values)?;
    Ok((late, borrowed))
}

#[test]
fn a_stalled_producer_holds_up_only_its_own_tensor() {
    on_the_stand_in(|devices| {
        let staging = staging(devices, 2)?;
        let expected = tensor(&[100], 0)?;
        let (late, borrowed) =
            borrow_late(&devices[0], &expected, UNTIL_RELEASED, LateTensor::by_event)?;
        let mut scopes = [Scope::default()];
        scopes[0].insert("late", borrowed);
        let targets = [
            Target::new(FIRST, 0, "late"),
            Target::new(Place::Device(1), 0, "copy"),
        ];
        let copies = staging.broadcast(&mut scopes, 0, "late", &targets)?;

        check_round_trip(&staging)?;
        assert!(!copies[0].is_ready()?);
        assert!(!copies[1].is_ready()?);

        drop(late.stall);
        assert_eq!(staging.download(scopes[0].get("copy")?)?, expected);
        Ok(())
    });
}

/// Runs `work` on devices that take a fifth of a second to copy a slot.
fn with_slow_copies(work: impl FnOnce(&[Cuda]) -> Result<()>) {
    let stand_in = StandIn::start(Settings {
        bytes_per_second: Some(SLOT_LEN as f64 / BRIEFLY.as_secs_f64()),
        ..Settings::default()
    });
    work(&Cuda::all().unwrap()).unwrap();
    stand_in.finish();
}

#[test]
fn a_variable_is_yielded_only_once_its_copies_have_finished() {
    with_slow_copies(|devices| {
        let staging = staging(devices, 1)?;
        let bytes = frame_of(&Message::new("m").with("w", tensor(&[5000], 0)?)?)?;

        receive_frame(&staging, 0, bytes)?;

        assert!(staging.pool().try_take()?.is_some(), "the slot is busy");
        Ok(())
    });
}

#[test]
fn a_dropped_collector_writes_nothing_later_and_keeps_no_memory() {
    with_slow_copies(|devices| {
        let staging = staging(devices, 4)?;
        let weights = tensor(&[20_000], 0)?;
        let framework = Arc::new(Framework::new(weights.bytes()));
        let mut start = frame_of(&Message::new("m").with("w", weights)?)?.split_to(50_000);
        let mut collector = staging.collector(0)?;
        collector.lend("w", framework.lend(&devices[0], Producer::Finished)?)?;
        let received = collector.next_message(&mut frame::Decoder::new(), &mut start)?;
        assert!(received.is_none());

        drop(collector);

        let owner_count = Arc::strong_count(&framework);
        assert_eq!(owner_count, 1, "a copy in flight would hold it");
        Ok(())
    });
}

#[test]
fn taking_a_slot_times_out_behind_a_slow_copy() {
    with_slow_copies(|devices| {
        let staging = staging(devices, 1)?;

        // This leaves the only slot in the pool, but busy.
        staging.upload(&tensor(&[5000], 0)?, FIRST)?;
        let result = staging.pool().take(Duration::from_millis(5));
        assert_fails!(result, PoolExhausted { .. });

        staging.pool().take(UNTIL_RELEASED)?;
        Ok(())
    });
}

#[test]
fn only_the_per_thread_default_stream_differs_between_threads() {
    const LEGACY: usize = 1;
    const PER_THREAD: usize = 2;
    on_the_stand_in(|devices| {
        let framework = Framework::new(&[0; 400]).on_default_stream(PER_THREAD);
        let late = LateTensor::new(framework, UNTIL_RELEASED);
        let lend = |handle| late.framework.lend(&devices[0], Producer::Stream(handle));
        let lend_on_another_thread =
            |handle| std::thread::scope(|scope| scope.spawn(move || lend(handle)).join().unwrap());

        // The other thread's own stream is idle, so this returns while ours is still stalled.
        lend_on_another_thread(PER_THREAD)?.wait()?;
        assert!(!lend(PER_THREAD)?.is_ready()?);

        // The legacy stream waits for the default stream of every thread.
        assert!(!lend_on_another_thread(LEGACY)?.is_ready()?);
        Ok(())
    });
}
