//! Patches: what has changed in some tensors since an earlier version of them, their *base*.
//!
//! A step of training changes few of a model's bf16 weights, so a patch is hundreds of times smaller
//! than the model. It is exact to the bit, and names its base and its result by their checksums.
//!
//! An *update* is a message of patches and whole tensors, which travels as any frame does. Applying
//! it to a live model takes two steps. [`check`] verifies all of it and writes nothing, so the model
//! can go on serving. [`Checked::commit`] then stores the new values, which is quick and cannot fail.
//!
//! ```
//! use varwire_core::{Scope, Variable};
//! use varwire_patch::{Outcome, check, diff};
//!
//! let mut live = vec![0f32; 1000];
//! let mut trained = live.clone();
//! trained[7] = 0.5;
//! let base = Scope::from_iter([("w", Variable::dense(&[1000], live.clone())?)]);
//! let new = Scope::from_iter([("w", Variable::dense(&[1000], trained.clone())?)]);
//! let update = diff(&base, &new)?;
//!
//! let mut model = Scope::from_iter([("w", Variable::lent(&[1000], &mut live)?)]);
//! check(&model, &update)?.commit(&mut model);
//!
//! // A retry does no harm.
//! assert_eq!(check(&model, &update)?.outcomes()[0].1, Outcome::AlreadyNew);
//! assert_eq!(live, trained);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | make an update | [`diff`], or a [`Sender`], which keeps the base |
//! | apply one to memory that others own | [`check`], then [`Checked::commit`] |
//! | apply one that adds, removes or reshapes tensors | [`apply`] |
//! | apply the updates of several ranks that shard the model otherwise | [`check_regions`] |
//! | join two updates, for a receiver that is behind | [`merge`] |

mod apply;
mod bits;
mod block;
mod checked;
mod checksum;
mod coded;
mod compare;
mod make;
mod marks;
mod merge;
mod pairing;
mod regions;
mod scan;
mod sender;
mod stores;

pub use apply::apply;
pub use checked::{Checked, Outcome, check};
pub use make::diff;
pub use merge::merge;
pub use regions::check_regions;
pub use sender::Sender;

/// What files, staging and the fuzzers share with this crate. It is not public API, and can change in
/// any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::apply::apply_to_one;
    pub use crate::block::{BLOCK_LEN, Block, Change};
    pub use crate::checksum::CrcChange;
    pub use crate::coded::{Coder, find_blocks, find_blocks_in};
    pub use crate::make::{Maker, diff_one, diff_with, make_patch, removal};
    pub use crate::marks::{BASE_KEY_PREFIX, forget_marks, is_update, mark_as_update};
    pub use crate::pairing::{
        Pair, State, changes_index, check_fits, check_is_no_patch, check_result, pair_up, state_of,
    };
}
