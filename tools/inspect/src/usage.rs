//! The error for bad usage, which has an exit status of its own.

/// Arguments that do not go together, in a way that the parser cannot tell.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

impl Usage {
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}
