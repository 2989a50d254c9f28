//! `varwire inspect`: reports on the messages and variables in a file.

use std::path::PathBuf;

use anyhow::{Context, Result};
use varwire::Decoder;

use crate::args::ReadArgs;
use crate::files::Input;
use crate::report::{Report, ReportArgs};
use crate::roundtrip::Original;

/// List the messages and variables in a file
#[derive(clap::Args)]
pub struct Args {
    /// The file, or - for standard input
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
    let input = Input::open(&args.file, &args.read.options())?;
    let label = input.label.clone();
    let mut report = read_report(input, args).context(label)?;
    report.print()
}

fn read_report(input: Input, args: &Args) -> Result<Report> {
    let mut report = Report::new(input.reading.format, &args.report);
    if args.roundtrip {
        read_with_round_trips(input, &args.read, &mut report)?;
    } else {
        stream(input, &mut report)?;
    }
    report.check_values_found()?;
    Ok(report)
}

/// Reads the input a piece at a time, so that its size does not matter.
fn stream(input: Input, report: &mut Report) -> Result<()> {
    let mut reader = input.into_reader()?;
    while let Some(event) = reader.read_event()? {
        report.add_event(event, reader.decoder())?;
    }
    Ok(())
}

/// Reads the whole input into memory, since each round trip is compared with its bytes.
fn read_with_round_trips(input: Input, args: &ReadArgs, report: &mut Report) -> Result<()> {
    let reading = input.reading.clone();
    let bytes = input.into_bytes()?;

    let mut decoder = reading.decoder()?;
    let mut unread = bytes.clone();
    while let Some(event) = decoder.next_event(&mut unread)? {
        report.add_event(event, &decoder)?;
    }

    let original = Original::new(bytes, reading, args);
    report.set_trips(original.trips()?);
    Ok(())
}
