//! The `varwire` program.

mod allocator;

use std::process::ExitCode;

fn main() -> ExitCode {
    varwire_inspect::run(std::env::args_os()).into()
}
