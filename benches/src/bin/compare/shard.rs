//! The `shard.*` rows: cutting and assembling against memcpy, and how planning grows with ranks.

use anyhow::Result;
use varwire_benches::timing::memcpy;
use varwire_benches::{shard, workloads};

use crate::race::{Growth, race};
use crate::table::Table;

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("shard.columns") {
        let matrix = workloads::normal(&shard::COLUMNS_SHAPE)?;
        let values = matrix.storage().clone();
        let [ours, one_copy] = race([shard::columns(matrix)?, memcpy(values)?]);
        let two_copies = 2.0 * one_copy;
        table.add_times("shard.columns", ours, "memcpy there and back", two_copies);
    }
    if table.wants("shard.plan_scaling") {
        let growth = Growth::measure("one rank", shard::plan(1024)?, shard::plan(10_240)?);
        table.add("shard.plan_scaling", growth.ratio, growth.detail);
    }
    Ok(())
}
