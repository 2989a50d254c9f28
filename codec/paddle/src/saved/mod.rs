//! Saved tensors: the records of Paddle's `SerializeToStream`, as in a `.pdiparams` file.
//!
//! A file has one *record* for each variable, and is one message that ends where the input does. It
//! has no envelope, no names and no count. The names are in the model's *program*, a file beside
//! it, which the `program` feature reads.
//!
//! ```
//! use varwire_core::{Decoder, Encoder, Message, Variable};
//! use varwire_paddle::saved::{self, Record};
//!
//! let w = Variable::dense(&[2], vec![1f32, 2.0])?;
//! let file = saved::Encoder::new().encode(&Message::new("").with("w", w.clone())?)?;
//! let message = saved::Decoder::new(Record::Dense).decode(file.into_bytes()?)?;
//! assert_eq!(message.get("0"), Some(&w));
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod decoder;
mod encoder;
mod front;
mod record;

pub use decoder::Decoder;
pub use encoder::Encoder;
#[doc(hidden)]
pub use encoder::is_ordered;
pub use record::{Parameter, Record};
