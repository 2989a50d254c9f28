//! Opens the paths on the command line, where `-` is standard input or output.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use varwire::files::internal::{Input, Output, Sink, format_for, is_folder_path, is_replaced_by};
use varwire::files::{Checkpoint, ReadOptions, WriteOptions};

use crate::terminal::Stdout;
use crate::usage::Usage;

pub fn open_input(path: &Path, options: &ReadOptions) -> Result<Input> {
    if is_stdio(path) {
        return Ok(Input::of_pipe(
            Box::new(io::stdin()),
            "standard input",
            options,
        )?);
    }
    Ok(Input::open(path, options)?)
}

/// Opens an input that must hold exactly one message.
pub fn open_one(path: &Path, options: &ReadOptions) -> Result<Checkpoint> {
    Ok(open_input(path, options)?.checkpoints()?.into_only()?)
}

/// Fails if more than one of the inputs is standard input.
pub fn check_one_stdin<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Usage> {
    if inputs.into_iter().filter(|path| is_stdio(path)).count() > 1 {
        return Err(Usage::new("only one input can be standard input"));
    }
    Ok(())
}

pub fn create_sink(path: &Path, options: &WriteOptions) -> Result<Sink> {
    if !is_stdio(path) {
        return Ok(Sink::create(path, options)?);
    }
    ensure!(
        !io::stdout().is_terminal(),
        "refusing to write binary data to a terminal"
    );
    let output = Output::of_stream(Stdout, "standard output");
    Ok(Sink::new(output, format_for(path, options)?, options)?)
}

/// Fails if writing `output` would replace the file or the folder `input`.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    let is_replaceable = |path: &Path| !is_stdio(path) && (path.is_file() || path.is_dir());
    if is_replaceable(input)
        && is_replaceable(output)
        && let Ok(real_input) = fs::canonicalize(input)
        && let Ok(real_output) = fs::canonicalize(output)
        && real_input == real_output
    {
        bail!(
            "{} is both the input and the output; write to another path",
            output.display()
        );
    }
    Ok(())
}

/// Like [`check_distinct`], for an output that may be a folder, whose model would be replaced.
pub fn check_input_is_kept(input: &Path, output: &Path, options: &WriteOptions) -> Result<()> {
    check_distinct(input, output)?;
    if !is_folder_path(output) || !input.is_file() {
        return Ok(());
    }

    // The input may be a link that lies in the folder, or one that leads into it.
    let format = format_for(output, options)?;
    for path in [input, &fs::canonicalize(input)?] {
        if let Some(name) = path.file_name()
            && is_replaced_by(path, format)
        {
            check_distinct(input, &output.join(name))?;
        }
    }
    Ok(())
}

/// [`check_input_is_kept`] for the folder that `model` may have come from, and for its files.
pub fn check_folder_is_kept(
    model: &Checkpoint,
    output: &Path,
    options: &WriteOptions,
) -> Result<()> {
    for path in model
        .companions
        .iter()
        .flat_map(|companions| companions.paths())
    {
        check_input_is_kept(path, output, options)?;
    }
    Ok(())
}

fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}
