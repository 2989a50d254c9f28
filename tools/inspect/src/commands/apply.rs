//! `varwire apply`: writes a model with a chain of patches applied.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use varwire::files::Checkpoint;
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

    let mut base = open_input(&args.base, &args.read.options())?;
    options.program = args.read.output_program(base.is_saved());
    let mut model = args.read.filter.apply(base.checkpoints()?.into_only()?);
    ensure!(
        !names_bases(&model),
        "{} is a patch, where a model is needed",
        args.base.display()
    );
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
    for update in args.read.filter.read(&mut input)? {
        if fits_any_base(&update) {
            notice(format_args!(
                "{} has only whole tensors, which fit any base",
                path.display()
            ));
        }
        let outcomes = model
            .apply(&update)
            .with_context(|| format!("{} does not fit, so nothing was written", path.display()))?;

        let has = |wanted| outcomes.iter().any(|(_, outcome)| *outcome == wanted);
        if has(Outcome::AlreadyNew)
            && ![Outcome::Changed, Outcome::Added, Outcome::Removed]
                .into_iter()
                .any(has)
        {
            notice(format_args!("{} has been applied already", path.display()));
        }
    }
    Ok(())
}

/// Whether `delta` has noted in it what its whole tensors replace.
fn names_bases(checkpoint: &Checkpoint) -> bool {
    let mut keys = checkpoint.envelope().metadata.keys();
    keys.any(|key| key.starts_with(BASE_KEY_PREFIX))
}

/// That is so of a model that is given for a patch by mistake.
fn fits_any_base(update: &Checkpoint) -> bool {
    let tensors = update.tensors();
    let are_whole = tensors.iter().all(|tensor| tensor.patch().is_none());
    are_whole && !tensors.is_empty() && !names_bases(update)
}
