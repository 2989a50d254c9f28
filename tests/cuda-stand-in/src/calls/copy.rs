//! Calls that queue a copy, and the copy itself, which is arranged to expose races.

use std::time::{Duration, Instant};

use super::call;
use super::context::device_of;
use crate::driver::{self, Driver};
use crate::memory::{Location, Pointer};
use crate::status::{Outcome, Status};

/// How late a copy starts, so that a program that does not wait for it sees the wrong bytes.
pub(super) const DELAY: Duration = Duration::from_micros(100);

/// Pinned memory holds this from when a download into it is queued until that runs.
const NOT_YET_DOWNLOADED: u8 = 0xCD;

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, len: usize, stream: usize) -> Status {
    call("cuMemcpyHtoDAsync_v2", |driver| {
        let device = Location::Device(driver.current_device()?);
        let to = resolve(driver, to, len, device)?;
        let from = resolve(driver, from, len, Location::Pinned)?;
        let transfer = Transfer { to, from, len };
        queue(driver, stream, transfer, Direction::Upload)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, len: usize, stream: usize) -> Status {
    call("cuMemcpyDtoHAsync_v2", |driver| {
        let device = Location::Device(driver.current_device()?);
        let to = resolve(driver, to, len, Location::Pinned)?;
        let from = resolve(driver, from, len, device)?;
        let transfer = Transfer { to, from, len };
        queue(driver, stream, transfer, Direction::Download)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, len: usize, stream: usize) -> Status {
    call("cuMemcpyDtoDAsync_v2", |driver| {
        let device = Location::Device(driver.current_device()?);
        let to = resolve(driver, to, len, device)?;
        let from = resolve(driver, from, len, device)?;
        let transfer = Transfer { to, from, len };
        queue(driver, stream, transfer, Direction::Across)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: usize,
    to_context: usize,
    from: usize,
    from_context: usize,
    len: usize,
    stream: usize,
) -> Status {
    call("cuMemcpyPeerAsync", |driver| {
        let to = resolve(driver, to, len, Location::Device(device_of(to_context)))?;
        let from = resolve(driver, from, len, Location::Device(device_of(from_context)))?;
        let transfer = Transfer { to, from, len };
        queue(driver, stream, transfer, Direction::Across)
    })
}

/// Each value is an index into `Report::copy_counts`.
#[derive(Clone, Copy)]
enum Direction {
    Upload = 0,
    Download = 1,
    Across = 2,
}

/// Checks one end of a copy: `len` bytes at `address`, which the call says are at `location`.
pub(super) fn resolve(
    driver: &mut Driver,
    address: usize,
    len: usize,
    location: Location,
) -> Outcome<Pointer> {
    let Some((allocation, offset)) = driver.find(address) else {
        return Err(driver.violation("the memory is pageable, or was freed"));
    };
    let misuse = if allocation.location != location {
        "the memory is not where the call says"
    } else if len == 0 || offset + len > allocation.len() {
        "the copy is empty, or overruns its allocation"
    } else if !allocation.is_mapped(offset..offset + len) {
        "the copy runs into a hole in a reservation"
    } else if allocation.pending_on.is_some() {
        "the memory is used before its allocation was waited for"
    } else {
        return Ok(allocation.pointer(offset));
    };
    Err(driver.violation(misuse))
}

fn queue(driver: &mut Driver, stream: usize, transfer: Transfer, direction: Direction) -> Outcome {
    driver.report.copy_counts[direction as usize] += 1;
    driver.report.copied_lens[direction as usize] += transfer.len;
    let bytes_per_second = driver.settings.bytes_per_second;
    let stream = driver.stream_for_work(stream)?;
    if let Some(rate) = bytes_per_second {
        stream.run(move || transfer.run_at(rate));
        return Ok(());
    }

    // Until the copy has run, the program must neither read nor write its pinned memory.
    let mut source_when_queued = None;
    match direction {
        Direction::Upload => source_when_queued = Some(transfer.read_source()),
        Direction::Download => transfer.fill_target(NOT_YET_DOWNLOADED),
        Direction::Across => {}
    }
    stream.run(move || {
        std::thread::sleep(DELAY);
        if source_when_queued.is_some_and(|source| source != transfer.read_source()) {
            driver::lock().violation("pinned memory was reused while a copy from it was in flight");
        }
        transfer.run();
    });
    Ok(())
}

/// A copy whose two ends have passed [`resolve`].
struct Transfer {
    to: Pointer,
    from: Pointer,
    len: usize,
}

impl Transfer {
    fn run(&self) {
        // SAFETY: both ranges lie within allocations that the pointers keep alive. Only a faulty
        // program races with this, and that is the very fault that the stand-in looks for.
        unsafe { self.to.get().copy_from(self.from.get(), self.len) }
    }

    /// Copies, and then sleeps for the rest of the time that the copy would take at this rate.
    fn run_at(&self, bytes_per_second: f64) {
        let duration = Duration::from_secs_f64(self.len as f64 / bytes_per_second);
        let start = Instant::now();
        self.run();
        std::thread::sleep(duration.saturating_sub(start.elapsed()));
    }

    fn read_source(&self) -> Vec<u8> {
        // SAFETY: as in `run`.
        unsafe { std::slice::from_raw_parts(self.from.get(), self.len) }.to_vec()
    }

    fn fill_target(&self, byte: u8) {
        // SAFETY: as in `run`.
        unsafe { self.to.get().write_bytes(byte, self.len) }
    }
}
