//! Our side of the `shard.*` rows.

use anyhow::{Result, ensure};
use varwire::shard::{Plan, Transfer, assemble_into, shard_into};
use varwire::{DType, Description, Mesh, Placement, Sharding, Variable};

use crate::{Job, job, workloads};

/// The paths that criterion times.
pub const ROWS: [&str; 2] = ["columns", "plan"];

/// The job of one of [`ROWS`].
pub fn row(name: &str) -> Result<Job<'static>> {
    if name == "plan" {
        plan(1024)
    } else {
        columns(workloads::normal(&[8192, 8192])?)
    }
}

fn along(dim: u32, rank_count: u64) -> Result<Sharding> {
    Ok(Sharding::new(
        Mesh::of_shape(&[rank_count])?,
        &[Placement::shard(dim)],
    )?)
}

/// Cuts a tensor into 8 column shards and assembles them, into buffers that are used again.
pub fn columns(tensor: Variable) -> Result<Job<'static>> {
    let sharding = along(1, 8)?;
    let pieces = (0..8).map(|rank| Variable::zeroed(tensor.piece(&sharding, rank)?));
    let (mut pieces, mut whole) = (
        pieces.collect::<Result<Vec<_>, _>>()?,
        Variable::zeroed(tensor.description().clone())?,
    );
    let mut trip = move |tensor: &Variable, whole: &mut Variable| {
        pieces
            .iter_mut()
            .try_for_each(|piece| shard_into(tensor, piece))?;
        assemble_into(&pieces, whole)
    };
    trip(&tensor, &mut whole)?;
    ensure!(whole == tensor, "the tensor changed");
    Ok(job(move || trip(&tensor, &mut whole)))
}

/// One rank's plan from rows to columns, with the ranges of every transfer.
pub fn plan(rank_count: u64) -> Result<Job<'static>> {
    let (tensor, rows, columns) = (
        Description::new(DType::F32, &[81_920; 2])?,
        along(0, rank_count)?,
        along(1, rank_count)?,
    );
    let element_count = move || {
        let plan = Plan::new(&tensor, &rows, &columns, rank_count / 3)?;
        let len = |transfer: Transfer| {
            transfer
                .ranges()
                .map(|dim| dim.map(|(from, _)| from.end - from.start).sum::<u64>())
                .product::<u64>()
        };
        anyhow::Ok(plan.sends().chain(plan.receives()).map(len).sum::<u64>())
    };
    ensure!(
        element_count()? == 2 * (rank_count - 1) * (81_920 / rank_count).pow(2),
        "a region is wrong"
    );
    Ok(job(element_count))
}
