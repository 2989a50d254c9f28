//! Finds the programs that could belong to a file of saved tensors.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use varwire::Limits;

use super::program::{Program, is_json_program};
use crate::files::detect::HEAD_LEN;
use crate::text::notice;

/// The formats of a program. Paddle 3 loads the first where both are there.
const EXTENSIONS: [&str; 2] = ["json", "pdmodel"];

/// What the flags say about programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramChoice<'a> {
    Beside,
    Given(&'a Path),
    None,
}

#[derive(Default)]
pub struct Found {
    /// The likeliest first.
    pub programs: Vec<Program>,
    /// Whether only their folder ties them to the file, and not their names.
    pub is_guess: bool,
}

/// Whether a file's name is one that Paddle gives to a file of all parameters.
pub fn is_combined(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.to_ascii_lowercase().ends_with(".pdiparams") || matches!(&*name, "__params__" | "params")
}

/// The programs for the file at `path`, which need not exist. A pipe has no path.
pub fn find(path: Option<&Path>, choice: ProgramChoice<'_>, limits: &Limits) -> Result<Found> {
    match (choice, path) {
        (ProgramChoice::Given(program), _) => Ok(Found {
            programs: vec![Program::read(program, limits)?],
            is_guess: false,
        }),
        (ProgramChoice::Beside, Some(path)) => {
            let search = Search {
                path,
                neighbours: neighbours(path),
                limits,
            };
            let programs = search.by_name()?;
            if !programs.is_empty() {
                return Ok(Found {
                    programs,
                    is_guess: false,
                });
            }
            // A link's records are also those of the program beside the file that it points to.
            if let Some(target) = link_target(path) {
                let found = find(Some(&target), choice, limits)?;
                if !found.programs.is_empty() {
                    return Ok(found);
                }
            }
            Ok(Found {
                programs: search.by_folder(),
                is_guess: true,
            })
        }
        _ => Ok(Found::default()),
    }
}

/// What `path` points to, if it is a link. The target need not exist, but the links must not loop.
fn link_target(path: &Path) -> Option<PathBuf> {
    let target = fs::read_link(path).ok()?;
    path.try_exists().ok()?;
    Some(path.with_file_name(target))
}

struct Search<'a> {
    path: &'a Path,
    /// The other files in its folder that could be programs.
    neighbours: Vec<PathBuf>,
    limits: &'a Limits,
}

impl Search<'_> {
    /// The programs whose names tie them to the file. Fails if there are some and none can be read.
    fn by_name(&self) -> Result<Vec<Program>> {
        let of_stem = EXTENSIONS.map(|extension| self.path.with_extension(extension));
        let of_folder = ["__model__.json", "__model__"].map(|name| self.path.with_file_name(name));
        let mut programs = Vec::new();
        let mut failures = Vec::new();
        for path in of_stem
            .iter()
            .chain(&of_folder)
            .filter(|path| path.is_file())
        {
            match Program::read_if_paddles(path, self.limits) {
                Ok(Some(program)) => {
                    let mut methods = self.methods_beside(path);
                    if !methods.is_empty() {
                        methods.insert(0, program.clone());
                        programs.push(Program::combine(methods));
                    }
                    programs.push(program);
                }
                Ok(None) => notice(format_args!("{} is not a Paddle program", path.display())),
                // What is left could be the program of an earlier export.
                Err(failure) if programs.is_empty() && is_damaged_program(path) => {
                    return Err(failure);
                }
                Err(failure) => failures.push(failure),
            }
        }
        for failure in failures {
            if programs.is_empty() {
                return Err(failure);
            }
            notice(format_args!("passed over {failure:#}"));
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
        // One program can be there in both formats.
        if paths
            .iter()
            .any(|path| path.file_stem() != paths[0].file_stem())
        {
            return Vec::new();
        }
        paths
            .iter()
            .filter_map(|path| Program::read(path, self.limits).ok())
            .collect()
    }

    /// For `m.json`, the programs `m.METHOD.json`, in which `paddle.jit.save` puts the other methods
    /// of a layer.
    fn methods_beside(&self, forward: &Path) -> Vec<Program> {
        let mut methods = Vec::new();
        for path in &self.neighbours {
            let stem = Path::new(path.file_stem().unwrap_or_default());
            let is_method = stem.extension().is_some()
                && stem.file_stem() == forward.file_stem()
                && path.extension() == forward.extension();
            if is_method && could_be_program(path) {
                methods.extend(Program::read(path, self.limits).ok());
            }
        }
        methods
    }
}

/// The files beside `path` that are named as a program could be, in the order of their names.
fn neighbours(path: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // A folder that cannot be listed still has its programs found by name.
    for entry in fs::read_dir(path.with_file_name("."))
        .into_iter()
        .flatten()
        .flatten()
    {
        let other = path.with_file_name(entry.file_name());
        let extension = other.extension().and_then(|extension| extension.to_str());
        let is_named_so =
            EXTENSIONS.contains(&extension.unwrap_or("")) || entry.file_name() == "model";
        if is_named_so && other != path && other.is_file() {
            paths.push(other);
        }
    }
    paths.sort();
    paths
}

/// Whether a file that cannot be read was meant as a program, and is not some other broken document.
fn is_damaged_program(path: &Path) -> bool {
    could_be_program(path) || path.metadata().is_ok_and(|file| file.len() == 0)
}

/// Rules out the other JSON files that lie beside a model, without reading them whole.
fn could_be_program(path: &Path) -> bool {
    if path.extension().is_none_or(|extension| extension != "json") {
        return true;
    }
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_LEN).read_to_end(&mut head))
        .is_ok()
        && is_json_program(&head)
}
