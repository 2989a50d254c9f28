//! The `python.*` rows, which `peers/python_rows.py` times.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::files::model_name;
use crate::peers::{BENCHES_DIR, run_for_json, seconds};
use crate::table::Table;

const ROWS: [&str; 6] = [
    "python.save",
    "python.load",
    "python.load_into",
    "python.many_numpy",
    "python.many_torch",
    "python.broadcast",
];

pub fn run(table: &mut Table) -> Result<()> {
    if !table.wants_any("python.") {
        return Ok(());
    }
    let python = install()?;
    for row in ROWS {
        if table.wants(row) {
            add_row(table, row, &python)?;
        }
    }
    Ok(())
}

/// Builds the package, and returns the interpreter that has it.
fn install() -> Result<PathBuf> {
    let mut command = Command::new(Path::new(BENCHES_DIR).join("../tests/python/install"));
    let output = command.arg("release").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

fn add_row(table: &mut Table, row: &str, python: &Path) -> Result<()> {
    let mut command = Command::new(python);
    command.arg(Path::new(BENCHES_DIR).join("peers/python_rows.py"));
    command.args([row, &model_name()]);
    let times = run_for_json(command)?;

    let mut fastest = ("", f64::INFINITY);
    for (side, time) in times.as_object().context("the script printed no times")? {
        if side != "varwire" && seconds(time)? < fastest.1 {
            fastest = (side, seconds(time)?);
        }
    }
    let (peer, theirs) = fastest;
    table.add_times(row, seconds(&times["varwire"])?, peer, theirs);
    Ok(())
}
