//! Encodes a message whose values are on devices, by feeding an ordinary encoder with the pieces
//! that arrive in pinned slots.

use std::task::Poll;

use varwire_core::{Bytes, Encoder, ErrorKind, Message, Outline, Pieces, Result};
use varwire_frame::{self as frame, Codec, StoredChunk};

use crate::device::{BLOCK, POLL};
use crate::downloads::{Downloads, Piece};
use crate::treatment::Treatment;
use crate::workbench::Made;
use crate::{Device, Staging, Values, Work};

/// Values that have arrived are encoded until there is this much output, so that many small tensors
/// leave as one piece.
const GATHERED_LEN: u64 = 64 << 10;

/// An iterator over the encoded pieces of a message whose values are on devices. It is made by
/// [`Staging::encode`].
///
/// A piece can hold a pinned slot, so drop it once it is sent. If no slot comes free in time, the
/// iterator yields [`ErrorKind::PoolExhausted`] and can be asked again. After any other error it
/// ends.
#[derive(Debug)]
pub struct Encoding<D: Device, E> {
    encoder: E,
    /// This is `None` once the message has ended or failed.
    downloads: Option<Downloads<D>>,
    /// Encoded pieces that have not been yielded yet.
    output: Pieces,
    work: Work,
}

impl<D: Device> Staging<D> {
    /// Encodes a message to the same bytes as if all its values were on the host, unless
    /// [`compression_on_device`](crate::Options::compression_on_device) is set.
    ///
    /// # Errors
    /// Fails if `encoder` refuses the message, or if some values are on a device that this staging
    /// does not have. Nothing has been copied by then.
    pub fn encode<E: Encoder>(
        &self,
        message: &Message<Values<D>>,
        mut encoder: E,
    ) -> Result<Encoding<D, E>> {
        let variables = message.variables();
        let frame_encoder = as_frame_encoder(&mut encoder);
        let sources = variables.iter().map(|(_, variable)| {
            let treatment = match &frame_encoder {
                Some(encoder) => Treatment::for_frame(self, encoder, variable),
                None => Treatment::COPY,
            };
            (variable.storage(), treatment)
        });
        let downloads = Downloads::treated(self, sources)?;

        let descriptions: Vec<_> = variables
            .iter()
            .map(|(name, variable)| (name.clone(), variable.description().clone()))
            .collect();
        let outline = Outline::new(message.envelope(), &descriptions)?;
        let mut output = Pieces::new();
        encoder.start(outline, &mut output)?;

        Ok(Encoding {
            encoder,
            downloads: Some(downloads),
            output,
            work: Work::default(),
        })
    }
}

impl<D: Device, E: Encoder> Encoding<D, E> {
    /// Like [`next`](Iterator::next), but pending where that would wait for a slot or for the
    /// device. No task is woken when the wait is over, so ask again later.
    pub fn try_next(&mut self) -> Poll<Option<Result<Bytes>>> {
        self.next_piece(POLL)
    }

    /// How the work has been shared between the devices and the host.
    pub fn work(&self) -> Work {
        self.work
    }

    /// The encoder, for what it has besides its output, such as a separate header.
    pub fn encoder_mut(&mut self) -> &mut E {
        &mut self.encoder
    }

    /// Gives the encoder back, to be used for the next message. Pieces that have not been yielded
    /// are lost, and the encoder may then be left in the middle of this one.
    pub fn into_inner(self) -> E {
        self.encoder
    }

    fn next_piece(&mut self, block: bool) -> Poll<Option<Result<Bytes>>> {
        if let Err(error) = self.encode_more(block) {
            let can_retry = matches!(error.kind(), ErrorKind::PoolExhausted { .. });
            if !can_retry {
                self.downloads = None;
                self.output = Pieces::new();
            }
            return Poll::Ready(Some(Err(error)));
        }

        if self.output.byte_len() == 0 && self.downloads.is_some() {
            return Poll::Pending;
        }
        Poll::Ready(self.output.next().map(Ok))
    }

    /// Encodes the values that have arrived. Even if `block` is true, this waits for more only
    /// while there is no output to yield.
    fn encode_more(&mut self, block: bool) -> Result<()> {
        while self.output.byte_len() < GATHERED_LEN
            && let Some(downloads) = &mut self.downloads
        {
            let has_output = self.output.byte_len() > 0;
            match downloads.next_piece(block && !has_output)? {
                Poll::Pending => break,
                Poll::Ready(Some(piece)) => self.write(piece)?,
                Poll::Ready(None) => {
                    self.encoder.finish(&mut self.output)?;
                    self.downloads = None;
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, Piece { bytes, made }: Piece) -> Result<()> {
        let out = &mut self.output;
        match (made, as_frame_encoder(&mut self.encoder)) {
            (Made::CheckedValues { crc }, Some(encoder)) => {
                self.work.checksummed_on_device += bytes.len() as u64;
                encoder.write_with_crc(&bytes, crc, out)
            }
            (
                Made::Chunk {
                    decoded_len,
                    decoded_crc,
                    payload_crc,
                },
                Some(encoder),
            ) => {
                self.work.compressed_on_device += decoded_len as u64;
                let has_shrunk = bytes.len() < decoded_len;
                let codec = if has_shrunk {
                    Codec::Fields
                } else {
                    Codec::None
                };
                let chunk =
                    StoredChunk::from_parts(codec, bytes.to_bytes(), decoded_len, payload_crc)?;
                encoder.write_stored(&chunk.with_decoded_crc(decoded_crc), out)
            }
            (Made::Values, _) => {
                self.work.left_to_host += bytes.len() as u64;
                self.encoder.write(&bytes, out)
            }
            (_, None) => Err(ErrorKind::Misuse("the encoder was replaced inside a message").into()),
        }
    }
}

/// Only the frame takes checksums and chunks that were made elsewhere.
fn as_frame_encoder(encoder: &mut impl Encoder) -> Option<&mut frame::Encoder> {
    encoder.as_any()?.downcast_mut()
}

impl<D: Device, E: Encoder> Iterator for Encoding<D, E> {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        loop {
            if let Poll::Ready(next) = self.next_piece(BLOCK) {
                return next;
            }
        }
    }
}
