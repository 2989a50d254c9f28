//! Keeps `assemble` from overwriting a shard.
//!
//! The first argument is the output. If the user forgets it, as in `varwire assemble shards/*`, the
//! shell puts the first shard in its place. An earlier result may be overwritten, though, so these
//! checks must tell the two apart.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use varwire::files::internal::{are_of_one_set, glance};
use varwire::files::{Checkpoint, ReadOptions};

use crate::origin;
use crate::pairs::have_same_values;

/// The paths of one run of `assemble`.
pub struct OverwriteGuard<'a> {
    output: &'a Path,
    /// There is at least one.
    shards: &'a [PathBuf],
    /// For looking into the file that is at `output` now.
    options: ReadOptions,
}

impl<'a> OverwriteGuard<'a> {
    pub fn new(output: &'a Path, shards: &'a [PathBuf], options: ReadOptions) -> Self {
        debug_assert!(!shards.is_empty());
        Self {
            output,
            shards,
            options,
        }
    }

    /// Fails if the output's name or its content shows it to be another of the shards' set.
    pub fn check_is_no_shard(&self) -> Result<()> {
        let output = self.output;
        for shard in self.shards {
            let is_named_alike =
                are_of_one_set(shard, output) || are_both_rank_files(shard, output);
            if is_named_alike && (output.exists() || are_in_one_folder(output, shard)) {
                let reason = format!("is named like the shard {}", shard.display());
                return Err(self.refusal(&reason));
            }
        }

        if let Some(header) = glance(output, &self.options) {
            let mut variables = header.variables.iter();
            let has_dist_tensor = variables.any(|(_, description)| description.dist().is_some());
            if has_dist_tensor || origin::is_stamped(&header.envelope) {
                return Err(self.refusal("is a shard itself"));
            }
        }
        Ok(())
    }

    /// Fails if the output seems to have come from the same wildcard as the shards, and replacing
    /// it with `result` would lose something. An earlier result of the same shards loses nothing.
    ///
    /// `first_shard` is one of the messages that `result` was assembled from.
    pub fn check_nothing_is_lost(
        &self,
        result: &Checkpoint,
        first_shard: &Checkpoint,
    ) -> Result<()> {
        if !self.could_share_a_wildcard() {
            return Ok(());
        }
        let Some(header) = glance(self.output, &self.options) else {
            return Ok(());
        };

        for (name, _) in &header.variables {
            if !result.contains(name) {
                let reason = format!("looks like one of the shards, and only it holds {name:?}");
                return Err(self.refusal(&reason));
            }
        }

        // The ranks of another framework hold plain tensors of the same names, so only the values
        // can tell one of them from an earlier result.
        let variables = first_shard.descriptions()?;
        let has_dist_tensor = variables
            .iter()
            .any(|(_, variable)| variable.dist().is_some());
        if !has_dist_tensor && self.numbered_pattern().is_some() {
            self.check_has_values_of(result)?;
        }
        Ok(())
    }

    /// Fails unless each variable in the output's first message has the same values in `result`.
    fn check_has_values_of(&self, result: &Checkpoint) -> Result<()> {
        let Some(old_message) = Checkpoint::open_each(self.output, &self.options)?.next() else {
            return Ok(());
        };

        for old in old_message?.tensors() {
            let name = old.name();
            let is_kept = match result.get(name) {
                Ok(new) => have_same_values(old, new)?,
                Err(_) => false,
            };
            if !is_kept {
                let reason = format!("looks like one of the shards, and has its own {name:?}");
                return Err(self.refusal(&reason));
            }
        }
        Ok(())
    }

    /// Whether one wildcard could have given both the output and the shards.
    fn could_share_a_wildcard(&self) -> bool {
        let output = self.output;
        for shard in self.shards {
            if shard.extension() != output.extension() || !are_in_one_folder(output, shard) {
                return false;
            }
        }

        match self.numbered_pattern() {
            Some(pattern) => name_pattern(output) == pattern,
            // A shell sorts what a wildcard matches, so the output would be the least.
            None => self.shards.iter().all(|shard| output < shard.as_path()),
        }
    }

    /// The [`name_pattern`] of the shards, if their names differ only in their numbers.
    fn numbered_pattern(&self) -> Option<String> {
        let pattern = name_pattern(&self.shards[0]);
        let is_shared = self
            .shards
            .iter()
            .all(|shard| name_pattern(shard) == pattern);
        if is_shared && pattern.contains('#') {
            Some(pattern)
        } else {
            None
        }
    }

    /// `reason` goes on from the output's path, as in "is a shard itself".
    fn refusal(&self, reason: &str) -> anyhow::Error {
        anyhow!(
            "the first argument is the output, and {} {reason}; \
             write `varwire assemble OUT SHARD...` with another OUT",
            self.output.display()
        )
    }
}

/// Whether both are named like `rank7.vwf`, with any one extension.
fn are_both_rank_files(a: &Path, b: &Path) -> bool {
    let pattern = name_pattern(a);
    pattern.starts_with("rank#.") && pattern == name_pattern(b)
}

fn are_in_one_folder(a: &Path, b: &Path) -> bool {
    match (real_folder(a), real_folder(b)) {
        (Some(a_folder), Some(b_folder)) => a_folder == b_folder,
        _ => false,
    }
}

/// The path without links of the folder that holds `path`, if that folder exists.
fn real_folder(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path.with_file_name(".")).ok()
}

/// A file's name with `#` in place of each number, so that `rank12.vwf` gives `rank#.vwf`.
fn name_pattern(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut pattern = String::new();
    for character in name.chars() {
        if !character.is_ascii_digit() {
            pattern.push(character);
        } else if !pattern.ends_with('#') {
            pattern.push('#');
        }
    }
    pattern
}
