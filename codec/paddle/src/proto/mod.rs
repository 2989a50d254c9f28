//! Protobuf, field by field. Derived code would give no byte offsets, and would copy row ids.

mod read;
mod write;

pub(crate) use read::{Field, Fields};
pub(crate) use write::{Proto, Sink, Sizes};
