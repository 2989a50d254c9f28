//! How the server's memory is divided.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use varwire::io::Budget;

use crate::text::Usage;

const DEFAULT_MAX_STORED_LEN: u64 = 4 << 30;

/// What decompressing a frame's largest chunks takes.
const MAX_SCRATCH_LEN: u64 = 16 << 20;

/// A call takes its share of `requests` first, and then its share of `replies`. Since that order is
/// fixed, and a call that holds both waits for nothing but its client, none can deadlock.
pub struct Memory {
    pub max_stored_len: u64,
    /// For requests. A variable keeps its part of its request's share for as long as it is stored
    /// or being sent, so a reply needs none for its values.
    pub requests: Budget,
    /// For the rest of each reply: its header, and its LoD offsets.
    pub replies: Budget,
    /// The calls that wait outside those two queues.
    napping_count: AtomicUsize,
}

impl Memory {
    pub fn new(max_stored: Option<u64>, max_memory: Option<u64>) -> Result<Self, Usage> {
        let default_stored_len = DEFAULT_MAX_STORED_LEN.min(max_memory.unwrap_or(u64::MAX) / 3);
        let max_stored_len = max_stored.unwrap_or(default_stored_len);
        let calls_len = match max_memory {
            None => {
                // One call can have three quarters of this, which must hold a message of any size
                // that can be stored. That takes more than twice the store only below 32 MiB.
                let least_len =
                    (max_stored_len.saturating_add(MAX_SCRATCH_LEN) / 3).saturating_mul(4);
                max_stored_len.saturating_mul(2).max(least_len)
            }
            Some(len) if len > max_stored_len => len - max_stored_len,
            Some(_) => return Err(Usage("--max-memory must be above --max-stored".into())),
        };
        let replies_len = calls_len / 8;
        // A cap near the largest number means none, and must still leave room for calls.
        let kept_len = max_stored_len.min(u64::MAX / 8);
        Ok(Self {
            max_stored_len,
            requests: Budget::new(kept_len + (calls_len - replies_len), kept_len),
            replies: Budget::new(replies_len, 0),
            napping_count: AtomicUsize::new(0),
        })
    }

    /// Whether some call is waiting for memory.
    pub fn is_short(&self) -> bool {
        self.requests.is_short()
            || self.replies.is_short()
            || self.napping_count.load(Ordering::Relaxed) > 0
    }

    /// Waits a moment for memory. It is for a call that holds a share, and so must not queue for more.
    pub fn nap(&self) {
        self.napping_count.fetch_add(1, Ordering::Relaxed);
        thread::sleep(Duration::from_millis(20));
        self.napping_count.fetch_sub(1, Ordering::Relaxed);
    }
}
