//! NCCL's broadcast. The library also serves as `libnccl.so.2`, through a link of that name.

use std::ffi::{c_char, c_int};

use super::call;
use super::copy::{DELAY, resolve};
use crate::driver::{Driver, StreamId};
use crate::memory::{Location, Origin, Pointer};
use crate::status::{Outcome, Status};

const NCCL_UINT8: c_int = 1;

/// One rank of a set of linked devices.
#[derive(Clone, Copy)]
pub struct Communicator {
    device: usize,
    rank: usize,
    rank_count: usize,
}

/// One rank's call, which waits for the end of its group.
pub struct Broadcast {
    communicator: Communicator,
    buffer: Pointer,
    len: usize,
    root: usize,
    stream: StreamId,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ncclCommInitAll(
    handles: *mut usize,
    count: c_int,
    devices: *const c_int,
) -> Status {
    call("ncclCommInitAll", |driver| {
        let rank_count = count as usize;
        // SAFETY: the caller passes two arrays of `count` entries.
        let (handles, devices) = unsafe {
            (
                std::slice::from_raw_parts_mut(handles, rank_count),
                std::slice::from_raw_parts(devices, rank_count),
            )
        };
        for (rank, &device) in devices.iter().enumerate() {
            driver.require(!devices[..rank].contains(&device), "a device has two ranks")?;
            handles[rank] = driver.new_handle();
            let device = device as usize;
            driver.communicators.insert(
                handles[rank],
                Communicator {
                    device,
                    rank,
                    rank_count,
                },
            );
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(handle: usize) -> Status {
    call("ncclCommDestroy", |driver| release(driver, handle))
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(handle: usize) -> Status {
    call("ncclCommAbort", |driver| release(driver, handle))
}

fn release(driver: &mut Driver, handle: usize) -> Outcome {
    let was_live = driver.communicators.remove(&handle).is_some();
    driver.require(was_live, "the communicator is destroyed")
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(_status: c_int) -> *const c_char {
    c"an error of the stand-in".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> Status {
    call("ncclGroupStart", |driver| {
        driver.thread().group = Some(Vec::new());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclBroadcast(
    from: usize,
    to: usize,
    len: usize,
    dtype: c_int,
    root: c_int,
    handle: usize,
    stream: usize,
) -> Status {
    call("ncclBroadcast", |driver| {
        driver.require(
            from == to && dtype == NCCL_UINT8,
            "only bytes in place are imitated",
        )?;
        let Some(&communicator) = driver.communicators.get(&handle) else {
            return Err(driver.violation("the communicator is destroyed"));
        };
        let stream = StreamId::Created { handle: stream };
        let device = driver.streams.get(&stream).map(|stream| stream.device);
        driver.require(
            device == Some(communicator.device),
            "the stream is of another device",
        )?;

        let buffer = resolve(driver, to, len, Location::Device(communicator.device))?;
        let is_plain = driver
            .find(to)
            .is_some_and(|(allocation, _)| allocation.origin == Origin::Alloc);
        driver.require(is_plain, "other devices cannot reach the buffer")?;

        let Some(group) = &mut driver.thread().group else {
            return Err(driver.violation("without a group, the call would wait for ever"));
        };
        group.push(Broadcast {
            communicator,
            buffer,
            len,
            root: root as usize,
            stream,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> Status {
    // The group ends even if the call is made to fail.
    let calls = crate::driver::lock()
        .thread()
        .group
        .take()
        .unwrap_or_default();
    call("ncclGroupEnd", |driver| {
        // After a failed call, NCCL drops the whole group.
        if driver.report.failed_function.as_deref() == Some("ncclBroadcast") {
            return Ok(());
        }
        let first = &calls[0];
        let agree = |(rank, call): (usize, &Broadcast)| {
            call.communicator.rank == rank && call.len == first.len && call.root == first.root
        };
        let is_complete =
            calls.len() == first.communicator.rank_count && calls.iter().enumerate().all(agree);
        driver.require(is_complete, "some rank would wait for ever")?;

        driver.report.broadcast_count += 1;
        queue(driver, &calls, first.root);
        Ok(())
    })
}

/// Each receiver copies once the root has come to the broadcast, and the root waits for them all.
fn queue(driver: &Driver, calls: &[Broadcast], root: usize) {
    let root_stream = &driver.streams[&calls[root].stream];
    let root_is_ready = root_stream.mark();
    for call in calls.iter().filter(|call| call.communicator.rank != root) {
        let from = calls[root].buffer.clone();
        let to = call.buffer.clone();
        let len = call.len;
        let stream = &driver.streams[&call.stream];
        stream.wait_for(root_is_ready.clone());
        stream.run(move || {
            std::thread::sleep(DELAY);
            // SAFETY: both ranges lie within allocations that the pointers keep alive.
            unsafe { to.get().copy_from(from.get(), len) };
        });
        root_stream.wait_for(stream.mark());
    }
}
