//! Finds the programs that could belong to a file of saved tensors.
//!
//! For `m.pdiparams` it looks in three places, and stops at the first that has a program:
//!
//! 1. the files whose names tie them to it, such as `m.json` and `__model__`;
//! 2. if it is a link, the programs of the file that it points to;
//! 3. the rest of its folder, which gives only a guess.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use varwire_core::{Limits, Result};

use super::program::{Program, has_json_extension};
use crate::Observer;
use crate::read::detect::{HEAD_LEN, is_json_program};

/// The extensions of a program. Paddle 3 loads the first where both are there.
const EXTENSIONS: [&str; 2] = ["json", "pdmodel"];

/// The names of a program that belongs to its whole folder.
pub const FOLDER_PROGRAM_NAMES: [&str; 2] = ["__model__.json", "__model__"];

/// Which *program* names Paddle's saved tensors. That is the file that describes a model, such as
/// `m.json` or `m.pdmodel`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgramChoice {
    /// Whichever is found beside the file.
    #[default]
    Beside,
    /// The one at this path.
    Given(PathBuf),
    /// No program, even if there is one beside the file.
    None,
}

/// The programs that a search has found.
#[derive(Default)]
pub struct Candidates {
    /// The likeliest comes first.
    pub programs: Vec<Program>,
    /// Whether only their folder ties them to the file, and not their names.
    pub are_guessed: bool,
}

/// Whether a file's name is one that Paddle gives to a file of all parameters, as opposed to a file
/// of one parameter.
pub fn is_named_as_combined(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.to_ascii_lowercase().ends_with(".pdiparams") || name == "__params__" || name == "params"
}

/// The programs that `choice` gives for the file at `path`. A pipe has no path.
pub fn find(
    path: Option<&Path>,
    choice: &ProgramChoice,
    limits: &Limits,
    observer: &dyn Observer,
) -> Result<Candidates> {
    match (choice, path) {
        (ProgramChoice::Given(program), _) => Ok(Candidates {
            programs: vec![Program::read(program, limits)?],
            are_guessed: false,
        }),
        (ProgramChoice::Beside, Some(path)) => find_beside(path, limits, observer),
        (ProgramChoice::Beside, None) | (ProgramChoice::None, _) => Ok(Candidates::default()),
    }
}

/// The programs beside the file at `path`, which need not exist.
fn find_beside(path: &Path, limits: &Limits, observer: &dyn Observer) -> Result<Candidates> {
    let search = Search {
        path,
        neighbours: neighbours(path),
        limits,
        observer,
    };

    let programs = search.by_name()?;
    if !programs.is_empty() {
        return Ok(Candidates {
            programs,
            are_guessed: false,
        });
    }

    if let Some(target) = link_target(path) {
        let candidates = find_beside(&target, limits, observer)?;
        if !candidates.programs.is_empty() {
            return Ok(candidates);
        }
    }

    Ok(Candidates {
        programs: search.by_folder(),
        are_guessed: true,
    })
}

/// What `path` points to, if it is a link. The target need not exist.
fn link_target(path: &Path) -> Option<PathBuf> {
    let target = fs::read_link(path).ok()?;
    // This fails if the links form a loop, which the search would follow for ever.
    path.try_exists().ok()?;
    Some(path.with_file_name(target))
}

/// A search in the folder of one file.
struct Search<'a> {
    /// The file of saved tensors.
    path: &'a Path,
    /// The other files in its folder that are named as a program could be.
    neighbours: Vec<PathBuf>,
    limits: &'a Limits,
    observer: &'a dyn Observer,
}

impl Search<'_> {
    /// The programs whose names tie them to the file. Fails if the first is damaged, or if there
    /// are some and none can be read.
    fn by_name(&self) -> Result<Vec<Program>> {
        let mut paths = Vec::new();
        paths.extend(EXTENSIONS.map(|extension| self.path.with_extension(extension)));
        paths.extend(FOLDER_PROGRAM_NAMES.map(|name| self.path.with_file_name(name)));
        paths.retain(|path| path.is_file());

        let mut programs = Vec::new();
        let mut failures = Vec::new();
        for path in &paths {
            match Program::read_unless_other_json(path, self.limits) {
                Ok(Some(program)) => {
                    if let Some(combined) = self.with_methods(&program, path) {
                        programs.push(combined);
                    }
                    programs.push(program);
                }
                Ok(None) => self
                    .observer
                    .notice(format_args!("{} is not a Paddle program", path.display())),
                Err(failure) => {
                    // A later path is no stand-in: it could be the program of an earlier export.
                    if programs.is_empty() && is_damaged_program(path) {
                        return Err(failure);
                    }
                    failures.push(failure);
                }
            }
        }

        if programs.is_empty() && !failures.is_empty() {
            return Err(failures.remove(0));
        }
        for failure in failures {
            self.observer.notice(format_args!("passed over {failure}"));
        }
        Ok(programs)
    }

    /// The programs of a layer's methods if it has no `forward`, or else the folder's one program
    /// that has no parameter file of its own.
    fn by_folder(&self) -> Vec<Program> {
        for extension in EXTENSIONS {
            let methods = self.methods_beside(&self.path.with_extension(extension));
            if !methods.is_empty() {
                return vec![Program::combine(methods)];
            }
        }

        let mut paths = self.neighbours.clone();
        paths.retain(|path| !path.with_extension("pdiparams").exists() && could_be_program(path));

        // Files of one stem count as one program, which can be there in both formats.
        let is_one_program = paths
            .iter()
            .all(|path| path.file_stem() == paths[0].file_stem());
        if !is_one_program {
            return Vec::new();
        }
        paths
            .iter()
            .filter_map(|path| Program::read(path, self.limits).ok())
            .collect()
    }

    /// `forward`, which is at `path`, combined with its layer's other methods, if there are any.
    fn with_methods(&self, forward: &Program, path: &Path) -> Option<Program> {
        let mut programs = self.methods_beside(path);
        if programs.is_empty() {
            return None;
        }
        programs.insert(0, forward.clone());
        Some(Program::combine(programs))
    }

    /// For `m.json`, the programs `m.METHOD.json`. `paddle.jit.save` puts a layer's `forward` in
    /// the first and its other methods in these, and the parameters of all in one file.
    fn methods_beside(&self, forward: &Path) -> Vec<Program> {
        let mut methods = Vec::new();
        for path in &self.neighbours {
            if is_named_as_method(path, forward)
                && could_be_program(path)
                && let Ok(method) = Program::read(path, self.limits)
            {
                methods.push(method);
            }
        }
        methods
    }
}

/// Whether `path` is `m.METHOD.json`, where `forward` is `m.json`, or likewise for `.pdmodel`.
fn is_named_as_method(path: &Path, forward: &Path) -> bool {
    let stem = Path::new(path.file_stem().unwrap_or_default());
    path.extension() == forward.extension()
        && stem.extension().is_some()
        && stem.file_stem() == forward.file_stem()
}

/// The files beside `path` that are named as a program could be, in the order of their names.
fn neighbours(path: &Path) -> Vec<PathBuf> {
    // A folder that cannot be listed still has its programs found by name.
    let Ok(entries) = fs::read_dir(path.with_file_name(".")) else {
        return Vec::new();
    };

    let mut paths = Vec::new();
    for entry in entries.filter_map(Result::ok) {
        let other = path.with_file_name(entry.file_name());
        if is_named_as_program(&other) && other != path && other.is_file() {
            paths.push(other);
        }
    }
    paths.sort();
    paths
}

fn is_named_as_program(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|&known| extension == known) || path.ends_with("model")
}

/// Whether a file that cannot be read was meant as a program, and is not some other broken
/// document.
fn is_damaged_program(path: &Path) -> bool {
    could_be_program(path) || path.metadata().is_ok_and(|metadata| metadata.len() == 0)
}

/// Rules out the other JSON files that lie beside a model, without reading them whole.
fn could_be_program(path: &Path) -> bool {
    if !has_json_extension(path) {
        return true;
    }
    let Ok(file) = File::open(path) else {
        return false;
    };
    let mut head = Vec::new();
    file.take(HEAD_LEN).read_to_end(&mut head).is_ok() && is_json_program(&head)
}
