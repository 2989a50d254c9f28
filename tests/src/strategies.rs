//! Seeded generators of valid variables and messages, for property tests.
//!
//! No generator lists dtypes. They take them from `DType`'s own lists or from Paddle's schema, so a
//! new dtype is tested in each format that has a code for it.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use varwire::{
    Bytes, DType, Description, Envelope, Layout, Lod, Mesh, Message, Name, Placement, Reduction,
    Sharding, SplitRule, Variable,
};

pub use crate::noise::noise;
use crate::schema;
use crate::tensors::{Texture, values};

/// Settings that run `cases` cases, the same ones on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A variable of arbitrary bit patterns.
pub fn filled(description: Description, seed: u64) -> Variable {
    let values = Bytes::from(noise(description.byte_len(), seed));
    Variable::new(description, values.into()).unwrap()
}

/// A request or a reply of such variables, with every part of the envelope but an error.
pub fn message_of(variable: impl Strategy<Value = Variable>) -> impl Strategy<Value = Message> {
    message_with(envelope(), variable)
}

/// A message with such an envelope, and up to four such variables.
pub fn message_with(
    envelope: impl Strategy<Value = Envelope>,
    variable: impl Strategy<Value = Variable>,
) -> impl Strategy<Value = Message> {
    // The keys of a map are distinct, as names must be.
    let variables = btree_map(name(), variable, 0..5);
    (envelope, variables).prop_map(|(envelope, variables)| {
        let mut message = Message::from(envelope);
        // In reverse, so that a format that sorted the names would be caught.
        for (name, variable) in variables.into_iter().rev() {
            message.push(name, variable).unwrap();
        }
        message
    })
}

prop_compose! {
    fn envelope()(
        name in name(),
        recv in vec(name(), 0..3),
        metadata in btree_map(name(), name(), 0..3),
        call_id in any::<Option<u64>>(),
        is_reply in any::<bool>(),
    ) -> Envelope {
        let mut envelope = Envelope::new(name);
        envelope.recv = recv.into_iter().map(Name::from).collect();
        envelope.metadata = metadata;
        envelope.call_id = call_id;
        envelope.is_reply = is_reply;
        envelope
    }
}

/// A variable of any kind that every wire can carry.
pub fn variable() -> impl Strategy<Value = Variable> {
    variable_of(schema::dtypes())
}

/// A variable of any kind, with one of these dtypes.
pub fn variable_of(dtypes: Vec<DType>) -> impl Strategy<Value = Variable> {
    prop_oneof![
        4 => local_variable(dtypes.clone()),
        1 => dist_variable(dtypes),
    ]
}

/// A variable that all of Paddle's formats can carry: a dense tensor with or without LoD, or
/// selected rows.
pub fn paddle_variable() -> impl Strategy<Value = Variable> {
    local_variable(schema::dtypes())
}

/// A dense tensor without LoD, of any dtype.
pub fn plain_variable() -> impl Strategy<Value = Variable> {
    let dtype = select(DType::ALL_WITH_SUB_BYTE);
    (dtype, shape(), any::<u64>())
        .prop_map(|(dtype, shape, seed)| filled(in_whole_bytes(dtype, shape), seed))
}

/// A tensor of this shape, which gets one more dim if its elements would not fill whole bytes.
fn in_whole_bytes(dtype: DType, mut shape: Vec<u64>) -> Description {
    if dtype.len_of(shape.iter().product()).is_err() {
        shape.push(dtype.group_count() as u64);
    }
    Description::new(dtype, &shape).unwrap()
}

prop_compose! {
    /// A variable of any kind but a dist tensor.
    fn local_variable(dtypes: Vec<DType>)(
        dtype in select(dtypes),
        shape in shape(),
        lod_cuts in vec(vec(any::<u64>(), 0..70), 0..4),
        height in proptest::option::weighted(0.3, 0..=i64::MAX as u64),
        texture in select(&[Texture::Noise, Texture::Weights, Texture::Few(3)]),
        seed in any::<u64>(),
    ) -> Variable {
        let mut description = in_whole_bytes(dtype, shape);
        let shape = description.shape().to_vec();
        // A scalar has no rows, so it can have neither row ids nor LoD.
        if let Some(&row_count) = shape.first() {
            description = match height {
                Some(height) => {
                    let ids = noise(row_count * size_of::<i64>() as u64, !seed);
                    description.with_rows(height, ids.into()).unwrap()
                }
                None => description.with_lod(lod(row_count, lod_cuts)).unwrap(),
            };
        }

        let element_count: u64 = shape.iter().product();
        let values = Bytes::from(values(texture, dtype, element_count as usize, seed));
        Variable::new(description, values.into()).unwrap()
    }
}

/// A LoD over `row_count` rows, with a level for each list of random numbers, the innermost first.
fn lod(row_count: u64, cuts_by_level: Vec<Vec<u64>>) -> Lod {
    let mut levels = Vec::new();
    // The innermost level divides the rows. Each other level divides the sequences of the next.
    let mut item_count = row_count;
    for cuts in cuts_by_level {
        let mut offsets = vec![0, item_count];
        offsets.extend(cuts.iter().map(|cut| cut % (item_count + 1)));
        offsets.sort_unstable();
        item_count = offsets.len() as u64 - 1;
        levels.insert(0, offsets);
    }
    Lod::new(levels).unwrap()
}

prop_compose! {
    /// The shard that some rank holds of a dist tensor.
    fn dist_variable(dtypes: Vec<DType>)(
        dtype in select(dtypes),
        (sharding, mut shape) in shape().prop_flat_map(|shape| (sharding(shape.len()), Just(shape))),
        layout in select(&[Layout::Nchw, Layout::Undefined, Layout::Ndhwc]),
        seed in any::<u64>(),
    ) -> Variable {
        let ranks = sharding.mesh().process_ids();
        let rank = ranks[seed as usize % ranks.len()];
        // A last dim that no placement cuts keeps every shard in whole bytes.
        if dtype.is_sub_byte() {
            shape.push(dtype.group_count() as u64);
        }
        let global = Description::new(dtype, &shape).unwrap().with_layout(layout);
        filled(global.piece(&sharding, rank).unwrap(), seed)
    }
}

prop_compose! {
    /// A mesh of up to 27 of the ranks 0 to 29, and any placements for a tensor of `dim_count`
    /// dims.
    pub fn sharding(dim_count: usize)(
        axes in vec((1..4u64, placement(dim_count)), 1..4),
        ranks in ranks(),
        split_rule in select(&[SplitRule::Ceil, SplitRule::Balanced]),
    ) -> Sharding {
        let (mesh_shape, placements): (Vec<u64>, Vec<Placement>) = axes.into_iter().unzip();
        let rank_count: u64 = mesh_shape.iter().product();
        let process_ids = ranks[..rank_count as usize].to_vec();
        let axis_names = ["dp", "数据", "mp"].into_iter().take(mesh_shape.len());
        let mesh = Mesh::new(&mesh_shape, process_ids, axis_names).unwrap();
        Sharding::new(mesh, &placements).unwrap().with_split_rule(split_rule)
    }
}

/// The ranks 0 to 29, in order or shuffled.
fn ranks() -> impl Strategy<Value = Vec<u64>> {
    let in_order = Just(Vec::from_iter(0..30));
    prop_oneof![in_order.clone(), in_order.prop_shuffle()]
}

/// What one axis of a mesh does with a tensor of `dim_count` dims.
fn placement(dim_count: usize) -> impl Strategy<Value = Placement> {
    use Reduction::{Avg, Max, Min, Prod, Sum};

    let dim = 0..dim_count.max(1) as u32;
    let order = 0..3u32;
    let split_factor = prop_oneof![3 => Just(1), 1 => 2..4u64];
    let block_size = prop_oneof![3 => Just(None), 1 => (1..5u64).prop_map(Some)];
    let shard = (dim, order, split_factor, block_size).prop_map(
        move |(dim, order, split_factor, block_size)| {
            match block_size {
                // A scalar has no dim to shard.
                _ if dim_count == 0 => Placement::Replicate,
                Some(block_size) => Placement::Blocks {
                    dim,
                    order,
                    block_size,
                },
                None => Placement::Shard {
                    dim,
                    order,
                    split_factor,
                },
            }
        },
    );
    prop_oneof![
        2 => Just(Placement::Replicate),
        5 => shard,
        2 => select(&[Sum, Sum, Max, Min, Prod, Avg]).prop_map(Placement::Partial),
    ]
}

/// Any dtype of whole bytes. The frame has a code for each, but Paddle's formats may not.
pub fn dtype() -> impl Strategy<Value = DType> {
    select(DType::ALL)
}

/// Short and long names, of any characters.
pub fn name() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-z_.@0-9]{0,8}",
        vec(any::<char>(), 0..60).prop_map(String::from_iter),
    ]
}

/// The shapes of scalars, of empty and small tensors, and of some that are large enough for an
/// encoder to share their values instead of copying them.
pub fn shape() -> impl Strategy<Value = Vec<u64>> {
    let small = vec(0..5u64, 0..6);
    let large = (500..3000u64, 1..4u64).prop_map(|(rows, columns)| vec![rows, columns]);
    prop_oneof![4 => small, 1 => large]
}

/// Lengths for [`cut`](crate::cut), with empty, short and long pieces.
pub fn piece_lens() -> impl Strategy<Value = Vec<usize>> {
    let any_lens = vec(prop_oneof![0..10usize, 0..5000usize], 0..6);
    // Cutting ends only if some piece is not empty.
    let last_len = 1..200usize;
    (any_lens, last_len).prop_map(|(mut lens, last_len)| {
        lens.push(last_len);
        lens
    })
}
