//! Decides which call gets memory next.
//!
//! A message tells its size in steps: first its header's, then its values'. So a call can hold some
//! memory while it waits for more, and if all calls did that without a bound, none might ever get
//! the rest. Here the calls that are still growing hold an eighth of the memory between them, but
//! for one, the leader. No call may need more than the other seven eighths. The leader therefore
//! waits only for calls that are complete, and those end by themselves.

use std::collections::BTreeMap;
use std::task::Waker;

/// A call of up to this size goes ahead of the queue if it fits, so that large calls that wait do
/// not hold up health checks and small requests.
const SMALL_LEN: u64 = 64 << 10;

#[derive(Debug)]
pub(super) struct Ledger {
    total_len: u64,
    used_len: u64,
    max_share_len: u64,
    /// What the growing calls other than the leader hold, and the most that they may.
    growing_len: u64,
    max_growing_len: u64,
    leader: Option<u64>,
    /// By ticket, which is by age.
    waiters: BTreeMap<u64, Waiter>,
    ticket_count: u64,
}

#[derive(Debug)]
struct Waiter {
    waker: Waker,
    is_small: bool,
}

/// A call that holds `held_len` bytes, and wants to hold `len`.
pub(super) struct Request {
    pub(super) ticket: u64,
    pub(super) held_len: u64,
    pub(super) len: u64,
    pub(super) is_final: bool,
}

impl Ledger {
    pub(super) fn new(total_len: u64, kept_len: u64) -> Self {
        let passing_len = total_len.saturating_sub(kept_len);
        let max_growing_len = passing_len / 8;
        Self {
            total_len,
            used_len: 0,
            max_share_len: passing_len - max_growing_len,
            growing_len: 0,
            max_growing_len,
            leader: None,
            waiters: BTreeMap::new(),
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
        !self.waiters.is_empty()
    }

    pub(super) fn new_ticket(&mut self) -> u64 {
        self.ticket_count += 1;
        self.ticket_count
    }

    pub(super) fn try_take(&mut self, len: u64) -> bool {
        let fits = len <= self.total_len - self.used_len;
        if fits {
            self.used_len += len;
        }
        fits
    }

    pub(super) fn give_back(&mut self, len: u64) {
        self.used_len -= len;
    }

    /// Grants the request, or else queues it and returns false.
    pub(super) fn try_grow(&mut self, request: Request, waker: &Waker) -> bool {
        let Request {
            ticket,
            held_len,
            len,
            is_final,
        } = request;
        debug_assert!(held_len <= len && len <= self.max_share_len);
        let more_len = len - held_len;
        let is_small = len <= SMALL_LEN;
        let is_first = self
            .waiters
            .keys()
            .next()
            .is_none_or(|&first| ticket <= first);
        let needs_lead = !is_final && self.growing_len + more_len > self.max_growing_len;
        if needs_lead && is_first && self.leader.is_none() {
            self.leader = Some(ticket);
            self.growing_len -= held_len;
        }

        let is_leader = self.leader == Some(ticket);
        let has_turn = is_leader || !needs_lead && (is_first || is_small);
        if !(has_turn && self.try_take(more_len)) {
            self.waiters.insert(
                ticket,
                Waiter {
                    waker: waker.clone(),
                    is_small,
                },
            );
            return false;
        }
        self.waiters.remove(&ticket);
        if is_final {
            self.close(ticket, held_len);
        } else if !is_leader {
            self.growing_len += more_len;
        }
        true
    }

    /// Says that a call which holds `held_len` bytes grows no further.
    pub(super) fn close(&mut self, ticket: u64, held_len: u64) {
        self.waiters.remove(&ticket);
        if self.leader == Some(ticket) {
            self.leader = None;
        } else {
            self.growing_len -= held_len;
        }
    }

    /// The wakers of the calls that could have their turn.
    pub(super) fn next_in_line(&self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for (place, (&ticket, waiter)) in self.waiters.iter().enumerate() {
            if place == 0 || waiter.is_small || self.leader == Some(ticket) {
                wakers.push(waiter.waker.clone());
            }
        }
        wakers
    }
}
