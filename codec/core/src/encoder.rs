//! The interface of every format's encoder.

use crate::{Buffer, Message, Outline, Pieces, Result};

/// Turns messages into bytes, without copying large values.
///
/// [`encode`](Self::encode) takes a whole message. For one that does not fit in memory, call
/// [`start`](Self::start) with its descriptions, [`write`](Self::write) with its values piece by
/// piece, then [`finish`](Self::finish), draining the output whenever you like.
///
/// A call that fails appends nothing.
pub trait Encoder {
    /// Begins a message, and abandons any unfinished one.
    ///
    /// # Errors
    /// Whatever the format or the limits cannot hold is refused here, before the first byte.
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()>;

    /// Takes the next values. They may be cut anywhere, but each call is for one variable.
    ///
    /// # Errors
    /// Fails if no message has been started, if the variable lacks fewer bytes than these, or if
    /// memory runs out.
    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()>;

    /// Ends the message.
    ///
    /// # Errors
    /// Fails if values are missing.
    fn finish(&mut self, out: &mut Pieces) -> Result<()>;

    /// How many bytes of values are best written at a time, if the output is sent after each write:
    /// few enough to stay in the cache on the way through the encoder and the kernel.
    #[doc(hidden)]
    fn step_len(&self) -> usize {
        256 << 10
    }

    /// The encoder behind any wrappers, if it takes values that are checksummed or compressed
    /// already. Staging asks this to find a frame's encoder.
    #[doc(hidden)]
    fn as_any(&mut self) -> Option<&mut dyn std::any::Any> {
        None
    }

    /// Appends a whole message to `out`.
    ///
    /// # Errors
    /// Fails if the format or the limits cannot hold the message, or if memory runs out.
    #[inline]
    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.start(message.outline(), out)?;
        for (_, variable) in message.variables() {
            self.write(variable.storage(), out)?;
        }
        self.finish(out)
    }

    /// Encodes a whole message.
    ///
    /// # Errors
    /// As [`encode_into`](Self::encode_into).
    #[inline]
    fn encode(&mut self, message: &Message) -> Result<Pieces> {
        let mut out = Pieces::new();
        self.encode_into(message, &mut out)?;
        Ok(out)
    }
}

impl<E: Encoder + ?Sized> Encoder for &mut E {
    crate::forward_encoder!(self => **self);
}

impl<E: Encoder + ?Sized> Encoder for Box<E> {
    crate::forward_encoder!(self => **self);
}
