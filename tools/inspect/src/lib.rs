//! The `varwire` tool: parses the command line, runs one command, and reports how it ended.
//!
//! Each command has a module in [`commands`]. They read and write through [`varwire::files`], which
//! hides the differences between the formats.
//!
//! It is a library only so that the Python package can bring the tool along. It is not public API.

mod advice;
mod args;
mod commands;
mod filter;
mod malloc;
mod notice;
mod origin;
mod pairs;
mod paths;
mod placement;
mod report;
mod roundtrip;
mod scalar;
mod terminal;
mod timeout;
mod usage;

use std::ffi::OsString;
use std::io;

use clap::Parser;
use varwire::ErrorKind;

use commands::{
    apply, assemble, convert, delta, diff, inspect, ls, reshard, send, serve, shard, verify,
};
use notice::{Reported, notice_error};
use terminal::StdoutClosed;
use usage::Usage;

const SUCCESS_STATUS: u8 = 0;
const FAILURE_STATUS: u8 = 1;
/// The exit status for bad usage. It is also what clap exits with.
const USAGE_STATUS: u8 = 2;

// Here and in every type that derives from clap, doc comments are the text of `--help`.
/// List, verify, convert, compare, patch, shard, serve and send tensors.
///
/// An input is a file, a model folder or its index, and its format is told from its content. `-` is
/// standard input or output. The exit status is 0 for success, 1 for bad input or a difference, and
/// 2 for bad usage.
#[derive(Parser)]
#[command(name = "varwire", version)]
enum Command {
    Ls(ls::Args),
    Inspect(inspect::Args),
    Verify(verify::Args),
    Convert(convert::Args),
    Diff(diff::Args),
    Delta(delta::Args),
    Apply(apply::Args),
    Shard(shard::Args),
    Reshard(reshard::Args),
    Assemble(assemble::Args),
    Serve(serve::Args),
    Send(send::Args),
}

/// Runs a command line, which starts with the name of the program, and returns the exit status. Bad
/// flags and `--help` end the process.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let result = match Command::parse_from(arguments) {
        Command::Inspect(args) => inspect::run(&args),
        Command::Ls(args) => ls::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Reshard(args) => reshard::run(&args),
        Command::Convert(args) => convert::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Delta(args) => delta::run(&args),
        Command::Apply(args) => apply::run(&args),
        Command::Shard(args) => shard::run(&args),
        Command::Assemble(args) => assemble::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Send(args) => send::run(&args),
    };
    match result {
        Ok(()) => SUCCESS_STATUS,
        Err(error) => report_failure(&error),
    }
}

/// Prints `error` if the user needs to see it, and gives the exit status for it.
fn report_failure(error: &anyhow::Error) -> u8 {
    if error.is::<Reported>() {
        return FAILURE_STATUS;
    }
    if is_closed_stdout(error) {
        return SUCCESS_STATUS;
    }

    notice_error(error);
    if error.is::<Usage>() {
        USAGE_STATUS
    } else {
        FAILURE_STATUS
    }
}

/// Whether the reader of our output has simply had enough, as `head` does.
fn is_closed_stdout(error: &anyhow::Error) -> bool {
    let payload = io_error_in(error).and_then(io::Error::get_ref);
    payload.is_some_and(|payload| payload.is::<StdoutClosed>())
}

/// The I/O error that `error` is, or that the library has wrapped.
fn io_error_in(error: &anyhow::Error) -> Option<&io::Error> {
    if let Some(io_error) = error.downcast_ref::<io::Error>() {
        return Some(io_error);
    }
    match error.downcast_ref::<varwire::Error>()?.kind() {
        ErrorKind::Io(io_error) => Some(io_error),
        _ => None,
    }
}
