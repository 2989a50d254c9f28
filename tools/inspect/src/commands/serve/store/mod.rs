//! Gets a request the memory that it needs, and its turn at the variables.

mod cost;
mod variables;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use varwire::io::Share;
use varwire::memory::check_headroom;
use varwire::{CallError, Encoder, Error, Message, Variable};

use super::memory::Memory;
use variables::{Stored, Variables};

/// An error's text can quote the request, and no budget counts it.
const MAX_ERROR_CHARS: usize = 8 << 10;

#[derive(Default)]
pub struct Store(Mutex<Variables>);

/// A reply, and the shares that cover it until it has been sent.
pub struct Answer {
    /// It is dropped first, so that the values are free once their shares are.
    reply: Message,
    /// A variable that is replaced meanwhile stays counted.
    _variables: Vec<Arc<Stored>>,
    _shares: Vec<Share>,
}

/// Why a request gets an error reply.
struct Refusal(CallError);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(CallError::from(&error))
    }
}

impl Answer {
    pub fn failure(call_id: Option<u64>, error: impl Into<CallError>) -> Self {
        let mut error = error.into();
        error.text = error.text.chars().take(MAX_ERROR_CHARS).collect();
        Self {
            reply: Message::error_reply(call_id, error),
            _variables: Vec::new(),
            _shares: Vec::new(),
        }
    }

    pub fn reply(&self) -> &Message {
        &self.reply
    }
}

impl Store {
    /// The answer to `request`, which `encoder` is sure to accept. An error changes nothing.
    pub fn answer(
        &self,
        request: Message,
        mut share: Share,
        encoder: &mut dyn Encoder,
        memory: &Memory,
        patience: Duration,
    ) -> Answer {
        let call_id = request.envelope().call_id;
        let answer = self.apply(request, &mut share, encoder, memory, patience);
        answer.unwrap_or_else(|Refusal(error)| Answer::failure(call_id, error))
    }

    fn apply(
        &self,
        request: Message,
        share: &mut Share,
        encoder: &mut dyn Encoder,
        memory: &Memory,
        patience: Duration,
    ) -> Result<Answer, Refusal> {
        let request = with_own_ids(request)?;
        let start = Instant::now();
        let mut reply_share = memory.replies.take(0)?;
        // Nothing waits with the lock held, so what the request needs can change between two looks.
        loop {
            let mut variables = self.lock();
            let needs = variables.check(&request, memory.max_stored_len)?;
            // A reply that is too large for its own budget is given what requests leave free.
            let mut extra_len = needs.copy_len;
            if needs.reply_len > memory.replies.max_share_len() {
                extra_len += needs.reply_len;
            } else if needs.reply_len > reply_share.byte_len() {
                drop((variables, reply_share));
                reply_share = memory.replies.take(needs.reply_len)?;
                continue;
            }
            if let Some(mut extra_share) = memory.requests.try_take(extra_len) {
                let copy_share = extra_share.split_off(needs.copy_len);
                let (reply, sent) = variables.apply(request, &needs, share, copy_share, encoder)?;
                return Ok(Answer {
                    reply,
                    _variables: sent,
                    _shares: vec![reply_share, extra_share],
                });
            }
            // Waiting helps only if other calls hold memory.
            let is_alone = memory.requests.used_len() <= variables.stored_len() + share.byte_len();
            let can_never_fit = extra_len > memory.requests.max_share_len()
                || (is_alone && memory.requests.try_take(extra_len).is_none());
            if can_never_fit || start.elapsed() > patience {
                let reason = format!(
                    "the server's budget has no room for the {extra_len} bytes that answering takes"
                );
                return Err(Refusal(CallError::new(CallError::INTERNAL, reason)));
            }
            drop((variables, reply_share.split_off(u64::MAX)));
            memory.nap();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Variables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Row ids are a slice of their header, which could hide any amount of memory from the cap.
fn with_own_ids(request: Message) -> varwire::Result<Message> {
    let (envelope, mut variables) = request.into_parts();
    for (_, variable) in &mut variables {
        let Some(rows) = variable.rows() else {
            continue;
        };
        let mut ids = rows.id_bytes().clone();
        ids.make_mut()?;
        let description = variable
            .description()
            .clone()
            .into_plain()
            .with_rows(rows.height(), ids)?;
        *variable = Variable::new(description, variable.storage().clone())?;
    }
    // Looking a name up in a large message builds its index.
    check_headroom(128 * variables.len() as u64)?;
    Ok(Message::from_distinct(envelope, variables))
}
