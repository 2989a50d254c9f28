//! The kit for writing a format of your own.
//!
//! A format is an [`Encoder`](crate::Encoder) and a [`Decoder`](crate::Decoder). Once it has those
//! two, it works with every reader, writer, transport and GPU stager of varwire.
//!
//! | To | Use |
//! |---|---|
//! | get a whole decoder from the code that reads your headers | [`Framing`], [`RawDecoder`] |
//! | read a header that arrives in several parts | [`Gather`] |
//! | know the offset of a fault | [`Cursor`] |
//! | know which variable an encoder's next values belong to | [`Schedule`] |
//! | obey [`Limits`](crate::Limits) | [`check_outline`], [`check_limit!`] |
//! | refuse bad input | [`check_magic`], [`check_distinct`], [`check_count`], [`non_negative`], [`Error::malformed`] |
//! | refuse what the format cannot hold | [`Error::unrepresentable`] |
//!
//! The example `toy_format` of the `varwire` crate is a complete format made from this kit.
//!
//! [`Error::malformed`]: crate::Error::malformed
//! [`Error::unrepresentable`]: crate::Error::unrepresentable

mod checks;
mod cursor;
mod framing;
mod gather;
mod limits;
mod raw_decoder;
mod schedule;

pub use checks::{check_count, check_magic, non_negative};
pub use cursor::Cursor;
pub use framing::Framing;
pub use gather::Gather;
#[doc(hidden)]
pub use limits::check_indexed_outline;
pub use limits::check_outline;
pub use raw_decoder::RawDecoder;
#[doc(hidden)]
pub use schedule::Delivery;
pub use schedule::Schedule;

#[doc(inline)]
pub use crate::check_limit;
pub use crate::repeats::check_distinct;
