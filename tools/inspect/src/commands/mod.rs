//! One module for each subcommand.

pub mod assemble;
pub mod convert;
pub mod diff;
pub mod inspect;
pub mod send;
pub mod serve;
pub mod shard;
