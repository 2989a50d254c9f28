//! The variables that all connections share, and a request's turn at them.
//!
//! A request goes through three steps, all under one lock:
//!
//! 1. A [`Plan`] checks it, and works out the memory that it needs.
//! 2. That memory is taken from the budgets.
//! 3. The plan is carried out on the [`Variables`].
//!
//! If the memory is not free, the request lets go of the lock and waits. Other requests can change
//! the variables meanwhile, so it then starts again with a new plan.

mod answer;
mod cost;
mod plan;
mod variables;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use varwire::io::{Budget, Share};
use varwire::memory::check_headroom;
use varwire::{Encoder, Message, Variable};

use super::memory::Memory;
pub use answer::Answer;
use answer::Refusal;
use plan::Plan;
use variables::Variables;

/// What each variable takes in the index that a large message builds when a name is looked up.
const NAME_INDEX_ENTRY_LEN: u64 = 128;

pub struct Store {
    variables: Mutex<Variables>,
    /// How long a request may wait for other calls to free the memory that it needs.
    max_wait: Duration,
}

impl Store {
    pub fn new(max_wait: Duration) -> Self {
        Self {
            variables: Mutex::default(),
            max_wait,
        }
    }

    /// Carries out `request`, whose memory `request_share` covers. `encoder` is sure to accept the
    /// reply. If that is an error reply, nothing has changed.
    pub fn answer(
        &self,
        request: Message,
        mut request_share: Share,
        encoder: &mut dyn Encoder,
        memory: &Memory,
    ) -> Answer {
        let call_id = request.envelope().call_id;
        match self.try_answer(request, &mut request_share, encoder, memory) {
            Ok(answer) => answer,
            Err(Refusal(error)) => Answer::failure(call_id, error),
        }
    }

    fn try_answer(
        &self,
        request: Message,
        request_share: &mut Share,
        encoder: &mut dyn Encoder,
        memory: &Memory,
    ) -> Result<Answer, Refusal> {
        let request = with_own_row_ids(request)?;
        let start = Instant::now();
        let mut reply_share = memory.replies.take(0)?;

        loop {
            let mut variables = self.lock();
            let plan = Plan::new(&request, &variables, memory.max_stored_len)?;
            let reply_len = plan.reply_len;
            let copy_len = plan.copy_len;

            // This is what the call needs of the budget for requests, beyond the share that it has.
            let mut extra_len = copy_len;
            if reply_len > memory.replies.max_share_len() {
                // A reply that is too large for its own budget is given what requests leave free.
                extra_len += reply_len;
            } else if reply_len > reply_share.byte_len() {
                // A call must not queue for a budget with the lock or a share of that budget.
                drop(plan);
                drop(variables);
                drop(reply_share);
                reply_share = memory.replies.take(reply_len)?;
                continue;
            }

            if let Some(mut extra_share) = memory.requests.try_take(extra_len) {
                let copy_share = extra_share.split_off(copy_len);
                let change = plan.confirm(encoder)?;
                let reply = variables.apply(request, change, request_share, copy_share)?;
                let shares = vec![reply_share, extra_share];
                return Ok(Answer::new(reply.message, reply.carried, shares));
            }

            let own_len = variables.stored_len() + request_share.byte_len();
            if !can_waiting_help(&memory.requests, extra_len, own_len)
                || start.elapsed() > self.max_wait
            {
                return Err(Refusal::internal(&format!(
                    "the server's budget has no room for the {extra_len} bytes that answering takes"
                )));
            }

            // The calls that this one waits for may need the lock, or room for their own replies.
            drop(plan);
            drop(variables);
            drop(reply_share.split_off(reply_share.byte_len()));
            memory.nap();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Variables> {
        // A panic on one connection should not end the service to all others.
        self.variables
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether `needed_len` bytes of `budget` could become free. Waiting never frees `own_len` of them,
/// which the store and the call itself hold.
fn can_waiting_help(budget: &Budget, needed_len: u64, own_len: u64) -> bool {
    if needed_len > budget.max_share_len() {
        return false;
    }
    let do_others_hold_memory = budget.used_len() > own_len;
    // If none does, the last of them may have finished just after this call was turned down.
    do_others_hold_memory || budget.try_take(needed_len).is_some()
}

/// Copies each variable's row ids out of the request's header. As a slice of it they would keep the
/// whole header alive, and could so hide any amount of memory from the cap.
fn with_own_row_ids(request: Message) -> varwire::Result<Message> {
    let (envelope, mut variables) = request.into_parts();
    for (_, variable) in &mut variables {
        let Some(rows) = variable.rows() else {
            continue;
        };
        // Making a shared buffer writable copies it.
        let mut ids = rows.id_bytes().clone();
        ids.make_mut()?;

        let plain = variable.description().clone().into_plain();
        let description = plain.with_rows(rows.height(), ids)?;
        *variable = Variable::new(description, variable.storage().clone())?;
    }

    check_headroom(NAME_INDEX_ENTRY_LEN * variables.len() as u64)?;
    Ok(Message::from_distinct(envelope, variables))
}
