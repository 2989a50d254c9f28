//! Sharding and assembling, against Paddle and against the specification carried out on lists.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;
use varwire::shard::{assemble, assemble_into, shard, shard_all, shard_into};
use varwire::{
    DType, Description, Element, Mesh, Placement, Reduction, Sharding, SplitRule, Variable, bf16,
};
use varwire_tests::strategies::{self, dtype, filled, seeded};
use varwire_tests::{assert_fails, ramp, sharding, vector};

/// The row-major offsets that the rank at `position` holds, and their shape, as `dist.md` words it.
pub fn held(shape: &[u64], spread: &Sharding, position: u64) -> (Vec<u64>, Vec<u64>) {
    let (mut lists, mut cuts, mut rest) = (
        Vec::from_iter(shape.iter().map(|&n| Vec::from_iter(0..n))),
        Vec::new(),
        position,
    );
    for (&k, placement) in spread.mesh().shape().iter().zip(spread.placements()).rev() {
        if let &Placement::Shard {
            dim,
            order,
            split_factor,
        } = placement
        {
            cuts.push((order, dim as usize, k, rest % k, split_factor));
        }
        rest /= k;
    }
    cuts.sort();
    for (_, dim, k, i, f) in cuts {
        let n = lists[dim].len() as u64;
        let start = |i: u64| i * (n / k) + i.min(n % k);
        let stays = |p: u64| match (f, spread.split_rule()) {
            (1, SplitRule::Balanced) => (start(i)..start(i + 1)).contains(&p),
            _ => p / n.div_ceil(k * f) % k == i,
        };
        lists[dim] = (0..n)
            .filter(|&p| stays(p))
            .map(|p| lists[dim][p as usize])
            .collect();
    }
    let offsets = lists.iter().zip(shape).fold(vec![0], |outer, (list, n)| {
        outer
            .iter()
            .flat_map(|at| list.iter().map(move |index| at * n + index))
            .collect()
    });
    (
        offsets,
        lists.iter().map(|list| list.len() as u64).collect(),
    )
}

/// Uneven, empty and scalar tensors of arbitrary bits, with `N` shardings of each.
pub fn spread_tensor<const N: usize>() -> impl Strategy<Value = (Variable, [Sharding; N])> {
    let shape = vec(prop_oneof![1 => Just(0), 12 => 1..14u64], 0..4);
    (dtype(), shape, any::<u64>()).prop_flat_map(|(dtype, shape, seed)| {
        (
            Just(filled(Description::new(dtype, &shape).unwrap(), seed)),
            std::array::from_fn(|_| strategies::sharding(shape.len())),
        )
    })
}

fn numbers(list: &Value) -> Vec<u64> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|number| number.as_u64().unwrap())
        .collect()
}

fn sharding_of(case: &Value) -> Sharding {
    let placements = case["placements"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
        .map(
            |(axis, asked)| match (asked["dim"].as_u64(), asked["reduce"].as_str()) {
                (Some(dim), _) => Placement::Shard {
                    dim: dim as u32,
                    order: numbers(&case["dims_mapping"][dim as usize])
                        .iter()
                        .position(|&other| other == axis as u64)
                        .unwrap() as u32,
                    split_factor: asked["split_factor"].as_u64().unwrap_or(1),
                },
                (_, Some("Sum")) => Placement::Partial(Reduction::Sum),
                (_, Some("Max")) => Placement::Partial(Reduction::Max),
                (_, Some("Avg")) => Placement::Partial(Reduction::Avg),
                (_, None) => Placement::Replicate,
                _ => panic!("{asked}"),
            },
        );
    let names = case["dim_names"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap());
    let mesh = Mesh::new(
        &numbers(&case["mesh_shape"]),
        numbers(&case["process_ids"]),
        names,
    )
    .unwrap();
    let rule = if case["paddle"] == "2.6.2" {
        SplitRule::Balanced
    } else {
        SplitRule::Ceil
    };
    Sharding::new(mesh, &placements.collect::<Vec<_>>())
        .unwrap()
        .with_split_rule(rule)
}

#[test]
fn every_rank_holds_what_paddle_gives_it_or_the_right_answer() {
    let all: Value = serde_json::from_slice(&vector("dist/shards.json")).unwrap();
    let (mut from_paddle, mut corrected) = (0, 0);
    for case in all["cases"].as_array().unwrap() {
        let (shape, spread) = (numbers(&case["global_shape"]), sharding_of(case));
        // Offsets from 1, so that none looks like a zero.
        let tensor =
            Variable::dense(&shape, Vec::from_iter(1..=shape.iter().product::<u64>())).unwrap();
        let (outsider, ranks) = case["ranks"].as_array().unwrap().split_last().unwrap();
        assert_fails!(
            shard(&tensor, &spread, outsider["rank"].as_u64().unwrap()),
            InvalidDist(_)
        );
        for entry in ranks {
            let rank = entry["rank"].as_u64().unwrap();
            let (offsets, local_shape) =
                if case["paddle_bug"].is_string() || entry["error"].is_string() {
                    corrected += 1;
                    held(&shape, &spread, spread.mesh().position(rank).unwrap())
                } else {
                    from_paddle += 1;
                    (numbers(&entry["indices"]), numbers(&entry["local_shape"]))
                };
            let mut values = Vec::from_iter(offsets.iter().map(|offset| offset + 1));
            values.resize(local_shape.iter().product::<u64>() as usize, 0);
            let piece = shard(&tensor, &spread, rank).unwrap();
            assert_eq!(
                (piece.shape(), &*piece.values::<u64>().unwrap()),
                (&local_shape[..], &values[..]),
                "{} {} rank {rank}",
                case["paddle"],
                case["name"]
            );
        }
        assert_eq!(
            assemble(&shard_all(&tensor, &spread).unwrap()).unwrap(),
            tensor
        );
    }
    assert!(
        from_paddle > 150 && corrected > 20,
        "{from_paddle} and {corrected}"
    );
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_piece_is_what_the_specification_says((tensor, [spread]) in spread_tensor()) {
        let len = tensor.dtype().bits() as usize / 8;
        let is_filled = spread.placements().iter().any(|how| matches!(how, Placement::Partial(Reduction::Sum | Reduction::Prod)));
        for (position, piece) in (0..).zip(shard_all(&tensor, &spread).unwrap()) {
            let (offsets, shape) = held(tensor.shape(), &spread, position);
            assert_eq!(piece.shape(), shape);
            let values = Vec::from_iter(offsets.iter().flat_map(|&at| &tensor.bytes()[at as usize * len..][..len]).copied());
            assert!(piece.bytes() == values || is_filled && position > 0);
            let mut used = filled(piece.description().clone(), position);
            shard_into(&tensor, &mut used).unwrap();
            assert_eq!(used, piece);
        }
    }

    #[test]
    fn assembling_in_any_order_undoes_sharding_bit_for_bit((tensor, [spread]) in spread_tensor(), turn: usize) {
        let mut pieces = shard_all(&tensor, &spread).unwrap();
        let count = pieces.len();
        pieces.rotate_left(turn % count);
        pieces[..turn / 64 % count].reverse();
        assert_eq!(assemble(&pieces).unwrap(), tensor);
        let mut used = filled(tensor.description().clone(), turn as u64);
        assemble_into(&pieces, &mut used).unwrap();
        assert_eq!(used, tensor);
    }
}

#[test]
fn contiguous_pieces_and_replicas_are_not_copied() {
    let tensor = ramp(&[1, 6, 4]);
    let pieces = shard_all(
        &tensor,
        &sharding(&[2, 2], &[Placement::shard(1), Placement::Replicate]),
    )
    .unwrap();
    let offsets = pieces
        .iter()
        .map(|piece| piece.bytes().as_ptr().addr() - tensor.bytes().as_ptr().addr());
    assert_eq!(Vec::from_iter(offsets), [0, 0, 48, 48]);
    let pieces = shard_all(
        &tensor,
        &sharding(&[2, 2], &[Placement::shard(2), Placement::Replicate]),
    )
    .unwrap();
    assert_eq!(pieces[2].bytes().as_ptr(), pieces[3].bytes().as_ptr());
}

#[test]
fn pieces_large_enough_to_bypass_the_cache_are_right() {
    let (tensor, spread) = (ramp(&[1031, 4099]), sharding(&[2], &[Placement::shard(1)]));
    let pieces = shard_all(&tensor, &spread).unwrap();
    assert!(
        pieces[1]
            .values::<f32>()
            .unwrap()
            .iter()
            .map(|&value| value as u64)
            .eq(held(tensor.shape(), &spread, 1).0)
    );
    assert_eq!(assemble(&pieces).unwrap(), tensor);
}

fn reduced<T: Element>(axes: &[(u64, Reduction)], terms: &[T]) -> varwire::Result<T> {
    let (shape, placements): (Vec<_>, Vec<_>) = axes
        .iter()
        .map(|&(size, how)| (size, Placement::Partial(how)))
        .unzip();
    let spread = sharding(&shape, &placements);
    let piece = |(rank, &term)| {
        Variable::dense(&[], vec![term])
            .unwrap()
            .with_dist(&spread, &[], rank)
            .unwrap()
    };
    Ok(assemble(Vec::from_iter((0..).zip(terms).map(piece)).iter().rev())?.values::<T>()?[0])
}

#[test]
fn terms_are_reduced_in_mesh_order_and_in_wider_types() {
    use Reduction::*;
    assert_eq!(
        reduced(&[(2, Sum), (2, Sum)], &[1e8f32, 1.0, -1e8, 1.0]).unwrap(),
        1.0
    );
    assert_eq!(
        reduced(&[(3, Sum)], &[256.0, 1.0, 1.0].map(bf16::from_f32))
            .unwrap()
            .to_f32(),
        258.0
    );
    assert_eq!(
        reduced(&[(2, Sum), (2, Max)], &[1, 5, 7, 2i32]).unwrap(),
        12
    );
    assert_eq!(reduced(&[(2, Max), (2, Sum)], &[1, 5, 7, 2i32]).unwrap(), 9);
    assert_eq!(reduced(&[(3, Avg)], &[250, 251, 255u8]).unwrap(), 252);
    assert_eq!(reduced(&[(2, Avg)], &[1.0, 2.0f64]).unwrap(), 1.5);
    assert_eq!(reduced(&[(2, Sum)], &[127, 1i8]).unwrap(), -128);
    assert_eq!(reduced(&[(3, Min)], &[3, u64::MAX, 2]).unwrap(), 2);
    assert_eq!(
        reduced(&[(2, Prod)], &[[1.0, 2.0f32], [3.0, 4.0]]).unwrap(),
        [-5.0, 10.0]
    );
    assert!(
        [[f32::NAN, 1.0], [1.0, f32::NAN]]
            .iter()
            .all(|terms| reduced(&[(2, Max)], terms).unwrap().is_nan())
    );
    assert!(reduced(&[(2, Max)], &[[1.0, f32::NAN], [2.0, 0.0]]).unwrap()[1].is_nan());
    assert_eq!(
        [Any, All].map(|how| reduced(&[(2, how)], &[false, true]).unwrap()),
        [true, false]
    );
    assert_fails!(reduced(&[(2, Any)], &[1, 2i32]), Unsupported(_));

    let spread = sharding(&[2], &[Placement::Partial(Sum)]);
    let e4m3 = Description::new(DType::F8E4M3, &[]).unwrap();
    let one_and_two = [(0, 0x38u8), (1, 0x40)].map(|(rank, bits)| {
        Variable::new(e4m3.piece(&spread, rank).unwrap(), vec![bits].into()).unwrap()
    });
    assert_eq!(assemble(&one_and_two).unwrap().bytes(), [0x44]);
}

#[test]
fn partial_terms_get_the_identity_of_their_reduction() {
    let second = |how| {
        shard(&ramp(&[3]), &sharding(&[2], &[Placement::Partial(how)]), 1)
            .unwrap()
            .into_vec::<f32>()
            .unwrap()
    };
    assert_eq!(
        [Reduction::Sum, Reduction::Prod, Reduction::Min].map(second),
        [[0.0; 3], [1.0; 3], [0.0, 1.0, 2.0]]
    );
}

#[test]
fn assembling_names_the_ranks_at_fault() {
    let mesh = Mesh::new(&[2, 2], vec![5, 0, 9, 2], ["x", "y"]).unwrap();
    let spread = Sharding::new(mesh, &[Placement::shard(0), Placement::Replicate]).unwrap();
    let pieces = shard_all(&ramp(&[4]), &spread).unwrap();
    assert_fails!(assemble([&pieces[0], &pieces[3]]), MissingRanks(ranks) if *ranks == [0, 9]);
    assert_fails!(
        assemble(pieces.iter().chain([&pieces[2]])),
        UnexpectedRank(9)
    );
    assert_fails!(assemble([]), Misuse(_));
    assert_fails!(assemble([&ramp(&[4])]), InvalidDist(_));

    let with_last = |last| assemble(pieces[..3].iter().chain([&last]));
    assert_fails!(
        with_last(shard(&ramp(&[5]), &spread, 2).unwrap()),
        DifferentTensors {
            ranks: [5, 2],
            what: "global shape"
        }
    );
    let balanced = spread.clone().with_split_rule(SplitRule::Balanced);
    assert_fails!(
        with_last(shard(&ramp(&[4]), &balanced, 2).unwrap()),
        DifferentTensors {
            what: "split rule",
            ..
        }
    );
    let mut drifted = pieces[3].clone();
    drifted.values_mut::<f32>().unwrap()[1] = 0.5;
    assert_fails!(with_last(drifted), ReplicasDiffer { ranks: [9, 2] });

    let mut other = ramp(&[2, 2]);
    assert_fails!(assemble_into(&pieces, &mut other), ShapeMismatch { .. });
    assert_eq!(other, ramp(&[2, 2]));
    assert_fails!(
        shard(&ramp(&[1]).with_rows(3, vec![1]).unwrap(), &spread, 5),
        Unsupported(_)
    );
}
