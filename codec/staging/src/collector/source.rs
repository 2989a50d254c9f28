//! The two kinds of input that a collector takes, behind one trait: bytes that the caller pushes,
//! and a reader that the collector pulls from.

use std::io::Read;

use varwire_core::{Bytes, Decoder, ErrorKind, Event, Result};
use varwire_frame as frame;
use varwire_frame::handover::Claim;
use varwire_io::Reader;

/// A decoder together with its input.
pub(crate) trait Source {
    /// Whether asking for more can block. If it cannot, the collector decodes all that there is
    /// before it yields a variable, so that small variables share a slot.
    const CAN_BLOCK: bool;

    /// The next event, or `None` if the input has run out.
    fn next_event(&mut self) -> Result<Option<Event>>;

    /// Decodes values into the start of `window`, and returns how many bytes that filled. Zero
    /// means that the input has run out.
    fn fill(&mut self, window: &mut [u8]) -> Result<usize>;

    /// What the next chunk of a frame claims, or `None` if the input has run out.
    fn peek_chunk(&mut self) -> Result<Option<Claim>>;

    fn decoder(&mut self) -> &mut dyn Decoder;

    /// The decoder, if it is the frame's, which can leave a checksum to a device.
    fn frame_decoder(&mut self) -> Option<&mut frame::Decoder> {
        as_frame_decoder(self.decoder())
    }
}

fn as_frame_decoder(decoder: &mut dyn Decoder) -> Option<&mut frame::Decoder> {
    decoder.as_any()?.downcast_mut()
}

pub(crate) fn peek_chunk(decoder: &mut impl Decoder, input: &mut Bytes) -> Result<Option<Claim>> {
    match as_frame_decoder(decoder) {
        Some(decoder) => decoder.peek_chunk(input),
        None => Err(ErrorKind::Misuse("the decoder was changed inside a variable").into()),
    }
}

/// Input that is already in memory.
pub(super) struct Pushed<'a, T> {
    pub(super) decoder: &'a mut T,
    pub(super) input: &'a mut Bytes,
}

impl<T: Decoder> Source for Pushed<'_, T> {
    const CAN_BLOCK: bool = false;

    fn next_event(&mut self) -> Result<Option<Event>> {
        self.decoder.next_event(self.input)
    }

    fn fill(&mut self, window: &mut [u8]) -> Result<usize> {
        self.decoder.fill(self.input, window)
    }

    fn peek_chunk(&mut self) -> Result<Option<Claim>> {
        peek_chunk(self.decoder, self.input)
    }

    fn decoder(&mut self) -> &mut dyn Decoder {
        self.decoder
    }
}

impl<R: Read, T: Decoder> Source for Reader<R, T> {
    const CAN_BLOCK: bool = true;

    fn next_event(&mut self) -> Result<Option<Event>> {
        self.read_event()
    }

    fn fill(&mut self, window: &mut [u8]) -> Result<usize> {
        self.read_values(window)
    }

    fn peek_chunk(&mut self) -> Result<Option<Claim>> {
        self.peek(peek_chunk)
    }

    fn decoder(&mut self) -> &mut dyn Decoder {
        self.decoder_mut()
    }
}
