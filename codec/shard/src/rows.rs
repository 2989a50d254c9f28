//! Splits row ids, or selected rows, by the ranks that hold those rows of a sharded table.

use std::collections::BTreeMap;

use varwire_core::dist::{Split, check_cut_by_rows, check_row_id};
use varwire_core::{ErrorKind, Readable, Result, Sharding, Variable};

use crate::axes::Axes;

/// For each rank that holds any of these rows of a table, the places of those in `ids`. That is what
/// to ask each rank for, and where its answer belongs.
///
/// The table has `height` rows, which `sharding` cuts. Each replica is listed, so pick one to pull
/// from. The ids keep their order, and repeats stay.
///
/// # Errors
/// Fails if an id is outside the table, or if `sharding` is partial or cuts another dim.
pub fn split_ids(
    ids: impl IntoIterator<Item = i64>,
    height: u64,
    sharding: &Sharding,
) -> Result<BTreeMap<u64, Vec<usize>>> {
    check_cut_by_rows(sharding.placements())?;
    let split = Split::new(sharding, 0, height);
    let mut by_first_replica = BTreeMap::<u64, Vec<usize>>::new();
    for (place, id) in ids.into_iter().enumerate() {
        let owner = split.owner(check_row_id(id, height)?);
        by_first_replica
            .entry(owner.offset)
            .or_default()
            .push(place);
    }

    let replicas = Axes::replicas(sharding);
    let ranks = sharding.mesh().process_ids();
    let mut by_rank = BTreeMap::new();
    for (first, places) in by_first_replica {
        for replica in 0..replicas.count() {
            by_rank.insert(
                ranks[(first + replicas.offset(replica)) as usize],
                places.clone(),
            );
        }
    }
    Ok(by_rank)
}

/// For each rank that holds any of them, its part of these selected rows, as [`split_ids`] deals them.
///
/// Paddle's `split_selected_rows` counts each part's ids from the start of its shard. Here they stay
/// those of the whole table, so [`Variable::add`] on a shard refuses rows that went to the wrong rank.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, Variable};
/// use varwire_shard::{shard, split_rows};
///
/// let by_rows = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(0)])?;
/// let mut lower_half = shard(&Variable::dense(&[4], vec![0f32; 4])?, &by_rows, 1)?;
/// let gradient = Variable::dense(&[3], vec![1f32, 2.0, 4.0])?.with_rows(4, vec![3, 0, 3])?;
///
/// let parts = split_rows(&gradient, &by_rows)?;
/// lower_half.add(&parts[&1])?;
/// assert_eq!(*lower_half.values::<f32>()?, [0.0, 5.0]);
/// assert!(lower_half.add(&parts[&0]).is_err());
/// # Ok::<(), varwire_core::Error>(())
/// ```
///
/// # Errors
/// Fails as `split_ids` does, if these are not selected rows, if a row does not fill whole bytes, or
/// if memory runs out.
pub fn split_rows(
    rows: &Variable<impl Readable>,
    sharding: &Sharding,
) -> Result<BTreeMap<u64, Variable>> {
    let Some(index) = rows.rows() else {
        return Err(ErrorKind::Misuse("only selected rows can be split").into());
    };
    let ids: Vec<i64> = index.ids().collect();
    let mut parts = BTreeMap::new();
    for (rank, places) in split_ids(index.ids(), index.height(), sharding)? {
        let own_ids = places.iter().map(|&place| ids[place]).collect();
        parts.insert(
            rank,
            rows.pick_rows(&places)?
                .with_rows(index.height(), own_ids)?,
        );
    }
    Ok(parts)
}
