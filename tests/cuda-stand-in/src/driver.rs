//! The state of the stand-in: everything that it has handed out, and the misuse that it has seen.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread::{self, ThreadId};

use crate::calls::nccl::{Broadcast, Communicator};
use crate::memory::Allocation;
use crate::status::{INVALID_VALUE, Outcome, Status, UNKNOWN};
use crate::stream::{Capture, Mark, Stream};
use crate::{Report, Settings};

pub const DEVICE_COUNT: usize = 3;

/// The default capture mode, in which a thread must respect the captures of all threads.
pub const CU_STREAM_CAPTURE_MODE_GLOBAL: u32 = 0;

const NULL_STREAM: usize = 0;
const CU_STREAM_LEGACY: usize = 1;
const CU_STREAM_PER_THREAD: usize = 2;

/// The one driver of this process.
pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    DRIVER.lock().unwrap()
}

#[derive(Default)]
pub struct Driver {
    pub settings: Settings,
    pub report: Report,
    /// How many times each device's primary context is retained.
    pub retained: [usize; DEVICE_COUNT],
    /// By address.
    pub allocations: BTreeMap<usize, Allocation>,
    pub streams: HashMap<StreamId, Stream>,
    /// By handle.
    pub events: BTreeMap<usize, Event>,
    /// The handles of objects that need only be released: graphs, and memory for mapping.
    pub plain_handles: BTreeSet<usize>,
    /// The device of each module that is loaded, by its handle.
    pub modules: BTreeMap<usize, usize>,
    /// NCCL's, by handle.
    pub communicators: BTreeMap<usize, Communicator>,
    threads: HashMap<ThreadId, ThreadState>,
    handle_count: usize,
    /// The function that is being called, for the description of a misuse.
    function: &'static str,
}

/// What CUDA keeps for each thread.
#[derive(Default)]
pub struct ThreadState {
    /// The devices whose contexts it has pushed. The last is current.
    pub contexts: Vec<usize>,
    pub capture_mode: u32,
    /// The calls to NCCL since it began a group.
    pub group: Option<Vec<Broadcast>>,
}

/// Which stream a handle means, once the calling thread and its context are taken into account.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StreamId {
    /// The default stream that all threads share.
    Legacy { device: usize },
    /// One thread's own default stream.
    PerThread { device: usize, thread: ThreadId },
    /// A stream from `cuStreamCreate`.
    Created { handle: usize },
}

pub struct Event {
    pub device: usize,
    /// What it last recorded.
    pub mark: Option<Mark>,
}

impl Driver {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// Counts a call, and fails it if the settings ask for that.
    pub fn begin_call(&mut self, function: &'static str) -> Outcome {
        self.function = function;
        self.report.call_count += 1;
        let Some(failing_call) = self.settings.failing_call else {
            return Ok(());
        };

        let failure = Err(self.settings.failure_status.unwrap_or(UNKNOWN));
        if self.report.call_count == failing_call {
            self.report.failed_function = Some(function.into());
            return failure;
        }
        if self.report.call_count > failing_call && self.settings.is_sticky {
            return failure;
        }
        Ok(())
    }

    /// Records a misuse, and returns the status with which the call fails.
    pub fn violation(&mut self, misuse: &str) -> Status {
        let description = format!("{}: {misuse}", self.function);
        self.report.violations.push(description);
        INVALID_VALUE
    }

    /// Records `misuse` and fails, unless `condition` holds.
    pub fn require(&mut self, condition: bool, misuse: &str) -> Outcome {
        if !condition {
            return Err(self.violation(misuse));
        }
        Ok(())
    }

    /// The state of the calling thread.
    pub fn thread(&mut self) -> &mut ThreadState {
        self.threads.entry(thread::current().id()).or_default()
    }

    /// The device of the calling thread's current context.
    pub fn current_device(&mut self) -> Outcome<usize> {
        if let Some(&device) = self.thread().contexts.last()
            && self.retained[device] > 0
        {
            return Ok(device);
        }
        Err(self.violation("no context is current"))
    }

    /// Begins each call that allocates, frees or waits. CUDA forbids those while any thread is
    /// capturing a graph, unless the calling thread has changed its capture mode.
    pub fn forbid_during_capture(&mut self) -> Outcome {
        if self.thread().capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL {
            return Ok(());
        }
        let mut has_broken_a_capture = false;
        for stream in self.streams.values_mut() {
            if stream.capture == Some(Capture::Active) {
                stream.capture = Some(Capture::Invalidated);
                has_broken_a_capture = true;
            }
        }
        self.require(!has_broken_a_capture, "it broke the capture of a graph")
    }

    /// A handle or a device address that is never given again.
    pub fn new_handle(&mut self) -> usize {
        // The CPU faults on an address with this bit, as it would on real device memory.
        const UNREACHABLE: usize = 1 << 62;
        // This is more than any allocation takes, so addresses never overlap.
        const SPACING: usize = 1 << 36;
        self.handle_count += 1;
        UNREACHABLE + self.handle_count * SPACING
    }

    /// Which stream of the current context a handle means. A default stream is made on first use.
    pub fn stream_id(&mut self, handle: usize) -> Outcome<StreamId> {
        let device = self.current_device()?;
        let id = match handle {
            NULL_STREAM | CU_STREAM_LEGACY => StreamId::Legacy { device },
            CU_STREAM_PER_THREAD => StreamId::PerThread {
                device,
                thread: thread::current().id(),
            },
            _ => StreamId::Created { handle },
        };
        if !matches!(id, StreamId::Created { .. }) {
            let entry = self.streams.entry(id);
            entry.or_insert_with(|| Stream::new(device));
        }

        match self.streams.get(&id) {
            Some(stream) if stream.device == device => Ok(id),
            _ => Err(self.violation("the stream is destroyed, or of another context")),
        }
    }

    /// A stream of the current context.
    pub fn stream(&mut self, handle: usize) -> Outcome<&mut Stream> {
        let id = self.stream_id(handle)?;
        Ok(self.streams.get_mut(&id).unwrap())
    }

    /// A stream of the current context, for work to be queued on it.
    pub fn stream_for_work(&mut self, handle: usize) -> Outcome<&Stream> {
        let id = self.stream_id(handle)?;
        let is_capturing = self.streams[&id].capture.is_some();
        self.require(!is_capturing, "the work would become part of a graph")?;

        let stream = &self.streams[&id];
        for (&other_id, other) in &self.streams {
            if other.device == stream.device && wait_for_each_other(id, other_id) {
                stream.wait_for(other.mark());
            }
        }
        Ok(stream)
    }

    pub fn event(&mut self, handle: usize) -> Outcome<&mut Event> {
        self.current_device()?;
        self.require(self.events.contains_key(&handle), "the event is destroyed")?;
        Ok(self.events.get_mut(&handle).unwrap())
    }

    /// What an event last recorded.
    pub fn recorded_mark(&mut self, event: usize) -> Outcome<Mark> {
        let misuse = "the event was never recorded, so it would count as complete";
        let mark = self.event(event)?.mark.clone();
        mark.ok_or_else(|| self.violation(misuse))
    }

    /// The allocation that holds `address`, and the offset of `address` in it.
    pub fn find(&mut self, address: usize) -> Option<(&mut Allocation, usize)> {
        let (start, allocation) = self.allocations.range_mut(..=address).next_back()?;
        let offset = address - start;
        (offset < allocation.len()).then_some((allocation, offset))
    }

    /// The report so far, with everything that has not been released.
    pub fn report(&self) -> Report {
        let mut report = self.report.clone();
        let mut list = |what: &str, count: usize| report.live.extend(vec![what.into(); count]);

        list("context", self.retained.iter().sum());
        list("allocation", self.allocations.len());
        for id in self.streams.keys() {
            if matches!(id, StreamId::Created { .. }) {
                list("stream", 1);
            }
        }
        list("event", self.events.len());
        list("module", self.modules.len());
        list("communicator", self.communicators.len());
        list("handle", self.plain_handles.len());
        for thread in self.threads.values() {
            list("pushed context", thread.contexts.len());
            if thread.capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL {
                list("changed capture mode", 1);
            }
        }
        report
    }
}

/// In CUDA, the legacy default stream and each per-thread default stream wait for each other.
/// Created streams take no part, since the stand-in allows only non-blocking ones.
fn wait_for_each_other(first: StreamId, second: StreamId) -> bool {
    use StreamId::{Legacy, PerThread};
    matches!(
        (first, second),
        (Legacy { .. }, PerThread { .. }) | (PerThread { .. }, Legacy { .. })
    )
}
