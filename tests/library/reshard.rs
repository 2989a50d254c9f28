//! Reshard plans, carried out over real messages.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use varwire::shard::{Plan, assemble, shard, shard_all};
use varwire::{Decoder, Mesh, Placement, Sharding, Variable, frame};
use varwire_tests::strategies::{filled, noise, seeded};
use varwire_tests::{assert_fails, encode, message, ramp, sharding};

use crate::shard::{held, spread_tensor};

fn plans(tensor: &Variable, from: &Sharding, to: &Sharding) -> BTreeMap<u64, Plan> {
    let ranks = from
        .mesh()
        .process_ids()
        .iter()
        .chain(to.mesh().process_ids());
    ranks
        .map(|&rank| (rank, Plan::new(tensor, from, to, rank).unwrap()))
        .collect()
}

/// The new pieces, in the order of their mesh.
fn carry_out(
    plans: &BTreeMap<u64, Plan>,
    pieces: &[Variable],
    to: &Sharding,
    seed: u64,
) -> Vec<Variable> {
    let own = |rank| {
        pieces
            .iter()
            .find(|piece| piece.dist().unwrap().rank() == rank)
    };
    let mut in_flight = Vec::new();
    for (&rank, plan) in plans {
        for transfer in plan.sends() {
            let region = plan.cut(own(rank).unwrap(), transfer.target()).unwrap();
            in_flight.push((
                rank,
                transfer.target(),
                encode(frame::Encoder::new(), &message("m", [("w", region)])),
            ));
        }
    }
    in_flight.sort_by_key(|(source, ..)| noise(8, seed ^ source));
    assert!(
        in_flight
            .iter()
            .all(|(source, target, _)| source != target && to.mesh().position(*target).is_some())
    );
    let receive = |&rank: &u64| {
        let dirty = filled(pieces[0].global().piece(to, rank).unwrap(), seed)
            .into_parts()
            .1;
        let mut receiver = plans[&rank].receiver(own(rank), Some(dirty)).unwrap();
        for (source, _, bytes) in in_flight.iter().filter(|(_, target, _)| *target == rank) {
            receiver
                .accept(
                    *source,
                    frame::Decoder::new()
                        .decode(bytes.clone())
                        .unwrap()
                        .get("w")
                        .unwrap(),
                )
                .unwrap();
        }
        receiver.finish().unwrap()
    };
    to.mesh().process_ids().iter().map(receive).collect()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn carrying_out_a_plan_equals_sharding_afresh((tensor, [from, to]) in spread_tensor(), seed: u64) {
        let pieces = shard_all(&tensor, &from).unwrap();
        assert_eq!(carry_out(&plans(&tensor, &from, &to), &pieces, &to, seed), shard_all(&tensor, &to).unwrap());
    }

    #[test]
    fn a_partial_source_is_reduced_as_assembling_would((tensor, [from, to]) in spread_tensor(), seed: u64) {
        let placements = from.placements().iter().map(|&how| if how == Placement::Replicate { Placement::Partial(varwire::Reduction::Sum) } else { how });
        let from = Sharding::new(from.mesh().clone(), &Vec::from_iter(placements)).unwrap();
        // Bytes below 64 make finite floats: the payload of a computed NaN is not specified.
        let term = |&rank: &u64| {
            let piece = tensor.piece(&from, rank).unwrap();
            let values = Vec::from_iter(noise(piece.byte_len(), seed ^ rank << 32).iter().map(|byte| byte % 56));
            Variable::new(piece, values.into()).unwrap()
        };
        let pieces = Vec::from_iter(from.mesh().process_ids().iter().map(term));
        assert_eq!(carry_out(&plans(&tensor, &from, &to), &pieces, &to, seed), shard_all(&assemble(&pieces).unwrap(), &to).unwrap());
    }

    #[test]
    fn a_target_receives_each_element_that_it_lacks_exactly_once((tensor, spreads) in spread_tensor::<2>()) {
        let [from, to] = spreads.map(|spread| {
            let whole = spread.placements().iter().map(|&how| if let Placement::Partial(_) = how { Placement::Replicate } else { how });
            Sharding::new(spread.mesh().clone(), &Vec::from_iter(whole)).unwrap().with_split_rule(spread.split_rule())
        });
        for (rank, plan) in plans(&tensor, &from, &to) {
            let elements = |spread: &Sharding| BTreeSet::from_iter(spread.mesh().position(rank).into_iter().flat_map(|at| held(tensor.shape(), spread, at).0));
            let received: u64 = plan.receives().map(|transfer| transfer.shape().iter().product::<u64>()).sum();
            assert_eq!(received, elements(&to).difference(&elements(&from)).count() as u64);
        }
    }
}

#[test]
fn replicas_share_the_sending_evenly() {
    let (replicate, rows, columns) = (
        Placement::Replicate,
        Placement::shard(0),
        Placement::shard(1),
    );
    for (from_shape, from) in [
        ([4, 1], [replicate, rows]),
        ([4, 2], [replicate, rows]),
        ([2, 4], [columns, replicate]),
    ] {
        for to in [
            [rows, columns],
            [columns, rows],
            [replicate, rows],
            [columns, replicate],
            [rows, rows],
            [replicate, replicate],
        ] {
            let targets = Sharding::new(
                Mesh::new(&[4, 2], (100..108).collect(), ["x", "y"]).unwrap(),
                &to,
            )
            .unwrap();
            let plans = plans(&ramp(&[16, 16]), &sharding(&from_shape, &from), &targets);
            let loads = BTreeSet::from_iter(plans.range(..100).map(|(_, plan)| plan.sends().len()));
            assert_eq!(loads.len(), 1, "{from:?} to {to:?}: {loads:?}");
        }
    }
}

#[test]
fn a_transfer_tells_its_ranges_and_a_receiver_refuses_what_is_not_due() {
    let (tensor, rows, columns) = (
        ramp(&[6, 4]),
        sharding(&[3], &[Placement::shard(0)]),
        sharding(&[2], &[Placement::shard(1)]),
    );
    let (plans, pieces) = (
        plans(&tensor, &rows, &columns),
        shard_all(&tensor, &rows).unwrap(),
    );
    let ranges = Vec::from_iter(plans[&2].sends().last().unwrap().ranges().flatten());
    assert_eq!(ranges, [(0..2, 4..6), (2..4, 0..2)]);
    assert_fails!(Plan::new(&tensor, &rows, &columns, 3), InvalidDist(_));
    assert_fails!(plans[&2].cut(&pieces[1], 0), InvalidDist(_));
    assert_fails!(plans[&2].cut(&pieces[2], 2), UnexpectedRank(2));
    assert_fails!(plans[&2].receiver(None, None), Misuse(_));
    assert_fails!(plans[&0].receiver(None, None), MissingRanks(_));
    assert_fails!(plans[&0].receiver(Some(&pieces[0]), None).unwrap().finish(), MissingRanks(ranks) if *ranks == [1, 2]);

    let mut receiver = plans[&0].receiver(Some(&pieces[0]), None).unwrap();
    assert_fails!(receiver.accept(1, &ramp(&[4])), ShapeMismatch { .. });
    assert_fails!(
        receiver.accept(1, &Variable::dense(&[2, 2], vec![0i32; 4]).unwrap()),
        DTypeMismatch { .. }
    );
    for source in [2, 1] {
        let region = plans[&source].cut(&pieces[source as usize], 0).unwrap();
        receiver.accept(source, &region).unwrap();
        assert_fails!(receiver.accept(source, &region), UnexpectedRank(_));
    }
    assert_eq!(
        receiver.finish().unwrap(),
        shard(&tensor, &columns, 0).unwrap()
    );
}

#[test]
fn more_replicas_than_targets_take_turns() {
    let (from, to) = (
        sharding(&[4], &[Placement::Replicate]),
        Sharding::new(
            Mesh::new(&[1], vec![9], ["x"]).unwrap(),
            &[Placement::Replicate],
        )
        .unwrap(),
    );
    for turn in [0, 1, 6, u64::MAX] {
        let plan = |rank| Plan::in_turn(&ramp(&[2]), &from, &to, rank, turn).unwrap();
        assert_eq!(
            Vec::from_iter(plan(9).receives().map(|transfer| transfer.source())),
            [turn % 4]
        );
        assert_eq!(
            Vec::from_iter((0..4).filter(|&rank| plan(rank).sends().len() > 0)),
            [turn % 4]
        );
    }
}
