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
    let script = || {
        let mut command = Command::new(python);
        command.arg(Path::new(BENCHES_DIR).join("peers/python_rows.py"));
        command.args([row, &model_name()]);
        command
    };
    let mut race = Race::run(script())?;
    if row == "python.load" {
        // varwire asks for huge pages. The peers get them only in a process that is started so.
        let mut with_huge_pages = script();
        with_huge_pages.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        with_huge_pages.env("THP_MEM_ALLOC_ENABLE", "1");
        let plain_ratio = race.theirs / race.ours;
        race = Race::run(with_huge_pages)?;
        race.peer = format!(
            "({plain_ratio:.2} as the peers ship) {} in huge pages",
            race.peer
        );
    }
    table.add_times(row, race.ours, &race.peer, race.theirs);
    Ok(())
}

/// The times of varwire and of its fastest peer, in seconds.
struct Race {
    ours: f64,
    peer: String,
    theirs: f64,
}

impl Race {
    fn run(script: Command) -> Result<Self> {
        let times = run_for_json(script)?;
        let mut race = Self {
            ours: seconds(&times["varwire"])?,
            peer: String::new(),
            theirs: f64::INFINITY,
        };
        for (side, time) in times.as_object().context("the script printed no times")? {
            if side != "varwire" && seconds(time)? < race.theirs {
                race.peer = side.clone();
                race.theirs = seconds(time)?;
            }
        }
        Ok(race)
    }
}
