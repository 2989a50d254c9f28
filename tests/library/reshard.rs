//! Reshard plans, carried out over real messages.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use varwire::shard::{Plan, assemble, shard, shard_all};
use varwire::{Bytes, Decoder, Mesh, Placement, Reduction, Sharding, Variable, frame};
use varwire_tests::strategies::{filled, noise, seeded};
use varwire_tests::{assert_fails, encode, message, ramp, sharding};

use crate::shard_reference::{holding, tensor_and_shardings};

/// The plan of each rank that is in either mesh.
type Plans = BTreeMap<u64, Plan>;

fn plans(tensor: &Variable, from: &Sharding, to: &Sharding) -> Plans {
    let mut plans = Plans::new();
    for mesh in [from.mesh(), to.mesh()] {
        for &rank in mesh.process_ids() {
            plans.insert(rank, Plan::new(tensor, from, to, rank).unwrap());
        }
    }
    plans
}

/// A region of a shard on its way from one rank to another.
struct InFlight {
    source: u64,
    target: u64,
    frame: Bytes,
}

fn shard_of(shards: &[Variable], rank: u64) -> Option<&Variable> {
    let has_rank = |shard: &&Variable| shard.dist().unwrap().rank() == rank;
    shards.iter().find(has_rank)
}

/// Everything that the ranks send, if they hold these shards.
fn send_all(plans: &Plans, shards: &[Variable]) -> Vec<InFlight> {
    let mut in_flight = Vec::new();
    for (&source, plan) in plans {
        for transfer in plan.sends() {
            let target = transfer.target();
            let region = plan.cut(shard_of(shards, source).unwrap(), target).unwrap();
            let frame = encode(frame::Encoder::new(), &message("m", [("w", region)]));
            in_flight.push(InFlight {
                source,
                target,
                frame,
            });
        }
    }
    in_flight
}

/// Carries out the plans, and returns the new shards in the order of their mesh. The seed decides
/// the order in which regions arrive.
fn carry_out(plans: &Plans, shards: &[Variable], to: &Sharding, seed: u64) -> Vec<Variable> {
    let mut in_flight = send_all(plans, shards);
    in_flight.sort_by_key(|region| noise(8, seed ^ region.source));
    for region in &in_flight {
        assert_ne!(region.source, region.target);
        assert!(to.mesh().position(region.target).is_some());
    }

    let mut new_shards = Vec::new();
    for &rank in to.mesh().process_ids() {
        // The receiver gets a buffer full of noise, so an element that it missed would show.
        let description = shards[0].global().piece(to, rank).unwrap();
        let (_, dirty) = filled(description, seed).into_parts();
        let own_shard = shard_of(shards, rank);
        let mut receiver = plans[&rank].receiver(own_shard, Some(dirty)).unwrap();

        for region in in_flight.iter().filter(|region| region.target == rank) {
            let received = frame::Decoder::new().decode(region.frame.clone()).unwrap();
            let values = received.get("w").unwrap();
            receiver.accept(region.source, values).unwrap();
        }
        new_shards.push(receiver.finish().unwrap());
    }
    new_shards
}

fn map_placements(sharding: &Sharding, change: fn(Placement) -> Placement) -> Sharding {
    let placements = Vec::from_iter(sharding.placements().iter().copied().map(change));
    let changed = Sharding::new(sharding.mesh().clone(), &placements).unwrap();
    changed.with_split_rule(sharding.split_rule())
}

fn replicas_to_sums(placement: Placement) -> Placement {
    match placement {
        Placement::Replicate => Placement::Partial(Reduction::Sum),
        other => other,
    }
}

fn partials_to_replicas(placement: Placement) -> Placement {
    match placement {
        Placement::Partial(_) => Placement::Replicate,
        other => other,
    }
}

/// The offsets of the elements that `rank` holds. A rank outside the mesh holds none.
fn offsets_held(tensor: &Variable, sharding: &Sharding, rank: u64) -> BTreeSet<u64> {
    let Some(position) = sharding.mesh().position(rank) else {
        return BTreeSet::new();
    };
    BTreeSet::from_iter(holding(tensor.shape(), sharding, position).offsets)
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn carrying_out_a_plan_equals_sharding_afresh(
        (tensor, [from, to]) in tensor_and_shardings(),
        seed: u64,
    ) {
        let shards = shard_all(&tensor, &from).unwrap();

        let resharded = carry_out(&plans(&tensor, &from, &to), &shards, &to, seed);

        assert_eq!(resharded, shard_all(&tensor, &to).unwrap());
    }

    #[test]
    fn a_partial_source_is_reduced_as_assembling_would(
        (tensor, [from, to]) in tensor_and_shardings(),
        seed: u64,
    ) {
        let from = map_placements(&from, replicas_to_sums);
        let mut terms = Vec::new();
        for &rank in from.mesh().process_ids() {
            let description = tensor.piece(&from, rank).unwrap();
            let mut values = noise(description.byte_len(), seed ^ (rank << 32));
            // Low bytes make small, finite floats. The bits of a computed NaN are not specified.
            for byte in &mut values {
                *byte %= 56;
            }
            terms.push(Variable::new(description, values.into()).unwrap());
        }

        let resharded = carry_out(&plans(&tensor, &from, &to), &terms, &to, seed);

        let reduced = assemble(&terms).unwrap();
        assert_eq!(resharded, shard_all(&reduced, &to).unwrap());
    }

    #[test]
    fn a_target_receives_each_element_that_it_lacks_exactly_once(
        (tensor, [from, to]) in tensor_and_shardings(),
    ) {
        let from = map_placements(&from, partials_to_replicas);
        let to = map_placements(&to, partials_to_replicas);

        for (rank, plan) in plans(&tensor, &from, &to) {
            let mut received_count = 0;
            for transfer in plan.receives() {
                received_count += transfer.shape().iter().product::<u64>();
            }

            let before = offsets_held(&tensor, &from, rank);
            let after = offsets_held(&tensor, &to, rank);
            assert_eq!(received_count, after.difference(&before).count() as u64);
        }
    }
}

#[test]
fn replicas_share_the_sending_evenly() {
    const FIRST_TARGET: u64 = 100;
    let replicate = Placement::Replicate;
    let rows = Placement::shard(0);
    let columns = Placement::shard(1);

    let sources = [
        sharding(&[4, 1], &[replicate, rows]),
        sharding(&[4, 2], &[replicate, rows]),
        sharding(&[2, 4], &[columns, replicate]),
    ];
    // No target is also a source, so every element must be sent.
    let target_ranks = (FIRST_TARGET..FIRST_TARGET + 8).collect();
    let target_mesh = Mesh::new(&[4, 2], target_ranks, ["x", "y"]).unwrap();
    let target_placements = [
        [rows, columns],
        [columns, rows],
        [replicate, rows],
        [columns, replicate],
        [rows, rows],
        [replicate, replicate],
    ];

    for from in &sources {
        for placements in &target_placements {
            let to = Sharding::new(target_mesh.clone(), placements).unwrap();
            let plans = plans(&ramp(&[16, 16]), from, &to);

            let mut send_counts = BTreeSet::new();
            for rank in from.mesh().process_ids() {
                send_counts.insert(plans[rank].sends().len());
            }
            assert_eq!(send_counts.len(), 1, "{from:?} to {to:?}: {send_counts:?}");
        }
    }
}

/// A tensor of 6 by 4 that goes from rows on the ranks 0 to 2, to columns on the ranks 0 and 1.
struct RowsToColumns {
    tensor: Variable,
    rows: Sharding,
    columns: Sharding,
    row_shards: Vec<Variable>,
    plans: Plans,
}

impl RowsToColumns {
    fn new() -> Self {
        let tensor = ramp(&[6, 4]);
        let rows = sharding(&[3], &[Placement::shard(0)]);
        let columns = sharding(&[2], &[Placement::shard(1)]);
        Self {
            row_shards: shard_all(&tensor, &rows).unwrap(),
            plans: plans(&tensor, &rows, &columns),
            tensor,
            rows,
            columns,
        }
    }
}

#[test]
fn a_transfer_tells_its_ranges() {
    let case = RowsToColumns::new();

    let from_2_to_1 = case.plans[&2].sends().last().unwrap();

    // For each dim, the range in the source's shard and the range in the target's.
    let ranges = Vec::from_iter(from_2_to_1.ranges().flatten());
    assert_eq!(ranges, [(0..2, 4..6), (2..4, 0..2)]);
}

#[test]
fn a_plan_refuses_ranks_and_shards_that_are_not_its_own() {
    let case = RowsToColumns::new();

    let for_outsider = Plan::new(&case.tensor, &case.rows, &case.columns, 3);
    assert_fails!(for_outsider, InvalidDist(_));

    // Rank 2 is a source, but no target.
    let plan = &case.plans[&2];
    assert_fails!(plan.cut(&case.row_shards[1], 0), InvalidDist(_));
    assert_fails!(plan.cut(&case.row_shards[2], 2), UnexpectedRank(2));
    assert_fails!(plan.receiver(None, None), Misuse(_));

    // Rank 0 is both, so its receiver needs the shard that it holds now.
    assert_fails!(case.plans[&0].receiver(None, None), MissingRanks(_));
}

#[test]
fn a_receiver_refuses_what_is_not_due() {
    let case = RowsToColumns::new();
    let own_shard = Some(&case.row_shards[0]);

    let receiver = case.plans[&0].receiver(own_shard, None).unwrap();
    assert_fails!(receiver.finish(), MissingRanks(ranks) if *ranks == [1, 2]);

    let mut receiver = case.plans[&0].receiver(own_shard, None).unwrap();
    let integers = Variable::dense(&[2, 2], vec![0i32; 4]).unwrap();
    assert_fails!(receiver.accept(1, &ramp(&[4])), ShapeMismatch { .. });
    assert_fails!(receiver.accept(1, &integers), DTypeMismatch { .. });

    for source in [2, 1] {
        let source_shard = &case.row_shards[source as usize];
        let region = case.plans[&source].cut(source_shard, 0).unwrap();
        receiver.accept(source, &region).unwrap();
        assert_fails!(receiver.accept(source, &region), UnexpectedRank(_));
    }
    let expected = shard(&case.tensor, &case.columns, 0).unwrap();
    assert_eq!(receiver.finish().unwrap(), expected);
}

#[test]
fn more_replicas_than_targets_take_turns() {
    const TARGET: u64 = 9;
    let from = sharding(&[4], &[Placement::Replicate]);
    let target_mesh = Mesh::new(&[1], vec![TARGET], ["x"]).unwrap();
    let to = Sharding::new(target_mesh, &[Placement::Replicate]).unwrap();

    for turn in [0, 1, 6, u64::MAX] {
        let plan = |rank| Plan::in_turn(&ramp(&[2]), &from, &to, rank, turn).unwrap();

        let awaited = Vec::from_iter(plan(TARGET).receives().map(|transfer| transfer.source()));
        let sending = Vec::from_iter((0..4).filter(|&rank| plan(rank).sends().len() > 0));
        assert_eq!(awaited, [turn % 4]);
        assert_eq!(sending, [turn % 4]);
    }
}
