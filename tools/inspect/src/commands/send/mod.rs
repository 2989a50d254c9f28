//! `varwire send`: calls a server with each message of a file, and prints or saves the replies.

mod client;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use varwire::files::internal::counted;
use varwire::files::internal::{Reading, Sink};
use varwire::files::{Checkpoint, Format, ProgramChoice};
use varwire::paddle::pipeline;
use varwire::{Encoder, Envelope, Name, Outline, Pieces};

use super::brpc_size;
use crate::args::{Compress, ReadArgs, SealArgs};
use crate::notice::notice;
use crate::paths::{check_folder_is_kept, check_input_is_kept, create_sink, open_input};
use crate::report::{Report, ReportArgs};
use crate::timeout::parse_seconds;
use client::Client;

/// Send a file's messages to a server, and print the replies
///
/// For a stage of a Paddle pipeline, pass --name and --microbatch: without them the stage dies.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "HOST:PORT")]
    endpoint: String,
    /// The messages to send; without it, one that has no variables
    file: Option<PathBuf>,
    /// Send each message under this name
    #[arg(long, value_name = "MESSAGE")]
    name: Option<String>,
    /// Call a stock Paddle stage: add this microbatch_id, and refuse what is known to kill the
    /// stage
    #[arg(
        long,
        value_name = "ID",
        requires = "name",
        conflicts_with = "any_dtype"
    )]
    microbatch: Option<u32>,
    /// Also ask for this variable in reply; may be repeated
    #[arg(long, value_name = "NAME")]
    ask: Vec<String>,
    /// Write the replies to this file instead of printing them, in the format of its extension
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "stats", "values"])]
    output: Option<PathBuf>,
    /// The format to speak: brpc for Paddle, or frame for varwire
    #[arg(long, value_enum, default_value_t)]
    wire: Wire,
    /// How to compress frames
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    #[arg(num_args = 0..=1, default_missing_value = "auto")]
    compress: Compress,
    /// Send dtypes and shapes that Paddle cannot receive; never use it with a Paddle server
    #[arg(long)]
    any_dtype: bool,
    /// Give up on connecting, or on one call, after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    #[command(flatten)]
    seal: SealArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    read: ReadArgs,
}

/// The values of `--wire`.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Wire {
    #[default]
    Brpc,
    Frame,
}

impl Wire {
    fn format(self) -> Format {
        match self {
            Self::Brpc => Format::Brpc,
            Self::Frame => Format::Frame,
        }
    }
}

/// Where the replies go.
enum Replies {
    Printed(Box<Report>),
    Saved(Box<Sink>),
}

pub fn run(args: &Args) -> Result<()> {
    let format = args.wire.format();
    args.compress.check(format)?;

    let mut messages = vec![Checkpoint::new(Envelope::new("get"))];
    let mut has_saved_input = false;
    if let Some(path) = &args.file {
        let mut input = open_input(path, &args.read.options())?;
        has_saved_input = input.is_saved();
        messages = args.read.filter.read(&mut input)?;
    }
    args.read.filter.check_used()?;
    let requests = into_requests(messages, args)?;
    let encoder = encoder_for(&requests, args)?;
    // The values are read again as they are sent, and damage must not be found halfway through a call.
    requests.iter().try_for_each(Checkpoint::verify)?;

    // The output is opened before connecting, so that a bad path leaves the server as it was.
    let mut replies = match &args.output {
        Some(path) => {
            let program = args.read.output_program(has_saved_input);
            Replies::Saved(Box::new(sink_for_replies(
                path,
                program,
                &requests[0],
                args,
            )?))
        }
        None => Replies::Printed(Box::new(Report::new(format, &args.report))),
    };

    let socket = client::connect(&args.endpoint, args.timeout)?;
    let decoder = Reading::new(format, &args.read.options()).decoder()?;
    let mut client = Client::new(&socket, args.timeout, format, encoder, decoder);
    let calls_result = call_each(&mut client, &requests, &mut replies, &args.endpoint);

    // The calls that succeeded have changed the server, so their replies are kept in any case.
    match replies {
        Replies::Printed(report) => print_replies(*report, calls_result),
        Replies::Saved(sink) => save_replies(*sink, calls_result),
    }
}

/// Makes each message a request, with the call ids 1, 2 and so on.
fn into_requests(mut messages: Vec<Checkpoint>, args: &Args) -> Result<Vec<Checkpoint>> {
    for (call_id, message) in (1..).zip(&mut messages) {
        address(message.envelope_mut(), call_id, args)?;
    }

    let Some(microbatch_id) = args.microbatch else {
        return Ok(messages);
    };
    let mut requests = Vec::new();
    for message in messages {
        let request = pipeline::request(message.load()?, microbatch_id)?;
        let mut request = Checkpoint::of_message(&request)?;
        request.companions = message.companions;
        requests.push(request);
    }
    Ok(requests)
}

/// Turns `envelope` into that of a request, and applies `--name` and `--ask`.
fn address(envelope: &mut Envelope, call_id: u64, args: &Args) -> Result<()> {
    ensure!(
        envelope.error.is_none(),
        "the file holds an error reply, which cannot be sent"
    );
    envelope.call_id = Some(call_id);
    envelope.is_reply = false;

    if let Some(name) = &args.name {
        envelope.name = name.into();
    }
    for name in args.ask.iter().map(Name::from) {
        if !envelope.recv.contains(&name) {
            envelope.recv.push(name);
        }
    }
    Ok(())
}

/// An encoder that accepts all of `requests`. If it would refuse one, this fails, so none is sent.
fn encoder_for(requests: &[Checkpoint], args: &Args) -> Result<Box<dyn Encoder>> {
    let format = args.wire.format();
    let mut options = args.read.write_options();
    options.any_dtype = args.any_dtype;
    // A peer has the limits of a reader, which are narrower than those for writing a file.
    options.limits = args.read.options().limits;
    args.compress.apply_to(&mut options);

    // An encoder makes its checks when it starts a message, so no values need to be encoded.
    let mut encoder = options.encoder(format)?;
    for request in requests {
        let variables = request.descriptions()?;
        let outline = Outline::new(request.envelope(), &variables)?;
        encoder.start(outline, &mut Pieces::new())?;
        if format == Format::Brpc {
            brpc_size::warn_if_too_large(outline, &options);
        }
    }
    Ok(encoder)
}

/// The sink for `--output`. If its extension gives no format, it has that of the connection.
fn sink_for_replies(
    path: &Path,
    program: ProgramChoice,
    request: &Checkpoint,
    args: &Args,
) -> Result<Sink> {
    let mut options = args.read.write_options();
    options.program = program;
    // Whatever the server has sent is kept.
    options.any_dtype = true;

    options.format = Some(Format::of_path(path).unwrap_or(args.wire.format()));
    args.seal.apply_to(&mut options, path)?;
    if let Some(file) = &args.file {
        check_input_is_kept(file, path, &options)?;
    }
    check_folder_is_kept(request, path, &options)?;
    create_sink(path, &options)
}

/// Makes one call at a time, and stops at the first failure or error reply.
fn call_each(
    client: &mut Client<'_>,
    requests: &[Checkpoint],
    replies: &mut Replies,
    endpoint: &str,
) -> Result<()> {
    for request in requests {
        let reply = client.call(request).with_context(|| endpoint.to_owned())?;
        let error = &reply.envelope().error;

        // An error reply is printed, but not saved.
        match replies {
            Replies::Printed(report) => report.add_message(&reply)?,
            Replies::Saved(sink) if error.is_none() => {
                // A format of one message refuses a second, so none is dropped.
                let _ = sink.write_checkpoint(&Checkpoint::of_message(&reply)?)?;
            }
            Replies::Saved(_) => {}
        }
        if let Some(error) = error {
            bail!("{endpoint} replied with {error}");
        }
    }
    Ok(())
}

fn print_replies(mut report: Report, calls_result: Result<()>) -> Result<()> {
    let print_result = if report.is_empty() {
        Ok(())
    } else {
        report.print()
    };

    // If both failed, the call's failure is the one to report.
    calls_result?;
    print_result?;
    report.check_values_found()
}

/// Commits the replies, unless the calls failed before the first reply or inside one.
fn save_replies(sink: Sink, calls_result: Result<()>) -> Result<()> {
    if calls_result.is_ok() {
        sink.commit()?;
        return Ok(());
    }

    if let Some(reply_count) = sink.whole_message_count()
        && reply_count > 0
    {
        let calls = counted(reply_count, "call");
        match sink.commit() {
            Ok(_) => notice(format_args!("kept the replies to the first {calls}")),
            Err(error) => notice(format_args!("the earlier replies are lost: {error}")),
        }
    }
    calls_result
}
