//! Builds command lines for the tool, and runs them.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use super::outcome::Outcome;

const VARWIRE: &str = env!("CARGO_BIN_EXE_varwire");

/// The tool with the arguments in `line`, which is split at whitespace. An argument that may
/// contain whitespace, such as an absolute path, must be added with [`Command::arg`].
pub fn tool(line: &str) -> Command {
    let mut command = Command::new(VARWIRE);
    command.args(line.split_whitespace());
    command
}

/// Like [`tool`], in a shell that first runs `setup`, such as a `ulimit`.
pub fn confined(setup: &str, line: &str) -> Command {
    // The shell takes the arguments after its script as `$0` and `$@`.
    let script = format!(r#"{setup}; exec "$0" "$@""#);
    let mut command = Command::new("sh");
    command.args(["-c", &script, VARWIRE]);
    command.args(line.split_whitespace());
    command
}

/// Runs `varwire inspect` on `input`, which it gets through a pipe.
pub fn inspect_bytes(input: &[u8], flags: &str) -> Outcome {
    tool(&format!("inspect - {flags}")).run_with_input(input)
}

/// Runs `varwire convert` from one pipe to another.
pub fn convert_bytes(input: &[u8], flags: &str) -> Outcome {
    tool(&format!("convert - - {flags}")).run_with_input(input)
}

/// Runs a command to its end, and collects what it prints.
pub trait Run {
    /// Runs it with `input` as its standard input.
    fn run_with_input(&mut self, input: &[u8]) -> Outcome;

    /// Runs it with an empty standard input.
    fn run(&mut self) -> Outcome {
        self.run_with_input(&[])
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: &[u8]) -> Outcome {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();

        // The input is written from a thread of its own, since the command may fill its output
        // pipe before it has read all of its input.
        let output = thread::scope(|threads| {
            threads.spawn(move || {
                // The command may rightly stop reading early, which fails this write.
                let _ = stdin.write_all(input);
            });
            child.wait_with_output().unwrap()
        });

        Outcome {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}
