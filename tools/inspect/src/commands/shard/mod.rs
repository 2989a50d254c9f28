//! `varwire shard`: cuts each message of an input into a shard for each rank of a mesh.

mod cut;
pub mod ranks;
mod rules;

use std::path::{Path, PathBuf};

use anyhow::Result;
use varwire::files::internal::{Companions, Sink};
use varwire::files::{Checkpoint, Format};

use crate::args::{Compress, ReadArgs, SealArgs};
use crate::origin;
use crate::paths::open_input;
use crate::terminal::{Terminal, progress};
use cut::Cut;
use ranks::RankFiles;
use rules::RuleArgs;
pub use rules::Rules;

/// The input is read once for this many ranks. Each has an open file and an encoder meanwhile.
const MAX_RANKS_PER_PASS: usize = 32;

/// Cut a file or a model folder into a frame for each rank of a mesh: DIR/rank<id>.vwf
///
/// A variable that lacks a sharded dim is replicated along that axis. One with LoD or row ids goes
/// whole to every rank. The files replace those of an earlier run as one set.
#[derive(clap::Args)]
pub struct Args {
    /// A file, a model folder or its index, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The folder to write to, which is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    shard: ShardArgs,
}

/// The flags that `shard` and `reshard` share.
#[derive(clap::Args)]
pub struct ShardArgs {
    #[command(flatten)]
    rules: RuleArgs,
    /// How to compress the frames
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    compress: Compress,
    #[command(flatten)]
    seal: SealArgs,
    #[command(flatten)]
    pub read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let rules = args.shard.rules()?;
    let read = &args.shard.read;
    let mut messages = read
        .filter
        .read(&mut open_input(&args.input, &read.options())?)?;
    read.filter.check_used()?;

    // A stamp that the input has cannot be trusted to describe it.
    messages.iter_mut().for_each(origin::remove_stamp);
    args.shard
        .write(messages, &rules, &args.input, &args.folder)
}

impl ShardArgs {
    pub fn rules(&self) -> Result<Rules> {
        Rules::new(&self.rules, &self.read.options().limits)
    }

    /// Writes the shards of `messages`, which were read from `input`, to `folder`.
    pub fn write(
        &self,
        messages: Vec<Checkpoint>,
        rules: &Rules,
        input: &Path,
        folder: &Path,
    ) -> Result<()> {
        let companions = messages
            .first()
            .and_then(|message| message.companions.clone());
        let mut cuts = Vec::new();
        for message in messages {
            cuts.push(Cut::new(message, rules)?);
        }
        rules.check_used()?;

        let ranks = rules.mesh().process_ids();
        let mut inputs = vec![input];
        inputs.extend(
            companions
                .iter()
                .flat_map(Companions::paths)
                .map(PathBuf::as_path),
        );
        let mut files = RankFiles::open(folder, ranks, &inputs, &self.read.options())?;
        for cut in &mut cuts {
            cut.stamp()?;
        }

        let mut unwritten_ranks = ranks;
        while !unwritten_ranks.is_empty() {
            let mut sinks = self.create_sinks(&mut files, unwritten_ranks)?;
            let pass_ranks;
            (pass_ranks, unwritten_ranks) = unwritten_ranks.split_at(sinks.len());
            for cut in &cuts {
                cut.write(pass_ranks, &mut sinks, &progress(cut.byte_len()))?;
            }
            for sink in sinks {
                files.folder.add(sink.into_output())?;
            }
        }

        if let Some(companions) = companions {
            companions.copy_to(&mut files.folder, &Terminal)?;
        }
        files.commit()
    }

    /// A sink for each of the first few `ranks`, and for at least one.
    fn create_sinks(&self, files: &mut RankFiles, ranks: &[u64]) -> Result<Vec<Sink>> {
        // Compressing on several threads would take a batch of memory for each sink.
        let options = self
            .read
            .write_options()
            .with_compression(self.compress.into())
            .with_sealing(self.seal.sealing());

        let mut sinks = Vec::new();
        for &rank in ranks.iter().take(MAX_RANKS_PER_PASS) {
            match files.create(rank) {
                Ok(output) => sinks.push(Sink::new(output, Format::Frame, &options)?),
                Err(error) if sinks.is_empty() => return Err(error.into()),
                // The descriptors may have run out. Any other fault recurs in the next pass.
                Err(_) => break,
            }
        }
        Ok(sinks)
    }
}
