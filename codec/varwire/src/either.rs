//! Both wires on one connection: a decoder that tells brpc from frames by the first byte, and an
//! encoder that answers in kind.
//!
//! ```
//! use varwire::{Decoder, Encoder, Message, either, frame};
//!
//! let decoder = either::Decoder::new();
//! let mut encoder = decoder.encoder();
//! let request = decoder.decode(frame::Encoder::new().encode(&Message::new("get"))?.into_bytes()?)?;
//! let reply = encoder.encode(&request.envelope().reply().into())?.into_bytes()?;
//! assert!(reply.starts_with(&frame::MAGIC));
//! # Ok::<(), varwire::Error>(())
//! ```

use std::sync::{Arc, OnceLock};

use varwire_core::{
    Bytes, Decoder as Decode, Encoder as Encode, Error, Result, forward_decoder, forward_encoder,
};

use crate::frame;
use crate::paddle::{self, brpc};

/// A format that carries calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    /// Paddle's, in [`brpc`] frames.
    Brpc,
    /// The varwire [`frame`].
    Frame,
}

/// Decodes whichever wire its input starts with.
#[derive(Debug, Default)]
pub struct Decoder {
    wire: Arc<OnceLock<Wire>>,
    brpc: brpc::Decoder,
    frame: frame::Decoder,
}

/// Encodes for the wire that its [`Decoder`] has found, or frames until that has found one.
#[derive(Debug)]
pub struct Encoder {
    wire: Arc<OnceLock<Wire>>,
    brpc: brpc::Encoder,
    frame: frame::Encoder,
}

impl Decoder {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// A decoder with these settings for each wire.
    pub fn with_options(paddle: paddle::DecodeOptions, frame: frame::DecodeOptions) -> Self {
        Self {
            wire: Arc::default(),
            brpc: brpc::Decoder::with_options(paddle),
            frame: frame::Decoder::with_options(frame),
        }
    }

    /// An encoder that answers in kind.
    pub fn encoder(&self) -> Encoder {
        self.encoder_with_options(Default::default(), Default::default())
    }

    /// Such an encoder with these settings for each wire.
    pub fn encoder_with_options(
        &self,
        paddle: paddle::EncodeOptions,
        frame: frame::EncodeOptions,
    ) -> Encoder {
        Encoder {
            wire: self.wire.clone(),
            brpc: brpc::Encoder::with_options(paddle),
            frame: frame::Encoder::with_options(frame),
        }
    }

    /// The wire, once a byte of it has arrived.
    pub fn wire(&self) -> Option<Wire> {
        self.wire.get().copied()
    }

    fn detect(&mut self, input: &Bytes) -> Result<()> {
        let wire = match input.first() {
            Some(_) if self.wire().is_some() || !self.frame.is_idle() => return Ok(()),
            Some(&first) if first == brpc::MAGIC[0] => Wire::Brpc,
            Some(&first) if first == frame::MAGIC[0] => Wire::Frame,
            // The frame's decoder fails on it too, and then stays failed.
            Some(_) => {
                return self
                    .frame
                    .next_event(&mut input.clone())
                    .map(drop)
                    .map_err(|_| {
                        Error::malformed("neither a brpc frame nor a varwire frame").at(0)
                    });
            }
            None => return Ok(()),
        };
        // A reader has set the throttle of the frame's decoder, which was the active one.
        if let (Some(set), Some(other)) = (self.frame.throttle(), self.brpc.throttle()) {
            *other = *set;
        }
        self.wire.get_or_init(|| wire);
        Ok(())
    }

    fn active(&self) -> &dyn Decode {
        if self.wire() == Some(Wire::Brpc) {
            &self.brpc
        } else {
            &self.frame
        }
    }

    fn active_mut(&mut self) -> &mut dyn Decode {
        if self.wire() == Some(Wire::Brpc) {
            &mut self.brpc
        } else {
            &mut self.frame
        }
    }
}

impl Decode for Decoder {
    forward_decoder!(self => self.active_mut(), self.active(), |input| self.detect(input)?);
}

impl Encoder {
    fn active(&self) -> &dyn Encode {
        if self.wire.get() == Some(&Wire::Brpc) {
            &self.brpc
        } else {
            &self.frame
        }
    }

    fn active_mut(&mut self) -> &mut dyn Encode {
        if self.wire.get() == Some(&Wire::Brpc) {
            &mut self.brpc
        } else {
            &mut self.frame
        }
    }
}

impl Encode for Encoder {
    forward_encoder!(self => self.active_mut(), self.active());
}
