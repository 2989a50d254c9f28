//! Streams tensors between a device and the wire through a few pinned buffers that are used again, so
//! that the device's copies, the checksum or compression, and the network all run at once.
//!
//! ```
//! use varwire_core::{Envelope, Message, Variable};
//! use varwire_frame::{Decoder, Encoder};
//! use varwire_staging::{Host, Place, Staging};
//!
//! // With the `cuda` feature: `Staging::new(Cuda::all()?)`.
//! let staging = Staging::new(vec![Host::new(0)])?;
//! let w = Variable::dense(&[2], vec![1f32, 2.0])?;
//! let message = Message::from(Envelope::new("push")).with("w", staging.upload(&w, Place::Device(0))?)?;
//!
//! let (mut decoder, mut collector) = (Decoder::new(), staging.collector(0)?);
//! for piece in staging.encode(&message, Encoder::new())? {
//!     if let Some(received) = collector.next_message(&mut decoder, &mut piece?)? {
//!         assert_eq!(staging.download(received.get("w").unwrap())?, w);
//!     }
//! }
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod broadcast;
mod collector;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod downloads;
mod encoding;
mod fused;
mod host;
mod pool;
mod staging;
mod uploads;
mod values;

pub use broadcast::Target;
pub use collector::Collector;
#[cfg(feature = "cuda")]
pub use cuda::{Cuda, Producer};
pub use device::{Device, Event, Pinned, Span};
pub use encoding::Encoding;
pub use fused::Fused;
pub use host::Host;
pub use pool::{Pool, Slot};
pub use staging::{Options, Staging};
pub use values::{Place, Values};
