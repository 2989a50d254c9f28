//! `varwire assemble`: joins the shards of the ranks into whole tensors.

mod files;
mod join;
mod overwrite;

use std::path::PathBuf;

use anyhow::Result;
use varwire::files::internal::{Started, check_set_is_complete};

use crate::args::{ReadArgs, WriteArgs};
use crate::origin;
use crate::paths::{check_folder_is_kept, check_input_is_kept, create_sink};
pub use files::{ChecksumArgs, ShardFiles};
use overwrite::OverwriteGuard;

/// Put the shards of the ranks together again
#[derive(clap::Args)]
pub struct Args {
    /// The file to write, a model folder if it ends in /, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The ranks' files in any order, or their folder; one of each set of replicas is enough
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    checksum: ChecksumArgs,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut write_options = args.write.options(&args.read, &args.output)?;
    for shard in &args.shards {
        check_input_is_kept(shard, &args.output, &write_options)?;
    }
    let guard = OverwriteGuard::new(&args.output, &args.shards, args.read.options());
    guard.check_is_no_shard()?;
    check_set_is_complete(&args.shards)?;

    let mut read_options = args.read.options();
    read_options.on_trailing_bytes = args.write.on_loss();
    let files = ShardFiles::open(&args.shards, &read_options, &args.read.filter)?;
    write_options.program = args.read.output_program(files.has_saved_tensors());
    let mut sink = create_sink(&args.output, &write_options)?;

    let messages = files.join(&args.checksum)?;
    check_folder_is_kept(&messages[0], &args.output, &write_options)?;
    guard.check_nothing_is_lost(&messages[0], files.first_message())?;
    for mut whole in messages {
        origin::remove_stamp(&mut whole);
        args.write.set_metadata(whole.envelope_mut());
        if sink.write_checkpoint(&whole)? == Started::NoRoom {
            break;
        }
    }
    sink.commit()?;
    Ok(())
}
