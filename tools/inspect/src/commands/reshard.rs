//! `varwire reshard`: goes from one set of rank files to another, without the whole on the disk.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::assemble::{ChecksumArgs, ShardFiles};
use super::shard::{ShardArgs, ranks};
use crate::paths::check_distinct;

/// Cut the shards in one folder anew, for another mesh or other placements
#[derive(clap::Args)]
pub struct Args {
    /// The folder that shard wrote; one of each set of replicas is enough
    #[arg(value_name = "IN_DIR")]
    input: PathBuf,
    /// The folder to write to, which is created if need be
    #[arg(value_name = "OUT_DIR")]
    output: PathBuf,
    #[command(flatten)]
    checksum: ChecksumArgs,
    #[command(flatten)]
    shard: ShardArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let rules = args.shard.rules()?;
    check_distinct(&args.input, &args.output)?;
    let paths = ranks::files_in(&args.input)?;
    ensure!(
        !paths.is_empty(),
        "{} holds no files such as rank0.vwf; `varwire shard` cuts a whole model",
        args.input.display()
    );

    let read = &args.shard.read;
    let files = ShardFiles::open(
        std::slice::from_ref(&args.input),
        &read.options(),
        &read.filter,
    )?;
    let messages = files.join(&args.checksum)?;
    args.shard
        .write(messages, &rules, &args.input, &args.output)
}
