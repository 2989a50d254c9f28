//! `varwire verify`: reads and checks all of each input, and says what its format cannot show.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use varwire::files::Format;
use varwire::files::internal::{Input, counted, escape};
use varwire::io::Reader;
use varwire::{Decoder, Event, frame};

use super::shard::ranks;
use crate::args::ReadArgs;
use crate::notice::{Reported, notice_error};
use crate::paths::open_input;
use crate::terminal::stdout;

/// Read and check everything: exits 0 if every input is intact, and 1 if not
#[derive(clap::Args)]
pub struct Args {
    /// Files, model folders or their indexes, folders of shards, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
}

/// What has been checked of one input.
#[derive(Default)]
struct Checked {
    variable_count: usize,
    values_len: u64,
    unsealed_count: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let mut paths = Vec::new();
    for input in &args.inputs {
        paths.extend(ranks::files_or_itself(input)?);
    }

    let mut lines = Vec::new();
    for path in &paths {
        match verify(path, &args.read) {
            Ok(line) => lines.push(line),
            Err(error) => notice_error(&error),
        }
    }
    let are_all_intact = lines.len() == paths.len();
    if are_all_intact {
        args.read.filter.check_used()?;
    }

    let mut out = stdout();
    let printed = lines
        .iter()
        .try_for_each(|line| writeln!(out, "{line}"))
        .and_then(|()| out.flush());
    if !are_all_intact {
        return Err(Reported.into());
    }
    Ok(printed?)
}

/// The line that says what has been checked.
fn verify(path: &Path, args: &ReadArgs) -> Result<String> {
    let input = open_input(path, &args.options())?;
    let format = input.reading.format;
    let label = input.label.clone();
    let checked = if input.is_pipe() && !args.filter.is_given() {
        verify_pipe(input, args).context(label.clone())?
    } else {
        verify_files(input, args)?
    };

    ensure!(
        checked.variable_count > 0 || !args.filter.is_given(),
        "{label}: the filter leaves no variable"
    );

    let variables = counted(checked.variable_count, "variable");
    let coverage = coverage(format, &checked);
    Ok(format!(
        "{}: ok, {variables}, {} bytes; {coverage}",
        escape(&label),
        checked.values_len
    ))
}

fn verify_files(mut input: Input, args: &ReadArgs) -> Result<Checked> {
    let mut checked = Checked::default();
    for message in input.checkpoints()? {
        let message = args.filter.apply(message?);
        message.verify()?;
        checked.variable_count += message.tensors().len();
        checked.values_len += message.byte_len();
        checked.unsealed_count += usize::from(!message.is_sealed());
    }
    Ok(checked)
}

fn verify_pipe(input: Input, args: &ReadArgs) -> Result<Checked> {
    if input.reading.format != Format::Frame {
        return read_through(input.into_reader()?, |_| false);
    }
    let decoder = frame::Decoder::with_options(args.options().frame_options());
    read_through(
        Reader::new(input.into_bytes(), decoder),
        frame::Decoder::is_sealed,
    )
}

fn read_through<D: Decoder>(
    mut reader: Reader<impl Read, D>,
    is_sealed: fn(&D) -> bool,
) -> Result<Checked> {
    let mut checked = Checked::default();
    while let Some(event) = reader.read_event()? {
        match event {
            Event::MessageStart(_) => {
                checked.unsealed_count += usize::from(!is_sealed(reader.decoder()))
            }
            Event::VariableStart(..) => checked.variable_count += 1,
            Event::Data(values) => checked.values_len += values.len() as u64,
            _ => {}
        }
    }
    Ok(checked)
}

/// What the checks of `format` do and do not show.
fn coverage(format: Format, checked: &Checked) -> String {
    match format {
        Format::Frame if checked.unsealed_count == 0 => "the checksums and the seal match".into(),
        Format::Frame => "the checksums match, but without a seal they would also pass a part of \
                          another file with the same header"
            .into(),
        Format::Brpc => {
            "Paddle sends no checksums, so changed values go unnoticed unless a call has one".into()
        }
        Format::Pdiparams => {
            "pdiparams has no checksums, so the values were not checked, and only a \
                              program shows whether a variable is missing"
                .into()
        }
        _ => format!(
            "{format} has no checksums, so only the structure was checked, and not the values"
        ),
    }
}
