//! Resharding a whole model, whole and by patches.

use std::collections::BTreeMap;

use proptest::prelude::*;
use varwire::patch::{Outcome, Sender, check_regions};
use varwire::shard::{ModelPlan, Move, shard};
use varwire::{
    DType, Decoder, Description, Mesh, Message, Placement, Reduction, Scope, Sharding, Strided,
    Variable, frame,
};
use varwire_tests::strategies::{self, piece_lens, seeded};
use varwire_tests::versions::model_at;
use varwire_tests::{assert_fails, cut, encode, ramp};

use crate::lent::failed;

fn over(ranks: &[u64], placement: Placement) -> Sharding {
    let mesh = Mesh::new(&[ranks.len() as u64], ranks.into(), ["model"]).unwrap();
    Sharding::new(mesh, &[placement]).unwrap()
}

/// What `rank` holds of a model, in which each tensor has the sharding beside it.
fn shards_of<'a>(
    tensors: impl IntoIterator<Item = (&'a str, &'a Variable, &'a Sharding)>,
    rank: u64,
) -> Scope {
    let mut shards = Scope::new();
    for (name, tensor, sharding) in tensors {
        if sharding.mesh().position(rank).is_some() {
            shards.insert(name, shard(tensor, sharding, rank).unwrap());
        }
    }
    shards
}

fn memory_for(plan: &ModelPlan) -> Scope {
    let dirty = |description: &Description| strategies::filled(description.clone(), 9);
    plan.new_shards()
        .map(|(name, shard)| (name, dirty(shard)))
        .collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_rank_gets_its_shards_from_one_message_of_each_source(
        shardings in proptest::collection::vec([strategies::sharding(2), strategies::sharding(2)], 1..4),
        lens in piece_lens(),
    ) {
        let tensor = ramp(&[7, 5]);
        let names = ["a", "b", "c"];
        let held = |side: usize, rank| shards_of(names.into_iter().zip(&shardings).map(|(name, pair)| (name, &tensor, &pair[side])), rank);
        let mut moves = Vec::new();
        for (name, [from, to]) in names.into_iter().zip(shardings.clone()) {
            moves.push(Move::new(name, tensor.description().clone(), from, to));
        }
        let mut plans = Vec::new();
        for rank in 0..30 {
            plans.push(ModelPlan::new(&moves, rank).unwrap());
            // The ranks need not list the tensors in one order.
            moves.rotate_left(1);
        }

        let mut inboxes = vec![BTreeMap::new(); plans.len()];
        for (source, plan) in (0..).zip(&plans) {
            for target in plan.targets() {
                inboxes[target as usize].insert(source, plan.cut(&held(0, source), target).unwrap());
            }
        }
        for ((rank, plan), inbox) in (0..).zip(&plans).zip(inboxes) {
            prop_assert!(plan.sources().eq(inbox.keys().copied()));
            let mut memory = memory_for(plan);
            let mut lent = memory.lend().unwrap();
            let mut receiver = plan.receiver(&mut lent).unwrap();
            for (source, message) in inbox {
                if source % 2 == 0 {
                    receiver.accept(source, &message).unwrap();
                    continue;
                }
                let mut decoder = frame::Decoder::new();
                for mut piece in cut(&encode(frame::Encoder::new(), &message), &lens) {
                    for event in decoder.push(&mut piece) {
                        receiver.accept_event(source, event.unwrap()).unwrap();
                    }
                }
            }
            receiver.finish().unwrap();
            prop_assert_eq!(memory, held(1, rank));
        }
    }
}

#[test]
fn replicas_share_the_sending_whatever_the_order_of_the_sizes() {
    let replicas = over(&[0, 1, 2, 3], Placement::Replicate);
    let server = over(&[9], Placement::Replicate);
    // Dealt out in this order, every large tensor would go to one replica.
    let sizes = [1000, 1, 1, 1].repeat(4);
    let tensors: Vec<_> = sizes
        .iter()
        .enumerate()
        .map(|(index, &size)| (format!("{index:02}"), ramp(&[size])))
        .collect();
    let describe = |(name, tensor): &(String, Variable)| {
        Move::new(
            name.as_str(),
            tensor.description().clone(),
            replicas.clone(),
            server.clone(),
        )
    };
    let moves: Vec<Move> = tensors.iter().map(describe).collect();

    for rank in 0..4 {
        let message = ModelPlan::new(&moves, rank)
            .unwrap()
            .cut(&Scope::from_iter(tensors.clone()), 9)
            .unwrap();
        let sent_len: u64 = message
            .variables()
            .iter()
            .map(|(_, region)| region.byte_len())
            .sum();
        assert_eq!(sent_len, 4 * 1003);
    }
}

/// Two trainers that cut the model by rows, and two servers that cut its matrices by columns.
struct Cluster {
    moves: Vec<Move>,
}

impl Cluster {
    fn new() -> Self {
        let model = model_at(0);
        let describe = |(name, tensor): (_, &Variable)| {
            Move::new(
                name,
                tensor.description().clone(),
                Self::sharding(0, tensor),
                Self::sharding(10, tensor),
            )
        };
        Self {
            moves: model.iter().map(describe).collect(),
        }
    }

    fn sharding(rank: u64, tensor: &Variable) -> Sharding {
        match (rank, tensor.shape().len()) {
            (0..10, _) => over(&[0, 1], Placement::shard(0)),
            (_, 1) => over(&[10, 11], Placement::Replicate),
            _ => over(&[10, 11], Placement::shard(1)),
        }
    }

    fn plan(&self, rank: u64) -> ModelPlan {
        ModelPlan::new(&self.moves, rank).unwrap()
    }

    fn shards(rank: u64, step: u64) -> Scope {
        let model = model_at(step);
        model
            .iter()
            .map(|(name, tensor)| {
                (
                    name,
                    shard(tensor, &Self::sharding(rank, tensor), rank).unwrap(),
                )
            })
            .collect()
    }

    fn regions(&self, trainer: u64, step: u64) -> Message {
        self.plan(trainer)
            .cut(&Self::shards(trainer, step), 11)
            .unwrap()
    }

    fn update(&self, trainer: u64, from: u64, to: u64) -> Message {
        Sender::with_base(self.regions(trainer, from).into())
            .update(&self.regions(trainer, to).into())
            .unwrap()
    }
}

#[test]
fn regions_travel_as_patches_and_are_applied_all_at_once() {
    let cluster = Cluster::new();
    let plan = cluster.plan(11);
    let mut served = memory_for(&plan);
    let whole = BTreeMap::from([0, 1].map(|trainer| (trainer, cluster.regions(trainer, 0))));
    check_regions(&plan, &served, &whole)
        .unwrap()
        .commit(&mut served.lend().unwrap());
    assert!(served == Cluster::shards(11, 0));

    let mut updates = BTreeMap::from([(0, cluster.update(0, 0, 1))]);
    assert_fails!(check_regions(&plan, &served, &updates), MissingRanks(ranks) if *ranks == [1]);
    updates.insert(1, cluster.update(1, 2, 1));
    let error = assert_fails!(check_regions(&plan, &served, &updates), WrongBase { .. });
    assert!(
        error
            .to_string()
            .starts_with("from rank 1: variable \"embed\""),
        "{error}"
    );
    updates.insert(1, cluster.update(1, 0, 1));

    let len_of = |message| encode(frame::Encoder::new(), message).len();
    assert!(len_of(&updates[&0]) < len_of(&whole[&0]) / 50);
    for outcome in [Outcome::Changed, Outcome::AlreadyNew] {
        let checked = check_regions(&plan, &served, &updates).unwrap();
        assert_eq!(
            checked.outcomes()[..2],
            [
                ("embed".into(), outcome),
                ("frozen".into(), Outcome::Unchanged)
            ]
        );
        checked.commit(&mut served.lend().unwrap());
        assert!(served == Cluster::shards(11, 1));
    }
}

#[test]
fn a_message_that_is_not_the_planned_one_writes_nothing() {
    let cluster = Cluster::new();
    let plan = cluster.plan(11);
    let mut served = memory_for(&plan);
    let mut lent = served.lend().unwrap();
    let mut receiver = plan.receiver(&mut lent).unwrap();
    let good = cluster.regions(0, 0);

    assert_fails!(receiver.accept(5, &good), UnexpectedRank(5));
    assert_fails!(
        receiver.accept(0, &good.clone().with("extra", ramp(&[1])).unwrap()),
        CountMismatch { .. }
    );
    assert_fails!(receiver.accept(0, &cluster.update(0, 0, 1)), Unsupported(_));
    assert_fails!(receiver.accept(0, &failed(good.clone())), CallFailed(_));
    let mut wrong = good.clone();
    *wrong.get_mut("head").unwrap() = ramp(&[1]);
    assert_fails!(receiver.accept(0, &wrong), ShapeMismatch { .. });
    wrong.remove("head");
    assert_fails!(receiver.accept(0, &wrong), UnknownName);
    assert_fails!(receiver.finish(), MissingRanks(ranks) if *ranks == [0, 1]);

    assert!(served == memory_for(&plan));
    assert_fails!(
        plan.receiver(&mut Cluster::shards(10, 0).lend().unwrap()),
        InvalidDist(_)
    );
}

#[test]
fn the_terms_of_a_partial_sum_cannot_be_patched() {
    let partial = over(&[0, 1], Placement::Partial(Reduction::Sum));
    let tensor = ramp(&[4]);
    let moves = [Move::new(
        "w",
        tensor.description().clone(),
        partial,
        over(&[9], Placement::Replicate),
    )];
    let own = Scope::from_iter([("w", tensor)]);
    let cut_for = |rank| {
        (
            rank,
            ModelPlan::new(&moves, rank).unwrap().cut(&own, 9).unwrap(),
        )
    };

    let result = check_regions(
        &ModelPlan::new(&moves, 9).unwrap(),
        &own,
        &[0, 1].map(cut_for).into(),
    );

    assert_fails!(result, Unsupported(_));
}

#[test]
fn regions_are_cut_from_a_transposed_view() {
    let description = Description::new(DType::F32, &[300, 400]).unwrap();
    let view = Strided::new(
        ramp(&[400, 300]).storage().clone(),
        &description,
        0,
        &[4, 1200],
    )
    .unwrap();
    let moves = [Move::new(
        "w",
        description.clone(),
        over(&[0], Placement::Replicate),
        over(&[1, 2], Placement::shard(1)),
    )];
    let own = Scope::from_iter([("w", Variable::new(description, view).unwrap())]);

    let message = ModelPlan::new(&moves, 0).unwrap().cut(&own, 2).unwrap();

    let right_half = (0..300 * 200).map(|index| ((200 + index % 200) * 300 + index / 200) as f32);
    assert!(
        *message.get("w").unwrap() == Variable::dense(&[300, 200], right_half.collect()).unwrap()
    );
}
