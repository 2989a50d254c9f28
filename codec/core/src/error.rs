//! The one error type: what is wrong, at which byte, in which variable.

use std::{fmt, io};

use crate::{CallError, DType};

/// A result whose error is varwire's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`ErrorKind`], and where it happened.
#[derive(Debug)]
pub struct Error(Box<Details>);

/// These are boxed, so that a `Result` is hardly larger than its value.
#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    offset: Option<u64>,
    variable: Option<Box<str>>,
    call_id: Option<u64>,
    is_recoverable: bool,
    /// What the message starts with, such as the name of a file.
    context: Option<Box<str>>,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum ErrorKind {
    /// The input ends inside a message.
    #[error("input ends at least {missing} bytes early")]
    Truncated { missing: u64 },
    /// Bytes follow the last thing that the message describes.
    #[error("{len} bytes are left over")]
    TrailingBytes { len: u64 },
    /// A bound in [`Limits`](crate::Limits) is exceeded.
    #[error("{value} is over the limit of {max}; raise Limits::{limit} to accept it")]
    OverLimit {
        limit: &'static str,
        value: u64,
        max: u64,
    },
    /// The allocator refused.
    #[error("cannot allocate {len} bytes")]
    OutOfMemory { len: u64 },
    /// The bytes break a rule of their format that has no kind of its own.
    #[error("{0}")]
    Malformed(String),
    /// The bytes are not those that were written.
    #[error("the checksum of {what} does not match")]
    Checksum { what: &'static str },
    /// A field that the format requires is absent.
    #[error("the required field {0} is missing")]
    MissingField(&'static str),
    /// A dtype, variable type or other code that this release does not know.
    #[error("unknown {what} {code}")]
    UnknownCode { what: &'static str, code: i64 },
    /// The request calls a method that does not carry variables.
    ///
    /// A decoder goes on after it, with the next message.
    #[error("unknown method {method:?} of service {service:?}")]
    UnknownMethod { service: String, method: String },
    /// The input or the operation is valid, but varwire does not support it.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The format being written, or its usual reader, cannot hold something in the message.
    #[error("{0}")]
    Unrepresentable(String),
    /// The number of value bytes is not what dtype and shape call for.
    #[error("{found} bytes of values, but dtype and shape call for {expected}")]
    LengthMismatch { expected: u64, found: u64 },
    /// A dim, height or other size is below zero.
    #[error("negative {what} {value}")]
    Negative { what: &'static str, value: i64 },
    /// The product of the dims and the element size is above `i64::MAX`.
    #[error("the product of the dims overflows")]
    ShapeOverflow,
    /// Two shapes that must agree do not.
    #[error("shape {found:?} where {expected:?} is needed")]
    ShapeMismatch { expected: Vec<u64>, found: Vec<u64> },
    /// Two dtypes that must agree do not.
    #[error("dtype {found} where {expected} is needed")]
    DTypeMismatch { expected: DType, found: DType },
    /// Two counts that must agree do not, such as row ids and rows.
    #[error("{found} {what}, but {by} calls for {expected}")]
    CountMismatch {
        what: &'static str,
        by: &'static str,
        expected: u64,
        found: u64,
    },
    /// The offsets are not a valid [`Lod`](crate::Lod) for the tensor.
    #[error("invalid LoD: level {level} {reason}")]
    InvalidLod { level: usize, reason: String },
    /// A mesh, its placements, or a shard that contradicts them.
    #[error("invalid distribution: {0}")]
    InvalidDist(String),
    /// The shards of these ranks are needed, and were not given.
    #[error("missing the pieces of ranks {}", abridged(.0))]
    MissingRanks(Vec<u64>),
    /// A shard or region that is not due, or was given before.
    #[error("rank {0} was not expected, or is given twice")]
    UnexpectedRank(u64),
    /// Two shards disagree about their global tensor.
    #[error("ranks {} and {} hold pieces of different tensors: they differ in {what}", .ranks[0], .ranks[1])]
    DifferentTensors { ranks: [u64; 2], what: &'static str },
    /// Two shards that must be equal are not.
    #[error("ranks {} and {} are replicas, but their values differ", .ranks[0], .ranks[1])]
    ReplicasDiffer { ranks: [u64; 2] },
    /// A byte of a bool tensor is neither 0 nor 1.
    #[error("element {index} is {byte}, which is not a bool")]
    InvalidBool { index: usize, byte: u8 },
    /// A row id does not index the table.
    #[error("row id {id} is outside a table of {height} rows")]
    RowOutOfRange { id: i64, height: u64 },
    /// The list of names in a header disagrees with the variable at the same place.
    #[error("send_var_names lists it as {listed:?}")]
    NameMismatch { listed: String },
    /// Two variables of one message have the same name.
    #[error("the name is used twice")]
    RepeatedName,
    /// Two metadata entries have the same key.
    #[error("the metadata key {0:?} is used twice")]
    RepeatedKey(String),
    /// The scope has no variable of that name.
    #[error("no such variable")]
    UnknownName,
    /// The peer answered with an error reply.
    #[error("the peer replied with {0}")]
    CallFailed(CallError),
    /// No device has this ordinal.
    #[error("there is no device {0}")]
    UnknownDevice(u32),
    /// A device's driver is absent, or a call to it failed.
    #[error("{0}")]
    Device(String),
    /// Every pinned slot stayed in use for the whole timeout. Nothing is lost: drop some pieces, and
    /// call again.
    #[error(
        "all {slot_count} pinned slots are still in use after {timeout:?}; drop pieces once they are sent"
    )]
    PoolExhausted {
        slot_count: usize,
        timeout: std::time::Duration,
    },
    /// A call that the object's state does not allow, such as decoding after an error.
    #[error("{0}")]
    Misuse(&'static str),
    /// A reader or writer failed.
    #[error("{0}")]
    Io(io::Error),
    /// A call needs more memory than a server's budget could ever give it.
    #[error("the call needs {len} bytes of memory, and the budget gives one at most {max}")]
    OverBudget { len: u64, max: u64 },
    /// A shape or a cut ends in the middle of a byte, which sub-byte elements share.
    #[error(
        "the cut or shape would split a byte of {dtype} values, which fill whole bytes only {} at a time",
        .dtype.group_count()
    )]
    SplitsByte { dtype: DType },
    /// Ranges of indices do not fit the dims of the tensor that they are to slice.
    #[error("{0}")]
    InvalidRange(String),
    /// A tensor has neither the values that a patch was made from nor those that it gives.
    #[error("the patch is for values with the CRC-32 {expected:08x}, but these have {found:08x}")]
    WrongBase { expected: u32, found: u32 },
    /// Two names are tied to one memory, but a message has different values for them.
    #[error("it is tied to {other:?}, but their new values differ")]
    TiesDiffer { other: String },
}

/// A list of ranks that is short enough for a message.
fn abridged(ranks: &[u64]) -> String {
    const MAX_SHOWN_COUNT: usize = 16;
    if ranks.len() <= MAX_SHOWN_COUNT {
        return format!("{ranks:?}");
    }
    let (shown, rest) = ranks.split_at(MAX_SHOWN_COUNT);
    format!("{shown:?} and {} more", rest.len())
}

impl Error {
    /// What is wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The byte at fault, counted from the start of the decoder's input.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The name of the variable at fault.
    pub fn variable(&self) -> Option<&str> {
        self.0.variable.as_deref()
    }

    /// The call id of the message at fault, so that a server can address an error reply.
    pub fn call_id(&self) -> Option<u64> {
        self.0.call_id
    }

    /// Whether only one call has failed, and the decoder goes on with the next message. A server can
    /// then send an error reply and keep the connection.
    pub fn is_recoverable(&self) -> bool {
        self.0.is_recoverable
    }

    /// Marks the error as [recoverable](Self::is_recoverable).
    pub(crate) fn recovered(mut self) -> Self {
        self.0.is_recoverable = true;
        self
    }

    /// Sets the offset, unless a more exact one is there already.
    #[cold]
    pub fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// Sets the variable, unless one is there already.
    #[cold]
    pub fn in_variable(mut self, name: &str) -> Self {
        self.0.variable.get_or_insert_with(|| name.into());
        self
    }

    /// Puts `context`, such as the name of a file, before the error's message.
    #[cold]
    pub fn in_context(mut self, context: impl fmt::Display) -> Self {
        let inner = self.0.context.take().unwrap_or_default();
        self.0.context = Some(format!("{context}: {inner}").into());
        self
    }

    /// Sets the call id, unless one is there already.
    #[cold]
    pub fn in_call(mut self, call_id: Option<u64>) -> Self {
        self.0.call_id = self.0.call_id.or(call_id);
        self
    }
}

/// Errors for those who write a format.
impl Error {
    /// An [`ErrorKind::Malformed`]: the input breaks a rule of its format.
    #[cold]
    pub fn malformed(reason: impl ToString) -> Self {
        ErrorKind::Malformed(reason.to_string()).into()
    }

    /// An [`ErrorKind::Unrepresentable`]: the format cannot hold something in the message.
    #[cold]
    pub fn unrepresentable(reason: impl ToString) -> Self {
        ErrorKind::Unrepresentable(reason.to_string()).into()
    }

    /// An [`ErrorKind::Unsupported`], which reads "`what` is not supported".
    #[cold]
    pub fn unsupported(what: impl ToString) -> Self {
        ErrorKind::Unsupported(what.to_string()).into()
    }

    /// An [`ErrorKind::InvalidDist`].
    #[cold]
    pub(crate) fn invalid_dist(reason: impl ToString) -> Self {
        ErrorKind::InvalidDist(reason.to_string()).into()
    }

    /// An [`ErrorKind::OverLimit`].
    #[doc(hidden)]
    #[cold]
    pub fn over_limit(limit: &'static str, value: u64, max: u64) -> Self {
        ErrorKind::OverLimit { limit, value, max }.into()
    }

    /// The error of a decoder that is used after an error.
    #[doc(hidden)]
    #[cold]
    pub fn already_failed() -> Self {
        ErrorKind::Misuse("the decoder has already failed").into()
    }

    /// The error of [`Decoder::accept_raw`](crate::Decoder::accept_raw) given too many bytes.
    #[doc(hidden)]
    #[cold]
    pub fn beyond_raw() -> Self {
        ErrorKind::Misuse("accept_raw was given more than raw_len bytes").into()
    }

    /// The error of [`Decoder::finish`](crate::Decoder::finish) while events are waiting.
    #[cold]
    pub fn finished_early() -> Self {
        ErrorKind::Misuse("finish was called before the last event was taken").into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(context) = &self.0.context {
            f.write_str(context)?;
        }
        // Names come from a peer: `{:?}` escapes their control characters.
        match (self.offset(), self.variable()) {
            (Some(offset), Some(name)) => write!(f, "byte {offset}, variable {name:?}: ")?,
            (Some(offset), None) => write!(f, "byte {offset}: ")?,
            (None, Some(name)) => write!(f, "variable {name:?}: ")?,
            (None, None) => {}
        }
        self.kind().fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details {
            kind,
            offset: None,
            variable: None,
            call_id: None,
            is_recoverable: false,
            context: None,
        }))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of ours that has passed through `std::io` comes back as it was.
        error
            .downcast()
            .unwrap_or_else(|error| ErrorKind::Io(error).into())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Io(inner) => inner.kind(),
            ErrorKind::Truncated { .. } => io::ErrorKind::UnexpectedEof,
            ErrorKind::OutOfMemory { .. } => io::ErrorKind::OutOfMemory,
            _ => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}

/// The failure to report when serving a request gave `error`.
impl From<&Error> for CallError {
    fn from(error: &Error) -> Self {
        let code = match error.kind() {
            ErrorKind::UnknownMethod { .. } => Self::UNKNOWN_METHOD,
            ErrorKind::Io(_)
            | ErrorKind::Misuse(_)
            | ErrorKind::OutOfMemory { .. }
            | ErrorKind::Device(_)
            | ErrorKind::UnknownDevice(_)
            | ErrorKind::PoolExhausted { .. } => Self::INTERNAL,
            _ => Self::BAD_REQUEST,
        };
        Self::new(code, error)
    }
}
