//! Runs peers that are not Rust.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// `oracle.py` with these arguments, under real Paddle.
pub fn oracle(args: &[&str]) -> Command {
    let run = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/paddle-oracle/run");
    let mut command = Command::new(run);
    command.arg("oracle.py").args(args);
    command
}

/// `compressors.py` with these arguments, beside the packages that it times.
pub fn compressors(args: &[&str]) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/run"));
    command.args(args);
    command
}

/// Runs a command to its end, and parses what it printed.
pub fn json_of(mut command: Command) -> Result<Value> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A time that a peer printed in nanoseconds, in seconds.
pub fn seconds(nanoseconds: &Value) -> Result<f64> {
    Ok(nanoseconds
        .as_f64()
        .context("the peer printed no such time")?
        * 1e-9)
}
