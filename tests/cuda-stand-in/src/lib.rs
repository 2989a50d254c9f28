//! A stand-in for the CUDA driver library, so that the real back end runs without a GPU.
//!
//! It has three devices, and runs copies late, on a thread for each stream. It records every misuse
//! that a real driver would punish with corruption or slowness. **Its times say nothing of a GPU.**
//!
//! The crate is built twice. The shared library exports the driver's functions, from `calls`, and
//! holds the state, in `driver`. The ordinary library gives tests a [`StandIn`], which loads the
//! shared one and steers it through the functions in `control`.
#![allow(unsafe_code)]

mod calls;
mod control;
mod driver;
mod emulator;
mod memory;
mod status;
mod stream;

use std::ffi::{CStr, CString, c_char};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::{Library, Symbol};
use serde::{Deserialize, Serialize};

/// The sole use of the stand-in. A process has one driver, so other tests wait while this lives.
pub struct StandIn {
    _turn: MutexGuard<'static, ()>,
}

/// How the stand-in behaves.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The number of the call that fails, counting from 1.
    pub failing_call: Option<u64>,
    /// Whether every later call fails too, as after a fault on a real device.
    pub is_sticky: bool,
    /// The status with which those calls fail, in place of `CUDA_ERROR_UNKNOWN`.
    pub failure_status: Option<u32>,
    /// Makes each copy take as long as this rate says. Otherwise each starts late, and is watched
    /// for misuse of its pinned memory.
    pub bytes_per_second: Option<f64>,
    /// Has events claim that they are complete, which is as if nobody waited for them.
    pub skips_waits: bool,
    /// Has the devices say that they cannot allocate in stream order, as some real ones do.
    pub lacks_memory_pools: bool,
    /// Has the devices refuse an allocation that is longer, as if they were nearly full.
    pub max_allocation_len: Option<usize>,
    /// Runs kernels in the emulator, which needs g++. Otherwise the devices are too old for them.
    pub has_kernels: bool,
}

/// What has happened since [`StandIn::start`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// How many calls there were, of any function.
    pub call_count: u64,
    /// How many calls copied to a device, to the host, and between devices, in that order.
    pub copy_counts: [u64; 3],
    /// How many bytes those calls copied.
    pub copied_lens: [usize; 3],
    /// How many kernels were launched.
    pub launch_count: u64,
    /// How many broadcasts NCCL has made.
    pub broadcast_count: u64,
    /// The most pinned memory that there was at once.
    pub peak_pinned_len: usize,
    /// The function that was made to fail.
    pub failed_function: Option<String>,
    /// A description of each misuse.
    pub violations: Vec<String>,
    /// One entry for each thing that has not been released.
    pub live: Vec<String>,
}

impl StandIn {
    /// Loads the library and resets it. The first call must come before the process looks for a
    /// driver.
    ///
    /// # Panics
    /// Panics if the library cannot be loaded.
    pub fn start(settings: Settings) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

        let json = CString::new(serde_json::to_vec(&settings).unwrap()).unwrap();
        // SAFETY: this is the type that the function has in `control`, and it is given a C string.
        unsafe { function::<unsafe extern "C" fn(*const c_char)>("stand_in_reset")(json.as_ptr()) };
        Self { _turn: turn }
    }

    /// Waits for all the work of the streams that still exist.
    pub fn settle(&self) {
        // SAFETY: this is the type that the function has in `control`.
        unsafe { function::<extern "C" fn()>("stand_in_settle")() }
    }

    /// What has happened so far.
    ///
    /// # Panics
    /// Panics if the shared library is from another build, and its answer makes no sense.
    pub fn report(&self) -> Report {
        // SAFETY: this is the type that the function has in `control`. Its answer is a C string
        // that lasts until this thread's next call.
        let json = unsafe {
            let answer = function::<extern "C" fn() -> *const c_char>("stand_in_report")();
            CStr::from_ptr(answer)
        };
        serde_json::from_slice(json.to_bytes()).unwrap()
    }

    /// The last report.
    ///
    /// # Panics
    /// Panics if there was any misuse or leak.
    #[track_caller]
    pub fn finish(self) -> Report {
        let report = self.report();
        assert!(report.violations.is_empty(), "{report:?}");
        assert!(report.live.is_empty(), "{report:?}");
        report
    }

    /// The file of the shared library.
    ///
    /// # Panics
    /// Panics if it is not where cargo puts it, near the running program.
    pub fn library_path() -> PathBuf {
        let program = std::env::current_exe().unwrap();
        for folder in ["deps/", "", "../deps/"] {
            let path = program.with_file_name(format!("{folder}libvarwire_cuda_stand_in.so"));
            if path.exists() {
                return path;
            }
        }
        panic!("cargo builds the stand-in beside its users");
    }
}

/// A function of the shared library. Calling `control` directly would reach this program's own copy
/// of the state, which the back end never sees.
///
/// # Safety
/// `F` must be the type of a pointer to the function `name`.
unsafe fn function<F>(name: &str) -> Symbol<'static, F> {
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        // SAFETY: it is this crate, which runs nothing when it is loaded.
        unsafe { Library::new(StandIn::library_path()) }.unwrap()
    });
    // SAFETY: the caller vouches for the type.
    unsafe { LIBRARY.get(name) }.unwrap()
}
