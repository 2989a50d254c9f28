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

use varwire_core::Decoder as _;
use varwire_core::{Bytes, Error, Result, forward_decoder, forward_encoder};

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

    /// Fixes the wire by the first byte of the connection.
    fn detect(&mut self, input: &Bytes) -> Result<()> {
        let Some(&first) = input.first() else {
            return Ok(());
        };
        let has_failed = !self.frame.is_idle();
        if self.wire().is_some() || has_failed {
            return Ok(());
        }

        let wire = if first == brpc::MAGIC[0] {
            Wire::Brpc
        } else if first == frame::MAGIC[0] {
            Wire::Frame
        } else {
            // The frame's decoder is the active one. It fails on this byte, and then stays failed.
            return match self.frame.next_event(&mut input.clone()) {
                Ok(_) => Ok(()),
                Err(_) => Err(Error::malformed("neither a brpc frame nor a varwire frame").at(0)),
            };
        };
        // A reader has set the throttle of the frame's decoder, which was the active one.
        if let Some(frame_throttle) = self.frame.throttle()
            && let Some(brpc_throttle) = self.brpc.throttle()
        {
            *brpc_throttle = *frame_throttle;
        }
        self.wire.get_or_init(|| wire);
        Ok(())
    }

    fn active(&self) -> &dyn varwire_core::Decoder {
        if self.wire() == Some(Wire::Brpc) {
            &self.brpc
        } else {
            &self.frame
        }
    }

    fn active_mut(&mut self) -> &mut dyn varwire_core::Decoder {
        if self.wire() == Some(Wire::Brpc) {
            &mut self.brpc
        } else {
            &mut self.frame
        }
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self =>
        mutable: self.active_mut(),
        shared: self.active(),
        peek: |input| self.detect(input)?
    );
}

impl Encoder {
    fn active(&self) -> &dyn varwire_core::Encoder {
        if self.wire.get() == Some(&Wire::Brpc) {
            &self.brpc
        } else {
            &self.frame
        }
    }

    fn active_mut(&mut self) -> &mut dyn varwire_core::Encoder {
        if self.wire.get() == Some(&Wire::Brpc) {
            &mut self.brpc
        } else {
            &mut self.frame
        }
    }
}

impl varwire_core::Encoder for Encoder {
    forward_encoder!(self => mutable: self.active_mut(), shared: self.active());
}
