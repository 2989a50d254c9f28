//! Makes one model of the tensors of several files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use varwire_core::format::check_limit;
use varwire_core::{Error, Name, Result};

use super::Model;
use super::index::Index;
use super::paths::folder_of;
use crate::read::input::Input;
use crate::text::{abridged, escape};
use crate::{Checkpoint, ReadOptions};

/// The model that `paths`, of which there is at least one, hold together. `index` comes with its own
/// path, and decides between tensors of one name.
pub(super) fn merge(
    paths: Vec<PathBuf>,
    index: Option<(&Index, &Path)>,
    options: &ReadOptions,
) -> Result<Model> {
    let mut first = Input::open_member(&paths[0], options)?;
    let first_part = first.checkpoints()?.into_only()?;
    let envelope = first_part.envelope().clone();
    let mut merger = Merger {
        model: Checkpoint::of_file(envelope, first.reading.format, options),
        index,
        homes: HashMap::new(),
        unlisted_names: Vec::new(),
        differing_keys: BTreeSet::new(),
    };
    merger.model.is_sealed = true;

    merger.add(&first_part, &paths[0])?;
    for path in &paths[1..] {
        let part = Input::open_member(path, options)?
            .checkpoints()?
            .into_only()?;
        merger.add(&part, path)?;
        check_limit!(options.limits, max_variables, merger.model.tensors().len())?;
    }
    let checkpoint = merger.finish(options)?;
    Ok(Model {
        checkpoint,
        reading: first.reading,
        paths,
    })
}

struct Merger<'a> {
    model: Checkpoint,
    index: Option<(&'a Index, &'a Path)>,
    /// The file that each of the model's tensors comes from.
    homes: HashMap<Name, &'a Path>,
    /// The tensors that the index does not mention.
    unlisted_names: Vec<Name>,
    /// The keys of the metadata that files disagree about.
    differing_keys: BTreeSet<String>,
}

impl<'a> Merger<'a> {
    fn add(&mut self, part: &Checkpoint, path: &'a Path) -> Result<()> {
        if part.format() != self.model.format() {
            let reason = "it does not have the format of the model's other files";
            return Err(Error::malformed(reason).in_context(path.display()));
        }
        self.model.is_sealed &= part.is_sealed();

        for (key, value) in &part.envelope().metadata {
            let metadata = &mut self.model.envelope_mut().metadata;
            if metadata.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                self.differing_keys.insert(key.clone());
            }
        }

        for tensor in part.tensors() {
            let name = tensor.name();
            match self.listed_home(name) {
                Some(home) if home != path => {
                    self.model.shadowed.push(tensor.clone());
                    continue;
                }
                None if self.index.is_some() => self.unlisted_names.push(name.clone()),
                _ => {}
            }
            if let Some(other) = self.homes.insert(name.clone(), path) {
                let reason = format!(
                    "both {} and {} hold it, and no index says which counts",
                    other.display(),
                    path.display()
                );
                return Err(Error::malformed(reason).in_variable(name));
            }
            self.model.push(tensor.clone())?;
        }
        Ok(())
    }

    /// The file in which the index lists the tensor `name`.
    fn listed_home(&self, name: &str) -> Option<PathBuf> {
        let (index, index_path) = self.index?;
        Some(folder_of(index_path).join(index.files.get(name)?))
    }

    fn finish(self, options: &ReadOptions) -> Result<Checkpoint> {
        if let Some((index, index_path)) = self.index {
            for (name, file) in &index.files {
                if !self.model.contains(name) {
                    let reason = format!("it is listed in {file:?}, which does not hold it");
                    let error = Error::malformed(reason).in_variable(name);
                    return Err(error.in_context(index_path.display()));
                }
            }
        }

        if !self.unlisted_names.is_empty() {
            let names = abridged(self.unlisted_names.iter().map(|name| escape(name)));
            options.observer.notice(format_args!(
                "the index does not list {names}, which its files hold too"
            ));
        }
        if !self.differing_keys.is_empty() {
            let keys = abridged(self.differing_keys.iter().map(|key| escape(key)));
            options.observer.notice(format_args!(
                "the metadata {keys} differs between the files; each key keeps its first value"
            ));
        }
        Ok(self.model)
    }
}
