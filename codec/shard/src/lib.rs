//! Cuts a tensor into shards, puts shards together again, and plans how to go from one way of
//! sharding to another. It works on every dtype, and does no I/O.
//!
//! # Meshes, placements and shards
//!
//! A tensor that is too large for one process is spread over several, which are called *ranks*. The
//! whole is the *global* tensor, and the part that one rank holds is its *shard*.
//!
//! A [`Mesh`](varwire_core::Mesh) arranges the ranks in a grid. A
//! [`Sharding`](varwire_core::Sharding) gives each axis of that grid a *placement*, which says how
//! the ranks along the axis differ:
//!
//! | Placement | The ranks along the axis hold | `[1, 2, 3, 4]` on two ranks |
//! |---|---|---|
//! | shard | different indices of one dim | `[1, 2]` and `[3, 4]` |
//! | blocks | the same, cut only between blocks | in blocks of 3, `[1, 2, 3]` and `[4]` |
//! | replicate | equal copies, or *replicas* | `[1, 2, 3, 4]` twice |
//! | partial | *terms* that add up to the tensor | `[1, 0, 2, 2]` and `[0, 2, 1, 2]` |
//!
//! A mesh has *axes* and a tensor has *dims*. On a mesh of 2 by 3 ranks, the first axis might
//! replicate a matrix while the second cuts its columns in three.
//!
//! ```
//! use varwire_core::{Mesh, Placement, Sharding, Variable};
//! use varwire_shard::{assemble, shard_all};
//!
//! let tensor = Variable::dense(&[2, 3], vec![0f32, 1.0, 2.0, 3.0, 4.0, 5.0])?;
//! let by_columns = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
//!
//! // Rank 0 gets the first two columns, and rank 1 the last.
//! let shards = shard_all(&tensor, &by_columns)?;
//! assert_eq!(*shards[1].values::<f32>()?, [2.0, 5.0]);
//! assert_eq!(assemble(&shards)?, tensor);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! To go from one sharding to another without any rank holding the global tensor, use a [`Plan`],
//! or a [`ModelPlan`] for many tensors. [`split_rows`] deals sparse rows out to the shards of a table.
//!
//! # Tensors that are larger than memory
//!
//! A [`Cutter`] cuts a shard, and an [`Assembly`] puts a global tensor together, a window of bytes
//! at a time. Both rest on a [`Selection`], which also serves to take a slice along any dims.
//!
//! # Partial placements
//!
//! A partial sum arises when each rank has computed its own contribution to a result, such as a
//! gradient, and the contributions have not been added yet. Combining the terms is called
//! *reducing* them. Besides the sum, the [`Reduction`](varwire_core::Reduction) can be a product, a
//! mean, a maximum and so on.
//!
//! To shard a tensor into a partial sum, the first rank along the axis gets the values and the
//! others get zeros. For a product the others get ones. For any other reduction, every rank gets
//! the values.
//!
//! Terms are reduced in the order of their ranks in the mesh, by these rules:
//!
//! - Floats of 16 bits or fewer are accumulated in `f32`.
//! - `f8e8m0`, which has no zero, and the sub-byte dtypes cannot be reduced.
//! - If a term is NaN, so is the result of `max` and `min`.
//! - Integers wrap, and their mean is rounded toward zero.
//! - Complex numbers are ordered by their real part first, as in NumPy.
//! - `any` and `all` take bools only. A sum of bools is `any`, and a product or mean is `all`.
//! - An element whose terms are just what sharding would give keeps its bits. So assembling undoes
//!   sharding exactly, even for minus zero and for the payload of a NaN.

mod accumulator;
mod assemble;
mod assembly;
mod axes;
mod cells;
mod checks;
mod cutter;
mod grid;
mod model;
mod number;
mod partial;
mod plan;
mod receiver;
mod reduce;
mod route;
mod rows;
mod selection;
mod shard;
mod terms;
mod transfer;

pub use assemble::{assemble, assemble_distinct, assemble_into};
pub use assembly::Assembly;
pub use cutter::Cutter;
pub use model::{ModelPlan, ModelReceiver, Move};
#[doc(hidden)]
pub use model::{Region, find_regions};
pub use plan::Plan;
pub use receiver::Receiver;
pub use rows::{split_ids, split_rows};
#[doc(hidden)]
pub use selection::Selection;
pub use shard::{shard, shard_all, shard_into};
pub use transfer::Transfer;
