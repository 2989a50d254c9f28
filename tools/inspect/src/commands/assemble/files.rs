//! Opens the files of the ranks, and joins their messages.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use varwire::files::internal::Companions;
use varwire::files::{Checkpoint, Format, ReadOptions};

use super::join::{Shard, join};
use crate::commands::shard::ranks;
use crate::filter::Filter;
use crate::notice::notice;
use crate::origin;
use crate::paths::open_input;

#[derive(clap::Args)]
pub struct ChecksumArgs {
    /// Do not check the whole tensors against the checksums that `shard` recorded
    #[arg(long)]
    ignore_checksum: bool,
}

/// At least one file. All have the same number of messages, which is at least one.
pub struct ShardFiles {
    files: Vec<ShardFile>,
    /// If the files were given as a folder, the rest of it.
    companions: Option<Companions>,
    is_filtered: bool,
}

struct ShardFile {
    label: String,
    messages: Vec<Checkpoint>,
}

impl ShardFiles {
    /// A folder among `paths` stands for the rank files in it, if it has any.
    pub fn open(paths: &[PathBuf], options: &ReadOptions, filter: &Filter) -> Result<Self> {
        let mut files = Vec::new();
        let mut companions = None;
        for path in paths {
            let file_paths = ranks::files_or_itself(path)?;
            for file_path in &file_paths {
                files.push(ShardFile::open(file_path, options, filter)?);
            }
            if file_paths[0] != *path {
                companions.get_or_insert(Companions::new(path, file_paths));
            }
        }
        filter.check_used()?;

        let first = &files[0];
        for other in &files {
            ensure!(
                other.messages.len() == first.messages.len(),
                "{} and {} differ in their number of messages",
                first.label,
                other.label
            );
        }
        Ok(Self {
            companions: companions.or(first.messages[0].companions.clone()),
            is_filtered: filter.is_given(),
            files,
        })
    }

    pub fn first_message(&self) -> &Checkpoint {
        &self.files[0].messages[0]
    }

    pub fn has_saved_tensors(&self) -> bool {
        let mut formats = self.files.iter().map(|file| file.messages[0].format());
        formats.any(|format| format == Some(Format::Pdiparams))
    }

    /// The whole messages. Each keeps the checksums that `shard` recorded if they were verified, which
    /// takes a pass over its values, so that nothing is written of a wrong result.
    pub fn join(&self, args: &ChecksumArgs) -> Result<Vec<Checkpoint>> {
        let mut messages = Vec::new();
        for index in 0..self.files[0].messages.len() {
            let mut whole = join(&self.shards_at(index))?;
            whole.companions = self.companions.clone();

            if args.ignore_checksum {
                origin::remove_stamp(&mut whole);
            } else if self.is_filtered && origin::is_stamped(whole.envelope()) {
                notice(
                    "the checksums that `shard` recorded cover all variables, so they were not checked",
                );
                origin::remove_stamp(&mut whole);
            }
            origin::verify(&whole)?;
            messages.push(whole);
        }
        Ok(messages)
    }

    /// The message at `index` in each file.
    fn shards_at(&self, index: usize) -> Vec<Shard<'_>> {
        let mut shards = Vec::new();
        for file in &self.files {
            shards.push(Shard {
                label: &file.label,
                message: &file.messages[index],
            });
        }
        shards
    }
}

impl ShardFile {
    fn open(path: &Path, options: &ReadOptions, filter: &Filter) -> Result<Self> {
        let mut input = open_input(path, options)?;
        Ok(Self {
            messages: filter.read(&mut input)?,
            label: input.label,
        })
    }
}
