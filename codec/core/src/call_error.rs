//! Why a call failed, as a server tells its client.

use std::fmt;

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

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {:?}", self.code, self.text)
    }
}

impl std::error::Error for CallError {}
