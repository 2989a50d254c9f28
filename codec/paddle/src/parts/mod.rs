//! The header and the attachment as two separate parts, for a transport with its own framing.
//!
//! The header is a protobuf message that describes the variables, and the attachment holds their
//! values. [`encode`] and [`decode`] take a whole message. [`Encoder`] and [`Decoder`] take an
//! attachment piece by piece.
//!
//! The call id and the direction of a message are the transport's to carry: they are not encoded.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_paddle::parts;
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let (header, attachment) = parts::encode(&message, &Default::default())?;
//! let header = header.into_bytes()?;
//! let attachment = attachment.into_bytes()?;
//! assert_eq!(parts::decode(header, attachment, &Default::default())?, message);
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod decoder;
mod encoder;

pub use decoder::{Decoder, decode};
pub use encoder::{Encoder, encode, encoded_lens};
