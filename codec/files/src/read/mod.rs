//! Opens a file, tells its format, and lists where its tensors lie.
//!
//! An [`Input`](input::Input) is a file, a pipe or a folder whose format is known. A file's bytes come
//! from a [`Source`](source::Source). [`Checkpoints`] lists its messages: those of frames by their
//! headers and seals, and those of the other formats with a [`Scanner`](scanner::Scanner).

mod checkpoints;
pub(crate) mod detect;
mod frames;
pub(crate) mod input;
pub(crate) mod options;
mod path_file;
pub(crate) mod reading;
pub(crate) mod scanner;
pub(crate) mod source;

pub use checkpoints::Checkpoints;
pub use options::ReadOptions;
pub use source::ReadAt;
