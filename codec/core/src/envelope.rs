//! What a message says besides its variables.

use std::{collections::BTreeMap, fmt};

use crate::Name;

/// A message's name, what it asks for, and its place in a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// What the message is, such as `push_gradients`.
    pub name: Name,
    /// The variables that the sender wants in reply.
    pub recv: Vec<Name>,
    /// Free text for the application.
    pub metadata: BTreeMap<String, String>,
    /// Pairs a reply with its request.
    pub call_id: Option<u64>,
    /// Whether this answers a request.
    pub is_reply: bool,
    /// Why the call failed, in an error reply. [`Message::error_reply`](crate::Message::error_reply)
    /// makes one that every wire can carry.
    pub error: Option<CallError>,
}

impl Envelope {
    /// The envelope of a request.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// The envelope of a reply to this request.
    pub fn reply(&self) -> Self {
        Self {
            call_id: self.call_id,
            is_reply: true,
            ..Self::new(&self.name)
        }
    }
}

/// The failure that an error reply reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallError {
    /// What kind of failure it is. The constants here are brpc's codes.
    pub code: i32,
    /// The reason, for a person.
    pub text: String,
}

impl CallError {
    /// The server has no such method.
    pub const UNKNOWN_METHOD: i32 = 1002;
    /// The request is at fault.
    pub const BAD_REQUEST: i32 = 1003;
    /// The server is at fault.
    pub const INTERNAL: i32 = 2001;

    /// A failure with this code and reason.
    pub fn new(code: i32, text: impl ToString) -> Self {
        Self {
            code,
            text: text.to_string(),
        }
    }
}

/// The failure to report when serving a request gave `error`.
impl From<&crate::Error> for CallError {
    fn from(error: &crate::Error) -> Self {
        use crate::ErrorKind::*;
        let code = match error.kind() {
            UnknownMethod { .. } => Self::UNKNOWN_METHOD,
            Io(_)
            | Misuse(_)
            | OutOfMemory { .. }
            | Device(_)
            | UnknownDevice(_)
            | PoolExhausted { .. } => Self::INTERNAL,
            _ => Self::BAD_REQUEST,
        };
        Self::new(code, error)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {:?}", self.code, self.text)
    }
}

impl std::error::Error for CallError {}
