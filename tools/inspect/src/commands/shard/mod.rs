//! `varwire shard`: cuts each message of a file into a shard for each rank of a mesh.

mod cut;
mod ranks;

use std::path::PathBuf;

use anyhow::{Context, Result};
use varwire::{Limits, Mesh, Placement, Sharding, SplitRule, check_limit};

use crate::args::{Compress, ReadArgs};
use crate::files::{Format, Input, Sink};
use crate::placement;
use crate::usage::Usage;
use cut::Cut;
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
    #[arg(long, value_name = "SIZES", value_delimiter = ',', required = true)]
    #[arg(value_parser = parse_number)]
    mesh: Vec<u64>,
    /// For each axis: replicate, shard:DIM, shard:DIM:FACTOR or partial:REDUCTION
    #[arg(
        long,
        value_name = "PLACEMENTS",
        value_delimiter = ',',
        required = true
    )]
    #[arg(value_parser = placement::parse)]
    place: Vec<Placement>,
    /// The process ids, row-major; by default 0, 1, 2 and so on
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = parse_number)]
    ranks: Vec<u64>,
    /// How to cut 10 over 4: ceil gives 3,3,3,1 as Paddle 3 does, and balanced 3,3,2,2 as
    /// Paddle 2.6 does
    #[arg(long, value_name = "RULE", default_value = "ceil")]
    #[arg(value_parser = placement::parse_split_rule)]
    split: SplitRule,
    /// How to compress the frames
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    compress: Compress,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let read_options = args.read.options();
    check_mesh_size(&args.mesh, &read_options.limits)?;
    let sharding = sharding(args).map_err(Usage::new)?;

    let input = Input::open(&args.input, &read_options)?;
    let mut cuts = Vec::new();
    for message in input.into_messages()? {
        cuts.push(Cut::new(message, &sharding)?);
    }

    let mut write_options = args.read.write_options();
    write_options.compression = args.compress.into();

    let ranks = sharding.mesh().process_ids();
    let mut files = RankFiles::open(&args.folder, ranks, &args.input, &read_options)?;
    for &rank in ranks {
        let output = files.create(rank)?;
        let mut sink = Sink::new(output, Format::Frame, write_options.clone());
        for cut in &cuts {
            sink.write_message(&cut.shard(rank)?)?;
        }
        files.add(sink.into_output())?;
    }
    files.commit()
}

/// This comes before the mesh is made, since a mesh lists all of its ranks.
fn check_mesh_size(axis_sizes: &[u64], limits: &Limits) -> Result<()> {
    let mut rank_count = 1u64;
    for &size in axis_sizes {
        rank_count = rank_count.saturating_mul(size);
    }
    check_limit!(limits, max_mesh_ranks, rank_count).context("the size of the mesh")
}

/// The sharding that the flags describe.
fn sharding(args: &Args) -> varwire::Result<Sharding> {
    let mut mesh = Mesh::of_shape(&args.mesh)?;
    if !args.ranks.is_empty() {
        mesh = Mesh::new(&args.mesh, args.ranks.clone(), mesh.axis_names())?;
    }
    let sharding = Sharding::new(mesh, &args.place)?;
    Ok(sharding.with_split_rule(args.split))
}

fn parse_number(text: &str) -> Result<u64, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "write whole numbers with commas between them, such as 2,3")
}
