//! The driver's functions. Those that would synchronize a whole device are left out on purpose.
#![allow(non_snake_case)]

use std::ffi::c_char;

use crate::driver::{CONTEXTS, DEVICE_COUNT, Driver, INVALID_VALUE, Outcome, lock};
use crate::stream::{Mark, Stream};

/// Each body runs under the lock. It can give a mark, which is waited for once that is released.
macro_rules! exports {
    ($driver:ident; $(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_mut, unused_variables, unreachable_code)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            let mut run = |$driver: &mut Driver| -> Outcome<Option<Mark>> {
                $driver.enter(stringify!($name))?;
                $body;
                Ok(None)
            };
            let outcome = run(&mut lock());
            outcome.map(|mark| mark.map(|mark| *mark.wait())).err().unwrap_or(0)
        }
    )*};
}

const NOT_READY: u32 = 600;
const CONTEXT_BASE: usize = 0xC0;

exports! {
    driver;
    fn cuInit(flags: u32) {}
    fn cuDeviceGetCount(count: &mut i32) { *count = DEVICE_COUNT as i32 }
    fn cuDeviceGet(device: &mut i32, ordinal: i32) {
        driver.require((0..DEVICE_COUNT as i32).contains(&ordinal), "there is no such device")?;
        *device = ordinal;
    }
    fn cuDeviceGetName(name: &mut [u8; 20], len: i32, device: i32) { *name = *b"stand-in, not a GPU\0" }
    fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) {
        driver.retained[device as usize] += 1;
        *context = CONTEXT_BASE + device as usize;
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        driver.require(driver.retained[device as usize] > 0, "the context is not retained")?;
        driver.retained[device as usize] -= 1;
    }
    fn cuCtxPushCurrent_v2(context: usize) {
        driver.require(driver.retained[context - CONTEXT_BASE] > 0, "the context was released")?;
        CONTEXTS.with_borrow_mut(|stack| stack.push(context - CONTEXT_BASE));
    }
    fn cuCtxPopCurrent_v2(context: &mut usize) {
        *context = CONTEXT_BASE + driver.current()?;
        CONTEXTS.with_borrow_mut(Vec::pop);
    }

    fn cuMemAlloc_v2(address: &mut usize, len: usize) {
        let device = driver.current()?;
        *address = driver.allocate(len, Some(device))?;
    }
    fn cuMemFree_v2(address: usize) { driver.free(address, false)? }
    fn cuMemHostAlloc(address: &mut usize, len: usize, flags: u32) {
        driver.current()?;
        driver.require(flags & 4 == 0, "write-combined memory is very slow to read")?;
        driver.require(flags & 1 == 1, "pinned memory is not portable between contexts")?;
        *address = driver.allocate(len, None)?;
    }
    fn cuMemFreeHost(address: usize) { driver.free(address, true)? }
    fn cuPointerGetAttribute(value: &mut [u32; 2], attribute: u32, address: usize) {
        let (start, found) = driver.find(address).ok_or(INVALID_VALUE)?;
        let wide = |value: usize| [value as u32, (value >> 32) as u32];
        match attribute {
            2 => value[0] = if found.device.is_some() { 2 } else { 1 },
            9 => value[0] = found.device.unwrap_or(0) as u32,
            11 => *value = wide(start),
            12 => *value = wide(found.bytes.len()),
            _ => return Err(INVALID_VALUE),
        }
    }

    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, len: usize, stream: usize) {
        let device = driver.current()?;
        copy(driver, 0, [(to, Some(device)), (from, None)], len, stream)?;
    }
    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, len: usize, stream: usize) {
        let device = driver.current()?;
        copy(driver, 1, [(to, None), (from, Some(device))], len, stream)?;
    }
    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, len: usize, stream: usize) {
        let device = driver.current()?;
        copy(driver, 2, [(to, Some(device)), (from, Some(device))], len, stream)?;
    }
    fn cuMemcpyPeerAsync(to: usize, to_context: usize, from: usize, from_context: usize, len: usize, stream: usize) {
        copy(driver, 2, [(to, Some(to_context - CONTEXT_BASE)), (from, Some(from_context - CONTEXT_BASE))], len, stream)?;
    }

    fn cuStreamCreate(stream: &mut usize, flags: u32) {
        let device = driver.current()?;
        driver.require(flags == 1, "the stream would synchronize with the default stream")?;
        *stream = driver.new_handle();
        driver.streams.insert(*stream, Stream::new(device));
    }
    fn cuStreamDestroy_v2(stream: usize) {
        driver.stream(stream)?;
        driver.streams.remove(&stream);
    }
    fn cuStreamSynchronize(stream: usize) { return Ok(Some(driver.stream(stream)?.mark())) }
    fn cuStreamQuery(stream: usize) {
        if !driver.stream(stream)?.is_idle() {
            return Err(NOT_READY);
        }
    }
    fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32) {
        let mark = recorded(driver, event)?;
        driver.stream(stream)?.run(move || *mark.wait());
    }
    fn cuLaunchHostFunc(stream: usize, function: extern "C" fn(usize), data: usize) {
        driver.stream(stream)?.run(move || function(data));
    }

    fn cuEventCreate(event: &mut usize, flags: u32) {
        let device = driver.current()?;
        *event = driver.new_handle();
        driver.events.insert(*event, (device, None));
    }
    fn cuEventDestroy_v2(event: usize) {
        driver.event(event)?;
        driver.events.remove(&event);
    }
    fn cuEventRecord(event: usize, stream: usize) {
        let (own, current) = (driver.event(event)?.0, driver.current()?);
        driver.require(own == current, "the event is of another context")?;
        driver.event(event)?.1 = Some(driver.stream(stream)?.mark());
    }
    fn cuEventQuery(event: usize) {
        if recorded(driver, event)?.get().is_none() && !driver.settings.skips_waits {
            return Err(NOT_READY);
        }
    }
    fn cuEventSynchronize(event: usize) {
        return Ok(Some(recorded(driver, event)?).filter(|_| !driver.settings.skips_waits));
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_status: u32, text: &mut *const c_char) -> u32 {
    *text = c"an error of the stand-in".as_ptr();
    0
}

fn recorded(driver: &mut Driver, event: usize) -> Outcome<Mark> {
    let mark = driver.event(event)?.1.clone();
    mark.ok_or_else(|| {
        driver.violate("the event was never recorded, so it would count as complete")
    })
}

fn copy(
    driver: &mut Driver,
    kind: usize,
    [to, from]: [(usize, Option<usize>); 2],
    len: usize,
    stream: usize,
) -> Outcome {
    let (to, from) = (
        driver.end(to.0, len, to.1)?,
        driver.end(from.0, len, from.1)?,
    );
    let rate = driver.settings.bytes_per_second;
    driver.report.copy_counts[kind] += 1;
    driver
        .stream(stream)
        .map(|stream| stream.copy(to, from, len, rate))
}
