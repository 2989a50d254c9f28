//! Streams tensors between a device, such as a GPU, and any encoder or decoder.
//!
//! A GPU copies at full speed, and in the background, only to and from *pinned* memory: host memory
//! that the system never moves or swaps out. Pinning is slow, so a [`Staging`] pins a few buffers
//! once, called *slots*, and passes every tensor through them in pieces. While the device fills one
//! slot, the host encodes another and the network sends a third. An NVIDIA GPU computes the frame's
//! checksums itself, and compresses and decompresses floats.
//!
//! ```
//! use varwire_core::{Envelope, Message, Variable};
//! use varwire_frame::{Decoder, Encoder};
//! use varwire_staging::{Host, Place, Staging};
//!
//! // With the `cuda` feature: `Staging::new(Cuda::all()?)`.
//! let staging = Staging::new(vec![Host::new(0)])?;
//! let weights = Variable::dense(&[2], vec![1f32, 2.0])?;
//! let on_device = staging.upload(&weights, Place::Device(0))?;
//! let message = Message::from(Envelope::new("push")).with("w", on_device)?;
//!
//! let mut decoder = Decoder::new();
//! let mut collector = staging.collector(0)?;
//! for piece in staging.encode(&message, Encoder::new())? {
//!     if let Some(received) = collector.next_message(&mut decoder, &mut piece?)? {
//!         assert_eq!(staging.download(received.get("w").unwrap())?, weights);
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
#[cfg(feature = "files")]
mod files;
mod fused;
mod host;
mod pack;
mod patch;
mod pool;
mod ring;
mod staging;
#[cfg(feature = "tokio")]
pub mod tokio;
mod treatment;
mod unpacker;
mod uploads;
mod values;
mod work;
mod workbench;

pub use broadcast::Target;
pub use collector::Collector;
#[cfg(feature = "cuda")]
pub use cuda::{Cuda, Producer};
pub use device::{Device, Event, Pinned, Span};
pub use encoding::Encoding;
pub use fused::Fused;
pub use host::Host;
pub use patch::Checked;
pub use pool::{Pool, Slot};
pub use staging::{Options, Staging};
pub use values::{Place, Values};
pub use work::Work;
