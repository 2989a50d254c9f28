//! Tests that drive the `varwire` binary.

mod budget;
mod convert;
mod diff;
mod faults;
mod harness;
mod huge;
mod inspect;
mod limits;
mod memory;
mod outputs;
mod real_paddle;
mod saved;
mod serve;
mod sets;
mod shard;
