//! One bound on the memory of all of a server's calls.

mod claim;
mod ledger;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use varwire_core::Result;

use crate::blocking::block_on;
pub(crate) use claim::Claim;
pub(crate) use ledger::Growth;
use ledger::Ledger;

/// An amount of memory that a server's connections share. A clone is the same budget.
///
/// A budget only counts bytes, and allocates none.
/// [`Reader::read_message_within`](crate::Reader::read_message_within) takes a message's size from
/// it before allocating anything, and returns a [`Share`] with the message. Hold that share for as
/// long as you hold the values.
///
/// When the budget is short of memory, calls wait in the order of their arrival. Their sockets are
/// not read meanwhile, so their peers wait too.
///
/// Calls never deadlock, as long as you do not wait on a budget while you hold a share of it. But a
/// peer that stalls keeps its share, so give each message a deadline.
///
/// ```
/// use varwire_core::{Encoder, Message, Variable};
/// use varwire_io::{Budget, Reader};
/// use varwire_paddle::brpc;
///
/// let sent = Message::new("push").with("w", Variable::dense(&[1000], vec![0f32; 1000])?)?;
/// let socket = brpc::Encoder::new().encode(&sent)?.into_bytes()?;
///
/// let budget = Budget::new(1 << 30, 0);
/// let mut reader = Reader::new(&socket[..], brpc::Decoder::new());
/// let (message, share) = reader.read_message_within(&budget)?.unwrap();
/// assert!(budget.used_len() >= 4000);
///
/// drop(message);
/// drop(share);
/// assert_eq!(budget.used_len(), 0);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget(Arc<Mutex<Ledger>>);

/// Some bytes of a [`Budget`], which go back to it when the share is dropped.
#[derive(Debug)]
#[must_use = "dropping a share gives it back"]
pub struct Share {
    budget: Budget,
    len: u64,
}

impl Budget {
    /// A budget of `len` bytes.
    ///
    /// Some shares may be kept for good, as those of a server's stored variables are. They must
    /// never add up to more than `kept_len`, which is a part of `len`.
    pub fn new(len: u64, kept_len: u64) -> Self {
        Self(Arc::new(Mutex::new(Ledger::new(len, kept_len))))
    }

    /// The most that one call can be given: seven eighths of what is not kept. The last eighth
    /// holds the headers of the calls that wait, so that one of them can always go on.
    pub fn max_share_len(&self) -> u64 {
        self.ledger().max_share_len()
    }

    /// The bytes that are given out now.
    pub fn used_len(&self) -> u64 {
        self.ledger().used_len()
    }

    /// Whether some call is waiting for memory. That is the time to drop slow peers.
    pub fn is_short(&self) -> bool {
        self.ledger().has_waiters()
    }

    /// Takes `len` bytes, and waits in the queue for them if need be.
    ///
    /// # Errors
    /// Fails at once if `len` is above [`max_share_len`](Self::max_share_len).
    pub fn take(&self, len: u64) -> Result<Share> {
        let mut claim = Claim::new(self);
        block_on(|task| claim.poll_grow(task, len, Growth::Final))?;
        Ok(claim.into_share())
    }

    /// [`take`](Self::take) for any async runtime. Dropping the future gives up its place in the
    /// queue.
    ///
    /// # Errors
    /// Fails at once if `len` is above [`max_share_len`](Self::max_share_len).
    pub async fn take_async(&self, len: u64) -> Result<Share> {
        let mut claim = Claim::new(self);
        poll_fn(|task| claim.poll_grow(task, len, Growth::Final)).await?;
        Ok(claim.into_share())
    }

    /// Takes `len` bytes if they are free now, ahead of the calls that wait. It never waits, so a
    /// call that already holds a share can use it to get more.
    pub fn try_take(&self, len: u64) -> Option<Share> {
        if !self.ledger().try_take(len) {
            return None;
        }
        Some(Share::new(self, len))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        // No method of the ledger can panic halfway through a change, so it is sound even if the
        // lock is poisoned.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a change to the ledger, and wakes the calls that the change may let through. A waker
    /// can run any code, so the lock is released first.
    fn unlock_and_wake(ledger: MutexGuard<'_, Ledger>) {
        let wakers = ledger.next_in_line();
        drop(ledger);
        for waker in wakers {
            waker.wake();
        }
    }
}

impl Share {
    /// A share of `len` bytes that the ledger already counts as used.
    fn new(budget: &Budget, len: u64) -> Self {
        Self {
            budget: budget.clone(),
            len,
        }
    }

    /// How many bytes of the budget it holds.
    pub fn byte_len(&self) -> u64 {
        self.len
    }

    /// Moves `len` bytes, or all if there are fewer, into a share of their own. A server does so
    /// for each variable that it keeps of a message.
    pub fn split_off(&mut self, len: u64) -> Self {
        let len = len.min(self.len);
        self.len -= len;
        Self::new(&self.budget, len)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.len > 0 {
            let mut ledger = self.budget.ledger();
            ledger.give_back(self.len);
            Budget::unlock_and_wake(ledger);
        }
    }
}
