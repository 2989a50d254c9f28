//! A `tokio_util` codec.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec;
use varwire_core::{Collector, Decoder, Encoder, Error, Message, Result};

use crate::inbox::BUFFER_LEN;

/// Whole messages of any format, for `Framed`. Input that ends inside a message is an error.
///
/// A codec cannot yield to other tasks: it encodes a whole message in one step, and decodes all that
/// one read brought, however far that expands. For large messages or compressed frames, use
/// [`Reader`](super::Reader) and [`Writer`](super::Writer).
#[derive(Debug)]
pub struct Codec<E, D> {
    encoder: E,
    collector: Collector<D>,
    /// Taken from the read buffer, but not yet decoded.
    input: Bytes,
}

impl<E: Encoder, D: Decoder> Codec<E, D> {
    /// Writes with `encoder`, and reads with `decoder`.
    pub fn new(encoder: E, decoder: D) -> Self {
        Self {
            encoder,
            collector: Collector::new(decoder),
            input: Bytes::new(),
        }
    }
}

impl<E, D: Decoder> codec::Decoder for Codec<E, D> {
    type Item = Message;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Message>> {
        loop {
            if let Some(message) = self.collector.next_message(&mut self.input)? {
                return Ok(Some(message));
            }
            self.input = Bytes::new();
            if buffer.is_empty() {
                // `Framed` would read only 8 KiB at a time.
                if buffer.capacity() < BUFFER_LEN / 8 {
                    buffer.reserve(BUFFER_LEN);
                }
                return Ok(None);
            }
            self.input = buffer.split().freeze();
        }
    }

    /// The default looks only at the buffer, which is empty even in the middle of a message.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Message>> {
        self.decode(buffer)?
            .map_or_else(|| self.collector.finish(), |message| Ok(Some(message)))
    }
}

impl<E: Encoder, D> codec::Encoder<Message> for Codec<E, D> {
    type Error = Error;

    fn encode(&mut self, message: Message, buffer: &mut BytesMut) -> Result<()> {
        let pieces = self.encoder.encode(&message)?;
        buffer.reserve(pieces.remaining());
        buffer.put(pieces);
        Ok(())
    }
}
