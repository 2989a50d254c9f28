//! What the store gives for a request: a reply, or the reason for an error reply.

use std::sync::Arc;

use varwire::io::Share;
use varwire::{CallError, Error, Message};

use super::variables::StoredVariable;

/// An error's text can quote the request, and no budget counts it. So it is cut off here.
const MAX_ERROR_CHARS: usize = 8 << 10;

/// A reply, and the shares that cover its memory. Keep it until the reply has been sent.
pub struct Answer {
    /// This field comes first so that it is dropped first: the values must be free by the time
    /// their shares are.
    reply: Message,
    /// The variables in the reply. One that is replaced in the store meanwhile stays counted.
    _variables: Vec<Arc<StoredVariable>>,
    _shares: Vec<Share>,
}

impl Answer {
    pub fn new(reply: Message, variables: Vec<Arc<StoredVariable>>, shares: Vec<Share>) -> Self {
        Self {
            reply,
            _variables: variables,
            _shares: shares,
        }
    }

    /// An error reply to the call with this id.
    pub fn failure(call_id: Option<u64>, error: impl Into<CallError>) -> Self {
        let mut error = error.into();
        error.text = error.text.chars().take(MAX_ERROR_CHARS).collect();
        Self::new(Message::error_reply(call_id, error), Vec::new(), Vec::new())
    }

    pub fn reply(&self) -> &Message {
        &self.reply
    }
}

/// Why a request gets an error reply. It wraps the reply's error so that `?` can make one of any
/// error of the library.
pub struct Refusal(pub CallError);

impl Refusal {
    /// The request is at fault.
    pub fn bad_request(reason: &str) -> Self {
        Self(CallError::new(CallError::BAD_REQUEST, reason))
    }

    /// The server cannot do what the request asks.
    pub fn internal(reason: &str) -> Self {
        Self(CallError::new(CallError::INTERNAL, reason))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(CallError::from(&error))
    }
}
