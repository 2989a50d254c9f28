//! Writes files and model folders, which appear whole or not at all.
//!
//! A [`Sink`](sink::Sink) takes messages, cuts each down to what its format can hold
//! ([`Fit`](fit::Fit)), and puts the variables in that format's order. It passes them to one
//! [`FileWriter`](file::FileWriter), or to a [`FolderWriter`](folder::FolderWriter) that has one for
//! each file in turn. The bytes go to an [`Output`](output::Output).

mod backlog;
mod blocks;
mod destination;
mod file;
pub(crate) mod fit;
mod folder;
mod options;
pub(crate) mod output;
mod plan;
mod read_ahead;
mod replace;
pub(crate) mod sink;
pub(crate) mod staged;
mod temporary;
mod writer;

pub use options::{Sealing, WriteOptions};
pub use writer::{Writer, save};
