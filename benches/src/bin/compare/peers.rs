//! Runs the other processes that some rows need. Each prints its results as JSON.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const BENCHES_DIR: &str = env!("CARGO_MANIFEST_DIR");

/// `oracle.py` with these arguments. The oracle is a script that drives real Paddle.
pub fn oracle(args: &[&str]) -> Command {
    let launcher = Path::new(BENCHES_DIR).join("../tools/paddle-oracle/run");
    let mut command = Command::new(launcher);
    command.arg("oracle.py").args(args);
    command
}

/// `compressors.py` with these arguments. It fetches weights, and times other compressors.
pub fn compressors(args: &[&str]) -> Command {
    let launcher = Path::new(BENCHES_DIR).join("peers/run");
    let mut command = Command::new(launcher);
    command.args(args);
    command
}

/// This program again, with these arguments.
pub fn this_program(args: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(args);
    Ok(command)
}

/// Runs a command to its end, and parses what it printed.
pub fn run_for_json(mut command: Command) -> Result<Value> {
    command.stderr(Stdio::inherit());
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Converts a time that a peer printed in nanoseconds to seconds.
pub fn seconds(nanoseconds: &Value) -> Result<f64> {
    let nanoseconds = nanoseconds
        .as_f64()
        .context("the peer printed no such time")?;
    Ok(nanoseconds * 1e-9)
}
