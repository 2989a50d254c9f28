//! `varwire apply`: writes a model with a chain of patches applied.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use varwire::files::Checkpoint;
use varwire::files::internal::{abridged, escape};
use varwire::patch::Outcome;
use varwire::patch::internal::BASE_KEY_PREFIX;

use crate::args::{ReadArgs, WriteArgs};
use crate::notice::notice;
use crate::paths::{
    check_folder_is_kept, check_input_is_kept, check_one_stdin, create_sink, open_input,
};

/// Apply patches from `delta` to a model, in their order
///
/// Every patch is checked before anything is written. One that has been applied already is passed
/// over.
#[derive(clap::Args)]
pub struct Args {
    /// A file, a model folder or its index, or - for standard input
    base: PathBuf,
    /// The patches, oldest first
    #[arg(value_name = "PATCH", required = true)]
    patches: Vec<PathBuf>,
    /// The file to write, a model folder if it ends in /, or - for standard output
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut options = args.write.options(&args.read, &args.output)?;
    let inputs = || std::iter::once(&args.base).chain(&args.patches);
    check_one_stdin(inputs())?;
    for path in inputs() {
        check_input_is_kept(path, &args.output, &options)?;
    }

    let read_options = args
        .read
        .options()
        .with_on_trailing_bytes(args.write.on_loss());
    let mut base = open_input(&args.base, &read_options)?;
    options.program = args.read.output_program(base.is_saved());
    let model = base.checkpoints()?.into_only()?;
    check_is_model(&model, &args.base)?;
    let mut model = args.read.filter.apply(model);
    check_folder_is_kept(&model, &args.output, &options)?;

    for path in &args.patches {
        apply_file(&mut model, path, args)?;
    }
    args.read.filter.check_used()?;
    args.write.set_metadata(model.envelope_mut());

    let mut sink = create_sink(&args.output, &options)?;
    let _ = sink.write_checkpoint(&model)?;
    sink.commit()?;
    Ok(())
}

/// A file may hold several patches, as one that they were appended to does.
fn apply_file(model: &mut Checkpoint, path: &Path, args: &Args) -> Result<()> {
    let mut input = open_input(path, &args.read.patch_options())?;
    let updates = args.read.filter.read(&mut input)?;
    for (index, update) in updates.iter().enumerate() {
        let label = match updates.len() {
            1 => path.display().to_string(),
            _ => format!("patch {} of {}", index + 1, path.display()),
        };
        apply_one(model, update, &label)?;
    }
    Ok(())
}

fn apply_one(model: &mut Checkpoint, update: &Checkpoint, label: &str) -> Result<()> {
    let outcomes = model
        .apply(update)
        .with_context(|| format!("cannot apply {label}, so nothing was written"))?;

    if fits_any_base(update) {
        notice(format_args!(
            "{label} has only whole tensors, which fit any base"
        ));
    }
    let has = |wanted| outcomes.iter().any(|(_, outcome)| *outcome == wanted);
    let has_written = has(Outcome::Changed) || has(Outcome::Added) || has(Outcome::Removed);
    if has(Outcome::AlreadyNew) && !has_written {
        notice(format_args!("{label} has been applied already"));
    }

    // Nothing else shows that a patch which only removes tensors has been left out of a chain.
    let mut unchecked = Vec::new();
    for tensor in model.tensors() {
        if !update.contains(tensor.name()) {
            unchecked.push(escape(tensor.name()));
        }
    }
    if !unchecked.is_empty() {
        let names = abridged(unchecked.into_iter());
        notice(format_args!("kept {names}, of which {label} says nothing"));
    }
    Ok(())
}

/// Fails if `checkpoint`, which is from `path`, is a patch.
pub fn check_is_model(checkpoint: &Checkpoint, path: &Path) -> Result<()> {
    ensure!(
        !has_patches(checkpoint) && !names_bases(checkpoint),
        "{} is a patch, where a model is needed",
        path.display()
    );
    Ok(())
}

fn has_patches(checkpoint: &Checkpoint) -> bool {
    checkpoint
        .tensors()
        .iter()
        .any(|tensor| tensor.patch().is_some())
}

/// Whether `delta` has noted in it what its whole tensors replace.
fn names_bases(checkpoint: &Checkpoint) -> bool {
    let mut keys = checkpoint.envelope().metadata.keys();
    keys.any(|key| key.starts_with(BASE_KEY_PREFIX))
}

/// That is so of a model that is given for a patch by mistake.
fn fits_any_base(update: &Checkpoint) -> bool {
    !update.tensors().is_empty() && !has_patches(update) && !names_bases(update)
}
