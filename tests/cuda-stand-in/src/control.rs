//! The functions through which a test steers the shared library. Settings and reports cross as
//! JSON, since Rust's own types have no stable layout between two builds.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};

use crate::driver::{self, Driver};
use crate::stream::Stream;

/// Starts afresh with these settings.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_reset(settings: *const c_char) {
    // SAFETY: `StandIn::start` passes a C string.
    let json = unsafe { CStr::from_ptr(settings) };
    let settings = serde_json::from_slice(json.to_bytes()).unwrap();

    stand_in_settle();
    *driver::lock() = Driver::new(settings);
}

/// Waits for all the work of the streams that still exist.
#[unsafe(no_mangle)]
extern "C" fn stand_in_settle() {
    // The lock is released before the wait, since a copy takes it to report a misuse.
    let marks: Vec<_> = driver::lock().streams.values().map(Stream::mark).collect();
    for mark in marks {
        mark.wait();
    }
}

/// The report so far, which stays valid until this thread's next call.
#[unsafe(no_mangle)]
extern "C" fn stand_in_report() -> *const c_char {
    thread_local! {
        static ANSWER: RefCell<CString> = RefCell::default();
    }
    let json = serde_json::to_vec(&driver::lock().report()).unwrap();
    ANSWER.set(CString::new(json).unwrap());
    ANSWER.with_borrow(|answer| answer.as_ptr())
}
