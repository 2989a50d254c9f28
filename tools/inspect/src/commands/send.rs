//! `varwire send`

use std::io;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use varwire::io::{Reader, Writer, resolve};
use varwire::paddle::pipeline;
use varwire::{Decoder, Encoder, ErrorKind, Message, Name, Pieces};

use crate::files::{
    Compress, Format, Input, Output, ProgramChoice, ReadArgs, Reading, Sink, WriteOptions,
    check_distinct,
};
use crate::report::{Report, ReportArgs};
use crate::text::{counted, notice};
use crate::timeout::{Timed, is_timeout, parse_seconds};

/// What a stock Paddle stage dies of, where another server would send an error reply.
const PADDLE_CAUSES: &str = "a stock Paddle stage dies if it has not registered the message's name (--name), \
    if the message has no f32 microbatch_id (--microbatch), if that id's last digit is not below its number of microbatches, \
    or if it is asked for a variable that the message does not carry (--ask); \
    and any brpc peer drops a body over 64 MiB by default";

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
    /// Call a stock Paddle stage: add this microbatch_id, and refuse what is known to kill the stage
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
    #[arg(long, value_name = "CODECS", value_enum, default_value_t, num_args = 0..=1, default_missing_value = "auto")]
    compress: Compress,
    /// Send dtypes and shapes that Paddle cannot receive; never use it with a Paddle server
    #[arg(long)]
    any_dtype: bool,
    /// Give up on connecting, or on one call, after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Wire {
    #[default]
    Brpc,
    Frame,
}

pub fn run(args: &Args) -> Result<()> {
    let format = if matches!(args.wire, Wire::Frame) {
        Format::Frame
    } else {
        Format::Brpc
    };
    args.compress.check(format)?;
    let options = WriteOptions {
        limits: args.read.limits(),
        any_dtype: args.any_dtype,
        compression: args.compress.into(),
    };
    let mut encoder = format.encoder(options);
    let input = args
        .file
        .as_deref()
        .map(|path| Input::open(path, &args.read))
        .transpose()?;
    let has_saved_input = input
        .as_ref()
        .is_some_and(|input| input.reading.format == Format::Pdiparams);
    let requests = requests(input, args)?;
    // If any message would be refused, none is sent.
    requests
        .iter()
        .try_for_each(|request| encoder.start(request.outline(), &mut Pieces::new()))?;

    if format == Format::Brpc {
        requests
            .iter()
            .for_each(|request| options.warn_if_too_large_for_brpc(request));
    }

    let program = args.read.output_program(has_saved_input);
    let mut saved = args
        .output
        .as_deref()
        .map(|path| create_output(path, args, format, program))
        .transpose()?;
    let mut report = Report::new(format, &args.report);

    let socket = connect(&args.endpoint, args.timeout)?;
    let timed = || Timed::new(&socket, args.timeout);
    let mut client = Client {
        format,
        writer: Writer::new(timed(), encoder),
        reader: Reader::new(
            timed(),
            Reading::of_own(format, None, &args.read).decoder()?,
        ),
    };
    let calls = requests.iter().try_for_each(|request| {
        let reply = client
            .call(request)
            .with_context(|| args.endpoint.clone())?;
        match &mut saved {
            Some(_) if reply.envelope().error.is_some() => {}
            Some(saved) => saved.write_message(&reply)?,
            None => report.add_message(&reply)?,
        }
        match &reply.envelope().error {
            Some(error) => bail!("{} replied with {error}", args.endpoint),
            None => Ok(()),
        }
    });
    // The calls that succeeded have changed the server, so their replies are kept in any case.
    match saved {
        Some(saved) => save(saved, calls),
        None => {
            let printed = if report.is_empty() {
                Ok(())
            } else {
                report.print()
            };
            calls.and(printed)?;
            report.check_values_found()
        }
    }
}

/// Commits the replies, unless the calls failed before the first or inside one.
fn save(replies: Sink, calls: Result<()>) -> Result<()> {
    let Err(failure) = calls else {
        return replies.into_output().commit().map(drop);
    };
    if let Some(count @ 1..) = replies.whole_message_count() {
        match replies.into_output().commit() {
            Ok(_) => notice(format_args!(
                "kept the replies to the first {}",
                counted(count, "call")
            )),
            Err(error) => notice(format_args!("the earlier replies are lost: {error:#}")),
        }
    }
    Err(failure)
}

fn create_output(
    path: &Path,
    args: &Args,
    wire: Format,
    program: ProgramChoice<'_>,
) -> Result<Sink> {
    args.file
        .iter()
        .try_for_each(|file| check_distinct(file, path))?;
    let options = WriteOptions {
        limits: args.read.limits(),
        any_dtype: true,
        ..Default::default()
    };
    let format = Format::of_path(path).unwrap_or(wire);
    Ok(Sink::new(
        Output::create(path)?,
        format,
        options,
        false,
        program,
    ))
}

fn requests(input: Option<Input>, args: &Args) -> Result<Vec<Message>> {
    let mut requests = match input {
        Some(input) => input.into_messages()?,
        None => vec![Message::new("get")],
    };
    for (call_id, request) in (1..).zip(&mut requests) {
        let envelope = request.envelope_mut();
        ensure!(
            envelope.error.is_none(),
            "the file holds an error reply, which cannot be sent"
        );
        (envelope.call_id, envelope.is_reply) = (Some(call_id), false);
        if let Some(name) = &args.name {
            envelope.name = name.into();
        }
        for name in args.ask.iter().map(Name::from) {
            if !envelope.recv.contains(&name) {
                envelope.recv.push(name);
            }
        }
    }
    let Some(id) = args.microbatch else {
        return Ok(requests);
    };
    requests
        .into_iter()
        .map(|request| Ok(pipeline::request(request, id)?))
        .collect()
}

fn connect(endpoint: &str, timeout: Duration) -> Result<TcpStream> {
    let mut attempt = Err(io::ErrorKind::NotFound.into());
    for address in resolve(endpoint)? {
        attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = attempt.with_context(|| format!("cannot connect to {endpoint}"))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

struct Client<'a> {
    format: Format,
    writer: Writer<Timed<'a>, Box<dyn Encoder>>,
    reader: Reader<Timed<'a>, Box<dyn Decoder>>,
}

impl Client<'_> {
    fn call(&mut self, request: &Message) -> Result<Message> {
        let timeout = self.reader.get_mut().timeout;
        self.writer.get_mut().restart();
        self.reader.get_mut().restart();
        let reply = self
            .writer
            .write_message(request)
            .and_then(|()| self.reader.read_message());
        let reply = match reply {
            Ok(Some(reply)) => reply,
            Ok(None) => return Err(self.closed("")),
            Err(error) if is_timeout(&error) => bail!("timed out after {timeout:?}"),
            Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => {
                return Err(self.closed(&format!(" ({error})")));
            }
            Err(error) => return Err(error.into()),
        };
        let envelope = reply.envelope();
        // A server that could not read the request has no call id to repeat.
        let unaddressed = envelope.error.is_some() && envelope.call_id.is_none();
        ensure!(
            envelope.is_reply && (envelope.call_id == request.envelope().call_id || unaddressed),
            "what came back is not the reply to this call"
        );
        Ok(reply)
    }

    fn closed(&self, how: &str) -> anyhow::Error {
        let closed = format!("the connection closed before the reply{how}");
        match self.format {
            Format::Brpc => anyhow!("{closed}; {PADDLE_CAUSES}"),
            _ => anyhow!(closed),
        }
    }
}
