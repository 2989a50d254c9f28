//! `varwire convert`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use varwire::{Decoder, Event};

use crate::files::{Compress, Format, Input, ReadArgs, Sink, WriteArgs, check_distinct};
use crate::text::notice;

/// Write a file in another format
///
/// An envelope, a data layout or names that the target cannot hold are dropped with a notice.
#[derive(clap::Args)]
pub struct Args {
    /// The file to read, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.write.format(&args.output)?;
    check_distinct(&args.input, &args.output)?;
    let start = Instant::now();
    let input = Input::open(&args.input, &args.read)?.with_lossy(args.write.lossy);
    let program = args
        .read
        .output_program(input.reading.format == Format::Pdiparams);
    let mut sink = args
        .write
        .create(&args.output, args.read.limits(), program)?;
    let decoded_len = copy(input, &mut sink)?;
    let (written_len, seconds) = (sink.into_output().commit()?, start.elapsed().as_secs_f64());
    if args.write.compress != Compress::None {
        let (ratio, speed) = (
            decoded_len as f64 / written_len as f64,
            decoded_len as f64 / seconds / 1e6,
        );
        notice(format_args!(
            "stored {decoded_len} bytes in {written_len}: ratio {ratio:.3}, {speed:.1} MB/s with reading and writing"
        ));
    }
    Ok(())
}

/// Returns the size of the values, LoD offsets and row ids.
fn copy(mut input: Input, sink: &mut Sink) -> Result<u64> {
    let label = input.label.clone();
    let scanned = if input.reading.format == Format::Pdiparams {
        input.scan().context(label.clone())?
    } else {
        Vec::new()
    };
    let (mut reader, mut len) = (input.into_reader()?, 0);
    let mut rescanned = scanned.iter();
    while let Some(event) = reader.read_event().with_context(|| label.clone())? {
        match event {
            Event::MessageStart(envelope)
                if !sink.start(&envelope, reader.decoder().upcoming().unwrap_or(&scanned))? =>
            {
                break;
            }
            Event::VariableStart(_, description) => {
                let is_same = rescanned
                    .next()
                    .is_none_or(|(_, scanned)| *scanned == description);
                anyhow::ensure!(is_same, "{label}: it changed while it was read");
                len += description.byte_len() + description.index_len();
            }
            Event::Data(values) => sink.values(values)?,
            Event::VariableEnd => sink.end_variable()?,
            Event::MessageEnd => sink.end_message()?,
            _ => {}
        }
    }
    Ok(len)
}
