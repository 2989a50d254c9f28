//! What long work tells the interpreter, and hears from it.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use pyo3::prelude::*;
use varwire::files::{Observer, Progress};

use crate::error::advice_for_python;

/// Taking the GIL can wait for another thread, so signals are looked at no more often than this.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Sends notices to Python's log, and stops the work when a signal handler raises an exception.
pub struct Interpreter;

impl Observer for Interpreter {
    fn notice(&self, line: fmt::Arguments<'_>) {
        let log = |py: Python<'_>| {
            let logger = py
                .import("logging")?
                .call_method1("getLogger", ("varwire",))?;
            logger
                .call_method1("warning", ("%s", advice_for_python(&line.to_string())))
                .map(drop)
        };
        // A notice that cannot be logged is no reason to fail.
        let _ = Python::attach(log);
    }

    fn begin(&self, _total_len: Option<u64>) -> Progress {
        // Python runs signal handlers only on its main thread, which can only be the caller's.
        let caller = thread::current().id();
        let last_look = Mutex::new(Instant::now());
        Box::new(move |_len| {
            if thread::current().id() == caller
                && let Ok(mut last_look) = last_look.lock()
                && last_look.elapsed() > SIGNAL_PERIOD
            {
                Python::attach(|py| py.check_signals()).map_err(io::Error::other)?;
                *last_look = Instant::now();
            }
            Ok(())
        })
    }
}
