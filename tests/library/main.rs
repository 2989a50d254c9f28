//! Tests of the libraries, through the public API.

mod contract;
mod io;
mod model;
mod paddle_faults;
mod paddle_wire;
mod scope;
