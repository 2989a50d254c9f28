//! Turns errors into the statuses that end gRPC calls.

use tonic::{Code, Status};
use varwire_core::{Error, ErrorKind};

/// An error of any type, as a handler or a transport can fail with.
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A status's text is cut to this many characters. It travels in a header, which peers cap at a few
/// KiB, and it can quote names of any length that came from the peer.
const MAX_CHAR_COUNT: usize = 500;

/// The status that fits an error. An error that came from gRPC in the first place gives its own
/// status back.
///
/// | Cause | Code |
/// |---|---|
/// | a wrong checksum, or a stream that ends inside a frame | `DataLoss` |
/// | a limit, or too little memory | `ResourceExhausted` |
/// | a version, dtype or codec of a later release | `Unimplemented` |
/// | no variable of that name | `NotFound` |
/// | a failed connection | `Unavailable` |
/// | a fault of this process or its devices | `Internal` |
/// | anything else wrong with a message | `InvalidArgument` |
pub fn status(error: &Error) -> Status {
    if let Some(original) = original_status(error) {
        return original.clone();
    }
    let text: String = error.to_string().chars().take(MAX_CHAR_COUNT).collect();
    Status::new(code_of(error.kind()), text)
}

/// The status for whatever a handler has failed with.
pub(crate) fn status_of_any(error: BoxError) -> Status {
    match error.downcast::<Error>() {
        Ok(varwire_error) => status(&varwire_error),
        Err(other_error) => Status::from_error(other_error),
    }
}

/// Senders and receivers wrap a status that ends their call in an I/O error. This unwraps it.
fn original_status(error: &Error) -> Option<&Status> {
    let ErrorKind::Io(io_error) = error.kind() else {
        return None;
    };
    io_error.get_ref()?.downcast_ref()
}

fn code_of(kind: &ErrorKind) -> Code {
    use ErrorKind::*;
    match kind {
        Checksum { .. } | Truncated { .. } => Code::DataLoss,
        OverLimit { .. } | OverBudget { .. } => Code::ResourceExhausted,
        OutOfMemory { .. } | PoolExhausted { .. } => Code::ResourceExhausted,
        UnknownCode { .. } | UnknownMethod { .. } | Unsupported(_) => Code::Unimplemented,
        UnknownName => Code::NotFound,
        Io(_) => Code::Unavailable,
        Misuse(_) | Device(_) | UnknownDevice(_) => Code::Internal,
        _ => Code::InvalidArgument,
    }
}
