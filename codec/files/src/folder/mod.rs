//! Opens a folder as one model.
//!
//! [`layout`] tells which files hold the model. Their tensors are then [`merge`]d, or are Paddle's
//! [`variables`], of which each has a file. The remaining files are the model's [`companions`].

pub(crate) mod companions;
pub(crate) mod index;
pub(crate) mod layout;
mod merge;
pub(crate) mod names;
pub(crate) mod numbered;
pub(crate) mod paths;
pub(crate) mod variables;

use std::path::{Path, PathBuf};

use varwire_core::Result;

use crate::context::Context;
use crate::read::input::Input;
use crate::read::reading::Reading;
use crate::{Checkpoint, ReadOptions};
use companions::Companions;
use index::Index;
use layout::Layout;

/// The tensors of a folder, before it is known what else the folder holds.
struct Model {
    checkpoint: Checkpoint,
    reading: Reading,
    /// The files that they come from.
    paths: Vec<PathBuf>,
}

pub(crate) fn open(folder: &Path, options: &ReadOptions) -> Result<Input> {
    let model = match Layout::of(folder, options).context(folder.display())? {
        Layout::File(path) => open_file(path, options)?,
        Layout::Numbered(paths) => merge::merge(paths, None, options)?,
        Layout::Indexed(path) => open_indexed(&path, options)?,
        Layout::Variables(variables) => variables.open(options)?,
    };
    Ok(model.into_input(folder, folder))
}

/// Opens the model that the index at `path` lists.
pub(crate) fn open_index(path: &Path, options: &ReadOptions) -> Result<Input> {
    let model = open_indexed(path, options)?;
    Ok(model.into_input(paths::folder_of(path), path))
}

fn open_file(path: PathBuf, options: &ReadOptions) -> Result<Model> {
    let mut input = Input::open_member(&path, options)?;
    Ok(Model {
        checkpoint: input.checkpoints()?.into_only()?,
        reading: input.reading,
        paths: vec![path],
    })
}

fn open_indexed(path: &Path, options: &ReadOptions) -> Result<Model> {
    let index = Index::read(path, &options.limits).context(path.display())?;
    let paths = index.existing_files(path).context(path.display())?;
    let mut model = merge::merge(paths, Some((&index, path)), options)?;
    model.paths.push(path.into());
    Ok(model)
}

impl Model {
    fn into_input(mut self, folder: &Path, given_path: &Path) -> Input {
        self.checkpoint.companions = Some(Companions::new(folder, self.paths));
        Input::of_folder(
            self.checkpoint,
            given_path.display().to_string(),
            self.reading,
        )
    }
}
