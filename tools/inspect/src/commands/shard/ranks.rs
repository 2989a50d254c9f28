//! A folder's rank files, which are replaced as one set.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{Complete, Output, ReadOptions, check_distinct, glance, replace_set};
use crate::notice::notice;
use crate::origin;
use crate::text::abridged;

/// The files of one run of `shard`. None of them appears before [`commit`](Self::commit).
pub struct RankFiles<'a> {
    folder: &'a Path,
    /// The files of an earlier run, for ranks that this run does not have.
    stale: Vec<PathBuf>,
    written: Vec<Complete>,
    /// The folder, locked, which keeps two runs from replacing the set at once.
    _lock: Option<File>,
}

impl<'a> RankFiles<'a> {
    /// Creates and locks `folder`. Fails if the new set would take the place of `input`, or of a
    /// file that is no shard.
    pub fn open(
        folder: &'a Path,
        ranks: &[u64],
        input: &Path,
        options: &ReadOptions,
    ) -> Result<Self> {
        let cannot_create = || format!("cannot create {}", folder.display());
        fs::create_dir_all(folder).with_context(cannot_create)?;
        let lock = lock_folder(folder);

        let new_ranks: HashSet<&u64> = ranks.iter().collect();
        let mut stale = Vec::new();
        for entry in fs::read_dir(folder).with_context(cannot_create)? {
            let path = entry?.path();
            let Some(rank) = rank_of(&path) else {
                continue;
            };
            check_distinct(input, &path)?;
            if !new_ranks.contains(&rank) {
                check_is_earlier_shard(&path, options)?;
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

    /// Begins the file of `rank`. Once it is written, give it to [`add`](Self::add).
    pub fn create(&mut self, rank: u64) -> Result<Output> {
        let path = self.folder.join(file_name(rank));
        if let Ok(output) = Output::create(&path) {
            return Ok(output);
        }

        // The earlier files were kept open, since an open file needs no name, and so a kill leaves
        // nothing of it. But that may have used up the descriptors.
        for file in &mut self.written {
            file.close()?;
        }
        Output::create(&path)
    }

    pub fn add(&mut self, output: Output) -> Result<()> {
        if let Some(file) = output.complete()? {
            self.written.push(file);
        }
        Ok(())
    }

    /// Puts the new set in the place of the old one.
    pub fn commit(self) -> Result<()> {
        replace_set(self.written, &self.stale)
            .with_context(|| format!("cannot write {}", self.folder.display()))?;

        if !self.stale.is_empty() {
            let paths = self.stale.iter();
            let names = abridged(paths.map(|path| path.file_name().unwrap_or_default().display()));
            notice(format_args!("removed {names} of an earlier run"));
        }
        Ok(())
    }
}

/// Waits for the lock on `folder`. Returns `None` if its file system has no locks.
fn lock_folder(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    folder.lock().ok()?;
    Some(folder)
}

/// Fails unless `shard` wrote the file at `path`. No other file may be removed.
fn check_is_earlier_shard(path: &Path, options: &ReadOptions) -> Result<()> {
    let header = glance(path, options);
    ensure!(
        header.is_some_and(|header| origin::is_stamped(&header.envelope)),
        "{} would be taken for one of the new ranks, and is not the shard of an earlier run; \
         move it away",
        path.display()
    );
    Ok(())
}

fn file_name(rank: u64) -> String {
    format!("rank{rank}.vwf")
}

/// The rank of a file that is named like `rank7.vwf`.
fn rank_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    let digits = name.strip_prefix("rank")?.strip_suffix(".vwf")?;
    let rank = digits.parse().ok()?;
    // A name such as `rank07.vwf` parses too, but `shard` never writes one.
    if name != file_name(rank) {
        return None;
    }
    Some(rank)
}
