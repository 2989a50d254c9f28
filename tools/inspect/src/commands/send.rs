//! `varwire send`

use std::io;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use varwire::io::{Reader, Writer, resolve};
use varwire::{Decoder, Encoder, Message, Name, Pieces};

use crate::files::{
    Compress, Format, Input, ReadArgs, Reading, Sink, WriteOptions, check_distinct,
};
use crate::report::{Report, ReportArgs};
use crate::timeout::{Timed, is_timeout, parse_seconds};

/// Send a file's messages to a server, and print the replies
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "HOST:PORT")]
    endpoint: String,
    /// The messages to send; without it, one that has no variables
    file: Option<PathBuf>,
    /// Send each message under this name
    #[arg(long, value_name = "MESSAGE")]
    name: Option<String>,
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
    let format = if matches!(args.wire, Wire::Frame) { Format::Frame } else { Format::Brpc };
    args.compress.check(format)?;
    let options = WriteOptions {
        limits: args.read.limits(),
        any_dtype: args.any_dtype,
        compression: args.compress.into(),
    };
    let mut encoder = format.encoder(options);
    let requests = requests(args)?;
    // If any message would be refused, none is sent.
    requests.iter().try_for_each(|request| encoder.start(request.outline(), &mut Pieces::new()))?;

    if format == Format::Brpc {
        requests.iter().for_each(|request| options.warn_if_too_large_for_brpc(request));
    }

    let mut saved =
        args.output.as_deref().map(|path| create_output(path, args, format)).transpose()?;
    let mut report = Report::new(format, &args.report);

    let socket = connect(&args.endpoint, args.timeout)?;
    let timed = || Timed::new(&socket, args.timeout);
    let mut client = Client {
        writer: Writer::new(timed(), encoder),
        reader: Reader::new(timed(), Reading::of_own(format, None, &args.read).decoder()?),
    };
    let calls = requests.iter().try_for_each(|request| {
        let reply = client.call(request).with_context(|| args.endpoint.clone())?;
        match &mut saved {
            Some(saved) => saved.write_message(&reply)?,
            None => report.add_message(&reply)?,
        }
        match &reply.envelope().error {
            Some(error) => bail!("{} replied with {error}", args.endpoint),
            None => Ok(()),
        }
    });
    // The calls that succeeded have changed the server, so their replies are shown in any case.
    let printed = if report.is_empty() { Ok(()) } else { report.print() };
    calls.and(printed)?;
    saved
        .map_or_else(|| report.check_values_found(), |saved| saved.into_output().commit().map(drop))
}

fn create_output(path: &Path, args: &Args, wire: Format) -> Result<Sink> {
    args.file.iter().try_for_each(|file| check_distinct(file, path))?;
    let options =
        WriteOptions { limits: args.read.limits(), any_dtype: true, ..Default::default() };
    Sink::create(path, Format::of_path(path).unwrap_or(wire), options, false)
}

fn requests(args: &Args) -> Result<Vec<Message>> {
    let mut requests = match &args.file {
        Some(path) => Input::open(path, &args.read)?.into_messages()?,
        None => vec![Message::new("get")],
    };
    for (call_id, request) in (1..).zip(&mut requests) {
        let envelope = request.envelope_mut();
        ensure!(envelope.error.is_none(), "the file holds an error reply, which cannot be sent");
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
    Ok(requests)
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
    writer: Writer<Timed<'a>, Box<dyn Encoder>>,
    reader: Reader<Timed<'a>, Box<dyn Decoder>>,
}

impl Client<'_> {
    fn call(&mut self, request: &Message) -> Result<Message> {
        let timeout = self.reader.get_mut().timeout;
        self.writer.get_mut().restart();
        self.reader.get_mut().restart();
        let reply =
            match self.writer.write_message(request).and_then(|()| self.reader.read_message()) {
                Err(error) if is_timeout(&error) => bail!("timed out after {timeout:?}"),
                reply => reply?.ok_or_else(|| anyhow!("the connection closed before the reply"))?,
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
}
