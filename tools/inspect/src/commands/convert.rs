//! `varwire convert`: streams a file into another format.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use varwire::{Decoder, Event};

use crate::args::{Compress, ReadArgs, WriteArgs};
use crate::files::{Input, Output, Sink, Started, check_distinct};
use crate::notice::notice;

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
    let format = args.write.format(&args.output)?;
    check_distinct(&args.input, &args.output)?;
    let start = Instant::now();

    let mut read_options = args.read.options();
    read_options.on_trailing_bytes = args.write.on_loss();
    let input = Input::open(&args.input, &read_options)?;

    let write_options = args.write.options(&args.read, input.is_saved());
    let mut sink = Sink::new(Output::create(&args.output)?, format, write_options);
    let decoded_len = copy(input, &mut sink)?;

    let output = sink.into_output();
    let written_len = output.written_len();
    output.commit()?;

    if args.write.compress != Compress::None {
        notice_compression(decoded_len, written_len, start.elapsed());
    }
    Ok(())
}

/// Streams the messages of `input` into `sink`. Returns the size of their values, LoD offsets and
/// row ids.
fn copy(mut input: Input, sink: &mut Sink) -> Result<u64> {
    let label = input.label.clone();

    // A sink must know all variables of a message at its start. Saved tensors have no header that
    // lists them, so they are read twice.
    let mut scanned = Vec::new();
    if input.is_saved() {
        scanned = input.scan().with_context(|| label.clone())?;
    }
    let mut expected_variables = scanned.iter();

    let mut reader = input.into_reader()?;
    let mut decoded_len = 0;
    while let Some(event) = reader.read_event().with_context(|| label.clone())? {
        match event {
            Event::MessageStart(envelope) => {
                let variables = reader.decoder().upcoming().unwrap_or(&scanned);
                let started = sink.start_message(&envelope, variables)?;
                if started == Started::NoRoom {
                    break;
                }
            }
            Event::VariableStart(_, description) => {
                if let Some((_, expected)) = expected_variables.next() {
                    ensure!(
                        description == *expected,
                        "{label}: it changed while it was read"
                    );
                }
                decoded_len += description.byte_len() + description.index_len();
            }
            Event::Data(piece) => sink.write_values(piece)?,
            Event::VariableEnd => sink.end_variable()?,
            Event::MessageEnd => sink.end_message()?,
            _ => {}
        }
    }
    Ok(decoded_len)
}

fn notice_compression(decoded_len: u64, written_len: u64, elapsed: Duration) {
    let ratio = decoded_len as f64 / written_len as f64;
    let megabytes_per_second = decoded_len as f64 / elapsed.as_secs_f64() / 1e6;
    notice(format_args!(
        "stored {decoded_len} bytes in {written_len}: ratio {ratio:.3}, \
         {megabytes_per_second:.1} MB/s with reading and writing"
    ));
}
