//! Everything that the driver has handed out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use crate::stream::{End, Mark, Stream};
use crate::{Report, Settings};

pub const DEVICE_COUNT: usize = 3;

pub const INVALID_VALUE: u32 = 1;
const INJECTED: u32 = 999;

/// A `CUresult` other than success.
pub type Outcome<T = ()> = Result<T, u32>;

thread_local! {
    /// The devices whose contexts this thread has pushed.
    pub static CONTEXTS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Driver {
    pub settings: Settings,
    pub report: Report,
    pub retained: [u32; DEVICE_COUNT],
    pub allocations: BTreeMap<usize, Arc<Allocation>>,
    pub streams: BTreeMap<usize, Stream>,
    /// Each with its device, and what it last recorded.
    pub events: BTreeMap<usize, (usize, Option<Mark>)>,
    handle_count: usize,
    function: &'static str,
}

pub struct Allocation {
    /// None for pinned memory.
    pub device: Option<usize>,
    pub bytes: Box<[AtomicU8]>,
}

impl Allocation {
    pub fn start(&self) -> *mut u8 {
        self.bytes.as_ptr().cast_mut().cast()
    }
}

pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Default::default);
    DRIVER.lock().unwrap()
}

pub fn settle() {
    let marks: Vec<_> = lock().streams.values().map(Stream::mark).collect();
    marks.iter().for_each(|mark| _ = mark.wait());
}

pub fn reset(settings: Settings) {
    settle();
    *lock() = Driver {
        settings,
        ..Driver::default()
    };
    CONTEXTS.take();
}

impl Driver {
    /// Counts a call, and fails it if that was asked for.
    pub fn enter(&mut self, function: &'static str) -> Outcome {
        self.function = function;
        self.report.call_count += 1;
        match self.settings.failing_call {
            Some(number) if number == self.report.call_count => {
                self.report.failed_function = Some(function.into())
            }
            Some(number) if number < self.report.call_count && self.settings.is_sticky => {}
            _ => return Ok(()),
        }
        Err(INJECTED)
    }

    pub fn violate(&mut self, what: &str) -> u32 {
        self.report
            .violations
            .push(format!("{}: {what}", self.function));
        INVALID_VALUE
    }

    pub fn require(&mut self, holds: bool, otherwise: &str) -> Outcome {
        if holds {
            Ok(())
        } else {
            Err(self.violate(otherwise))
        }
    }

    /// The device of the current context.
    pub fn current(&mut self) -> Outcome<usize> {
        let device = CONTEXTS
            .with_borrow(|stack| stack.last().copied())
            .filter(|&device| self.retained[device] > 0);
        device.ok_or_else(|| self.violate("no context is current"))
    }

    /// A handle or device address that is never given again, and that the CPU cannot follow.
    pub fn new_handle(&mut self) -> usize {
        self.handle_count += 1;
        1 << 62 | self.handle_count << 36
    }

    /// A stream of the current context. 0 is its default stream.
    pub fn stream(&mut self, handle: usize) -> Outcome<&Stream> {
        let device = self.current()?;
        if handle == 0 {
            return Ok(self
                .streams
                .entry(device)
                .or_insert_with(|| Stream::new(device)));
        }
        self.require(
            self.streams
                .get(&handle)
                .is_some_and(|stream| stream.device == device),
            "the stream is destroyed, or of another context",
        )?;
        Ok(&self.streams[&handle])
    }

    pub fn event(&mut self, handle: usize) -> Outcome<&mut (usize, Option<Mark>)> {
        self.current()?;
        self.require(self.events.contains_key(&handle), "the event is destroyed")?;
        Ok(self.events.get_mut(&handle).unwrap())
    }

    /// The allocation around an address, with its own address.
    pub fn find(&self, address: usize) -> Option<(usize, &Arc<Allocation>)> {
        let (&start, found) = self.allocations.range(..=address).next_back()?;
        (address - start < found.bytes.len()).then_some((start, found))
    }

    /// One end of a copy, which must be on `device`, or pinned if that is none.
    pub fn end(&mut self, address: usize, len: usize, device: Option<usize>) -> Outcome<End> {
        let end = self
            .find(address)
            .map(|(start, found)| End(found.clone(), address - start));
        let end = end.ok_or_else(|| self.violate("the memory is pageable, or was freed"))?;
        self.require(
            end.0.device == device,
            "the memory is not where the call says",
        )?;
        self.require(
            len > 0 && end.1 + len <= end.0.bytes.len(),
            "the copy is empty, or overruns its allocation",
        )
        .map(|()| end)
    }

    pub fn allocate(&mut self, len: usize, device: Option<usize>) -> Outcome<usize> {
        const OUT_OF_MEMORY: u32 = 2;
        self.require(len > 0, "an allocation is empty")?;
        if len > 4 << 30 {
            return Err(OUT_OF_MEMORY);
        }
        let allocation = Allocation {
            device,
            bytes: (0..len).map(|_| AtomicU8::new(0xAB)).collect(),
        };
        let address = if device.is_some() {
            self.new_handle()
        } else {
            allocation.start().expose_provenance()
        };
        self.allocations.insert(address, Arc::new(allocation));
        let pinned = self
            .allocations
            .values()
            .filter(|found| found.device.is_none());
        self.report.peak_pinned_len = self
            .report
            .peak_pinned_len
            .max(pinned.map(|found| found.bytes.len()).sum());
        Ok(address)
    }

    pub fn free(&mut self, address: usize, is_pinned: bool) -> Outcome {
        self.current()?;
        let freed = self
            .allocations
            .remove(&address)
            .filter(|freed| freed.device.is_none() == is_pinned);
        let freed = freed.ok_or_else(|| self.violate("there is no such allocation"))?;
        self.require(
            Arc::strong_count(&freed) == 1,
            "memory was freed while a copy was in flight",
        )
    }

    pub fn report(&self) -> Report {
        let counts = [
            ("context", self.retained.iter().sum::<u32>() as usize),
            ("allocation", self.allocations.len()),
            ("stream", self.streams.range(DEVICE_COUNT..).count()),
            ("event", self.events.len()),
            ("pushed context", CONTEXTS.with_borrow(Vec::len)),
        ];
        Report {
            live: counts
                .iter()
                .flat_map(|&(what, count)| vec![what.into(); count])
                .collect(),
            ..self.report.clone()
        }
    }
}
