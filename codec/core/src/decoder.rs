//! The interface of every format's decoder.

use bytes::Bytes;

use crate::event::until_error;
use crate::throttle::Throttle;
use crate::{
    Collector, Description, Error, ErrorKind, Event, Message, Name, Result, Stored, Variable,
};

/// Turns bytes, cut anywhere, into [`Event`]s. It does no I/O, and unread input stays with the
/// caller.
///
/// After each `VariableStart`, choose where the values go:
///
/// | To | Call |
/// |---|---|
/// | take them as slices, of the input when they are raw | [`next_event`](Self::next_event) |
/// | have them written into your memory | [`fill`](Self::fill) |
/// | read them from the source straight into your memory | [`raw_len`](Self::raw_len), [`accept_raw`](Self::accept_raw) |
/// | ignore them | [`skip_values`](Self::skip_values) |
///
/// After an error every call fails, and lent memory holds unspecified bytes. The exception is an
/// error that [is recoverable](Error::is_recoverable): it ends its message, and the next event is
/// the `MessageStart` of the next. For whole variables and messages, use a [`Collector`].
pub trait Decoder {
    /// The next event, or `None` when all of `input` is consumed and more is needed.
    ///
    /// # Errors
    /// Fails if the input is invalid, damaged or over a limit.
    fn next_event(&mut self, input: &mut Bytes) -> Result<Option<Event>>;

    /// Writes the current variable's next values to the start of `window`, and returns how many
    /// bytes that is. It stops when the window is full, the values end or the input runs dry.
    ///
    /// # Errors
    /// As [`next_event`](Self::next_event).
    fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize>;

    /// Drops the rest of the current variable's values unchecked: its next event is `VariableEnd`.
    fn skip_values(&mut self);

    /// How many bytes of the current variable's values are still to be delivered.
    fn missing_len(&self) -> u64;

    /// How many of the next input bytes are the current variable's values as they stand.
    fn raw_len(&self) -> u64;

    /// Consumes the next input bytes, at most [`raw_len`](Self::raw_len) of them, which the caller
    /// has already put where it wants them.
    ///
    /// # Errors
    /// Fails if `values` is longer than that.
    fn accept_raw(&mut self, values: &[u8]) -> Result<()>;

    /// Says that the input has ended. Call it once `next_event` has returned `None`.
    ///
    /// In a format whose message ends only where the input does, it returns that `MessageEnd`.
    ///
    /// # Errors
    /// Fails if the input ends inside a message.
    fn finish(&mut self) -> Result<Option<Event>>;

    /// The current message's variables that have not started yet, if the format announces them.
    /// Right after `MessageStart`, this is what [`Encoder::start`](crate::Encoder::start) needs.
    fn upcoming(&self) -> Option<&[(Name, Description)]>;

    /// The number of input bytes consumed.
    fn position(&self) -> u64;

    /// Whether the decoder is between messages, with no byte of the next one consumed.
    fn is_idle(&self) -> bool;

    /// Right after `VariableEnd`, how that variable's values were stored, if the format can
    /// compress.
    fn stored(&self) -> Option<Stored> {
        None
    }

    /// A shortcut for [`Collector`], between variables: appends those that lie whole and valid at
    /// the start of `input`, as their events would have. It leaves any fault for `next_event`.
    #[doc(hidden)]
    fn take_whole(&mut self, _input: &mut Bytes, _variables: &mut Vec<(Name, Variable)>) {}

    /// A shortcut for [`Collector`], between messages: the next one, if it is raw and lies whole at the
    /// start of `input`. Otherwise its events follow as usual.
    ///
    /// # Errors
    /// As [`next_event`](Self::next_event).
    #[doc(hidden)]
    #[inline(always)]
    fn take_message(&mut self, _input: &mut Bytes) -> Result<Option<Message>> {
        Ok(None)
    }

    /// The [`Throttle`] with which a reader can pause this decoder, if it has one.
    #[doc(hidden)]
    #[inline]
    fn throttle(&mut self) -> Option<&mut Throttle> {
        None
    }

    /// Says that the caller cannot take the current message, for instance for lack of memory.
    /// Returns `error` with the position and the call's id, and marked as recoverable if the
    /// decoder will pass over the rest of the message.
    #[doc(hidden)]
    fn refuse(&mut self, error: Error) -> Error {
        error.at(self.position())
    }

    /// The decoder behind any wrappers, if it can leave checks to its caller. Staging asks this to
    /// find a frame's decoder.
    #[doc(hidden)]
    fn as_any(&mut self) -> Option<&mut dyn std::any::Any> {
        None
    }

    /// Yields events until `input` runs dry. Nothing follows an error.
    fn push(&mut self, input: &mut Bytes) -> impl Iterator<Item = Result<Event>>
    where
        Self: Sized,
    {
        until_error(move || self.next_event(input))
    }

    /// Decodes input that is exactly one message. Raw values are slices of it.
    ///
    /// # Errors
    /// Fails if the message is invalid, ends early or is followed by more bytes.
    #[inline]
    fn decode(mut self, input: Bytes) -> Result<Message>
    where
        Self: Sized,
    {
        self.decode_next(input)
    }

    /// Like [`decode`](Self::decode), but keeps the decoder for later messages, each in an input of
    /// its own. Offsets in errors go on counting from the first input.
    ///
    /// # Errors
    /// As `decode`. The decoder is then of no more use, unless the error
    /// [is recoverable](Error::is_recoverable).
    #[inline]
    fn decode_next(&mut self, mut input: Bytes) -> Result<Message>
    where
        Self: Sized,
    {
        let message = match self.take_message(&mut input)? {
            Some(message) => message,
            None => Collector::new(&mut *self).whole_message(&mut input)?,
        };
        if !input.is_empty() {
            let len = input.len() as u64;
            return Err(Error::from(ErrorKind::TrailingBytes { len }).at(self.position()));
        }
        Ok(message)
    }
}

impl<D: Decoder + ?Sized> Decoder for &mut D {
    crate::forward_decoder!(self => **self);
}

impl<D: Decoder + ?Sized> Decoder for Box<D> {
    crate::forward_decoder!(self => **self);
}
