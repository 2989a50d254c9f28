//! `varwire assemble`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use varwire::{Message, Name, Variable};

use super::shard::ORIGIN_KEY;
use crate::files::{Input, ReadArgs, WriteArgs, check_distinct};

/// Put the shards of every rank together again
#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// One file for each rank, in any order
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    read: ReadArgs,
}

/// A message, and the label of its file.
type Shard<'a> = (&'a str, &'a Message);

pub fn run(args: &Args) -> Result<()> {
    args.write.format(&args.output)?;
    let mut files = Vec::new();
    for path in &args.shards {
        check_distinct(path, &args.output)?;
        let input = Input::open(path, &args.read)?;
        files.push((input.label.clone(), input.into_messages()?));
    }
    let (first, count) = (&files[0].0, files[0].1.len());
    if let Some((other, _)) = files.iter().find(|(_, messages)| messages.len() != count) {
        bail!("{first} and {other} differ in their number of messages");
    }
    let mut sink = args.write.create(&args.output, args.read.limits())?;
    for index in 0..count {
        let shards: Vec<_> =
            files.iter().map(|(label, messages)| (&**label, &messages[index])).collect();
        sink.write_message(&assemble(&shards)?)?;
    }
    sink.into_output().commit().map(drop)
}

fn assemble(shards: &[Shard<'_>]) -> Result<Message> {
    let (mut whole, mut seen) = (Message::from(shards[0].1.envelope().clone()), HashSet::new());
    whole.envelope_mut().metadata.remove(ORIGIN_KEY);
    let origins = shards
        .iter()
        .filter_map(|(label, message)| Some((label, message.envelope().metadata.get(ORIGIN_KEY)?)));
    if let Some(((a, _), (b, _))) = origins.clone().zip(origins.skip(1)).find(|(a, b)| a.1 != b.1) {
        bail!("{a} and {b} hold pieces of different tensors: they were cut from different values");
    }
    for (name, _) in shards.iter().flat_map(|(_, message)| message.variables()) {
        if seen.insert(name) {
            whole.push(name, variable(name, shards)?)?;
        }
    }
    Ok(whole)
}

fn variable(name: &Name, shards: &[Shard<'_>]) -> Result<Variable> {
    let found: Vec<_> =
        shards.iter().filter_map(|&(label, message)| Some((label, message.get(name)?))).collect();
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
