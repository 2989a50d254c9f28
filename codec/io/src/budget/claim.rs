//! A share of a budget that is still growing, as a message's does while its header arrives.

use std::task::{Context, Poll};

use varwire_core::{ErrorKind, Result};

use super::ledger::{Growth, Request, Ticket};
use super::{Budget, Share};

/// The memory that one call holds so far, and its place in the queue for more. Dropping the claim
/// gives up both.
#[derive(Debug)]
pub(crate) struct Claim {
    share: Share,
    /// The call has a ticket from its first request until its final one is granted.
    ticket: Option<Ticket>,
}

impl Claim {
    /// A claim that holds nothing yet.
    pub(crate) fn new(budget: &Budget) -> Self {
        Self {
            share: Share::new(budget, 0),
            ticket: None,
        }
    }

    pub(crate) fn byte_len(&self) -> u64 {
        self.share.len
    }

    /// Grows to `len` bytes in all, and is pending until the ledger allows that. It fails at once
    /// if no call may be that large.
    pub(crate) fn poll_grow(
        &mut self,
        task: &Context<'_>,
        len: u64,
        growth: Growth,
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
            wanted_len: len,
            growth,
        };
        if !ledger.try_grow(request, task.waker()) {
            return Poll::Pending;
        }

        self.share.len = len;
        if growth == Growth::Final {
            self.ticket = None;
        }
        // This call has left the queue, so another may now be the first.
        Budget::unlock_and_wake(ledger);
        Poll::Ready(Ok(()))
    }

    /// Stops growing, and keeps what has been granted.
    pub(crate) fn into_share(mut self) -> Share {
        self.stop_growing();
        // A field cannot be moved out of a type with `Drop`, so its bytes are moved instead.
        self.share.split_off(self.share.len)
    }

    fn stop_growing(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            let mut ledger = self.share.budget.ledger();
            ledger.stop_growing(ticket, self.share.len);
            Budget::unlock_and_wake(ledger);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.stop_growing();
    }
}
