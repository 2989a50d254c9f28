//! Cuts tensors into the pieces of a [`Sharding`](varwire_core::Sharding), puts pieces together
//! again, and plans how to go from one sharding to another. It works on every dtype, and does no I/O.
//!
//! ```
//! use varwire_core::{Mesh, Placement, Sharding, Variable};
//! use varwire_shard::{assemble, shard_all};
//!
//! let tensor = Variable::dense(&[2, 3], vec![0f32, 1.0, 2.0, 3.0, 4.0, 5.0])?;
//! let columns = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
//! let pieces = shard_all(&tensor, &columns)?;
//! assert_eq!(*pieces[1].values::<f32>()?, [2.0, 5.0]);
//! assert_eq!(assemble(&pieces)?, tensor);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! # Partial placements
//!
//! For a sum, coordinate 0 gets the values and the others zeros; for a product, ones; and for the
//! other reductions every rank gets the values. Terms are reduced in mesh order:
//!
//! - Floats of 16 bits or fewer are accumulated in `f32`, and a NaN spreads through `max` and `min`.
//! - Integers wrap, and their mean is rounded toward zero.
//! - Complex numbers are ordered by their real part first, as in NumPy.
//! - `any` and `all` take bools only. A sum of bools is `any`; a product or mean is `all`.
//! - An element whose terms are just what sharding would give keeps its bits, so assembling undoes
//!   sharding even for minus zero and NaN payloads.

mod assemble;
mod axes;
mod plan;
mod receiver;
mod reduce;
mod region;
mod route;
mod shard;
mod term;

pub use assemble::{assemble, assemble_into};
pub use plan::{Plan, Transfer};
pub use receiver::Receiver;
pub use shard::{shard, shard_all, shard_into};
