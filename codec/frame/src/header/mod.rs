//! The header of a frame: a FlatBuffer, as `format-spec/frame.fbs` declares it.
//!
//! It is built with the `flatbuffers` crate and the code that `flatc` generates from the schema.
//! It is read by [`flat`], which says why that is written by hand.

mod codes;
mod fields;
mod flat;
mod patch;
mod read;
mod read_dist;
mod write;
mod write_dist;

// To regenerate: flatc --rust -o codec/frame/src/header format-spec/frame.fbs
#[allow(warnings, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
#[allow(clippy::missing_errors_doc, clippy::missing_panics_doc)]
#[rustfmt::skip]
mod frame_generated;

/// The tables and enums of the schema.
use frame_generated::varwire as schema;
pub(crate) use read::{parsed_len, read};
pub(crate) use write::HeaderWriter;

/// The offsets in a FlatBuffer must fit in an `i32`.
pub(crate) const MAX_LEN: u64 = i32::MAX as u64;
