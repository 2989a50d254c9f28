//! Keeps a budget's accounts, and decides which call gets memory next.
//!
//! A message tells its size in steps: first that of its header, then that of its values. Until the
//! last step its call is *growing*: it holds some memory, and will ask for more. If the growing
//! calls could fill the budget between them, each would wait for the others for ever.
//!
//! Three rules prevent that deadlock:
//!
//! 1. The growing calls together hold at most an eighth of the memory.
//! 2. One of them at a time, the *leader*, is exempt from that. The oldest call in the queue becomes
//!    the leader when it would break the first rule.
//! 3. No call may need more than the other seven eighths.
//!
//! So the leader only ever waits for calls that have all their memory, and those end by themselves.

use std::collections::BTreeMap;
use std::task::Waker;

/// A call of up to this size goes ahead of the queue if it fits, so that large calls that wait do
/// not hold up health checks and small requests.
const SMALL_LEN: u64 = 64 << 10;

/// The accounts of one budget.
#[derive(Debug)]
pub(super) struct Ledger {
    total_len: u64,
    /// What all shares and claims hold together.
    used_len: u64,
    /// The most that one call may hold.
    max_share_len: u64,
    /// What the growing calls other than the leader hold together.
    growing_len: u64,
    /// The most that `growing_len` may be.
    max_growing_len: u64,
    leader: Option<Ticket>,
    /// The calls that wait for memory, the oldest first.
    queue: BTreeMap<Ticket, Waiter>,
    /// How many tickets have been given out.
    ticket_count: u64,
}

/// Identifies a call, and gives its place in the queue: an older call has a lower ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

#[derive(Debug)]
struct Waiter {
    waker: Waker,
    /// Whether the call may go ahead of the queue: see [`SMALL_LEN`].
    is_small: bool,
}

/// A call's request for more memory.
pub(super) struct Request {
    pub(super) ticket: Ticket,
    /// What the call holds now.
    pub(super) held_len: u64,
    /// What it wants to hold in all.
    pub(super) wanted_len: u64,
    pub(super) growth: Growth,
}

/// Whether a call will ask for more memory after this request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Growth {
    MoreToCome,
    Final,
}

impl Ledger {
    /// A ledger of `total_len` bytes, of which up to `kept_len` may never be given back. The rules
    /// can count only on the rest.
    pub(super) fn new(total_len: u64, kept_len: u64) -> Self {
        let circulating_len = total_len.saturating_sub(kept_len);
        let max_growing_len = circulating_len / 8;
        Self {
            total_len,
            used_len: 0,
            max_share_len: circulating_len - max_growing_len,
            growing_len: 0,
            max_growing_len,
            leader: None,
            queue: BTreeMap::new(),
            ticket_count: 0,
        }
    }

    pub(super) fn max_share_len(&self) -> u64 {
        self.max_share_len
    }

    pub(super) fn used_len(&self) -> u64 {
        self.used_len
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.ticket_count += 1;
        Ticket(self.ticket_count)
    }

    /// Takes `len` bytes if they are free, whoever is waiting, and returns whether it did.
    pub(super) fn try_take(&mut self, len: u64) -> bool {
        let fits = len <= self.total_len - self.used_len;
        if fits {
            self.used_len += len;
        }
        fits
    }

    pub(super) fn give_back(&mut self, len: u64) {
        debug_assert!(len <= self.used_len);
        self.used_len -= len;
    }

    /// Grants the request and returns true, or else puts the call in the queue and returns false.
    pub(super) fn try_grow(&mut self, request: Request, waker: &Waker) -> bool {
        debug_assert!(request.held_len <= request.wanted_len);
        debug_assert!(request.wanted_len <= self.max_share_len);
        let ticket = request.ticket;
        let more_len = request.wanted_len - request.held_len;
        let is_small = request.wanted_len <= SMALL_LEN;
        let is_first = self.is_first_in_line(ticket);

        // Only the leader may take the growing calls past their eighth.
        let must_lead = request.growth == Growth::MoreToCome
            && self.growing_len + more_len > self.max_growing_len;
        if must_lead && is_first && self.leader.is_none() {
            self.leader = Some(ticket);
            self.growing_len -= request.held_len;
        }

        let is_leader = self.leader == Some(ticket);
        let may_go = is_leader || (!must_lead && (is_first || is_small));
        let is_granted = may_go && self.try_take(more_len);
        if !is_granted {
            let waker = waker.clone();
            self.queue.insert(ticket, Waiter { waker, is_small });
            return false;
        }

        self.queue.remove(&ticket);
        if request.growth == Growth::Final {
            self.stop_growing(ticket, request.held_len);
        } else if !is_leader {
            self.growing_len += more_len;
        }
        debug_assert!(self.growing_len <= self.max_growing_len);
        true
    }

    /// Notes that a call, which has held `held_len` bytes while growing, will ask for no more.
    pub(super) fn stop_growing(&mut self, ticket: Ticket, held_len: u64) {
        self.queue.remove(&ticket);
        if self.leader == Some(ticket) {
            self.leader = None;
        } else {
            self.growing_len -= held_len;
        }
    }

    /// The wakers of the calls that [`try_grow`](Self::try_grow) might now let through.
    pub(super) fn next_in_line(&self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for (place, (&ticket, waiter)) in self.queue.iter().enumerate() {
            if place == 0 || waiter.is_small || self.leader == Some(ticket) {
                wakers.push(waiter.waker.clone());
            }
        }
        wakers
    }

    /// Whether no older call is waiting.
    fn is_first_in_line(&self, ticket: Ticket) -> bool {
        match self.queue.first_key_value() {
            Some((&oldest, _)) => ticket <= oldest,
            None => true,
        }
    }
}
