//! Sharding and assembling, against Paddle and against the specification.

use proptest::prelude::*;
use serde_json::Value;
use varwire::shard::{assemble, assemble_into, shard, shard_all, shard_into};
use varwire::{Mesh, Placement, Reduction, Sharding, SplitRule, Variable};
use varwire_tests::strategies::{filled, seeded};
use varwire_tests::{assert_fails, ramp, sharding, vector_json};

use crate::shard_reference::{Holding, holding, tensor_and_shardings};

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn numbers(list: &Value) -> Vec<u64> {
    serde_json::from_value(list.clone()).unwrap()
}

/// The sharding of a case in `shards.json`.
fn sharding_of(case: &Value) -> Sharding {
    let mesh_shape = numbers(&case["mesh_shape"]);
    let process_ids = numbers(&case["process_ids"]);
    let axis_names = items(&case["dim_names"]).iter();
    let axis_names = axis_names.map(|name| name.as_str().unwrap());
    let mesh = Mesh::new(&mesh_shape, process_ids, axis_names).unwrap();

    let axis_count = items(&case["placements"]).len();
    let placements = Vec::from_iter((0..axis_count).map(|axis| placement_of(case, axis)));
    let sharding = Sharding::new(mesh, &placements).unwrap();

    if case["paddle"] == "2.6.2" {
        sharding.with_split_rule(SplitRule::Balanced)
    } else {
        sharding.with_split_rule(SplitRule::Ceil)
    }
}

/// The placement on one mesh axis in a case of `shards.json`.
fn placement_of(case: &Value, axis: usize) -> Placement {
    let placement = &case["placements"][axis];
    if let Some(dim) = placement["dim"].as_u64() {
        // The mapping lists the axes that shard a dim in the order in which they cut it.
        let axes = numbers(&case["dims_mapping"][dim as usize]);
        let order = axes.iter().position(|&other| other == axis as u64);
        return Placement::Shard {
            dim: dim as u32,
            order: order.unwrap() as u32,
            split_factor: placement["split_factor"].as_u64().unwrap_or(1),
        };
    }
    match placement["reduce"].as_str() {
        None => Placement::Replicate,
        Some("Sum") => Placement::Partial(Reduction::Sum),
        Some("Max") => Placement::Partial(Reduction::Max),
        Some("Avg") => Placement::Partial(Reduction::Avg),
        Some(other) => panic!("unknown reduction {other}"),
    }
}

/// Where Paddle has a known bug or fails, the specification gives the right answer instead.
#[test]
fn every_rank_holds_what_paddle_gives_it_or_the_right_answer() {
    let mut from_paddle_count = 0;
    let mut corrected_count = 0;

    for case in items(&vector_json("dist/shards.json")["cases"]) {
        let shape = numbers(&case["global_shape"]);
        let sharding = sharding_of(case);
        // Each element is its offset plus 1, so that none looks like a zero.
        let element_count: u64 = shape.iter().product();
        let tensor = Variable::dense(&shape, (1..=element_count).collect()).unwrap();

        // The last entry of each case is a rank outside the mesh.
        let (outsider, members) = items(&case["ranks"]).split_last().unwrap();
        let outsider_rank = outsider["rank"].as_u64().unwrap();
        assert_fails!(shard(&tensor, &sharding, outsider_rank), InvalidDist(_));

        for member in members {
            let rank = member["rank"].as_u64().unwrap();
            let expected = if case["paddle_bug"].is_string() || member["error"].is_string() {
                corrected_count += 1;
                holding(&shape, &sharding, sharding.mesh().position(rank).unwrap())
            } else {
                from_paddle_count += 1;
                Holding {
                    offsets: numbers(&member["indices"]),
                    shape: numbers(&member["local_shape"]),
                }
            };
            let mut values = Vec::from_iter(expected.offsets.iter().map(|offset| offset + 1));
            // A rank that holds the zeros of a partial sum has a shape, but lists no offsets.
            values.resize(expected.shape.iter().product::<u64>() as usize, 0);

            let actual = shard(&tensor, &sharding, rank).unwrap();

            let context = format!("{} {} rank {rank}", case["paddle"], case["name"]);
            assert_eq!(actual.shape(), expected.shape, "{context}");
            assert_eq!(*actual.values::<u64>().unwrap(), values, "{context}");
        }

        let shards = shard_all(&tensor, &sharding).unwrap();
        assert_eq!(assemble(&shards).unwrap(), tensor);
    }

    assert!(from_paddle_count > 150, "{from_paddle_count}");
    assert!(corrected_count > 20, "{corrected_count}");
}

/// The bytes of the elements at these row-major offsets.
fn elements_at(tensor: &Variable, offsets: &[u64]) -> Vec<u8> {
    let element_len = tensor.dtype().element_len();
    let elements: Vec<&[u8]> = tensor.bytes().chunks(element_len).collect();
    let mut bytes = Vec::new();
    for &offset in offsets {
        bytes.extend(elements[offset as usize]);
    }
    bytes
}

/// Whether some ranks hold zeros or ones in place of the tensor's values.
fn has_identity_terms(sharding: &Sharding) -> bool {
    let placements = sharding.placements();
    placements.contains(&Placement::Partial(Reduction::Sum))
        || placements.contains(&Placement::Partial(Reduction::Prod))
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_shard_is_what_the_specification_says((tensor, [sharding]) in tensor_and_shardings()) {
        for (position, shard) in (0..).zip(shard_all(&tensor, &sharding).unwrap()) {
            let expected = holding(tensor.shape(), &sharding, position);
            assert_eq!(shard.shape(), expected.shape);
            if position == 0 || !has_identity_terms(&sharding) {
                assert_eq!(shard.bytes(), elements_at(&tensor, &expected.offsets));
            }

            let mut reused = filled(shard.description().clone(), position);
            shard_into(&tensor, &mut reused).unwrap();
            assert_eq!(reused, shard);
        }
    }

    #[test]
    fn assembling_in_any_order_undoes_sharding_bit_for_bit(
        (tensor, [sharding]) in tensor_and_shardings(),
        rotation: usize,
        reversed_count: usize,
        seed: u64,
    ) {
        let mut shards = shard_all(&tensor, &sharding).unwrap();
        let shard_count = shards.len();
        shards.rotate_left(rotation % shard_count);
        shards[..reversed_count % shard_count].reverse();

        assert_eq!(assemble(&shards).unwrap(), tensor);

        let mut reused = filled(tensor.description().clone(), seed);
        assemble_into(&shards, &mut reused).unwrap();
        assert_eq!(reused, tensor);
    }
}

#[test]
fn contiguous_shards_and_replicas_are_not_copied() {
    let tensor = ramp(&[1, 6, 4]);
    let address = |variable: &Variable| variable.bytes().as_ptr().addr();

    // The first dim has size 1, so each half of the second is contiguous.
    let rows = sharding(&[2, 2], &[Placement::shard(1), Placement::Replicate]);
    let shards = shard_all(&tensor, &rows).unwrap();
    let offsets = shards.iter().map(|shard| address(shard) - address(&tensor));
    assert_eq!(Vec::from_iter(offsets), [0, 0, 48, 48]);

    // Columns must be copied, but only once for all their replicas.
    let columns = sharding(&[2, 2], &[Placement::shard(2), Placement::Replicate]);
    let shards = shard_all(&tensor, &columns).unwrap();
    assert_eq!(address(&shards[2]), address(&shards[3]));
}

#[test]
fn shards_large_enough_to_bypass_the_cache_are_right() {
    let tensor = ramp(&[1031, 4099]);
    let columns = sharding(&[2], &[Placement::shard(1)]);

    let shards = shard_all(&tensor, &columns).unwrap();

    // Each element of a ramp is its own offset.
    let values = shards[1].values::<f32>().unwrap();
    let offsets = values.iter().map(|&value| value as u64);
    assert!(offsets.eq(holding(tensor.shape(), &columns, 1).offsets));
    assert!(assemble(&shards).unwrap() == tensor);
}

/// Two halves with two replicas each, on the ranks 5, 0, 9 and 2.
fn replicated_halves() -> Sharding {
    let mesh = Mesh::new(&[2, 2], vec![5, 0, 9, 2], ["x", "y"]).unwrap();
    Sharding::new(mesh, &[Placement::shard(0), Placement::Replicate]).unwrap()
}

#[test]
fn assembling_names_the_ranks_that_are_missing_or_repeated() {
    let shards = shard_all(&ramp(&[4]), &replicated_halves()).unwrap();

    let too_few = assemble([&shards[0], &shards[3]]);
    assert_fails!(too_few, MissingRanks(ranks) if *ranks == [0, 9]);

    let too_many = assemble(shards.iter().chain([&shards[2]]));
    assert_fails!(too_many, UnexpectedRank(9));

    assert_fails!(assemble([]), Misuse(_));
    assert_fails!(assemble([&ramp(&[4])]), InvalidDist(_));
}

#[test]
fn assembling_names_the_ranks_that_disagree() {
    let sharding = replicated_halves();
    let shards = shard_all(&ramp(&[4]), &sharding).unwrap();
    let assemble_with_last = |last| assemble(shards[..3].iter().chain([&last]));

    let of_longer_tensor = shard(&ramp(&[5]), &sharding, 2).unwrap();
    assert_fails!(
        assemble_with_last(of_longer_tensor),
        DifferentTensors {
            ranks: [5, 2],
            what: "global shape"
        }
    );

    let balanced = sharding.with_split_rule(SplitRule::Balanced);
    let by_other_rule = shard(&ramp(&[4]), &balanced, 2).unwrap();
    assert_fails!(
        assemble_with_last(by_other_rule),
        DifferentTensors {
            what: "split rule",
            ..
        }
    );

    let mut drifted = shards[3].clone();
    drifted.values_mut::<f32>().unwrap()[1] = 0.5;
    let result = assemble_with_last(drifted);
    assert_fails!(result, ReplicasDiffer { ranks: [9, 2] });
}

#[test]
fn a_destination_of_the_wrong_shape_is_left_unchanged() {
    let shards = shard_all(&ramp(&[4]), &replicated_halves()).unwrap();
    let mut square = ramp(&[2, 2]);

    assert_fails!(assemble_into(&shards, &mut square), ShapeMismatch { .. });

    assert_eq!(square, ramp(&[2, 2]));
}

#[test]
fn selected_rows_cannot_be_sharded() {
    let rows = ramp(&[1]).with_rows(3, vec![1]).unwrap();

    assert_fails!(shard(&rows, &replicated_halves(), 5), Unsupported(_));
}
