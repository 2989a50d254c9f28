//! Takes the values of one variable from a decoder to the slots.

use varwire_core::{Description, Name, Result};
use varwire_frame as frame;

use super::Source;
use crate::unpacker::{Block, can_unpack};
use crate::uploads::Uploads;
use crate::{Device, Span};

/// The host checks and decodes fewer bytes than this in the time that it takes to start a kernel.
const MIN_LEN_FOR_KERNELS: u64 = 64 << 10;

/// A variable that has started and not yet ended.
#[derive(Debug)]
pub(super) struct Incoming<D: Device> {
    pub(super) name: Name,
    pub(super) description: Description,
    /// Where its values go.
    pub(super) span: Span<D>,
    /// How many bytes of them are on their way, and how many of those as chunks.
    filled_len: u64,
    pub(super) chunked_len: u64,
    next: Next,
}

/// What is taken from the decoder next.
#[derive(Debug)]
enum Next {
    /// Decoded values, up to the end of the variable.
    Values,
    /// The header of a chunk that the device may be able to decode.
    Header,
    /// The payload of one that it can.
    Payload(Block),
}

impl<D: Device> Incoming<D> {
    pub(super) fn new(name: Name, description: Description, span: Span<D>) -> Self {
        Self {
            name,
            description,
            span,
            filled_len: 0,
            chunked_len: 0,
            next: Next::Values,
        }
    }

    /// Before any values are taken, has the device do as much of the decoder's work as it can.
    pub(super) fn relieve(&mut self, decoder: &mut frame::Decoder, device: &D) {
        if self.span.len < MIN_LEN_FOR_KERNELS || !device.has_kernels() {
            return;
        }
        decoder.defer_checksum();
        // The decoder compares a seal with the decoded chunks, so it has to see those.
        if decoder.chunk_len().is_some() && !decoder.is_sealed() {
            self.next = Next::Header;
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.filled_len == self.span.len
    }

    /// Takes some more from `source`. Returns false if its input has run out.
    pub(super) fn step(
        &mut self,
        source: &mut impl Source,
        uploads: &mut Uploads<D>,
    ) -> Result<bool> {
        let offset = self.filled_len;
        match &self.next {
            Next::Values => {
                let len = source.fill(uploads.window(self.span.len - offset)?)?;
                uploads.advance(len, &self.span, offset)?;
                self.filled_len += len as u64;
                Ok(len > 0)
            }
            Next::Header => self.take_header(source, uploads),
            Next::Payload(block) => {
                let len = source.fill(uploads.payload_window(block.claim.stored_len)?)?;
                if uploads.advance_payload(len, block, &self.span, offset)? {
                    self.filled_len += block.claim.decoded_len as u64;
                    self.chunked_len = self.filled_len;
                    self.next = Next::Header;
                }
                Ok(len > 0)
            }
        }
    }

    fn take_header(&mut self, source: &mut impl Source, uploads: &mut Uploads<D>) -> Result<bool> {
        let Some(claim) = source.peek_chunk()? else {
            return Ok(false);
        };
        let fits_a_slot = claim.stored_len <= uploads.staging.pool().slot_len();
        if !(fits_a_slot && can_unpack(&claim) && uploads.can_unpack()?) {
            // The host takes the later chunks too, since it can then share them among threads.
            self.next = Next::Values;
            return Ok(true);
        }

        if let Some(decoder) = source.frame_decoder() {
            decoder.hand_over_chunk();
        }
        let variable = self.name.clone();
        self.next = Next::Payload(Block { claim, variable });
        uploads.make_room(claim.stored_len as u64)?;
        Ok(true)
    }
}
