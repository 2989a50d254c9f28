//! What a message says besides its variables.

use std::collections::BTreeMap;

use crate::{CallError, Error, ErrorKind, Name, Result};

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

    /// Fails if this is an error reply.
    #[doc(hidden)]
    pub fn check_succeeded(&self) -> Result<()> {
        if let Some(failure) = &self.error {
            let error = Error::from(ErrorKind::CallFailed(failure.clone()));
            return Err(error.in_call(self.call_id));
        }
        Ok(())
    }
}
