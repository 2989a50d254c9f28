//! Sharding as `format-spec/dist.md` words it, carried out on plain lists of indices. It is slow,
//! and shares no logic with the code under test.

use proptest::collection::vec;
use proptest::prelude::*;
use varwire::{DType, Description, Placement, Sharding, SplitRule, Variable};
use varwire_tests::strategies::{dtype, filled, sharding};

/// What one rank holds of a tensor.
pub struct Holding {
    /// The row-major offset in the whole tensor of each element that it holds, in order.
    pub offsets: Vec<u64>,
    pub shape: Vec<u64>,
}

/// What the rank at `position` in the mesh holds of a tensor of `global_shape`.
pub fn holding(global_shape: &[u64], sharding: &Sharding, position: u64) -> Holding {
    // The rank starts with every index of every dim, and each cut leaves it fewer.
    let all_indices = |&size: &u64| Vec::from_iter(0..size);
    let mut indices_by_dim: Vec<Vec<u64>> = global_shape.iter().map(all_indices).collect();
    for cut in cuts(sharding, position) {
        let indices = &mut indices_by_dim[cut.dim];
        *indices = cut.apply(indices, sharding.split_rule());
    }
    of_indices(global_shape, &indices_by_dim)
}

/// Every combination of these indices of each dim.
pub fn of_indices(global_shape: &[u64], indices_by_dim: &[Vec<u64>]) -> Holding {
    let mut offsets = vec![0];
    let mut shape = Vec::new();
    for (indices, dim_size) in indices_by_dim.iter().zip(global_shape) {
        let outer_offsets = std::mem::take(&mut offsets);
        for outer_offset in outer_offsets {
            offsets.extend(indices.iter().map(|index| outer_offset * dim_size + index));
        }
        shape.push(indices.len() as u64);
    }
    Holding { offsets, shape }
}

/// The offsets of the bytes that the elements at these offsets fill, or `None` if they leave a byte
/// partly filled.
pub fn byte_offsets(dtype: DType, element_offsets: &[u64]) -> Option<Vec<u64>> {
    // Every element is a whole number of pairs of bits, and a byte is four of them.
    let pair_count = u64::from(dtype.bits()) / 2;
    let mut byte_of_each_pair = Vec::new();
    for offset in element_offsets {
        let pairs = offset * pair_count..(offset + 1) * pair_count;
        byte_of_each_pair.extend(pairs.map(|pair| pair / 4));
    }

    let mut bytes = Vec::new();
    for pairs in byte_of_each_pair.chunk_by(|a, b| a == b) {
        if pairs.len() < 4 {
            return None;
        }
        bytes.push(pairs[0]);
    }
    Some(bytes)
}

/// How one axis of the mesh cuts a dim, for one rank.
struct Cut {
    dim: usize,
    order: u32,
    split_factor: u64,
    block_size: u64,
    axis_size: u64,
    /// Where the rank lies along the axis.
    coordinate: u64,
}

impl Cut {
    /// The part of `indices` that stays with the rank.
    fn apply(&self, indices: &[u64], split_rule: SplitRule) -> Vec<u64> {
        let blocks: Vec<&[u64]> = indices.chunks(self.block_size as usize).collect();
        self.deal(&blocks, split_rule).concat()
    }

    /// The blocks that stay with the rank.
    fn deal<'a>(&self, blocks: &[&'a [u64]], split_rule: SplitRule) -> Vec<&'a [u64]> {
        let count = blocks.len() as u64;

        if self.split_factor == 1 && split_rule == SplitRule::Balanced {
            // Each rank gets an equal run, and the first ranks get one each of what is left over.
            let equal_count = count / self.axis_size;
            let left_over = count % self.axis_size;
            let start =
                |coordinate| (coordinate * equal_count + left_over.min(coordinate)) as usize;
            return blocks[start(self.coordinate)..start(self.coordinate + 1)].to_vec();
        }

        // The blocks are cut into runs of equal size, rounded up, which the ranks take in turn.
        let run_size = count.div_ceil(self.axis_size * self.split_factor);
        let mut kept = Vec::new();
        for (place, &block) in (0..).zip(blocks) {
            let run_number = place / run_size;
            if run_number % self.axis_size == self.coordinate {
                kept.push(block);
            }
        }
        kept
    }
}

/// The cuts for the rank at `position`, in the order in which they apply.
fn cuts(sharding: &Sharding, position: u64) -> Vec<Cut> {
    let mesh_shape = sharding.mesh().shape();
    let mut cuts = Vec::new();
    for (axis, placement) in sharding.placements().iter().enumerate() {
        let (dim, order, split_factor, block_size) = match *placement {
            Placement::Shard {
                dim,
                order,
                split_factor,
            } => (dim, order, split_factor, 1),
            Placement::Blocks {
                dim,
                order,
                block_size,
            } => (dim, order, 1, block_size),
            _ => continue,
        };
        // Positions in a mesh are row-major.
        let stride: u64 = mesh_shape[axis + 1..].iter().product();
        let axis_size = mesh_shape[axis];
        cuts.push(Cut {
            dim: dim as usize,
            order,
            split_factor,
            block_size,
            axis_size,
            coordinate: position / stride % axis_size,
        });
    }
    cuts.sort_by_key(|cut| cut.order);
    cuts
}

/// Uneven, empty and scalar tensors of arbitrary bits, with `N` shardings of each.
pub fn tensor_and_shardings<const N: usize>() -> impl Strategy<Value = (Variable, [Sharding; N])> {
    let dim_size = prop_oneof![1 => Just(0), 12 => 1..14u64];
    let shape = vec(dim_size, 0..4);
    let reducible = dtype().prop_filter("it has no zero", |&dtype| dtype != DType::F8E8M0);
    (reducible, shape, any::<u64>()).prop_flat_map(|(dtype, shape, seed)| {
        let tensor = filled(Description::new(dtype, &shape).unwrap(), seed);
        let shardings = std::array::from_fn(|_| sharding(shape.len()));
        (Just(tensor), shardings)
    })
}
