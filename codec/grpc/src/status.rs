//! Errors as gRPC statuses.

use tonic::{Code, Status};
use varwire_core::{Error, ErrorKind};

use crate::BoxError;

/// The status that fits an error. One that came from gRPC in the first place is given back as it was.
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
    use ErrorKind::*;
    let code = match error.kind() {
        Io(inner) => match inner
            .get_ref()
            .and_then(|source| source.downcast_ref::<Status>())
        {
            Some(original) => return original.clone(),
            None => Code::Unavailable,
        },
        Checksum { .. } | Truncated { .. } => Code::DataLoss,
        OverLimit { .. } | OverBudget { .. } | OutOfMemory { .. } | PoolExhausted { .. } => {
            Code::ResourceExhausted
        }
        UnknownCode { .. } | UnknownMethod { .. } | Unsupported(_) => Code::Unimplemented,
        UnknownName => Code::NotFound,
        Misuse(_) | Device(_) | UnknownDevice(_) => Code::Internal,
        _ => Code::InvalidArgument,
    };
    // A status travels in a header, which peers cap at a few KiB, and names come from the peer.
    Status::new(
        code,
        error.to_string().chars().take(500).collect::<String>(),
    )
}

/// The status for whatever a handler failed with.
pub(crate) fn status_of_any(error: BoxError) -> Status {
    error
        .downcast()
        .map_or_else(Status::from_error, |error| status(&error))
}
