//! As much of FlatBuffers as the header needs, in safe code.
//!
//! The `flatbuffers` crate verifies in one pass, reads in another, and builds back to front. For a
//! small message that took half of the time, so this reader verifies each thing as it reads it. The
//! tests hold both directions to the code that `flatc` generates from `frame.fbs`.

mod read;
mod write;

pub(crate) use read::{Flat, Table};
pub(crate) use write::{Builder, Link, Slot};

/// Offsets must fit in an `i32`.
pub(crate) const MAX_LEN: u64 = i32::MAX as u64;
