//! How the server's memory is divided.
//!
//! A *budget* is an amount of memory that connections take *shares* of. A call waits until its
//! share is free, and gives it back by dropping it. `--max-memory` is divided like this:
//!
//! | Part | Size | Budget |
//! |---|---|---|
//! | stored variables | `--max-stored` | `requests` |
//! | requests on their way in | seven eighths of the rest | `requests` |
//! | replies, without their values | one eighth of the rest | `replies` |

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use varwire::io::Budget;

use crate::usage::Usage;

const DEFAULT_MAX_STORED_LEN: u64 = 4 << 30;

/// What decompressing a frame's largest chunks takes.
const MAX_SCRATCH_LEN: u64 = 16 << 20;

const NAP_TIME: Duration = Duration::from_millis(20);

/// The server's two budgets.
///
/// A call takes its share of `requests` first, and then its share of `replies`. Since that order is
/// fixed, and a call that holds both waits for nothing but its client, none can deadlock.
pub struct Memory {
    /// The cap on all stored variables together.
    pub max_stored_len: u64,
    /// For requests. A variable keeps its part of its request's share for as long as it is stored
    /// or being sent, so a reply needs no share for its values.
    pub requests: Budget,
    /// For the rest of each reply: its header, and its LoD offsets.
    pub replies: Budget,
    /// How many calls are waiting in [`nap`](Self::nap), and so in neither budget's queue.
    napping_count: AtomicUsize,
}

impl Memory {
    /// Takes the values of `--max-stored` and `--max-memory`, where they are given.
    pub fn new(max_stored_len: Option<u64>, max_total_len: Option<u64>) -> Result<Self, Usage> {
        let max_stored_len = max_stored_len.unwrap_or(default_stored_len(max_total_len));
        let calls_len = match max_total_len {
            None => default_calls_len(max_stored_len),
            Some(total_len) if total_len > max_stored_len => total_len - max_stored_len,
            Some(_) => return Err(Usage::new("--max-memory must be above --max-stored")),
        };

        let replies_len = calls_len / 8;
        let requests_len = calls_len - replies_len;
        // A cap near the largest number means none, and the sum below must not overflow.
        let kept_len = max_stored_len.min(u64::MAX / 8);

        Ok(Self {
            max_stored_len,
            requests: Budget::new(kept_len + requests_len, kept_len),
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

    /// Waits a moment for memory. This is for a call that needs more of a budget of which it holds
    /// a share. If it queued for that, it could deadlock.
    pub fn nap(&self) {
        self.napping_count.fetch_add(1, Ordering::Relaxed);
        thread::sleep(NAP_TIME);
        self.napping_count.fetch_sub(1, Ordering::Relaxed);
    }
}

fn default_stored_len(max_total_len: Option<u64>) -> u64 {
    match max_total_len {
        Some(total_len) => DEFAULT_MAX_STORED_LEN.min(total_len / 3),
        None => DEFAULT_MAX_STORED_LEN,
    }
}

/// The memory for requests and replies together: twice the store, or more if that is small.
fn default_calls_len(max_stored_len: u64) -> u64 {
    // One call can have three quarters of this memory, and that must hold any message that can be
    // stored. It takes more than twice the store only below 32 MiB.
    let largest_call_len = max_stored_len.saturating_add(MAX_SCRATCH_LEN);
    let least_len = (largest_call_len / 3).saturating_mul(4);
    max_stored_len.saturating_mul(2).max(least_len)
}
