//! A checksum that the decoder leaves to its caller.

use varwire_core::Result;

use crate::crc;

/// What a frame claims about a raw variable whose values the decoder has not looked at. It comes from
/// [`Decoder::deferred_checksum`](crate::Decoder::deferred_checksum).
///
/// ```
/// use varwire_core::{Decoder as _, Encoder as _, Event, Message, Variable};
/// use varwire_frame::{Decoder, Encoder};
///
/// let message = Message::new("m").with("w", Variable::dense(&[9], b"123456789".to_vec())?)?;
/// let mut input = Encoder::new().encode(&message)?.into_bytes()?;
///
/// let mut decoder = Decoder::new();
/// let checksum = loop {
///     match decoder.next_event(&mut input)? {
///         Some(Event::VariableStart(..)) => decoder.defer_checksum(),
///         Some(Event::VariableEnd) => break decoder.deferred_checksum().unwrap(),
///         _ => {}
///     }
/// };
/// checksum.check(0xCBF4_3926)?;
/// assert!(checksum.check(0).is_err());
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "the values are not verified until it has been checked"]
pub struct DeferredChecksum {
    pub(crate) crc: u32,
    /// Where the frame makes the claim.
    pub(crate) offset: u64,
    pub(crate) call_id: Option<u64>,
}

impl DeferredChecksum {
    /// Compares the claim with the CRC-32 of the values, as zlib computes it.
    ///
    /// # Errors
    /// Fails as the decoder would have, if they differ.
    pub fn check(self, values_crc: u32) -> Result<()> {
        let outcome = crc::check(values_crc, self.crc, "the section", self.offset);
        outcome.map_err(|error| error.in_call(self.call_id))
    }
}
