//! What `inspect` and `send` say about messages.

mod json;
mod stats;
mod table;

use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;
use varwire::{Description, Dist, Envelope, Event, Kind, Message, Name, Stored};

use crate::files::{Format, stdout};
use crate::roundtrip::Outcome;
use stats::{Stats, Tally};

/// The text of earlier messages goes to a temporary file beyond this size.
const MAX_HELD_TEXT_LEN: usize = 1 << 20;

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

/// Built from events, so it holds no values but those asked for, and of one message at a time. It is
/// printed only at the end, so that bad input gives an error and no half of a report.
pub struct Report {
    args: ReportArgs,
    format: Format,
    /// The text of every message but the latest.
    earlier: BufWriter<SpooledTempFile>,
    earlier_count: usize,
    latest: Option<MessageReport>,
    /// Of the variable that is arriving.
    tally: Option<Tally>,
    /// The names after `--values` that no variable has had so far.
    unseen: Vec<String>,
    pub roundtrips: Vec<(Format, Outcome)>,
}

struct MessageReport {
    envelope: Envelope,
    variables: Vec<VariableReport>,
}

struct VariableReport {
    name: Name,
    description: Description,
    crc: crc32fast::Hasher,
    stats: Option<Box<Stats>>,
    values: Option<Vec<u8>>,
    stored: Option<Box<Stored>>,
}

impl Report {
    pub fn new(format: Format, args: &ReportArgs) -> Self {
        Self {
            args: args.clone(),
            format,
            earlier: BufWriter::new(SpooledTempFile::new(MAX_HELD_TEXT_LEN)),
            earlier_count: 0,
            latest: None,
            tally: None,
            unseen: args.values.clone(),
            roundtrips: Vec::new(),
        }
    }

    /// `stored` is the decoder's method of that name.
    pub fn add_event(
        &mut self,
        event: Event,
        stored: impl FnOnce() -> Option<Stored>,
    ) -> Result<()> {
        let variable = self
            .latest
            .as_mut()
            .and_then(|message| message.variables.last_mut());
        match (event, variable) {
            (Event::MessageStart(envelope), _) => self.start_message(envelope)?,
            (Event::VariableStart(name, description), _) => self.start_variable(name, description),
            (Event::Data(data), Some(variable)) => {
                variable.add(&data);
                if let Some(tally) = &mut self.tally {
                    tally.add(&data);
                }
            }
            (Event::VariableEnd, Some(variable)) => {
                variable.stats = self.tally.take().map(|tally| Box::new(tally.finish()));
                variable.stored = stored().map(Box::new);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn add_message(&mut self, message: &Message) -> Result<()> {
        self.start_message(message.envelope().clone())?;
        for (name, variable) in message.variables() {
            self.start_variable(name.clone(), variable.description().clone());
            self.add_event(Event::Data(variable.storage().to_bytes()), || None)?;
            self.add_event(Event::VariableEnd, || None)?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
    }

    /// Fails if `--values` names a variable that no message has.
    pub fn check_values_found(&self) -> Result<()> {
        match self.unseen.first() {
            Some(asked) => bail!("there is no variable named {asked:?}"),
            None => Ok(()),
        }
    }

    pub fn print(&mut self) -> Result<()> {
        self.earlier
            .rewind()
            .context("cannot write a temporary file")?;
        let mut out = stdout();
        if self.args.json {
            json::write_start(self.format, &mut out)?;
        }
        io::copy(self.earlier.get_mut(), &mut out)?;
        if let Some(latest) = &self.latest {
            latest.write(self.earlier_count, self.format, &self.args, &mut out)?;
        }
        if self.args.json {
            json::write_end(&self.roundtrips, &mut out)?;
        } else {
            table::write_roundtrips(&self.roundtrips, &mut out)?;
        }
        Ok(out.flush()?)
    }

    fn start_message(&mut self, envelope: Envelope) -> Result<()> {
        if let Some(last) = self.latest.replace(MessageReport {
            envelope,
            variables: Vec::new(),
        }) {
            last.write(
                self.earlier_count,
                self.format,
                &self.args,
                &mut self.earlier,
            )
            .context("cannot write a temporary file")?;
            self.earlier_count += 1;
        }
        Ok(())
    }

    fn start_variable(&mut self, name: Name, description: Description) {
        let Some(message) = &mut self.latest else {
            return;
        };
        self.unseen.retain(|asked| name != **asked);
        self.tally = self.args.stats.then(|| Tally::new(description.dtype()));
        let values = self
            .args
            .values
            .iter()
            .any(|asked| name == **asked)
            .then(Vec::new);
        let crc = crc32fast::Hasher::new();
        message.variables.push(VariableReport {
            name,
            description,
            crc,
            stats: None,
            values,
            stored: None,
        });
    }
}

impl MessageReport {
    /// `index` is its place among the messages.
    fn write(
        &self,
        index: usize,
        format: Format,
        args: &ReportArgs,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if index > 0 {
            out.write_all(if args.json { b"," } else { b"\n" })?;
        }
        if args.json {
            json::write_message(self, out)
        } else {
            table::write_message(self, format, args.stats, out)
        }
    }
}

impl VariableReport {
    fn add(&mut self, data: &[u8]) {
        self.crc.update(data);
        if let Some(values) = &mut self.values {
            values.extend_from_slice(data);
        }
    }

    fn crc32(&self) -> String {
        format!("{:08x}", self.crc.clone().finalize())
    }
}

/// A variable's kind, by its JSON name.
pub fn kind_name(description: &Description) -> &'static str {
    match description.kind() {
        Kind::SelectedRows(_) => "selected_rows",
        Kind::Dist(_) => "dist",
        _ => "dense",
    }
}

/// For each dim of a dist tensor, the global ranges that it holds. An empty piece holds none: its
/// other dims could claim any number of them.
fn held_ranges(
    description: &Description,
) -> impl Iterator<Item = impl Iterator<Item = Range<u64>> + Clone> + Clone {
    let count = if description.byte_len() == 0 {
        0
    } else {
        usize::MAX
    };
    description
        .dist()
        .into_iter()
        .flat_map(Dist::ranges)
        .map(move |ranges| ranges.take(count))
}
