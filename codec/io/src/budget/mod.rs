//! One bound on the memory of all of a server's calls.

mod ledger;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use varwire_core::{ErrorKind, Result};

use crate::blocking::block_on;
use ledger::{Ledger, Request};

/// Memory that a server's connections share. A clone is the same budget.
///
/// [`Reader::read_message_within`](crate::Reader::read_message_within) takes a message's memory from
/// it before allocating any, and gives a [`Share`] with the message. Hold that share for as long as
/// the values are held. When the budget is short, calls wait in the order of their arrival, and
/// their peers wait with them because their sockets are not read.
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
/// drop((message, share));
/// assert_eq!(budget.used_len(), 0);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget(Arc<Mutex<Ledger>>);

/// Some bytes of a [`Budget`], which go back to it when this is dropped.
#[derive(Debug)]
#[must_use = "dropping a share gives it back"]
pub struct Share {
    budget: Budget,
    len: u64,
}

/// A share that is still growing, as a message's does while its header arrives.
#[derive(Debug)]
pub(crate) struct Claim {
    share: Share,
    /// Its place in the queue, from its first request until its last is granted.
    ticket: Option<u64>,
}

impl Budget {
    /// A budget of `len` bytes. Shares that are kept for good, as those of a server's stored
    /// variables are, must never add up to more than `kept_len` of them.
    pub fn new(len: u64, kept_len: u64) -> Self {
        Self(Arc::new(Mutex::new(Ledger::new(len, kept_len))))
    }

    /// The most that one call can be given: seven eighths of what is not kept. The last eighth holds
    /// the headers of the calls that wait, so that one of them can always go on.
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

    /// Waits for its turn, and takes `len` bytes.
    ///
    /// # Errors
    /// Fails at once if `len` is above [`max_share_len`](Self::max_share_len).
    pub fn take(&self, len: u64) -> Result<Share> {
        let mut claim = Claim::new(self);
        block_on(|task| claim.poll_grow(task, len, true))?;
        Ok(claim.into_share())
    }

    /// [`take`](Self::take) for any async runtime. Dropping the future gives up its turn.
    pub async fn take_async(&self, len: u64) -> Result<Share> {
        let mut claim = Claim::new(self);
        poll_fn(|task| claim.poll_grow(task, len, true)).await?;
        Ok(claim.into_share())
    }

    /// Takes `len` bytes if they are free now, ahead of the calls that wait. It never waits, so a
    /// call that holds a share can use it to get more.
    pub fn try_take(&self, len: u64) -> Option<Share> {
        let is_taken = self.ledger().try_take(len);
        is_taken.then(|| Share {
            budget: self.clone(),
            len,
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        // No method of the ledger can panic halfway through a change.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the ledger, then wakes the calls that this may let through.
    fn change(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger();
        change(&mut ledger);
        let wakers = ledger.next_in_line();
        drop(ledger);
        for waker in wakers {
            waker.wake();
        }
    }
}

impl Share {
    /// Its size.
    pub fn byte_len(&self) -> u64 {
        self.len
    }

    /// Moves `len` bytes, or all if there are fewer, into a share of their own. A server does so for
    /// each variable that it keeps of a message.
    pub fn split_off(&mut self, len: u64) -> Self {
        let len = len.min(self.len);
        self.len -= len;
        Self {
            budget: self.budget.clone(),
            len,
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.len > 0 {
            self.budget.change(|ledger| ledger.give_back(self.len));
        }
    }
}

impl Claim {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self {
            share: Share {
                budget: budget.clone(),
                len: 0,
            },
            ticket: None,
        }
    }

    pub(crate) fn byte_len(&self) -> u64 {
        self.share.len
    }

    /// Grows to `len` bytes when its turn has come. `is_final` says that it will grow no further.
    pub(crate) fn poll_grow(
        &mut self,
        task: &Context<'_>,
        len: u64,
        is_final: bool,
    ) -> Poll<Result<()>> {
        let budget = &self.share.budget;
        let mut ledger = budget.ledger();
        let max = ledger.max_share_len();
        if len > max {
            return Poll::Ready(Err(ErrorKind::OverBudget { len, max }.into()));
        }
        let ticket = *self.ticket.get_or_insert_with(|| ledger.new_ticket());
        let request = Request {
            ticket,
            held_len: self.share.len,
            len,
            is_final,
        };
        if !ledger.try_grow(request, task.waker()) {
            return Poll::Pending;
        }
        drop(ledger);
        self.share.len = len;
        if is_final {
            self.ticket = None;
        }
        // Another call may now be the first in the queue.
        budget.change(|_| ());
        Poll::Ready(Ok(()))
    }

    pub(crate) fn into_share(mut self) -> Share {
        self.leave_queue();
        self.share.split_off(u64::MAX)
    }

    fn leave_queue(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.share
                .budget
                .change(|ledger| ledger.close(ticket, self.share.len));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.leave_queue();
    }
}
