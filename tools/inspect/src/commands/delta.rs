//! `varwire delta`: writes what has changed between two versions of a model.

use std::path::PathBuf;

use anyhow::Result;
use varwire::Patch;
use varwire::files::internal::counted;
use varwire::files::{Checkpoint, Format};

use super::apply::check_is_model;
use crate::args::{Compress, ReadArgs, SealArgs};
use crate::notice::notice;
use crate::paths::{
    check_folder_is_kept, check_input_is_kept, check_one_stdin, create_sink, open_one,
};
use crate::usage::Usage;

/// Write the patch that turns BASE into NEW
///
/// It is exact to the bit. A tensor goes whole if it is new or reshaped, or if most of it has changed.
#[derive(clap::Args)]
pub struct Args {
    /// The earlier version: a file, a model folder or its index, or - for standard input
    base: PathBuf,
    /// The later version
    new: PathBuf,
    /// The frame to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// How to compress the tensors that go whole
    #[arg(long, value_name = "CODECS", value_enum, default_value = "auto")]
    compress: Compress,
    #[command(flatten)]
    seal: SealArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    if Format::of_path(&args.output).is_some_and(|format| format != Format::Frame) {
        return Err(Usage::new("only a frame can hold a patch; end OUT in .vwf").into());
    }
    check_one_stdin([&args.base, &args.new])?;
    let mut options = args.read.write_options().with_format(Format::Frame);
    args.compress.apply_to(&mut options);
    args.seal.apply_to(&mut options, &args.output)?;

    let open = |path| -> Result<Checkpoint> {
        check_input_is_kept(path, &args.output, &options)?;
        let model = open_one(path, &args.read.options())?;
        check_is_model(&model, path)?;
        check_folder_is_kept(&model, &args.output, &options)?;
        Ok(args.read.filter.apply(model))
    };
    let base = open(&args.base)?;
    let new = open(&args.new)?;
    args.read.filter.check_used()?;

    let mut sink = create_sink(&args.output, &options)?;
    let update = base.diff(&new)?;
    let _ = sink.write_checkpoint(&update)?;
    let written_len = sink.commit()?;
    notice(format_args!(
        "{}: {written_len} bytes for a model of {}",
        summary(&update),
        new.byte_len()
    ));
    Ok(())
}

/// Gives text such as `12 changes in 2 tensors, 1 unchanged, 0 whole, 0 removed`.
fn summary(update: &Checkpoint) -> String {
    let mut change_count = 0;
    let mut patched_count = 0;
    let mut unchanged_count = 0;
    let mut whole_count = 0;
    let mut removed_count = 0;
    for tensor in update.tensors() {
        match tensor.patch() {
            Some(Patch::Changes(changes)) if changes.count() > 0 => {
                change_count += changes.count() as usize;
                patched_count += 1;
            }
            Some(Patch::Changes(_)) => unchanged_count += 1,
            Some(_) => removed_count += 1,
            None => whole_count += 1,
        }
    }
    format!(
        "{} in {}, {unchanged_count} unchanged, {whole_count} whole, {removed_count} removed",
        counted(change_count, "change"),
        counted(patched_count, "tensor"),
    )
}
