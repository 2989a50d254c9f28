//! `varwire inspect`: reports on the messages and variables in a file.

use std::path::PathBuf;

use anyhow::{Context, Result};
use varwire::files::internal::Input;

use crate::args::ReadArgs;
use crate::paths::open_input;
use crate::report::{Report, ReportArgs};
use crate::roundtrip::Original;

/// Read the messages and variables in a file, and report on them
#[derive(clap::Args)]
pub struct Args {
    /// A file, a model folder or its index, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
    /// Take the messages through each format that can hold them, and say how they come back
    #[arg(long, conflicts_with = "drop_invalid_lod")]
    roundtrip: bool,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let input = open_input(&args.file, &args.read.options())?;
    let label = input.label.clone();
    let mut report = Report::new(input.reading.format, &args.report);
    if args.roundtrip || args.read.filter.is_given() || input.is_folder() {
        read_chosen(input, args, &mut report)?;
    } else {
        stream(input, &mut report).context(label.clone())?;
    }
    report.check_values_found().context(label)?;
    report.print()
}

/// Reads the input from start to end, as even a pipe allows.
fn stream(input: Input, report: &mut Report) -> Result<()> {
    let mut reader = input.into_reader()?;
    while let Some(event) = reader.read_event()? {
        report.add_event(event, reader.decoder())?;
    }
    Ok(())
}

/// Reads just the chosen variables, and reads them again for each round trip.
fn read_chosen(mut input: Input, args: &Args, report: &mut Report) -> Result<()> {
    let messages = args.read.filter.read(&mut input)?;
    args.read.filter.check_used()?;
    for message in &messages {
        report.add_checkpoint(message)?;
    }

    if args.roundtrip {
        let original = Original {
            input: &input,
            messages: &messages,
            args: &args.read,
        };
        report.set_trips(original.trips().context(input.label.clone())?);
    }
    Ok(())
}
