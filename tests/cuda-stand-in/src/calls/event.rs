//! Calls about events, which mark a point in a stream.

use super::{blocking_call, call};
use crate::driver::Event;
use crate::status::{NOT_READY, Status};

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: &mut usize, _flags: u32) -> Status {
    call("cuEventCreate", |driver| {
        let device = driver.current_device()?;
        *event = driver.new_handle();
        driver.events.insert(*event, Event { device, mark: None });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: usize) -> Status {
    call("cuEventDestroy_v2", |driver| {
        driver.event(event)?;
        driver.events.remove(&event);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: usize, stream: usize) -> Status {
    call("cuEventRecord", |driver| {
        let is_of_this_context = driver.event(event)?.device == driver.current_device()?;
        driver.require(is_of_this_context, "the event is of another context")?;

        let mark = driver.stream_for_work(stream)?.mark();
        driver.event(event)?.mark = Some(mark);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: usize) -> Status {
    call("cuEventQuery", |driver| {
        driver.forbid_during_capture()?;
        let is_complete = driver.recorded_mark(event)?.get().is_some();
        if !is_complete && !driver.settings.skips_waits {
            return Err(NOT_READY);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: usize) -> Status {
    blocking_call("cuEventSynchronize", |driver| {
        driver.forbid_during_capture()?;
        let mark = driver.recorded_mark(event)?;
        if driver.settings.skips_waits {
            return Ok(Vec::new());
        }
        Ok(vec![mark])
    })
}
