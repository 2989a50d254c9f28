//! Says in an error which file or step it belongs to.

use std::fmt::Display;

use varwire_core::{Error, Result};

pub(crate) trait Context<T> {
    /// Puts `context` before the message of an error. It is not formatted unless there is one.
    fn context(self, context: impl Display) -> Result<T>;

    /// The same for an error in writing the output that is called `label`.
    fn in_writing(self, label: impl Display) -> Result<T>
    where
        Self: Sized,
    {
        self.context(format_args!("cannot write {label}"))
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, context: impl Display) -> Result<T> {
        self.map_err(|error| error.into().in_context(context))
    }
}
