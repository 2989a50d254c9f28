//! Tests that drive the `varwire` binary.

mod convert;
mod diff;
mod harness;
mod huge;
mod inspect;
mod real_paddle;
mod serve;
mod shard;
