//! One module for each subcommand. Each has its flags in `Args`, and starts at `run`.

pub mod apply;
pub mod assemble;
mod brpc_size;
pub mod convert;
pub mod delta;
pub mod diff;
pub mod inspect;
pub mod ls;
pub mod reshard;
pub mod send;
pub mod serve;
pub mod shard;
pub mod verify;
