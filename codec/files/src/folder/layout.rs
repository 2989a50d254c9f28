//! Tells from a folder's names which of its files hold the model.

use std::path::{Path, PathBuf};

use varwire_core::{Error, Result};

use super::names::{Names, SPLIT_FORMATS};
use super::numbered::{are_of_one_set, check_set_is_complete};
use super::paths::{file_name, walk};
use super::variables::Variables;
use crate::formats::saved::is_named_as_combined;
use crate::text::{abridged, escape};
use crate::{Format, ReadOptions};

/// Files of weights that cannot be read. Opening one explains what to do with it.
const PICKLE_EXTENSIONS: [&str; 4] = ["bin", "pt", "pth", "pdparams"];

pub enum Layout {
    /// One file holds all of the model.
    File(PathBuf),
    /// The index at this path lists the files.
    Indexed(PathBuf),
    /// Files that are named as one set, without an index.
    Numbered(Vec<PathBuf>),
    Variables(Variables),
}

impl Layout {
    pub fn of(folder: &Path, options: &ReadOptions) -> Result<Self> {
        let names = walk(folder, 1)?;
        let paths: Vec<PathBuf> = names.iter().map(|name| folder.join(name)).collect();
        if let Some(layout) = Self::of_usual_name(&paths)? {
            return Ok(layout);
        }

        let indexes = select(&paths, is_named_as_index);
        if let Some(index) = only_model(indexes)? {
            return Ok(Self::Indexed(index));
        }

        let files = select(&paths, |path| Format::of_path(path).is_some());
        if !files.is_empty() && files.iter().all(|path| are_of_one_set(path, &files[0])) {
            check_set_is_complete(&files)?;
            return Ok(Self::Numbered(files));
        }
        if let Some(file) = only_model(files)? {
            return Ok(Self::File(file));
        }
        Self::of_other_names(folder, &paths, options)
    }

    /// As in transformers, a single file goes before an index.
    fn of_usual_name(paths: &[PathBuf]) -> Result<Option<Self>> {
        let find = |name: String| paths.iter().find(|path| path.ends_with(&name));
        let mut found = Vec::new();
        for names in SPLIT_FORMATS.map(Names::usual) {
            found.extend(find(names.single()).or(find(names.index())).cloned());
        }
        Ok(only_model(found)?.map(|path| {
            if is_named_as_index(&path) {
                Self::Indexed(path)
            } else {
                Self::File(path)
            }
        }))
    }

    /// Paddle's files need no extension, so they are told by their content.
    fn of_other_names(folder: &Path, paths: &[PathBuf], options: &ReadOptions) -> Result<Self> {
        let variables = Variables::find(folder, options)?;
        if let Some(path) = variables.only_file()
            && is_named_as_combined(&path)
        {
            return Ok(Self::File(path));
        }
        if !variables.is_empty() {
            return Ok(Self::Variables(variables));
        }

        match select(paths, |path| has_extension(path, &PICKLE_EXTENSIONS)).pop() {
            Some(pickle) => Ok(Self::File(pickle)),
            None => Err(Error::malformed(
                "it is a directory that holds no safetensors, frames or saved Paddle tensors",
            )),
        }
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn is_named_as_index(path: &Path) -> bool {
    let name = file_name(path);
    let listed_name = name.strip_suffix(".index.json").unwrap_or_default();
    Format::of_path(listed_name.as_ref()).is_some()
}

fn select(paths: &[PathBuf], is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    paths
        .iter()
        .filter(|path| is_wanted(path))
        .cloned()
        .collect()
}

/// The one of `paths`, if there is any. Fails if there are several, since each could be the model.
fn only_model(mut paths: Vec<PathBuf>) -> Result<Option<PathBuf>> {
    if paths.len() > 1 {
        let names = abridged(
            paths
                .iter()
                .map(|path| escape(&file_name(path)).into_owned()),
        );
        return Err(Error::malformed(format!(
            "it is a directory without an index, and each of {names} could be the model; name one"
        )));
    }
    Ok(paths.pop())
}
