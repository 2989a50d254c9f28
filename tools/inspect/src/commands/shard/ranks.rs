//! A folder's rank files, which are replaced as one set.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use varwire::files::ReadOptions;
use varwire::files::internal::{Output, StagedFolder, abridged, glance};

use crate::notice::notice;
use crate::origin;

/// The files of one run of `shard`. None of them appears before [`commit`](Self::commit).
pub struct RankFiles {
    pub folder: StagedFolder,
    /// The names of an earlier run's files, for ranks that this run does not have.
    stale: Vec<PathBuf>,
}

impl RankFiles {
    /// Fails if the new set would take the place of one of `inputs`, or of a file that is no shard.
    pub fn open(
        path: &Path,
        ranks: &[u64],
        inputs: &[&Path],
        options: &ReadOptions,
    ) -> Result<Self> {
        let sync = true;
        let folder = StagedFolder::open(path, sync)?;
        let old_ranks = if folder.exists() {
            ranks_in(path)?
        } else {
            Vec::new()
        };

        let real_inputs: HashSet<PathBuf> = inputs.iter().flat_map(fs::canonicalize).collect();
        let new_ranks: HashSet<&u64> = ranks.iter().collect();
        let mut stale = Vec::new();
        for rank in old_ranks {
            let old_path = path.join(file_name(rank));
            ensure!(
                !fs::canonicalize(&old_path).is_ok_and(|path| real_inputs.contains(&path)),
                "{} is both the input and the output; write to another path",
                old_path.display()
            );
            if !new_ranks.contains(&rank) {
                check_is_earlier_shard(&old_path, options)?;
                stale.push(file_name(rank).into());
            }
        }
        Ok(Self { folder, stale })
    }

    /// Begins the file of `rank`. Once it is written, add it to the folder.
    pub fn create(&mut self, rank: u64) -> varwire::Result<Output> {
        self.folder.create_through_link(file_name(rank).as_ref())
    }

    /// Puts the new set in the place of the old one.
    pub fn commit(self) -> Result<()> {
        self.folder.commit(&self.stale)?;
        if !self.stale.is_empty() {
            let names = abridged(self.stale.iter().map(|name| name.display()));
            notice(format_args!("removed {names} of an earlier run"));
        }
        Ok(())
    }
}

/// The rank files in `folder`, in the order of their ranks.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let ranks = ranks_in(folder)?.into_iter();
    Ok(ranks.map(|rank| folder.join(file_name(rank))).collect())
}

/// The rank files in `path` if it is a folder that has any, and otherwise `path` itself.
pub fn files_or_itself(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir()
        && let files = files_in(path)?
        && !files.is_empty()
    {
        return Ok(files);
    }
    Ok(vec![path.into()])
}

fn ranks_in(folder: &Path) -> Result<Vec<u64>> {
    let mut ranks = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        ranks.extend(rank_of(&entry?.path()));
    }
    ranks.sort_unstable();
    Ok(ranks)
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
