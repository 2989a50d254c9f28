//! A folder's rank files, which are replaced as one set.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{Complete, Output, ReadArgs, check_distinct, glance, replace_set};
use crate::origin;
use crate::text::{abridged, notice};

pub struct RankFiles<'a> {
    folder: &'a Path,
    /// Those of an earlier run that this one has no rank for.
    stale: Vec<PathBuf>,
    written: Vec<Complete>,
    /// Keeps two runs from replacing the set at once.
    _lock: Option<File>,
}

/// The rank in a file name such as `rank7.vwf`.
fn rank_of(name: &str) -> Option<u64> {
    let rank = name
        .strip_prefix("rank")?
        .strip_suffix(".vwf")?
        .parse()
        .ok()?;
    (name == file_name(rank)).then_some(rank)
}

fn file_name(rank: u64) -> String {
    format!("rank{rank}.vwf")
}

impl<'a> RankFiles<'a> {
    /// Fails if the new set would take the place of `input`, or of a file that is no shard.
    pub fn open(folder: &'a Path, ranks: &[u64], input: &Path, read: &ReadArgs) -> Result<Self> {
        let cannot_create = || format!("cannot create {}", folder.display());
        fs::create_dir_all(folder).with_context(cannot_create)?;
        // Some file systems have no locks.
        let lock = File::open(folder)
            .ok()
            .filter(|folder| folder.lock().is_ok());

        let ranks: HashSet<_> = ranks.iter().collect();
        let mut stale = Vec::new();
        for entry in fs::read_dir(folder).with_context(cannot_create)? {
            let entry = entry?;
            let Some(rank) = entry.file_name().to_str().and_then(rank_of) else {
                continue;
            };
            let path = entry.path();
            check_distinct(input, &path)?;
            if !ranks.contains(&rank) {
                ensure!(
                    glance(&path, read).is_some_and(|(envelope, _)| origin::is_stamped(&envelope)),
                    "{} would be taken for one of the new ranks, and is not the shard of an earlier run; move it away",
                    path.display()
                );
                stale.push(std::path::absolute(path)?);
            }
        }
        stale.sort();
        Ok(Self {
            folder,
            stale,
            written: Vec::new(),
            _lock: lock,
        })
    }

    pub fn create(&mut self, rank: u64) -> Result<Output> {
        let path = self.folder.join(file_name(rank));
        // An open file has no name yet, so a kill leaves nothing of it. But descriptors run out.
        Output::create(&path).or_else(|_| {
            for file in &mut self.written {
                file.close()?;
            }
            Output::create(&path)
        })
    }

    pub fn add(&mut self, output: Output) -> Result<()> {
        self.written.extend(output.complete()?);
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        replace_set(self.written, &self.stale)
            .with_context(|| format!("cannot write {}", self.folder.display()))?;
        if !self.stale.is_empty() {
            let names = self
                .stale
                .iter()
                .map(|path| path.file_name().unwrap_or_default().display());
            notice(format_args!(
                "removed {} of an earlier run",
                abridged(names)
            ));
        }
        Ok(())
    }
}
