//! The header of a message: one protobuf `MultiVariableMessage`, which holds the message's name and
//! a `VariableMessage` that describes each variable. `format-spec/paddle-wire.md` specifies it.
//!
//! It is read and written by hand, for the reasons that [`crate::proto`] gives.

mod dist;
mod memory;
mod read;
mod schema;
mod variable;
mod write;

pub(crate) use memory::parsed_len;
pub(crate) use read::read;
pub(crate) use write::Header;
