//! The interface of every format's encoder.

use crate::{Buffer, Description, Envelope, Message, Name, Pieces, Result};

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
    /// Whatever the format or the limits cannot hold is refused here, before the first byte.
    fn start(&mut self, outline: &dyn Outline, out: &mut Pieces) -> Result<()>;

    /// Takes the next values. They may be cut anywhere, but a piece belongs to one variable.
    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()>;

    /// Ends the message. Fails if values are missing.
    fn finish(&mut self, out: &mut Pieces) -> Result<()>;

    /// Appends a whole message to `out`.
    #[inline]
    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.start(message, out)?;
        for (_, variable) in message.variables() {
            self.write(variable.storage(), out)?;
        }
        self.finish(out)
    }

    /// Encodes a whole message.
    #[inline]
    fn encode(&mut self, message: &Message) -> Result<Pieces> {
        let mut out = Pieces::new();
        self.encode_into(message, &mut out)?;
        Ok(out)
    }
}

impl<E: Encoder + ?Sized> Encoder for Box<E> {
    fn start(&mut self, outline: &dyn Outline, out: &mut Pieces) -> Result<()> {
        (**self).start(outline, out)
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        (**self).write(values, out)
    }

    fn finish(&mut self, out: &mut Pieces) -> Result<()> {
        (**self).finish(out)
    }
}

/// A message without its values: what an encoder must know before it writes anything.
///
/// Every [`Message`] is one, whatever its storage. `Message<()>` holds descriptions alone.
pub trait Outline: sealed::Sealed {
    /// The message's envelope.
    fn envelope(&self) -> &Envelope;

    /// The name and description of the variable at `index`, or `None` past the last.
    fn variable(&self, index: usize) -> Option<(&Name, &Description)>;

    /// The number of variables.
    fn variable_count(&self) -> usize;
}

impl dyn Outline + '_ {
    /// The names and descriptions, in order.
    #[inline]
    pub fn variables(&self) -> impl Iterator<Item = (&Name, &Description)> + Clone {
        (0..self.variable_count()).map_while(|index| self.variable(index))
    }
}

impl<S> Outline for Message<S> {
    #[inline]
    fn envelope(&self) -> &Envelope {
        self.envelope()
    }

    #[inline]
    fn variable(&self, index: usize) -> Option<(&Name, &Description)> {
        self.variables().get(index).map(|(name, variable)| (name, variable.description()))
    }

    #[inline]
    fn variable_count(&self) -> usize {
        self.variables().len()
    }
}

mod sealed {
    /// Encoders rely on an outline's names being distinct.
    pub trait Sealed {}
    impl<S> Sealed for crate::Message<S> {}
}
