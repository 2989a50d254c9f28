//! The `shard.*` rows.

use anyhow::Result;
use varwire_benches::{memcpy, shard, workloads};

use crate::table::{Table, race};

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("shard.columns") {
        let tensor = workloads::normal(&[8192, 8192])?;
        let [ours, one_copy] = race([
            shard::columns(tensor.clone())?,
            memcpy(tensor.storage().clone())?,
        ]);
        table.add_times(
            "shard.columns",
            ours,
            "memcpy there and back",
            2.0 * one_copy,
        );
    }
    if table.wants("shard.plan_scaling") {
        table.add_scaling(
            "shard.plan_scaling",
            vec![("one rank", [shard::plan(1024)?, shard::plan(10_240)?])],
        );
    }
    Ok(())
}
