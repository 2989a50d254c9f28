//! Encodes messages into a blocking [`Write`].

use std::io::Write;

use varwire_core::{Buffer, Encoder, Message, Outline, Readable, Result};

use crate::blocking::{Blocking, poll_once};
use crate::outbox::{Drain, Outbox};
use crate::turn::Turn;

/// Encodes messages into a [`Write`].
///
/// The sink needs no `BufWriter`. The writer gathers small things itself, and hands large values to
/// a vectored write without copying them.
///
/// [`write_message`](Self::write_message) takes a whole message. For one that does not fit in
/// memory, call [`start`](Self::start), then [`write_values`](Self::write_values) as often as
/// needed, then [`finish`](Self::finish).
///
/// If the encoder refuses a message, nothing of it is written. After an I/O error the writer keeps
/// the unwritten bytes, and [`flush`](Self::flush) goes on from there.
#[derive(Debug)]
pub struct Writer<W, E> {
    outbox: Outbox<Blocking<W>, E>,
}

impl<W: Write, E: Encoder> Writer<W, E> {
    /// Writes to `sink` in the format of `encoder`.
    pub fn new(sink: W, encoder: E) -> Self {
        Self {
            outbox: Outbox::new(Blocking(sink), encoder, Turn::ENDLESS),
        }
    }

    /// Writes and flushes a whole message.
    ///
    /// # Errors
    /// Fails as [`start`](Self::start) and [`flush`](Self::flush) do.
    pub fn write_message(&mut self, message: &Message) -> Result<()> {
        self.outbox.queue.push(message)?;
        self.flush()
    }

    /// Writes and flushes a message whose values are strided or borrowed, a tile at a time.
    ///
    /// # Errors
    /// Fails as [`write_message`](Self::write_message) does. After an error of the sink, the message
    /// cannot be completed.
    pub fn write_from(&mut self, message: &Message<impl Readable>) -> Result<()> {
        self.start(Outline::new(message.envelope(), &message.descriptions())?)?;
        for (_, variable) in message.variables() {
            for tile in variable.storage().tiles() {
                self.write_values(&tile?)?;
            }
        }
        self.finish()
    }

    /// Begins a message whose values will come piece by piece. See [`Encoder::start`].
    ///
    /// # Errors
    /// Fails if the format or the encoder's limits cannot hold the message, or if an earlier
    /// message is unfinished.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.outbox.queue.start(outline)
    }

    /// Writes the next values of the message that was started. See [`Encoder::write`]. Some bytes
    /// may stay in the writer until the next call.
    ///
    /// # Errors
    /// Fails if no message has been started, if the values go past the end of the current
    /// variable, or if the sink fails.
    pub fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.outbox.queue.push_values(values)?;
        poll_once(|task| self.outbox.poll_drain(task, Drain::WholeBatches))
    }

    /// Ends and flushes the message that was started.
    ///
    /// # Errors
    /// Fails if no message has been started, if values are missing, or if the sink fails.
    pub fn finish(&mut self) -> Result<()> {
        self.outbox.queue.finish()?;
        self.flush()
    }

    /// Writes whatever is still queued, and flushes the sink.
    ///
    /// # Errors
    /// Fails if the sink fails, or if the queued values cannot be encoded.
    pub fn flush(&mut self) -> Result<()> {
        poll_once(|task| self.outbox.poll_drain(task, Drain::Everything))?;
        poll_once(|task| self.outbox.link.flush(task))?;
        Ok(())
    }

    /// How many bytes the sink has taken. Those that are still queued do not count.
    pub fn written_len(&self) -> u64 {
        self.outbox.link.moved_len()
    }

    /// The sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.outbox.link.io.0
    }

    /// Gives the sink back. Bytes that are still queued, as they can be after an error or inside a
    /// message, are dropped.
    pub fn into_inner(self) -> W {
        self.outbox.link.io.0
    }
}
