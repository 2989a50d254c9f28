//! What a decoder reports.

use bytes::Bytes;

use crate::{Description, Envelope, Name, Result};

/// One step of decoding.
///
/// A message is `MessageStart`, then for each variable `VariableStart`, any number of `Data` and
/// `VariableEnd`, then `MessageEnd`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A message begins.
    MessageStart(Envelope),
    /// A variable begins. Its name differs from all others in the message.
    VariableStart(Name, Description),
    /// The next values, cut anywhere. **They count as verified only at `VariableEnd`.**
    Data(Bytes),
    /// The variable is complete, and has passed every check that the format has for it. A checksum
    /// of a whole message, as brpc can send, is checked before the last of these.
    VariableEnd,
    /// The message is complete.
    MessageEnd,
}

/// How a variable's values were stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Their size, with the headers of their chunks if they have any.
    pub len: u64,
    /// The name of each codec that was used; `none` for values that were stored as they are.
    pub codecs: Vec<&'static str>,
}

impl Stored {
    /// Values that were stored in `len` bytes, by these codecs.
    pub fn new(len: u64, codecs: Vec<&'static str>) -> Self {
        Self { len, codecs }
    }
}

/// Yields what `step` gives, up to its first `None` or just past its first error.
pub(crate) fn until_error<T>(
    mut step: impl FnMut() -> Result<Option<T>>,
) -> impl Iterator<Item = Result<T>> {
    let mut has_failed = false;
    std::iter::from_fn(move || {
        if has_failed {
            return None;
        }
        let outcome = step();
        has_failed = outcome.is_err();
        outcome.transpose()
    })
}
