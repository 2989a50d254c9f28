//! The report that `inspect` and `send` print about messages, as a table or as JSON.

mod columns;
mod json;
mod stats;
mod summary;
mod table;

use std::io::{self, BufWriter, Seek, Write};

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;
use varwire::files::{Checkpoint, Format};
use varwire::{Decoder, Description, Envelope, Event, Message, Name, Stored};

use crate::roundtrip::Trip;
use crate::terminal::{progress, stdout};
pub use columns::write_columns;
pub use json::write_document;
use stats::Tally;
use summary::{ChunkTally, MessageSummary, VariableSummary};
pub use summary::{action_name, kind_name};
pub use table::{describe_patch, write_envelope, write_heading};

/// The text of earlier messages goes to a temporary file beyond this size.
const MAX_HELD_TEXT_LEN: usize = 1 << 20;

/// A report in the making.
///
/// It is built from a decoder's events, so it holds no values but those asked for, and those of one
/// message at a time. It is printed only at the end, so that bad input gives an error and not half
/// of a report.
pub struct Report {
    args: ReportArgs,
    format: Format,
    /// The text of every message but the latest.
    earlier_text: BufWriter<SpooledTempFile>,
    message_count: usize,
    latest: Option<MessageSummary>,
    /// The statistics of the variable that is arriving, with `--stats`.
    tally: Option<Tally>,
    /// The names after `--values` that no variable has had so far.
    unseen_names: Vec<String>,
    trips: Vec<Trip>,
}

/// The flags that choose what a report holds and how it is printed.
#[derive(Clone, Default, clap::Args)]
pub struct ReportArgs {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Add the min, max and mean of the finite values, and counts of NaNs and infinities
    #[arg(long)]
    stats: bool,
    /// Print the values of this variable; may be repeated
    #[arg(long, value_name = "NAME")]
    values: Vec<String>,
}

impl Report {
    /// An empty report on input of the given format.
    pub fn new(format: Format, args: &ReportArgs) -> Self {
        Self {
            args: args.clone(),
            format,
            earlier_text: BufWriter::new(SpooledTempFile::new(MAX_HELD_TEXT_LEN)),
            message_count: 0,
            latest: None,
            tally: None,
            unseen_names: args.values.clone(),
            trips: Vec::new(),
        }
    }

    /// Takes in the event that `decoder` has just given.
    pub fn add_event(&mut self, event: Event, decoder: &dyn Decoder) -> Result<()> {
        match event {
            Event::MessageStart(envelope) => self.start_message(envelope)?,
            Event::VariableStart(name, description) => self.start_variable(name, description),
            Event::Data(piece) => self.add_values(&piece),
            Event::VariableEnd => self.end_variable(decoder.stored()),
            _ => {}
        }
        Ok(())
    }

    /// Takes in a message whose values have yet to be read.
    pub fn add_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let progress = progress(checkpoint.byte_len());
        self.start_message(checkpoint.envelope().clone())?;
        for tensor in checkpoint.tensors() {
            self.start_variable(tensor.name().clone(), tensor.description()?);
            let mut chunks = ChunkTally::default();
            for window in tensor.windows() {
                let window = window?;
                self.add_values(&window.values);
                chunks.add(&window.chunks);
                progress(window.values.len() as u64)?;
            }
            let is_frame = self.format == Format::Frame;
            self.end_variable(is_frame.then(|| chunks.into_stored(tensor.byte_len())));
        }
        Ok(())
    }

    /// Takes in a message that is already decoded.
    pub fn add_message(&mut self, message: &Message) -> Result<()> {
        self.start_message(message.envelope().clone())?;
        for (name, variable) in message.variables() {
            self.start_variable(name.clone(), variable.description().clone());
            self.add_values(variable.bytes());
            self.end_variable(None);
        }
        Ok(())
    }

    /// Adds the results of `--roundtrip`.
    pub fn set_trips(&mut self, trips: Vec<Trip>) {
        self.trips = trips;
    }

    pub fn is_empty(&self) -> bool {
        self.message_count == 0
    }

    /// Fails if `--values` names a variable that no message has.
    pub fn check_values_found(&self) -> Result<()> {
        if let Some(name) = self.unseen_names.first() {
            bail!("there is no variable named {name:?}");
        }
        Ok(())
    }

    /// Prints the whole report to standard output.
    pub fn print(&mut self) -> Result<()> {
        // Rewinding also writes out what is still in the buffer.
        self.earlier_text
            .rewind()
            .context("cannot write a temporary file")?;

        let mut out = stdout();
        if self.args.json {
            json::write_start(self.format, &mut out)?;
        }
        io::copy(self.earlier_text.get_mut(), &mut out)?;
        if let Some(latest) = &self.latest {
            write_message(latest, &self.args, &mut out)?;
        }
        if self.args.json {
            json::write_end(&self.trips, &mut out)?;
        } else {
            table::write_trips(&self.trips, &mut out)?;
        }
        out.flush()?;
        Ok(())
    }

    fn start_message(&mut self, envelope: Envelope) -> Result<()> {
        if let Some(previous) = self.latest.take() {
            write_message(&previous, &self.args, &mut self.earlier_text)
                .context("cannot write a temporary file")?;
        }

        self.latest = Some(MessageSummary {
            index: self.message_count,
            format: self.format,
            envelope,
            variables: Vec::new(),
        });
        self.message_count += 1;
        Ok(())
    }

    fn start_variable(&mut self, name: Name, description: Description) {
        self.unseen_names.retain(|unseen| name != **unseen);
        // The coded bytes of a patch are not numbers.
        if self.args.stats && description.patch().is_none() {
            self.tally = Some(Tally::new(description.dtype()));
        }

        let mut variable = VariableSummary::new(name, description);
        let mut asked_names = self.args.values.iter();
        if asked_names.any(|asked| variable.name == **asked) {
            variable.values = Some(Vec::new());
        }
        if let Some(message) = &mut self.latest {
            message.variables.push(variable);
        }
    }

    fn add_values(&mut self, piece: &[u8]) {
        if let Some(tally) = &mut self.tally {
            tally.add(piece);
        }
        if let Some(variable) = self.arriving_variable() {
            variable.add_values(piece);
        }
    }

    /// `stored` says how a frame stored the values.
    fn end_variable(&mut self, stored: Option<Stored>) {
        let stats = self.tally.take().map(Tally::finish);
        if let Some(variable) = self.arriving_variable() {
            variable.stats = stats.map(Box::new);
            variable.stored = stored.map(Box::new);
        }
    }

    fn arriving_variable(&mut self) -> Option<&mut VariableSummary> {
        self.latest.as_mut()?.variables.last_mut()
    }
}

/// Writes one message, after a separator unless it is the first.
fn write_message(
    message: &MessageSummary,
    args: &ReportArgs,
    out: &mut impl Write,
) -> io::Result<()> {
    if message.index > 0 {
        let separator = if args.json { b"," } else { b"\n" };
        out.write_all(separator)?;
    }
    if args.json {
        json::write_message(message, out)
    } else {
        table::write_message(message, out)
    }
}
