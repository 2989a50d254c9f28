//! Calls about streams, which are queues of work that run in order.

use super::{blocking_call, call};
use crate::driver::StreamId;
use crate::status::{NOT_READY, Status};
use crate::stream::Stream;

const CU_STREAM_NON_BLOCKING: u32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: &mut usize, flags: u32) -> Status {
    cuStreamCreateWithPriority(stream, flags, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: &mut usize, flags: u32, _priority: i32) -> Status {
    call("cuStreamCreateWithPriority", |driver| {
        let device = driver.current_device()?;
        let misuse = "the stream would synchronize with the default stream";
        driver.require(flags == CU_STREAM_NON_BLOCKING, misuse)?;

        *stream = driver.new_handle();
        let id = StreamId::Created { handle: *stream };
        driver.streams.insert(id, Stream::new(device));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: usize) -> Status {
    call("cuStreamDestroy_v2", |driver| {
        let id = driver.stream_id(stream)?;
        let was_created = matches!(id, StreamId::Created { .. });
        driver.require(was_created, "a default stream cannot be destroyed")?;
        driver.streams.remove(&id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> Status {
    blocking_call("cuStreamSynchronize", |driver| {
        driver.forbid_during_capture()?;
        let end = driver.stream_for_work(stream)?.mark();

        // Once this call returns, any stream may use what was allocated on this one.
        for allocation in driver.allocations.values_mut() {
            if allocation.pending_on == Some(stream) {
                allocation.pending_on = None;
            }
        }
        Ok(vec![end])
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: usize) -> Status {
    call("cuStreamQuery", |driver| {
        driver.forbid_during_capture()?;
        if !driver.stream(stream)?.is_idle() {
            return Err(NOT_READY);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: usize, event: usize, _flags: u32) -> Status {
    call("cuStreamWaitEvent", |driver| {
        let mark = driver.recorded_mark(event)?;
        driver.stream_for_work(stream)?.wait_for(mark);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: usize,
    function: extern "C" fn(usize),
    argument: usize,
) -> Status {
    call("cuLaunchHostFunc", |driver| {
        let stream = driver.stream_for_work(stream)?;
        stream.run(move || function(argument));
        Ok(())
    })
}
