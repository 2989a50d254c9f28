//! Times varwire and its peers in turn, in one run, and prints a table of ratios.
//!
//! Each family of rows has a module, whose `run` adds the rows that were asked for to the table.
//! `docs/performance.md` describes the rows and the method.

mod compress;
mod files;
mod frame;
mod paddle;
mod patch;
mod peers;
mod python;
mod race;
mod rpc;
mod scale;
mod shard;
mod staging;
mod table;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use table::Table;

/// Time varwire beside its peers. Above 1 means that varwire is better.
#[derive(Parser)]
struct Args {
    /// Print one object from row name to ratio
    #[arg(long)]
    json: bool,
    /// Draw delivered speed against link speed in this SVG file, from the `compress.bf16` rows
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Be one of the servers of the `rpc` rows
    #[arg(long, hide = true)]
    serve: Option<rpc::ServerKind>,
    /// Be the process that times `frame.fresh`
    #[arg(long, hide = true)]
    time_fresh: bool,
    /// Run only the rows that start with this
    #[arg(default_value = "")]
    prefix: String,
}

fn main() -> Result<()> {
    let args = Args::parse();
    ensure!(
        !cfg!(debug_assertions),
        "timings need an optimised build: pass --release to cargo"
    );

    // Some rows need a second process, and start this program again to get one.
    if let Some(kind) = args.serve {
        return rpc::serve(kind);
    }
    if args.time_fresh {
        return frame::print_fresh_times();
    }

    let mut table = Table::new(args.prefix);
    paddle::run(&mut table)?;
    frame::run(&mut table)?;
    compress::run(&mut table, args.chart.as_deref())?;
    files::run(&mut table)?;
    patch::run(&mut table)?;
    python::run(&mut table)?;
    shard::run(&mut table)?;
    staging::run(&mut table)?;
    rpc::run(&mut table)?;
    scale::run(&mut table)?;

    table.ensure_not_empty()?;
    if args.json {
        table.print_json();
    } else {
        table.print_text();
    }
    Ok(())
}
