//! A value that is worked out at its first use, by work that can fail.

use std::sync::{Mutex, OnceLock};

use varwire_core::Result;

#[derive(Debug)]
pub(super) struct Lazy<T> {
    value: OnceLock<T>,
    /// Keeps several threads from doing the same work at once.
    turn: Mutex<()>,
}

impl<T> Lazy<T> {
    pub(super) fn unknown() -> Self {
        Self {
            value: OnceLock::new(),
            turn: Mutex::new(()),
        }
    }

    pub(super) fn known(value: T) -> Self {
        Self {
            value: value.into(),
            turn: Mutex::new(()),
        }
    }

    /// The value, which `work_out` gives if it is not known yet. A failure is not remembered, since
    /// another read of the source may succeed.
    pub(super) fn get(&self, work_out: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _turn = self.turn.lock();
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let value = work_out()?;
        Ok(self.value.get_or_init(|| value))
    }
}
