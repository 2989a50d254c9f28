//! Seeded generators of valid variables and messages.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use varwire::{
    Bytes, DType, Description, Layout, Lod, Mesh, Message, Placement, Reduction, Sharding,
    SplitRule, Variable,
};

use crate::tensors::{Texture, values};

/// The same `cases` cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Bytes that look random, and are the same for the same seed.
pub fn noise(len: u64, seed: u64) -> Vec<u8> {
    let word = |index: u64| {
        let mixed = (seed ^ index)
            .wrapping_add(1)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed ^ mixed >> 29)
            .wrapping_mul(0xBF58_476D_1CE4_E5B9)
            .rotate_left(32)
            .to_le_bytes()
    };
    (0..).flat_map(word).take(len as usize).collect()
}

/// A variable of arbitrary bit patterns.
pub fn filled(description: Description, seed: u64) -> Variable {
    let values = Bytes::from(noise(description.byte_len(), seed));
    Variable::new(description, values.into()).unwrap()
}

/// Any dtype.
pub fn dtype() -> impl Strategy<Value = DType> {
    proptest::sample::select(DType::ALL)
}

/// Short and long names, of any characters.
pub fn name() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-z_.@0-9]{0,8}",
        vec(any::<char>(), 0..60).prop_map(String::from_iter)
    ]
}

/// Scalars, empty tensors, and some large enough not to be merged with their neighbours.
pub fn shape() -> impl Strategy<Value = Vec<u64>> {
    prop_oneof![4 => vec(0..5u64, 0..6), 1 => (500..3000u64, 1..4u64).prop_map(|(a, b)| vec![a, b])]
}

/// A mesh of up to 27 of the ranks 0 to 29, and any placements for a tensor of `dim_count` dims.
pub fn sharding(dim_count: usize) -> impl Strategy<Value = Sharding> {
    use Reduction::*;
    let shard = (
        0..dim_count.max(1) as u32,
        0..3u32,
        prop_oneof![3 => Just(1), 1 => 2..4u64],
    );
    let placement = prop_oneof![
        2 => Just(Placement::Replicate),
        5 => shard.prop_map(move |(dim, order, split_factor)| match dim_count {
            0 => Placement::Replicate,
            _ => Placement::Shard { dim, order, split_factor },
        }),
        2 => proptest::sample::select(&[Sum, Sum, Max, Min, Prod, Avg][..]).prop_map(Placement::Partial),
    ];
    let ids = prop_oneof![
        Just(Vec::from_iter(0..30)),
        Just(Vec::from_iter(0..30)).prop_shuffle()
    ];
    let rule = proptest::sample::select(&[SplitRule::Ceil, SplitRule::Balanced][..]);
    (vec((1..4u64, placement), 1..4), ids, rule).prop_map(|(axes, mut ids, rule)| {
        let (shape, placements): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        ids.truncate(shape.iter().product::<u64>() as usize);
        let mesh = Mesh::new(
            &shape,
            ids,
            ["dp", "数据", "mp"].into_iter().take(shape.len()),
        )
        .unwrap();
        Sharding::new(mesh, &placements)
            .unwrap()
            .with_split_rule(rule)
    })
}

/// A variable of any kind.
pub fn variable() -> impl Strategy<Value = Variable> {
    let spread = shape().prop_flat_map(|shape| (sharding(shape.len()), Just(shape)));
    let layout = proptest::sample::select(&[Layout::Nchw, Layout::Undefined, Layout::Ndhwc][..]);
    let dist = (dtype(), spread, layout, any::<u64>()).prop_map(
        |(dtype, (sharding, shape), layout, seed)| {
            let ranks = sharding.mesh().process_ids();
            let global = Description::new(dtype, &shape).unwrap().with_layout(layout);
            filled(
                global
                    .piece(&sharding, ranks[seed as usize % ranks.len()])
                    .unwrap(),
                seed,
            )
        },
    );
    prop_oneof![4 => paddle_variable(), 1 => dist]
}

/// A dense tensor with or without LoD, or selected rows.
pub fn paddle_variable() -> impl Strategy<Value = Variable> {
    let cuts = vec(vec(any::<u64>(), 0..70), 0..4);
    let height = proptest::option::weighted(0.3, 0..=i64::MAX as u64);
    (dtype(), shape(), cuts, height, any::<u64>()).prop_map(|(dtype, shape, cuts, height, seed)| {
        let plain = Description::new(dtype, &shape).unwrap();
        let description = match (shape.first(), height) {
            (None, _) => Ok(plain),
            (Some(rows), Some(height)) => plain.with_rows(height, noise(8 * rows, !seed).into()),
            (Some(&rows), None) => plain.with_lod(lod(rows, cuts)),
        };
        let (description, texture) = (
            description.unwrap(),
            [Texture::Noise, Texture::Weights, Texture::Few(3)][(seed % 3) as usize],
        );
        let count = 8 * description.byte_len() / u64::from(dtype.bits());
        Variable::new(
            description,
            Bytes::from(values(texture, dtype, count as usize, seed)).into(),
        )
        .unwrap()
    })
}

fn lod(mut end: u64, cuts: Vec<Vec<u64>>) -> Lod {
    let mut levels = Vec::new();
    for cuts in cuts {
        let mut offsets: Vec<_> = cuts
            .iter()
            .map(|cut| cut % (end + 1))
            .chain([0, end])
            .collect();
        offsets.sort_unstable();
        end = offsets.len() as u64 - 1;
        levels.insert(0, offsets);
    }
    Lod::new(levels).unwrap()
}

/// A request or a reply of such variables, with every part of the envelope but an error.
pub fn message_of(variable: impl Strategy<Value = Variable>) -> impl Strategy<Value = Message> {
    let envelope = (
        name(),
        vec(name(), 0..3),
        btree_map(name(), name(), 0..3),
        any::<(Option<u64>, bool)>(),
    );
    (envelope, btree_map(name(), variable, 0..5)).prop_map(|(envelope, variables)| {
        let (name, recv, metadata, call) = envelope;
        let variables = variables
            .iter()
            .rev()
            .map(|(name, v)| (name.as_str(), v.clone()));
        let mut message = crate::message(&name, variables);
        let envelope = message.envelope_mut();
        (envelope.call_id, envelope.is_reply) = call;
        (envelope.recv, envelope.metadata) = (recv.iter().map(Into::into).collect(), metadata);
        message
    })
}

/// Lengths for [`cut`](crate::cut), with empty, short and long pieces.
pub fn piece_lens() -> impl Strategy<Value = Vec<usize>> {
    (
        vec(prop_oneof![0..10usize, 0..5000usize], 0..6),
        1..200usize,
    )
        .prop_map(|(mut lens, last)| {
            lens.push(last);
            lens
        })
}
