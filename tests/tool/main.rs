//! Tests that drive the `varwire` binary.

mod convert;
mod diff;
mod faults;
mod harness;
mod huge;
mod inspect;
mod limits;
mod real_paddle;
mod serve;
mod shard;
