//! Opens and writes checkpoints of any size: frames, safetensors, Paddle's files, `.npy`, and the
//! folders that models come in.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_files::{Checkpoint, WriteOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.vwf");
//! let table = Variable::dense(&[4, 2], vec![0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])?;
//! let model = Message::new("").with("embed", table)?;
//! varwire_files::save(&path, &model, &WriteOptions::default())?;
//!
//! // Opening reads only headers, and a slice reads only the blocks that hold it.
//! let checkpoint = Checkpoint::open(&path)?;
//! let rows = checkpoint.get("embed")?.slice(&[1..3, 0..2])?.load()?;
//! assert_eq!(*rows.values::<f32>()?, [2.0, 3.0, 4.0, 5.0]);
//! assert_eq!(checkpoint.load()?, model);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | list, load or verify a file or a folder | [`Checkpoint`] |
//! | read one tensor, a slice of it, or a window at a time | [`Tensor`] |
//! | read from a mapping or an object store | [`ReadAt`] |
//! | make or apply a patch | [`Checkpoint::diff`], [`Checkpoint::apply`] |
//! | write tensors that are in memory | [`save`] |
//! | write one tensor at a time | [`Writer`] |
//!
//! Whatever comes from a frame has been verified. The other formats have no checksums, so only their
//! structure can be.

mod checkpoint;
mod context;
mod folder;
mod format;
mod formats;
mod observer;
mod on_loss;
mod patch;
mod read;
mod tensor;
mod text;
mod write;

pub use checkpoint::Checkpoint;
pub use format::Format;
pub use formats::saved::ProgramChoice;
pub use observer::{Observer, Progress};
pub use on_loss::OnLoss;
pub use read::{Checkpoints, ReadAt, ReadOptions};
pub use tensor::{Tensor, Window};
pub use write::{Sealing, WriteOptions, Writer, save};

/// What the tool and the fuzzers share with this crate. It is not public API, and can change in any
/// release.
#[doc(hidden)]
pub mod internal {
    pub use crate::folder::companions::Companions;
    pub use crate::folder::index::Index;
    pub use crate::folder::names::is_replaced_by;
    pub use crate::folder::numbered::{are_of_one_set, check_set_is_complete};
    pub use crate::read::input::{Input, glance};
    pub use crate::read::options::max_values_len_for;
    pub use crate::read::reading::Reading;
    pub use crate::tensor::jobs::Portion;
    pub use crate::text::{abridged, counted, escape};
    pub use crate::write::fit::Fit;
    pub use crate::write::output::Output;
    pub use crate::write::sink::{Sink, Started, format_for, is_folder_path};
    pub use crate::write::staged::StagedFolder;
}
