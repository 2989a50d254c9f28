//! Tests of the libraries, through the public API.

mod bounds;
mod brpc_calls;
mod budget;
mod compress;
mod contract;
mod dist;
mod formats;
mod frame;
mod io;
mod model;
mod paddle_faults;
mod paddle_wire;
mod reshard;
mod saved;
mod scope;
mod shard;
