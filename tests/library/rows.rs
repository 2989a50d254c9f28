//! Pulling rows from a table, and pushing them to the ranks that hold it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use varwire::shard::{assemble, shard, shard_all, split_ids, split_rows};
use varwire::{Placement, Reduction, Variable};
use varwire_tests::strategies::seeded;
use varwire_tests::{assert_fails, ramp, sharding};

#[test]
fn rows_are_gathered_in_the_order_of_their_ids() {
    let rows = ramp(&[4, 2]).gather_rows(&[3, 0, 3]).unwrap();

    let expected = Variable::dense(&[3, 2], vec![6f32, 7.0, 0.0, 1.0, 6.0, 7.0]).unwrap();
    assert_eq!(rows, expected.with_rows(4, vec![3, 0, 3]).unwrap());
    assert_eq!(ramp(&[4, 2]).gather_rows(&[]).unwrap().shape(), [0, 2]);
    assert_eq!(ramp(&[4, 0]).gather_rows(&[1]).unwrap().shape(), [1, 0]);
}

#[test]
fn an_id_outside_the_table_or_the_shard_is_an_error() {
    let by_rows = sharding(&[2], &[Placement::shard(0)]);
    for id in [-1, 4, i64::MIN] {
        assert_fails!(
            ramp(&[4, 2]).gather_rows(&[0, id]),
            RowOutOfRange { height: 4, .. }
        );
        assert_fails!(
            split_ids([0, id], 4, &by_rows),
            RowOutOfRange { height: 4, .. }
        );
    }
    let lower_half = shard(&ramp(&[4, 2]), &by_rows, 1).unwrap();
    let error = assert_fails!(lower_half.gather_rows(&[2, 1]), InvalidDist(_));
    assert!(error.to_string().contains("rank 1 does not hold row 1"));
    assert_fails!(ramp(&[]).gather_rows(&[0]), Misuse(_));
}

#[test]
fn only_a_table_that_is_cut_by_rows_has_owners() {
    let gradient = ramp(&[1, 2]).with_rows(4, vec![0]).unwrap();
    for placement in [Placement::shard(1), Placement::Partial(Reduction::Sum)] {
        let sharding = sharding(&[2], &[placement]);
        assert_fails!(split_rows(&gradient, &sharding), Unsupported(_));
        assert_fails!(
            shard(&ramp(&[4, 2]), &sharding, 0).unwrap().add(&gradient),
            Unsupported(_)
        );
    }
}

#[test]
fn a_bad_id_adds_nothing_to_a_lent_table() {
    let mut table = [0f32; 3];
    let mut lent = Variable::lent(&[3], &mut table).unwrap();
    let gradient = |ids| {
        Variable::dense(&[3], vec![1f32, 2.0, 4.0])
            .unwrap()
            .with_rows(3, ids)
            .unwrap()
    };

    assert_fails!(
        lent.add(&gradient(vec![0, 1, 3])),
        RowOutOfRange { id: 3, .. }
    );
    lent.add_scaled(&gradient(vec![2, 0, 2]), -0.5).unwrap();

    assert_eq!(table, [-1.0, 0.0, -2.5]);
}

fn placement() -> impl Strategy<Value = Placement> {
    select(vec![
        Placement::Replicate,
        Placement::shard(0),
        Placement::Shard {
            dim: 0,
            order: 0,
            split_factor: 2,
        },
        Placement::Blocks {
            dim: 0,
            order: 0,
            block_size: 3,
        },
    ])
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn pushing_and_pulling_through_the_shards_is_as_with_the_whole_table(
        placements in [placement(), placement()],
        ids in vec(0..17i64, 0..30),
    ) {
        let sharding = sharding(&[2, 3], &placements);
        let mut shards = shard_all(&ramp(&[17, 2]), &sharding).unwrap();
        let gradient = ramp(&[ids.len() as u64, 2]).with_rows(17, ids.clone()).unwrap();
        let mut expected: Vec<f32> = (0..34u8).map(f32::from).collect();
        for (index, value) in gradient.values::<f32>().unwrap().iter().enumerate() {
            expected[2 * ids[index / 2] as usize + index % 2] += value;
        }

        for (rank, rows) in split_rows(&gradient, &sharding).unwrap() {
            shards[rank as usize].lend().unwrap().add(&rows).unwrap();
        }
        prop_assert_eq!(assemble(&shards).unwrap().into_vec::<f32>().unwrap(), expected.clone());

        let mut pulled = vec![f32::NAN; 2 * ids.len()];
        for (rank, places) in split_ids(ids.iter().copied(), 17, &sharding).unwrap() {
            let asked: Vec<i64> = places.iter().map(|&place| ids[place]).collect();
            let rows = shards[rank as usize].gather_rows(&asked).unwrap();
            for (place, row) in places.iter().zip(rows.values::<f32>().unwrap().chunks(2)) {
                pulled[2 * place..][..2].copy_from_slice(row);
            }
        }
        let wanted = ids.iter().flat_map(|&id| expected[2 * id as usize..][..2].to_vec());
        prop_assert_eq!(pulled, wanted.collect::<Vec<f32>>());
    }
}
