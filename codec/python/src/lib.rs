//! The private extension module of the `varwire` package for Python.
//!
//! It knows no framework. The package describes each tensor to it as a `View` of some memory, and
//! makes tensors of the `Bytes` that it gets back. `_varwire.pyi` lists what it offers.

#[cfg(unix)]
mod allocator;
mod decoding;
mod encoding;
mod error;
mod files;
mod gpu;
mod inbox;
mod interpreter;
mod kinds;
mod memory;
mod parts;
mod patch;
mod places;
mod relay;
mod reshard;
mod slab;
mod targets;
mod tensors;
mod view;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `varwire` tool, and returns its exit status.
#[pyfunction]
fn run_tool(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| varwire_inspect::run(arguments))
}

#[pymodule]
mod _varwire {
    #[pymodule_export]
    use crate::{
        decoding::decode,
        encoding::{Encoding, encode},
        files::{Checkpoint, save},
        inbox::Inbox,
        memory::Bytes,
        patch::{Checked, Update, check, delta},
        reshard::{Resharding, Shards},
        run_tool,
        view::View,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
