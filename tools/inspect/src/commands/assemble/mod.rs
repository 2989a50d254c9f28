//! `varwire assemble`

mod paths;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use varwire::{Envelope, Message, Name, Variable};

use crate::files::{Format, Input, ReadArgs, WriteArgs};
use crate::origin;
use crate::text::{abridged, escape, notice};

/// Put the shards of every rank together again
#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// One file for each rank, in any order
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    /// Do not check the result against the checksums that `shard` recorded
    #[arg(long)]
    ignore_checksum: bool,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

/// A message, and the label of its file.
type Shard<'a> = (&'a str, &'a Message);

pub fn run(args: &Args) -> Result<()> {
    args.write.format(&args.output)?;
    paths::check_output(&args.output, &args.shards, &args.read)?;
    paths::check_complete(&args.shards)?;
    let mut files = Vec::new();
    let mut has_saved_input = false;
    for path in &args.shards {
        let input = Input::open(path, &args.read)?.with_lossy(args.write.lossy);
        has_saved_input |= input.reading.format == Format::Pdiparams;
        files.push((input.label.clone(), input.into_messages()?));
    }
    let (first, count) = (&files[0].0, files[0].1.len());
    if let Some((other, _)) = files.iter().find(|(_, messages)| messages.len() != count) {
        bail!("{first} and {other} differ in their number of messages");
    }
    let program = args.read.output_program(has_saved_input);
    let mut sink = args
        .write
        .create(&args.output, args.read.limits(), program)?;
    for index in 0..count {
        let shards: Vec<_> = files
            .iter()
            .map(|(label, messages)| (&**label, &messages[index]))
            .collect();
        let mut whole = assemble(&shards)?;
        if !args.ignore_checksum {
            origin::verify(&whole)?;
        }
        whole
            .envelope_mut()
            .metadata
            .retain(|key, _| !origin::KEYS.contains(&key.as_str()));
        if index == 0 {
            let are_pieces = shards[0]
                .1
                .variables()
                .iter()
                .any(|(_, found)| found.dist().is_some());
            paths::check_nothing_is_lost(
                &args.output,
                &args.shards,
                &whole,
                are_pieces,
                &args.read,
            )?;
        }
        sink.write_message(&whole)?;
    }
    sink.into_output().commit().map(drop)
}

fn assemble(shards: &[Shard<'_>]) -> Result<Message> {
    let mut whole = Message::from(envelope(shards)?);
    let mut seen = HashSet::new();
    for (name, _) in shards.iter().flat_map(|(_, message)| message.variables()) {
        if seen.insert(name) {
            whole.push(name, variable(name, shards)?)?;
        }
    }
    Ok(whole)
}

/// The first shard's envelope, with the metadata of all of them.
fn envelope(shards: &[Shard<'_>]) -> Result<Envelope> {
    // For each key, its first value and the file that has it.
    let mut firsts = BTreeMap::new();
    for &(label, message) in shards {
        for (key, value) in &message.envelope().metadata {
            let (first_value, first_label) = *firsts.entry(key).or_insert((value, label));
            ensure!(
                value == first_value || !origin::KEYS.contains(&key.as_str()),
                "{first_label} and {label} hold pieces of different tensors: they differ in {key}"
            );
        }
    }
    let mut envelope = shards[0].1.envelope().clone();
    let mut differing = BTreeSet::new();
    for (key, (value, _)) in firsts {
        if shards
            .iter()
            .any(|(_, message)| message.envelope().metadata.get(key) != Some(value))
        {
            differing.insert(escape(key));
        }
        envelope.metadata.insert(key.clone(), value.clone());
    }
    if !differing.is_empty() {
        notice(format_args!(
            "the metadata {} differs between the inputs; each key keeps its first value",
            abridged(differing.iter())
        ));
    }
    Ok(envelope)
}

fn variable(name: &Name, shards: &[Shard<'_>]) -> Result<Variable> {
    let found: Vec<_> = shards
        .iter()
        .filter_map(|&(label, message)| Some((label, message.get(name)?)))
        .collect();
    if found.iter().any(|(_, piece)| piece.dist().is_some()) {
        let whole = varwire::shard::assemble(found.iter().map(|&(_, piece)| piece));
        return Ok(whole.map_err(|error| error.in_variable(name))?);
    }
    let (first, whole) = found[0];
    for (other, copy) in found {
        ensure!(
            copy == whole,
            "variable {name:?} is not sharded, and differs between {first} and {other}"
        );
    }
    Ok(whole.clone())
}
