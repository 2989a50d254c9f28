//! `varwire inspect`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use varwire::{Bytes, Collector, Decoder, Message, Pieces};

use crate::files::{Input, ReadArgs, WriteOptions};
use crate::report::{Report, ReportArgs, Roundtrip};

/// List the messages and variables in a file
#[derive(clap::Args)]
pub struct Args {
    /// The file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
    /// Encode the messages again, and say whether the bytes are identical or only equal in meaning
    #[arg(long, conflicts_with = "drop_invalid_lod")]
    roundtrip: bool,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let input = Input::open(&args.file, &args.read)?;
    let (label, mut report) = (input.label.clone(), Report::new(input.format, &args.report));
    let read = if args.roundtrip {
        roundtrip(input, args, &mut report)
    } else {
        stream(input, &mut report)
    };
    read.and_then(|()| report.check_values_found()).context(label)?;
    report.print()
}

fn stream(input: Input, report: &mut Report) -> Result<()> {
    let mut reader = input.into_reader();
    while let Some(event) = reader.read_event()? {
        report.add_event(event)?;
    }
    Ok(())
}

fn roundtrip(mut input: Input, args: &Args, report: &mut Report) -> Result<()> {
    let original = input.read_bytes()?;
    let messages = decode(input.decoder(), [original.clone()])?;
    messages.iter().try_for_each(|message| report.add_message(message))?;

    // Nothing is sent, so no Paddle peer is at risk.
    let options = WriteOptions { limits: args.read.limits(), any_dtype: true };
    let (mut encoder, mut again) = (input.format.encoder(options), Pieces::new());
    messages.iter().try_for_each(|message| encoder.encode_into(message, &mut again))?;
    let outcome = if is_identical(again.clone(), &original) {
        Roundtrip::Identical
    } else {
        ensure!(decode(input.decoder(), again)? == messages, "the round trip changed its meaning");
        Roundtrip::Equal
    };
    report.roundtrips.push((input.format, outcome));
    Ok(())
}

fn decode(decoder: impl Decoder, pieces: impl IntoIterator<Item = Bytes>) -> Result<Vec<Message>> {
    let (mut collector, mut messages) = (Collector::new(decoder), Vec::new());
    for mut piece in pieces {
        for message in collector.messages(&mut piece) {
            messages.push(message?);
        }
    }
    messages.extend(collector.finish()?);
    Ok(messages)
}

fn is_identical(mut pieces: Pieces, original: &[u8]) -> bool {
    let rest = pieces.try_fold(original, |rest, piece| rest.strip_prefix(&piece[..]));
    rest.is_some_and(<[u8]>::is_empty)
}
