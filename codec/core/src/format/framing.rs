//! The part of a format that is not values.

use super::Cursor;
use crate::throttle::Throttle;
use crate::{Description, Error, Event, Name, Result, Variable};

/// Reads everything in a format but its values. A [`RawDecoder`](super::RawDecoder) makes a whole
/// [`Decoder`](crate::Decoder) of it, if the values lie raw between the format's own bytes.
pub trait Framing {
    /// The next `MessageStart`, `VariableStart` or `MessageEnd`, or `None` when all of `input` is
    /// consumed and more is needed. After a `VariableStart`, the decoder passes on that variable's
    /// values by itself, so the next call sees the bytes that follow them.
    ///
    /// # Errors
    /// Fails if the input is invalid or over a limit.
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>>;

    /// Says that the input has ended, as [`Decoder::finish`](crate::Decoder::finish) does.
    ///
    /// # Errors
    /// Fails if the input ends inside a message.
    fn finish(&mut self) -> Result<Option<Event>>;

    /// The current message's variables that have not started yet, if the format announces them.
    fn upcoming(&self) -> Option<&[(Name, Description)]>;

    /// Whether no byte of a message has been consumed since the last one ended.
    fn is_idle(&self) -> bool;

    /// The call id of the current message, for errors.
    fn call_id(&self) -> Option<u64> {
        None
    }

    /// Sees the next bytes of values, also those that are skipped. A checksum is updated here.
    fn see_values(&mut self, _values: &[u8]) {}

    /// Checks what can be checked once a variable's values have all been seen.
    ///
    /// # Errors
    /// Fails if the values are damaged.
    fn end_values(&mut self) -> Result<()> {
        Ok(())
    }

    /// After `error` at `position`, prepares to pass over the rest of the message. Returns false if
    /// decoding cannot go on.
    fn recover(&mut self, _error: &Error, _position: u64) -> bool {
        false
    }

    /// As `Decoder::take_whole`.
    #[doc(hidden)]
    fn take_whole(&mut self, _input: &mut Cursor, _out: &mut Vec<(Name, Variable)>) {}

    /// As `Decoder::throttle`.
    #[doc(hidden)]
    fn throttle(&mut self) -> Option<&mut Throttle> {
        None
    }
}
