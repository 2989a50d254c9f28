//! A stand-in for the CUDA driver library, so that the real back end runs without a GPU.
//!
//! It has three devices, runs copies late on a thread for each stream, and records every misuse that
//! a real driver would punish with corruption or slowness. **Its times say nothing of a GPU.**
//!
//! The crate is built twice: as the shared library, and as [`StandIn`], which loads and steers that.
#![allow(unsafe_code)]

mod calls;
mod driver;
mod stream;

use std::ffi::{CStr, CString, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

/// How the stand-in behaves.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The number of the call that fails, counting from 1.
    pub failing_call: Option<u64>,
    /// Whether every later call fails too, as after a fault on a real device.
    pub is_sticky: bool,
    /// Makes each copy take as long as this rate says. Otherwise each starts late.
    pub bytes_per_second: Option<f64>,
    /// Has events claim that they are complete, which is as if nobody waited for them.
    pub skips_waits: bool,
}

/// What happened since [`StandIn::start`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Calls of any function.
    pub call_count: u64,
    /// Calls that copy to a device, to the host, and between devices.
    pub copy_counts: [u64; 3],
    /// The most pinned memory that there was at once.
    pub peak_pinned_len: usize,
    /// The function that was made to fail.
    pub failed_function: Option<String>,
    /// Each misuse.
    pub violations: Vec<String>,
    /// Whatever has not been released.
    pub live: Vec<String>,
}

/// The sole use of the stand-in, for a while.
pub struct StandIn {
    _turn: MutexGuard<'static, ()>,
}

static LIBRARY: LazyLock<libloading::Library> = LazyLock::new(|| {
    let program = std::env::current_exe().unwrap();
    let paths = ["deps/", "", "../deps/"]
        .map(|folder| program.with_file_name(format!("{folder}libvarwire_cuda_stand_in.so")));
    let path = paths
        .iter()
        .find(|path| path.exists())
        .expect("cargo builds the stand-in beside its users");
    // SAFETY: it is this crate, which runs nothing when it is loaded.
    unsafe { libloading::Library::new(path) }.unwrap()
});

impl StandIn {
    /// Loads the library, which must come before the process first looks for a driver, and resets it.
    pub fn start(settings: Settings) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let stand_in = Self {
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        };
        control(Some(settings));
        stand_in
    }

    /// Waits for all the work of the streams that still exist.
    pub fn settle(&self) {
        // SAFETY: this is the type of the function below.
        unsafe { LIBRARY.get::<extern "C" fn()>(b"stand_in_settle").unwrap()() }
    }

    /// What has happened so far.
    pub fn report(&self) -> Report {
        control(None)
    }

    /// The last report. Panics on any misuse or leak.
    #[track_caller]
    pub fn finish(self) -> Report {
        let report = self.report();
        assert!(
            report.violations.is_empty() && report.live.is_empty(),
            "{report:?}"
        );
        report
    }
}

type Control = unsafe extern "C" fn(*const c_char) -> *const c_char;

fn control(settings: Option<Settings>) -> Report {
    let request = CString::new(serde_json::to_vec(&settings).unwrap()).unwrap();
    // SAFETY: this is the type of the function below, whose answer lasts until this thread's next call.
    let answer = unsafe {
        CStr::from_ptr(LIBRARY.get::<Control>(b"stand_in_control").unwrap()(
            request.as_ptr(),
        ))
    };
    serde_json::from_slice(answer.to_bytes()).unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_settle() {
    driver::settle();
}

/// Takes JSON of settings to start afresh with, or of null, and gives JSON of the report.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_control(request: *const c_char) -> *const c_char {
    thread_local!(static ANSWER: std::cell::RefCell<CString> = Default::default());
    // SAFETY: `control` passes a C string.
    let request = unsafe { CStr::from_ptr(request) };
    if let Some(settings) = serde_json::from_slice(request.to_bytes()).unwrap() {
        driver::reset(settings);
    }
    ANSWER.set(CString::new(serde_json::to_vec(&driver::lock().report()).unwrap()).unwrap());
    ANSWER.with_borrow(|answer| answer.as_ptr())
}
