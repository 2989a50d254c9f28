//! `varwire diff`: prints a line for each difference in meaning between two inputs.

mod differences;
mod values;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use varwire::files::internal::Reading;
use varwire::files::{Checkpoint, Format, Tensor};

use crate::args::ReadArgs;
use crate::notice::Reported;
use crate::paths::open_input;
use crate::terminal::{progress, stdout};
use differences::Differences;
use values::Tolerance;

/// Compare what two files or model folders mean: exits 0 if it is the same, and 1 if not
///
/// Variables are matched by name, and compared bit for bit unless a tolerance is given. Call ids and
/// the order of variables are ignored, and so are envelopes and names where one format has none.
#[derive(clap::Args)]
pub struct Args {
    a: PathBuf,
    b: PathBuf,
    /// Let values differ by this much, and print the largest difference
    #[arg(long, value_name = "X", value_parser = parse_tolerance)]
    atol: Option<f64>,
    /// Let values differ by this much more, times the size of the one in B
    #[arg(long, value_name = "X", value_parser = parse_tolerance)]
    rtol: Option<f64>,
    /// Do not compare the metadata
    #[arg(long)]
    ignore_metadata: bool,
    #[command(flatten)]
    read: ReadArgs,
}

/// One of the two inputs.
struct Side {
    reading: Reading,
    messages: Vec<Checkpoint>,
}

pub fn run(args: &Args) -> Result<()> {
    let a = Side::open(&args.a, &args.read)?;
    let b = Side::open(&args.b, &args.read)?;
    args.read.filter.check_used()?;

    let findings = compare(&a, &b, args)?.into_findings();
    let printed = print(&findings.lines);
    // A reader that stops early must not turn a difference into success.
    if findings.are_different {
        return Err(Reported.into());
    }
    Ok(printed?)
}

/// Compares only what both formats can hold.
fn compare(a: &Side, b: &Side, args: &Args) -> Result<Differences> {
    let have_envelopes = a.has_envelopes() && b.has_envelopes();
    let have_metadata = a.has_metadata() && b.has_metadata();
    let have_names = a.reading.has_names() && b.reading.has_names();
    ensure!(
        have_names || !args.read.filter.is_given(),
        "one input has no names, so a filter would not choose the same variables of both"
    );
    let have_several_messages = a.messages.len() > 1 || b.messages.len() > 1;

    let total_len = a
        .messages
        .iter()
        .map(Checkpoint::byte_len)
        .fold(0, u64::saturating_add);
    let mut differences = Differences::new(args.tolerance(), progress(total_len));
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
        if have_metadata && !args.ignore_metadata {
            differences.compare("metadata", &a_envelope.metadata, &b_envelope.metadata);
        }

        if have_names {
            differences.compare_by_name(a_message, b_message)?;
        } else {
            differences.compare_by_position(&a.records(a_message), &b.records(b_message))?;
        }
    }
    Ok(differences)
}

fn print(lines: &[String]) -> io::Result<()> {
    let mut out = stdout();
    for line in lines {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(tolerance) if tolerance.is_finite() && tolerance >= 0.0 => Ok(tolerance),
        _ => Err("write a number of 0 or more, such as 1e-3"),
    }
}

impl Args {
    fn tolerance(&self) -> Option<Tolerance> {
        self.atol.or(self.rtol)?;
        Some(Tolerance {
            absolute: self.atol.unwrap_or(0.0),
            relative: self.rtol.unwrap_or(0.0),
        })
    }
}

impl Side {
    fn open(path: &Path, args: &ReadArgs) -> Result<Self> {
        let mut input = open_input(path, &args.options())?;
        Ok(Self {
            messages: args.filter.read(&mut input)?,
            reading: input.reading,
        })
    }

    fn has_envelopes(&self) -> bool {
        self.reading.format.is_wire()
    }

    fn has_metadata(&self) -> bool {
        !matches!(self.reading.format, Format::Pdiparams | Format::Npy)
    }

    /// A message's variables in the order that they have, or would have, as saved tensors.
    fn records<'a>(&self, message: &'a Checkpoint) -> Vec<&'a Tensor> {
        let tensors = message.tensors();
        let names: Vec<_> = tensors
            .iter()
            .map(|tensor| (tensor.name().clone(), ()))
            .collect();
        let positions = self.reading.record_order().sort(&names);
        positions
            .into_iter()
            .map(|position| &tensors[position])
            .collect()
    }
}
