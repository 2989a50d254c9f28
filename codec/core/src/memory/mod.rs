//! Allocation that fails with an error, where the standard library's would abort the process.
//!
//! A peer chooses the sizes that a decoder allocates, so running out of memory must be a failure
//! that the caller can handle.

mod block;
mod headroom;
mod huge_pages;
mod slab;
mod vec;

pub(crate) use block::{Aligned, Block};
pub(crate) use headroom::trying;
pub use headroom::{ITEM_LEN, check_headroom, is_trying_to_allocate};
pub(crate) use slab::zeroed_parts;
pub(crate) use vec::try_reserve_entry;
pub use vec::{try_reserve, try_with_capacity, try_zeroed};
