//! Tests that drive the `varwire` binary.

mod diff;
mod harness;
mod inspect;
mod real_paddle;
mod serve;
