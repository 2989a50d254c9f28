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
//! | refuse bad input | [`check_distinct`], [`check_count`], [`non_negative`], [`Error::malformed`] |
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
mod schedule;

#[doc(hidden)]
pub use checks::check_indexed_outline;
pub(crate) use checks::find_repeat;
pub use checks::{check_count, check_distinct, check_magic, check_outline, non_negative};
pub use cursor::Cursor;
pub use framing::{Framing, RawDecoder};
pub use gather::Gather;
#[doc(hidden)]
pub use schedule::Delivery;
pub use schedule::Schedule;

#[doc(inline)]
pub use crate::check_limit;
