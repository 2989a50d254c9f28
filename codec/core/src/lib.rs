//! The data model of varwire, and the traits that every wire format implements.
//!
//! A [`Message`] is an [`Envelope`] and named [`Variable`]s. A variable is a validated
//! [`Description`] and its values. An [`Encoder`] turns messages into [`Pieces`], and a
//! [`Decoder`] turns bytes into [`Event`]s, which a [`Collector`] gathers into variables again.
//!
//! ```
//! use varwire_core::Variable;
//!
//! let mut table = Variable::dense(&[3, 2], vec![0f32; 6])?;
//! let gradient = Variable::dense(&[1, 2], vec![1f32, 2.0])?.with_rows(3, vec![2i64])?;
//! table.add(&gradient)?;
//! assert_eq!(*table.values::<f32>()?, [0.0, 0.0, 0.0, 0.0, 1.0, 2.0]);
//! # Ok::<(), varwire_core::Error>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("varwire views little-endian values in place, so it needs a little-endian target");

pub mod format;

mod arithmetic;
mod buffer;
mod call_error;
mod collector;
mod decoder;
mod description;
mod dtype;
mod encoder;
mod envelope;
mod error;
mod event;
mod forward;
mod lent;
mod limits;
mod lod;
mod message;
mod name;
mod outline;
mod patch;
mod pieces;
mod readable;
mod repeats;
mod rows;
mod scope;
mod strided;
mod table;
mod variable;

// The other varwire crates use these modules. Like every item that is hidden from the
// documentation, they are not public API and can change in any release.
#[doc(hidden)]
pub mod codes;
#[doc(hidden)]
pub mod copy;
#[doc(hidden)]
pub mod dist;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod number;
#[doc(hidden)]
pub mod throttle;

pub use buffer::Buffer;
pub use bytes::Bytes;
pub use call_error::CallError;
pub use collector::{Collector, Item};
pub use decoder::Decoder;
pub use description::{Description, Kind, Layout};
pub use dist::{Dist, Mesh, Placement, Reduction, Sharding, SplitRule};
pub use dtype::{DType, Element};
pub use encoder::Encoder;
pub use envelope::Envelope;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Stored};
pub use half::{bf16, f16};
pub use lent::Lent;
pub use limits::Limits;
pub use lod::Lod;
pub use message::Message;
pub use name::Name;
pub use outline::Outline;
pub use patch::{Changes, Patch};
pub use pieces::Pieces;
pub use readable::{Readable, Writable};
pub use rows::Rows;
pub use scope::Scope;
pub use strided::Strided;
pub use variable::{Storage, Variable};
