//! `varwire shard`

mod ranks;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use varwire::{Mesh, Message, Placement, Sharding, SplitRule, Variable, check_limit};

use crate::files::{Compress, Format, Input, ProgramChoice, ReadArgs, Sink, WriteOptions};
use crate::text::{Usage, abridged, escape, notice};
use crate::{origin, placement};
use ranks::RankFiles;

/// Cut a file into a frame for each rank of a mesh: DIR/rank<id>.vwf
///
/// A variable that lacks a sharded dim is replicated along that axis. One with LoD or row ids goes
/// whole to every rank. The files replace those of an earlier run as one set.
#[derive(clap::Args)]
pub struct Args {
    /// The file to read, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The folder to write to, which is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The size of each axis, such as 2,3
    #[arg(long, value_name = "SIZES", value_delimiter = ',', required = true, value_parser = parse_number)]
    mesh: Vec<u64>,
    /// For each axis: replicate, shard:DIM, shard:DIM:FACTOR or partial:REDUCTION
    #[arg(long, value_name = "PLACEMENTS", value_delimiter = ',', required = true, value_parser = placement::parse)]
    place: Vec<Placement>,
    /// The process ids, row-major; by default 0, 1, 2 and so on
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = parse_number)]
    ranks: Vec<u64>,
    /// How to cut 10 over 4: ceil gives 3,3,3,1 as Paddle 3 does, and balanced 3,3,2,2 as Paddle 2.6 does
    #[arg(long, value_name = "RULE", default_value = "ceil", value_parser = placement::parse_split_rule)]
    split: SplitRule,
    /// How to compress the frames
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    compress: Compress,
    #[command(flatten)]
    read: ReadArgs,
}

/// A message, and how each of its variables is spread, unless it goes whole.
struct Cut {
    message: Message,
    shardings: Vec<Option<Sharding>>,
}

pub fn run(args: &Args) -> Result<()> {
    let size = args
        .mesh
        .iter()
        .fold(1u64, |size, &axis| size.saturating_mul(axis));
    check_limit!(args.read.limits(), max_mesh_ranks, size).context("the size of the mesh")?;
    let sharding = sharding(args).map_err(|error| Usage(error.to_string()))?;
    let messages = Input::open(&args.input, &args.read)?.into_messages()?;
    let cuts = messages
        .into_iter()
        .map(|message| Cut::new(message, &sharding))
        .collect::<Result<Vec<_>>>()?;

    let ranks = sharding.mesh().process_ids();
    let mut files = RankFiles::open(&args.folder, ranks, &args.input, &args.read)?;
    let options = WriteOptions {
        limits: args.read.limits(),
        compression: args.compress.into(),
        ..Default::default()
    };
    for &rank in ranks {
        let mut sink = Sink::new(
            files.create(rank)?,
            Format::Frame,
            options,
            false,
            ProgramChoice::None,
        );
        for cut in &cuts {
            sink.write_message(&cut.piece(rank)?)?;
        }
        files.add(sink.into_output())?;
    }
    files.commit()
}

fn sharding(args: &Args) -> varwire::Result<Sharding> {
    let mut mesh = Mesh::of_shape(&args.mesh)?;
    if !args.ranks.is_empty() {
        mesh = Mesh::new(&args.mesh, args.ranks.clone(), mesh.axis_names())?;
    }
    Ok(Sharding::new(mesh, &args.place)?.with_split_rule(args.split))
}

impl Cut {
    fn new(mut message: Message, sharding: &Sharding) -> Result<Self> {
        let mut shardings = Vec::new();
        let mut lacking = Vec::new();
        let mut whole = Vec::new();
        for (name, variable) in message.variables() {
            ensure!(
                variable.dist().is_none(),
                "variable {name:?} is a shard already; assemble it first"
            );
            let fitted = variable
                .is_plain()
                .then(|| fit(sharding, variable))
                .transpose()?;
            match &fitted {
                None => whole.push(escape(name)),
                Some(fitted) if fitted != sharding => lacking.push(escape(name)),
                Some(_) => {}
            }
            shardings.push(fitted);
        }
        for (names, how) in [
            (lacking, "along the axes whose sharded dim is lacking"),
            (whole, "whole, since LoD and row ids cannot be sharded"),
        ] {
            if !names.is_empty() {
                notice(format_args!("replicated {} {how}", abridged(names.iter())));
            }
        }
        origin::stamp(&mut message);
        Ok(Self { message, shardings })
    }

    fn piece(&self, rank: u64) -> varwire::Result<Message> {
        let mut piece = Message::from(self.message.envelope().clone());
        for ((name, variable), sharding) in self.message.variables().iter().zip(&self.shardings) {
            let part = sharding.as_ref().map_or_else(
                || Ok(variable.clone()),
                |how| varwire::shard::shard(variable, how, rank),
            );
            piece.push(name, part.map_err(|error| error.in_variable(name))?)?;
        }
        Ok(piece)
    }
}

/// `sharding`, replicating along each axis whose dim the variable lacks.
fn fit(sharding: &Sharding, variable: &Variable) -> varwire::Result<Sharding> {
    let fitted = sharding
        .placements()
        .iter()
        .map(|&placement| match placement {
            Placement::Shard { dim, .. } if dim as usize >= variable.shape().len() => {
                Placement::Replicate
            }
            other => other,
        });
    Ok(
        Sharding::new(sharding.mesh().clone(), &fitted.collect::<Vec<_>>())?
            .with_split_rule(sharding.split_rule()),
    )
}

fn parse_number(text: &str) -> Result<u64, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "write whole numbers with commas between them, such as 2,3")
}
