//! The `varwire` tool.

mod allocator;
mod commands;
mod files;
mod origin;
mod placement;
mod report;
mod roundtrip;
mod scalar;
mod text;
mod timeout;

use std::{io, process::ExitCode};

use clap::Parser;

use commands::{assemble, convert, diff, inspect, send, serve, shard};

/// Inspect, convert, compare, shard, serve and send tensors.
///
/// A file's format is told from its content, and `-` is standard input or output. The exit status
/// is 0 for success, 1 for bad input or a difference, and 2 for bad usage.
#[derive(Parser)]
#[command(name = "varwire", version)]
enum Command {
    Inspect(inspect::Args),
    Convert(convert::Args),
    Diff(diff::Args),
    Shard(shard::Args),
    Assemble(assemble::Args),
    Serve(serve::Args),
    Send(send::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Inspect(args) => inspect::run(&args),
        Command::Convert(args) => convert::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Shard(args) => shard::run(&args),
        Command::Assemble(args) => assemble::run(&args),
        Command::Serve(args) => serve::run(args),
        Command::Send(args) => send::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<diff::Different>() => ExitCode::FAILURE,
        Err(error) if is_closed_stdout(&error) => ExitCode::SUCCESS,
        Err(error) => {
            text::notice(format_args!(
                "error: {}",
                text::with_flags(&format!("{error:#}"))
            ));
            if error.is::<text::Usage>() {
                ExitCode::from(2)
            } else {
                ExitCode::FAILURE
            }
        }
    }
}

/// Whether the reader of our output has simply had enough, as `head` does.
fn is_closed_stdout(error: &anyhow::Error) -> bool {
    let direct = error.downcast_ref::<io::Error>();
    let wrapped = error
        .downcast_ref::<varwire::Error>()
        .and_then(|error| match error.kind() {
            varwire::ErrorKind::Io(inner) => Some(inner),
            _ => None,
        });
    direct
        .or(wrapped)
        .and_then(io::Error::get_ref)
        .is_some_and(|e| e.is::<files::StdoutClosed>())
}
