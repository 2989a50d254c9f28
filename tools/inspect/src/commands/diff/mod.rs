//! `varwire diff`: prints a line for each difference in meaning between two files.

mod differences;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use varwire::{Message, Name, Variable};

use crate::args::ReadArgs;
use crate::files::{Format, Input, Reading};
use crate::terminal::stdout;
use differences::Differences;

/// Compare what two files mean: exits 0 if it is the same, and 1 if not
///
/// Variables are matched by name and compared bit for bit. Call ids and the order of variables are
/// ignored, and so are envelopes and names where one format has none.
#[derive(clap::Args)]
pub struct Args {
    a: PathBuf,
    b: PathBuf,
    #[command(flatten)]
    read: ReadArgs,
}

/// The differences have been printed, and only the exit status is left to give.
#[derive(Debug, thiserror::Error)]
#[error("the files differ")]
pub struct Different;

/// One of the two files, in memory.
struct Side {
    reading: Reading,
    messages: Vec<Message>,
}

pub fn run(args: &Args) -> Result<()> {
    let a = Side::read(&args.a, &args.read)?;
    let b = Side::read(&args.b, &args.read)?;

    let lines = compare(&a, &b).into_lines();
    if lines.is_empty() {
        return Ok(());
    }
    // A failure to print is ignored: a reader that stops early must not turn a difference into
    // success.
    let _ = print(&lines);
    Err(Different.into())
}

/// Compares only what both formats can hold.
fn compare(a: &Side, b: &Side) -> Differences {
    let have_envelopes = a.has_envelopes() && b.has_envelopes();
    let have_metadata = a.has_metadata() && b.has_metadata();
    let have_names = a.reading.has_names() && b.reading.has_names();
    let have_several_messages = a.messages.len() > 1 || b.messages.len() > 1;

    let mut differences = Differences::default();
    differences.compare("number of messages", a.messages.len(), b.messages.len());
    for (index, (a_message, b_message)) in a.messages.iter().zip(&b.messages).enumerate() {
        if have_several_messages {
            differences.start_message(index);
        }

        let a_envelope = a_message.envelope();
        let b_envelope = b_message.envelope();
        if have_envelopes {
            differences.compare_envelopes(a_envelope, b_envelope);
        }
        if have_metadata {
            differences.compare("metadata", &a_envelope.metadata, &b_envelope.metadata);
        }

        if have_names {
            differences.compare_by_name(a_message, b_message);
        } else {
            differences.compare_by_position(&a.records(a_message), &b.records(b_message));
        }
    }
    differences
}

fn print(lines: &[String]) -> io::Result<()> {
    let mut out = stdout();
    for line in lines {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

impl Side {
    fn read(path: &Path, args: &ReadArgs) -> Result<Self> {
        let input = Input::open(path, &args.options())?;
        Ok(Self {
            reading: input.reading.clone(),
            messages: input.into_messages()?,
        })
    }

    fn has_envelopes(&self) -> bool {
        self.reading.format.is_wire()
    }

    fn has_metadata(&self) -> bool {
        self.reading.format != Format::Pdiparams
    }

    /// A message's variables in the order that they have, or would have, as saved tensors.
    fn records<'a>(&self, message: &'a Message) -> Vec<&'a (Name, Variable)> {
        let variables = message.variables();
        let mut records = Vec::new();
        for position in self.reading.record_order().sort(variables) {
            records.push(&variables[position]);
        }
        records
    }
}
