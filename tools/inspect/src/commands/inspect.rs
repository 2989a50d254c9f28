//! `varwire inspect`

use std::path::PathBuf;

use anyhow::{Context, Result};
use varwire::Decoder;

use crate::files::{Input, ReadArgs};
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
    let input = Input::open(&args.file, &args.read)?;
    let (label, mut report) = (
        input.label.clone(),
        Report::new(input.reading.format, &args.report),
    );
    let read = if args.roundtrip {
        roundtrip(input, args, &mut report)
    } else {
        stream(input, &mut report)
    };
    read.and_then(|()| report.check_values_found())
        .context(label)?;
    report.print()
}

fn stream(input: Input, report: &mut Report) -> Result<()> {
    let mut reader = input.into_reader()?;
    while let Some(event) = reader.read_event()? {
        report.add_event(event, || reader.decoder().stored())?;
    }
    Ok(())
}

fn roundtrip(input: Input, args: &Args, report: &mut Report) -> Result<()> {
    let reading = input.reading.clone();
    let (bytes, mut decoder) = (input.into_bytes()?, reading.decoder()?);
    let mut rest = bytes.clone();
    while let Some(event) = decoder.next_event(&mut rest)? {
        report.add_event(event, || decoder.stored())?;
    }
    let original = Original::new(bytes, reading, &args.read);
    report.roundtrips = original.trips(&original.messages()?)?;
    Ok(())
}
