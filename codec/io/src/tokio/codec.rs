//! Adapts a varwire encoder and decoder to the codec traits of `tokio_util`.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec;
use varwire_core::{Collector, Decoder, Encoder, Error, Message, Result};

use crate::inbox::{BUFFER_LEN, MIN_READ_LEN};

/// Lets `tokio_util`'s `Framed` send and receive whole messages of any format. Input that ends
/// inside a message is an error.
///
/// A codec cannot yield to other tasks. It encodes a whole message in one step, and it decodes all
/// that one read has brought, however large that is once decompressed. For large messages or
/// compressed frames, use [`Reader`](super::Reader) and [`Writer`](super::Writer).
#[derive(Debug)]
pub struct Codec<E, D> {
    encoder: E,
    collector: Collector<D>,
    /// The bytes that have been taken from `Framed`'s read buffer, but not yet decoded.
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

            // The input is used up. Letting go of it allows the buffer to use its memory again.
            self.input = Bytes::new();
            if buffer.is_empty() {
                // Left to itself, `Framed` would read only 8 KiB at a time.
                if buffer.capacity() < MIN_READ_LEN {
                    buffer.reserve(BUFFER_LEN);
                }
                return Ok(None);
            }
            self.input = buffer.split().freeze();
        }
    }

    /// The default method would miss a truncated message. It looks only at the buffer, which
    /// `decode` empties even in the middle of a message.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Message>> {
        match self.decode(buffer)? {
            Some(message) => Ok(Some(message)),
            None => self.collector.finish(),
        }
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
