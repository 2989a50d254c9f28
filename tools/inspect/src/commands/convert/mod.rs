//! `varwire convert`: writes a file or a model folder in another format, or a part of it.

mod pipe;
mod slice;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use varwire::files::WriteOptions;
use varwire::files::internal::{Input, Sink, Started};

use crate::args::{Compress, ReadArgs, WriteArgs};
use crate::notice::notice;
use crate::paths::{check_folder_is_kept, check_input_is_kept, create_sink, open_input};
use slice::{Slice, Slicer};

/// Write a file or a model folder in another format, or a part of it
///
/// An envelope, a data layout or names that the target cannot hold are dropped with a notice.
#[derive(clap::Args)]
pub struct Args {
    /// A file, a model folder or its index, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, a model folder if it ends in /, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Keep only these rows of a variable; further dims follow after commas, as in w=:,0:64; may be
    /// repeated
    #[arg(long = "slice", value_name = "NAME=START:END")]
    slices: Vec<Slice>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut write_options = args.write.options(&args.read, &args.output)?;
    let slicer = Slicer::new(&args.slices, args.write.on_loss())?;
    check_input_is_kept(&args.input, &args.output, &write_options)?;
    let start = Instant::now();

    let mut read_options = args.read.options();
    read_options.on_trailing_bytes = args.write.on_loss();
    let input = open_input(&args.input, &read_options)?;
    write_options.program = args.read.output_program(input.is_saved());
    let mut sink = create_sink(&args.output, &write_options)?;

    // A sink must know all variables at the start, and saved tensors have no header that lists them.
    let takes_all = !args.read.filter.is_given() && args.slices.is_empty();
    let decoded_len = if input.is_pipe() && takes_all && !input.is_saved() {
        pipe::copy(input, &mut sink, &args.write)?
    } else {
        copy_chosen(input, &mut sink, slicer, args, &write_options)?
    };
    let written_len = sink.commit()?;

    if args.write.compress != Compress::None {
        notice_compression(decoded_len, written_len, start.elapsed());
    }
    Ok(())
}

/// Reads only what is wanted, in the output's order. Returns the size of the values, LoD offsets
/// and row ids.
fn copy_chosen(
    mut input: Input,
    sink: &mut Sink,
    mut slicer: Slicer<'_>,
    args: &Args,
    write_options: &WriteOptions,
) -> Result<u64> {
    let mut decoded_len = 0;
    let mut messages = input.checkpoints()?;
    while let Some(message) = messages.next() {
        let mut message = args.read.filter.apply(message?);
        check_folder_is_kept(&message, &args.output, write_options)?;
        slicer.apply(&mut message)?;
        args.write.set_metadata(message.envelope_mut());

        // Mostly there is one message, and then a mistyped name is found before anything is written.
        if messages.is_at_end() {
            args.read.filter.check_used()?;
            slicer.check_used()?;
        }
        if sink.write_checkpoint(&message)? == Started::NoRoom {
            break;
        }
        for (_, description) in message.descriptions()? {
            decoded_len += description.byte_len() + description.index_len();
        }
    }
    args.read.filter.check_used()?;
    slicer.check_used()?;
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
