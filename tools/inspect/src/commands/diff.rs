//! `varwire diff`

use std::{fmt::Debug, io::Write, path::Path, path::PathBuf};

use anyhow::Result;
use varwire::{Envelope, Message, Name, Variable};

use crate::files::{Format, Input, ReadArgs, Reading, stdout};
use crate::report::kind_name;
use crate::scalar;
use crate::text::{counted, escape};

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

pub fn run(args: &Args) -> Result<()> {
    let [(a_reading, a), (b_reading, b)] = [read(&args.a, args)?, read(&args.b, args)?];
    let both = |has: fn(&Reading) -> bool| has(&a_reading) && has(&b_reading);
    let mut found = Differences::default();
    found.compare("number of messages", a.len(), b.len());
    for (index, (left, right)) in a.iter().zip(&b).enumerate() {
        found.message = if a.len().max(b.len()) > 1 {
            format!("message {index}: ")
        } else {
            String::new()
        };
        if both(|reading| reading.format.is_wire()) {
            found.envelopes(left.envelope(), right.envelope());
        }
        if both(|reading| reading.format != Format::Pdiparams) {
            found.compare(
                "metadata",
                &left.envelope().metadata,
                &right.envelope().metadata,
            );
        }
        if both(Reading::has_names) {
            found.variables(left, right);
        } else {
            found.records(records(left, &a_reading), records(right, &b_reading));
        }
    }
    let mut out = stdout();
    let printed = found
        .lines
        .iter()
        .try_for_each(|line| writeln!(out, "{line}"));
    // A reader that stops early must not turn a difference into success.
    let _ = printed.and_then(|()| out.flush());
    if found.lines.is_empty() {
        Ok(())
    } else {
        Err(Different.into())
    }
}

fn read(path: &Path, args: &Args) -> Result<(Reading, Vec<Message>)> {
    let input = Input::open(path, &args.read)?;
    Ok((input.reading.clone(), input.into_messages()?))
}

/// A message's variables in the order that they have, or would have, as saved tensors.
fn records<'a>(message: &'a Message, reading: &Reading) -> Vec<&'a (Name, Variable)> {
    let variables = message.variables();
    let positions = reading
        .record_order()
        .sort(variables.iter().map(|(name, _)| name));
    positions
        .into_iter()
        .map(|position| &variables[position])
        .collect()
}

#[derive(Default)]
struct Differences {
    /// What each line starts with.
    message: String,
    lines: Vec<String>,
}

impl Differences {
    fn add(&mut self, what: &str, how: &str) {
        self.lines.push(format!("{}{what}: {how}", self.message));
    }

    /// Returns whether the two are equal.
    fn compare<T: PartialEq + Debug>(&mut self, what: &str, a: T, b: T) -> bool {
        if a != b {
            self.add(what, &format!("{a:?} vs {b:?}"));
        }
        a == b
    }

    fn envelopes(&mut self, a: &Envelope, b: &Envelope) {
        self.compare("name", &a.name, &b.name);
        self.compare("asks for", &a.recv, &b.recv);
        self.compare("is a reply", a.is_reply, b.is_reply);
        self.compare("error", &a.error, &b.error);
    }

    /// Matches variables by their place in a file of saved tensors.
    fn records(&mut self, a: Vec<&(Name, Variable)>, b: Vec<&(Name, Variable)>) {
        self.compare("number of variables", a.len(), b.len());
        for ((name, left), (_, right)) in a.into_iter().zip(b).filter(|(a, b)| a.1 != b.1) {
            self.variable(&escape(name), left, right);
        }
    }

    fn variables(&mut self, a: &Message, b: &Message) {
        for (name, left) in a.variables() {
            match b.get(name) {
                Some(right) if left == right => {}
                Some(right) => self.variable(&escape(name), left, right),
                None => self.add(&escape(name), "only in the first file"),
            }
        }
        for (name, _) in b
            .variables()
            .iter()
            .filter(|(name, _)| a.get(name).is_none())
        {
            self.add(&escape(name), "only in the second file");
        }
    }

    fn variable(&mut self, name: &str, a: &Variable, b: &Variable) {
        let what = |part| format!("{name}: {part}");
        if self.compare(&what("kind"), kind_name(a), kind_name(b)) {
            let (left, right) = (a.lod().levels(), b.lod().levels());
            self.compare(&what("LoD levels"), left.len(), right.len());
            for (level, (left, right)) in left.iter().zip(right).enumerate() {
                self.lists(
                    &format!("{name}: LoD level {level}"),
                    left.iter(),
                    right.iter(),
                );
            }
            if let (Some(left), Some(right)) = (a.rows(), b.rows()) {
                self.compare(&what("height"), left.height(), right.height());
                self.lists(&what("row ids"), left.ids(), right.ids());
            }
            if let (Some(left), Some(right)) = (a.dist(), b.dist()) {
                self.compare(&what("rank"), left.rank(), right.rank());
                self.compare(
                    &what("global shape"),
                    left.global_shape(),
                    right.global_shape(),
                );
                let (left, right) = (left.sharding(), right.sharding());
                self.compare(&what("placements"), left.placements(), right.placements());
                self.compare(&what("split rule"), left.split_rule(), right.split_rule());
                let (left, right) = (left.mesh(), right.mesh());
                self.compare(&what("mesh shape"), left.shape(), right.shape());
                self.compare(&what("axis names"), left.axis_names(), right.axis_names());
                self.lists(
                    &what("process ids"),
                    left.process_ids().iter(),
                    right.process_ids().iter(),
                );
            }
        }
        self.compare(
            &what("layout"),
            a.layout().to_string(),
            b.layout().to_string(),
        );
        let same_dtype = self.compare(&what("dtype"), a.dtype().name(), b.dtype().name());
        if self.compare(&what("shape"), a.shape(), b.shape()) && same_dtype {
            self.values(name, a, b);
        }
    }

    fn lists<I: ExactSizeIterator<Item: PartialEq + Debug>>(&mut self, what: &str, a: I, b: I) {
        if self.compare(&format!("{what}: count"), a.len(), b.len())
            && let Some((index, (left, right))) = a.zip(b).enumerate().find(|(_, (a, b))| a != b)
        {
            self.compare(&format!("{what}: first at {index}"), left, right);
        }
    }

    fn values(&mut self, name: &str, a: &Variable, b: &Variable) {
        let (dtype, len) = (a.dtype(), a.dtype().element_len());
        let pairs = (0..).zip(a.bytes().chunks(len).zip(b.bytes().chunks(len)));
        let mut unequal = pairs.filter(|(_, (left, right))| left != right);
        let Some((position, (left, right))) = unequal.next() else {
            return;
        };
        let how = format!(
            "{} of {} differ, first at {:?}: {} vs {}",
            1 + unequal.count(),
            counted(a.bytes().len() / len, "value"),
            scalar::unravel(position, a.shape()),
            scalar::element_text(dtype, left),
            scalar::element_text(dtype, right),
        );
        self.add(name, &how);
    }
}
