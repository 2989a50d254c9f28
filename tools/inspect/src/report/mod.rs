//! What `inspect` and `send` say about messages.

mod json;
mod stats;
mod table;

use std::{io::Write, ops::Range};

use anyhow::{Result, bail};
use varwire::{Description, Dist, Envelope, Event, Kind, Message, Name, Stored};

use crate::files::{Format, stdout};
use crate::roundtrip::Outcome;
use stats::Stats;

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

/// Built from events, so it holds no values but those asked for.
pub struct Report {
    args: ReportArgs,
    format: Format,
    messages: Vec<MessageReport>,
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
        Self { args: args.clone(), format, messages: Vec::new(), roundtrips: Vec::new() }
    }

    /// `stored` is the decoder's method of that name.
    pub fn add_event(
        &mut self,
        event: Event,
        stored: impl FnOnce() -> Option<Stored>,
    ) -> Result<()> {
        match (event, self.messages.last_mut()) {
            (Event::MessageStart(envelope), _) => {
                self.messages.push(MessageReport { envelope, variables: Vec::new() });
            }
            (Event::VariableStart(name, description), Some(message)) => {
                let stats = self.args.stats.then(|| Box::new(Stats::new(description.dtype())));
                let values = self.args.values.iter().any(|asked| name == **asked).then(Vec::new);
                let crc = crc32fast::Hasher::new();
                message.variables.try_reserve(1)?;
                message.variables.push(VariableReport {
                    name,
                    description,
                    crc,
                    stats,
                    values,
                    stored: None,
                });
            }
            (Event::Data(data), Some(MessageReport { variables, .. })) => {
                variables.last_mut().map_or(Ok(()), |variable| variable.add(&data))?;
            }
            (Event::VariableEnd, Some(MessageReport { variables, .. })) => {
                variables
                    .last_mut()
                    .into_iter()
                    .zip(stored())
                    .for_each(|(last, how)| last.stored = Some(how.into()));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn add_message(&mut self, message: &Message) -> Result<()> {
        self.add_event(Event::MessageStart(message.envelope().clone()), || None)?;
        for (name, variable) in message.variables() {
            self.add_event(
                Event::VariableStart(name.clone(), variable.description().clone()),
                || None,
            )?;
            self.add_event(Event::Data(variable.storage().to_bytes()), || None)?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Fails if `--values` names a variable that no message has.
    pub fn check_values_found(&self) -> Result<()> {
        let variables = self.messages.iter().flat_map(|message| &message.variables);
        match self.args.values.iter().find(|asked| variables.clone().all(|v| v.name != ***asked)) {
            Some(asked) => bail!("there is no variable named {asked:?}"),
            None => Ok(()),
        }
    }

    pub fn print(&self) -> Result<()> {
        let mut out = stdout();
        if self.args.json { json::write(self, &mut out) } else { table::write(self, &mut out) }?;
        Ok(out.flush()?)
    }
}

impl VariableReport {
    fn add(&mut self, data: &[u8]) -> Result<()> {
        self.crc.update(data);
        if let Some(stats) = &mut self.stats {
            stats.add(data);
        }
        if let Some(values) = &mut self.values {
            values.try_reserve(data.len())?;
            values.extend_from_slice(data);
        }
        Ok(())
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
    let count = if description.byte_len() == 0 { 0 } else { usize::MAX };
    description.dist().into_iter().flat_map(Dist::ranges).map(move |ranges| ranges.take(count))
}
