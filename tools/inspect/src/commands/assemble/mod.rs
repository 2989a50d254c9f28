//! `varwire assemble`: joins the shards of every rank into whole tensors.

mod join;
mod numbered;
mod overwrite;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use varwire::Message;

use crate::args::{ReadArgs, WriteArgs};
use crate::files::{Input, Output, ReadOptions, Sink};
use crate::origin;
use join::{Shard, join};
use overwrite::OverwriteGuard;

/// Put the shards of every rank together again
#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// One file for each rank, in any order
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    /// Do not check the result against the checksums that `shard` recorded
    #[arg(long)]
    ignore_checksum: bool,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

/// One rank's file, in memory.
struct ShardFile {
    label: String,
    /// Whether its format is Paddle's saved tensors.
    is_saved: bool,
    messages: Vec<Message>,
}

pub fn run(args: &Args) -> Result<()> {
    let format = args.write.format(&args.output)?;
    let guard = OverwriteGuard::new(&args.output, &args.shards, args.read.options());
    guard.check_is_no_shard()?;
    numbered::check_complete(&args.shards)?;

    let mut read_options = args.read.options();
    read_options.on_trailing_bytes = args.write.on_loss();
    let files = read_files(&args.shards, &read_options)?;
    let message_count = common_message_count(&files)?;

    let has_saved_input = files.iter().any(|file| file.is_saved);
    let write_options = args.write.options(&args.read, has_saved_input);
    let mut sink = Sink::new(Output::create(&args.output)?, format, write_options);

    for index in 0..message_count {
        let shards = shards_at(&files, index);
        let mut whole = join(&shards)?;
        if !args.ignore_checksum {
            origin::verify(&whole)?;
        }
        origin::remove_stamp(&mut whole);

        if index == 0 {
            guard.check_nothing_is_lost(&whole, shards[0].message)?;
        }
        sink.write_message(&whole)?;
    }
    sink.into_output().commit()
}

fn read_files(paths: &[PathBuf], options: &ReadOptions) -> Result<Vec<ShardFile>> {
    let mut files = Vec::new();
    for path in paths {
        let input = Input::open(path, options)?;
        files.push(ShardFile {
            label: input.label.clone(),
            is_saved: input.is_saved(),
            messages: input.into_messages()?,
        });
    }
    Ok(files)
}

/// The number of messages in each file. Fails if the files differ in it.
fn common_message_count(files: &[ShardFile]) -> Result<usize> {
    // The parser of the flags demands at least one file.
    let first = &files[0];
    for other in files {
        ensure!(
            other.messages.len() == first.messages.len(),
            "{} and {} differ in their number of messages",
            first.label,
            other.label
        );
    }
    Ok(first.messages.len())
}

/// The message at `index` in each file.
fn shards_at(files: &[ShardFile], index: usize) -> Vec<Shard<'_>> {
    let mut shards = Vec::new();
    for file in files {
        shards.push(Shard {
            label: &file.label,
            message: &file.messages[index],
        });
    }
    shards
}
