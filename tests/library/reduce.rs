//! Partial placements, where each rank holds one term and assembling reduces the terms.

use varwire::Reduction::{All, Any, Avg, Max, Min, Prod, Sum};
use varwire::shard::{assemble, shard};
use varwire::{DType, Description, Element, Placement, Reduction, Result, Variable, bf16};
use varwire_tests::{assert_fails, ramp, sharding};

/// Assembles one scalar term from each rank of a mesh whose axes have these sizes and reductions.
fn reduce_over<T: Element>(shape: &[u64], reductions: &[Reduction], terms: &[T]) -> Result<T> {
    let placements = Vec::from_iter(reductions.iter().copied().map(Placement::Partial));
    let sharding = sharding(shape, &placements);

    let mut shards = Vec::new();
    for (rank, &term) in (0..).zip(terms) {
        let scalar = Variable::dense(&[], vec![term]).unwrap();
        shards.push(scalar.with_dist(&sharding, &[], rank).unwrap());
    }
    // They arrive backwards, so a reduction in the order of arrival would show.
    shards.reverse();

    let assembled = assemble(&shards)?;
    Ok(assembled.values::<T>()?[0])
}

/// The same over a mesh of one axis.
#[track_caller]
fn reduce<T: Element>(reduction: Reduction, terms: &[T]) -> T {
    reduce_over(&[terms.len() as u64], &[reduction], terms).unwrap()
}

#[test]
fn terms_are_reduced_in_mesh_order() {
    // The first 1 is lost in the rounding of 1e8 + 1. The second survives only if it comes last.
    let terms = [1e8f32, 1.0, -1e8, 1.0];
    assert_eq!(reduce_over(&[2, 2], &[Sum, Sum], &terms).unwrap(), 1.0);

    // The inner axis is reduced first.
    let terms = [1, 5, 7, 2];
    assert_eq!(reduce_over(&[2, 2], &[Sum, Max], &terms).unwrap(), 5 + 7);
    assert_eq!(reduce_over(&[2, 2], &[Max, Sum], &terms).unwrap(), 7 + 2);
}

#[test]
fn terms_are_reduced_in_wider_types() {
    // In bf16, 256 + 1 is 256 again.
    let terms = [256.0, 1.0, 1.0].map(bf16::from_f32);
    assert_eq!(reduce(Sum, &terms).to_f32(), 258.0);

    assert_eq!(reduce(Avg, &[250u8, 251, 255]), 252);
}

#[test]
fn each_reduction_gives_its_result() {
    assert_eq!(reduce(Avg, &[1f64, 2.0]), 1.5);
    assert_eq!(reduce(Sum, &[127i8, 1]), -128);
    assert_eq!(reduce(Min, &[3, u64::MAX, 2]), 2);
    // (1 + 2i)(3 + 4i) is -5 + 10i.
    assert_eq!(reduce(Prod, &[[1f32, 2.0], [3.0, 4.0]]), [-5.0, 10.0]);

    assert!(reduce(Any, &[false, true]));
    assert!(!reduce(All, &[false, true]));
    assert_fails!(reduce_over(&[2], &[Any], &[1i32, 2]), Unsupported(_));
}

#[test]
fn a_maximum_keeps_a_nan() {
    assert!(reduce(Max, &[f32::NAN, 1.0]).is_nan());
    assert!(reduce(Max, &[1.0, f32::NAN]).is_nan());

    let [_, imaginary] = reduce(Max, &[[1.0, f32::NAN], [2.0, 0.0]]);
    assert!(imaginary.is_nan());
}

#[test]
fn floats_without_a_rust_type_are_reduced_too() {
    const ONE: u8 = 0x38;
    const TWO: u8 = 0x40;
    const THREE: u8 = 0x44;
    let partial_sum = sharding(&[2], &[Placement::Partial(Sum)]);
    let scalar = Description::new(DType::F8E4M3, &[]).unwrap();
    let term = |rank, bits: u8| {
        let description = scalar.piece(&partial_sum, rank).unwrap();
        Variable::new(description, vec![bits].into()).unwrap()
    };

    let sum = assemble(&[term(0, ONE), term(1, TWO)]).unwrap();

    assert_eq!(sum.bytes(), [THREE]);
}

#[test]
fn later_terms_get_values_that_leave_the_result_unchanged() {
    let second_term = |reduction| {
        let partial = sharding(&[2], &[Placement::Partial(reduction)]);
        let term = shard(&ramp(&[3]), &partial, 1).unwrap();
        term.into_vec::<f32>().unwrap()
    };

    assert_eq!(second_term(Sum), [0.0; 3]);
    assert_eq!(second_term(Prod), [1.0; 3]);
    assert_eq!(second_term(Min), [0.0, 1.0, 2.0]);
}
