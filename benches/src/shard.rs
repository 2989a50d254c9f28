//! varwire's side of the `shard.*` rows. A *shard* is what one rank holds of a tensor.

use anyhow::{Result, ensure};
use varwire::shard::{Plan, Transfer, assemble_into, shard_into};
use varwire::{DType, Description, Mesh, Placement, Sharding, Variable};

use crate::timing::{Job, job};

/// The shape of the tensor that `shard.columns` cuts: 256 MiB of `f32`.
pub const COLUMNS_SHAPE: [u64; 2] = [8192, 8192];

/// The dimensions of a matrix.
const ROWS: u32 = 0;
const COLUMNS: u32 = 1;

/// Cuts a matrix into 8 shards of columns and assembles them again, into buffers that it reuses.
pub fn columns(matrix: Variable) -> Result<Job<'static>> {
    const RANK_COUNT: u64 = 8;

    let sharding = split_along(COLUMNS, RANK_COUNT)?;
    let mut shards = Vec::new();
    for rank in 0..RANK_COUNT {
        shards.push(Variable::zeroed(matrix.piece(&sharding, rank)?)?);
    }
    let mut round_trip = move |matrix: &Variable, assembled: &mut Variable| {
        for shard in &mut shards {
            shard_into(matrix, shard)?;
        }
        assemble_into(&shards, assembled)
    };

    let mut assembled = Variable::zeroed(matrix.description().clone())?;
    round_trip(&matrix, &mut assembled)?;
    ensure!(assembled == matrix, "the tensor changed");

    Ok(job(move || round_trip(&matrix, &mut assembled)))
}

/// Makes one rank's plan to reshard a matrix from rows to columns, and walks the ranges of every
/// transfer in it. No values are moved.
pub fn plan(rank_count: u64) -> Result<Job<'static>> {
    const SIDE: u64 = 81_920;
    debug_assert!(SIDE.is_multiple_of(rank_count));

    let matrix = Description::new(DType::F32, &[SIDE, SIDE])?;
    let by_rows = split_along(ROWS, rank_count)?;
    let by_columns = split_along(COLUMNS, rank_count)?;
    let rank = rank_count / 3;
    let count_moved_elements = move || {
        let plan = Plan::new(&matrix, &by_rows, &by_columns, rank)?;
        let transfers = plan.sends().chain(plan.receives());
        anyhow::Ok(transfers.map(element_count).sum::<u64>())
    };

    // The rank sends one square block to each other rank, and receives one from each.
    let block_side = SIDE / rank_count;
    let expected = 2 * (rank_count - 1) * block_side * block_side;
    ensure!(count_moved_elements()? == expected, "a region is wrong");

    Ok(job(count_moved_elements))
}

/// Splits dimension `dim` over a line of `rank_count` ranks.
fn split_along(dim: u32, rank_count: u64) -> Result<Sharding> {
    let mesh = Mesh::of_shape(&[rank_count])?;
    Ok(Sharding::new(mesh, &[Placement::shard(dim)])?)
}

/// The number of elements that a transfer moves, worked out from its ranges.
fn element_count(transfer: Transfer) -> u64 {
    let mut count = 1;
    for dim_ranges in transfer.ranges() {
        let extent: u64 = dim_ranges.map(|(range, _)| range.end - range.start).sum();
        count *= extent;
    }
    count
}
