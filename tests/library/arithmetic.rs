//! What a receiver does with variables: merging selected rows, and adding one variable to another.

use varwire::{Placement, Reduction, Variable, f16, shard};
use varwire_tests::{assert_fails, ramp, sharding};

fn floats(variable: &Variable) -> Vec<f32> {
    variable.values().unwrap().into_owned()
}

#[test]
fn merging_sorts_ids_and_sums_repeats() {
    let rows = ramp(&[4, 2]).with_rows(5, vec![9, -2, 9, 0]).unwrap();

    let merged = rows.merge_rows().unwrap();

    let sums = Variable::dense(&[3, 2], vec![2f32, 3.0, 6.0, 7.0, 4.0, 6.0]).unwrap();
    assert_eq!(merged, sums.with_rows(5, vec![-2, 0, 9]).unwrap());
}

#[test]
fn merging_sums_in_a_wider_type() {
    // In f16, 2048 + 1 is 2048 again.
    let values = [2048.0, 1.0, 1.0].map(f16::from_f32).to_vec();
    let dense = Variable::dense(&[3], values).unwrap();
    let rows = dense.with_rows(1, vec![0; 3]).unwrap();

    let merged = rows.merge_rows().unwrap();

    assert_eq!(*merged.values::<f16>().unwrap(), [f16::from_f32(2050.0)]);
}

#[test]
fn merging_takes_empty_rows_but_no_dense_tensor() {
    let empty_rows = ramp(&[2, 0]).with_rows(1, vec![3, 3]).unwrap();
    assert_eq!(empty_rows.merge_rows().unwrap().shape(), [1, 0]);

    assert_fails!(ramp(&[2]).merge_rows(), Misuse(_));
}

#[test]
fn adding_handles_rows_and_scales() {
    let mut table = ramp(&[3, 2]);

    let rows = ramp(&[3, 2]).with_rows(3, vec![2, 0, 2]).unwrap();
    table.add(&rows).unwrap();
    assert_eq!(floats(&table), [2.0, 4.0, 2.0, 3.0, 8.0, 11.0]);

    table.add_scaled(&ramp(&[3, 2]), -0.5).unwrap();
    assert_eq!(floats(&table), [2.0, 3.5, 1.0, 1.5, 6.0, 8.5]);
}

#[test]
fn integers_wrap_around_and_cannot_be_scaled() {
    let hundred = Variable::dense(&[], vec![100i8]).unwrap();
    let mut sum = hundred.clone();

    sum.add(&hundred).unwrap();

    assert_eq!(*sum.values::<i8>().unwrap(), [-56]);
    assert_fails!(sum.add_scaled(&hundred, 2.0), Unsupported(_));
}

#[test]
fn complex_numbers_are_added_part_by_part() {
    let mut complex = Variable::dense(&[1], vec![[1f64, -2.0]]).unwrap();

    complex.add(&complex.clone()).unwrap();

    assert_eq!(*complex.values::<[f64; 2]>().unwrap(), [[2.0, -4.0]]);
}

#[test]
fn a_refused_sum_changes_nothing() {
    let mut table = ramp(&[3, 2]);
    let rows = |shape: &[u64], ids| ramp(shape).with_rows(100, ids).unwrap();

    // The first id of each is in range, so a sum that began before its checks would show.
    let past_the_end = rows(&[2, 2], vec![0, 3]);
    let negative = rows(&[2, 2], vec![0, -1]);
    assert_fails!(table.add(&past_the_end), RowOutOfRange { id: 3, height: 3 });
    assert_fails!(table.add(&negative), RowOutOfRange { id: -1, .. });

    let integers = Variable::dense(&[3, 2], vec![0i32; 6]).unwrap();
    assert_fails!(table.add(&rows(&[1, 3], vec![0])), ShapeMismatch { .. });
    assert_fails!(table.add(&ramp(&[2, 3])), ShapeMismatch { .. });
    assert_fails!(table.add(&integers), DTypeMismatch { .. });
    assert_eq!(table, ramp(&[3, 2]));

    let mut scalar = ramp(&[]);
    assert_fails!(scalar.add(&rows(&[1], vec![0])), ShapeMismatch { .. });
}

#[test]
fn only_the_same_shard_can_be_added() {
    let halves = sharding(&[2], &[Placement::shard(0)]);
    let shards = shard::shard_all(&ramp(&[4]), &halves).unwrap();
    let mut sum = shards[1].clone();

    assert_fails!(sum.add(&shards[0]), Unsupported(_));

    sum.add(&shards[1]).unwrap();
    assert_eq!(floats(&sum), [4.0, 6.0]);
}

#[test]
fn terms_of_a_maximum_cannot_be_added() {
    let partial_max = sharding(&[2], &[Placement::Partial(Reduction::Max)]);
    let term = shard::shard(&ramp(&[4]), &partial_max, 0).unwrap();

    assert_fails!(term.check_add(&term), Unsupported(_));
}
