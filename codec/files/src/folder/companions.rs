//! The files of a model's folder that hold no weights, such as its configuration and its tokenizer.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use varwire_core::{Description, Error, Limits, Name, Result};

use super::layout::has_extension;
use super::paths::{file_name, walk};
use crate::context::Context;
use crate::formats::saved::{FOLDER_PROGRAM_NAMES, Program};
use crate::text::{abridged, escape};
use crate::write::staged::StagedFolder;
use crate::{Format, Observer};

/// A hub's folder often has the same weights for several frameworks. A copy of those would be large,
/// and would no longer agree with tensors that were filtered or sliced.
const OTHER_WEIGHTS_EXTENSIONS: &[&str] = &[
    "bin",
    "ckpt",
    "gguf",
    "h5",
    "mlmodel",
    "msgpack",
    "npz",
    "onnx",
    "onnx_data",
    "ot",
    "pdopt",
    "pdparams",
    "pt",
    "pth",
    "tflite",
];

/// Knows a model's folder, and which of its files the tensors come from.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Companions {
    folder: PathBuf,
    model_paths: HashSet<PathBuf>,
}

/// Paths within the folder.
struct Listing {
    names: Vec<PathBuf>,
    /// The files and subfolders that may hold other weights.
    left_out: BTreeSet<PathBuf>,
}

#[doc(hidden)]
impl Companions {
    /// `model_paths` start with `folder`.
    pub fn new(folder: &Path, model_paths: Vec<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            model_paths: model_paths.into_iter().collect(),
        }
    }

    /// The folder, and then the files that the tensors come from.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.folder].into_iter().chain(&self.model_paths)
    }

    /// The folder's Paddle programs that could not load `variables`, each with the reason.
    pub(crate) fn programs_unfit_for(
        &self,
        variables: &[(Name, Description)],
        limits: &Limits,
    ) -> Vec<(&'static str, Error)> {
        let mut unfit = Vec::new();
        for name in FOLDER_PROGRAM_NAMES {
            let path = self.folder.join(name);
            if path.is_file()
                && let Err(misfit) = Program::read(&path, limits)
                    .and_then(|program| program.check_has_parameters(variables))
            {
                unfit.push((name, misfit));
            }
        }
        unfit
    }

    /// Copies them to `target`, except where that has a new file of the same name.
    pub fn copy_to(&self, target: &mut StagedFolder, observer: &dyn Observer) -> Result<()> {
        let listing = self.list(fs::canonicalize(target.path()).ok().as_deref())?;
        let mut replaced = Vec::new();
        for name in &listing.names {
            if target.has(name) {
                continue;
            }
            let path = self.folder.join(name);
            let old_path = target.path().join(name);
            if old_path.exists() && !have_same_bytes(&path, &old_path) {
                replaced.push(name);
            }
            let mut file = File::open(&path).context(path.display())?;
            let mut output = target.create(name)?;
            io::copy(&mut file, &mut output).in_writing(output.label())?;
            target.add(output)?;
        }

        if !listing.left_out.is_empty() {
            let names = shown(listing.left_out.iter());
            observer.notice(format_args!(
                "did not copy {names}, which may hold other weights"
            ));
        }
        if !replaced.is_empty() {
            let names = shown(replaced.into_iter());
            let folder = self.folder.display();
            observer.notice(format_args!("replacing {names} with what {folder} has"));
        }
        Ok(())
    }

    /// Gives a notice if any is new, is gone or has other bytes than in `earlier`, since no patch
    /// carries that.
    pub(crate) fn tell_changes_since(&self, earlier: &Self, observer: &dyn Observer) {
        let mut changed = BTreeSet::new();
        for companions in [self, earlier] {
            match companions.list(None) {
                Ok(listing) => changed.extend(listing.names),
                Err(error) => {
                    observer.notice(format_args!("did not compare the other files: {error}"))
                }
            }
        }
        changed
            .retain(|name| !have_same_bytes(&self.folder.join(name), &earlier.folder.join(name)));
        if !changed.is_empty() {
            let names = shown(changed.iter());
            observer.notice(format_args!(
                "a patch has only tensors, so the changes to {names} are left out"
            ));
        }
    }

    /// It passes over whatever lies in the folder `real_target`.
    fn list(&self, real_target: Option<&Path>) -> Result<Listing> {
        let mut names = walk(&self.folder, usize::MAX).context(self.folder.display())?;
        names.retain(|name| {
            let path = self.folder.join(name);
            !self.model_paths.contains(&path) && !self.is_within(name, real_target)
        });

        // A subfolder with weights is another model or an earlier checkpoint, and is left out whole.
        let weights = names.iter().filter(|name| is_named_as_weights(name));
        let left_out: BTreeSet<PathBuf> = weights.map(|name| top_of(name).into()).collect();
        names.retain(|name| !left_out.contains(top_of(name)));
        Ok(Listing { names, left_out })
    }

    /// Whether `name` lies in the output, which can be a subfolder of the input.
    fn is_within(&self, name: &Path, real_target: Option<&Path>) -> bool {
        let mut subfolders = name.ancestors().skip(1);
        real_target.is_some()
            && subfolders.any(|subfolder| {
                fs::canonicalize(self.folder.join(subfolder))
                    .ok()
                    .as_deref()
                    == real_target
            })
    }
}

fn shown<'a>(names: impl ExactSizeIterator<Item = &'a PathBuf> + DoubleEndedIterator) -> String {
    abridged(names.map(|name| escape(&name.to_string_lossy()).into_owned()))
}

fn is_named_as_weights(path: &Path) -> bool {
    Format::of_path(path).is_some()
        || has_extension(path, OTHER_WEIGHTS_EXTENSIONS)
        || file_name(path).ends_with(".index.json")
}

fn have_same_bytes(first: &Path, second: &Path) -> bool {
    let bytes_of = |file| BufReader::new(file).bytes().map(io::Result::ok);
    match (File::open(first), File::open(second)) {
        (Ok(first), Ok(second)) => bytes_of(first).eq(bytes_of(second)),
        _ => false,
    }
}

/// The first part of a relative path.
fn top_of(name: &Path) -> &Path {
    Path::new(name.iter().next().unwrap_or_default())
}
