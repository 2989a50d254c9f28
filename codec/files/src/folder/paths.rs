//! The paths within a model's folder.

use std::io;
use std::path::{Component, Path, PathBuf};

use varwire_core::{Error, Result};
use walkdir::WalkDir;

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder != Path::new("") => folder,
        _ => Path::new("."),
    }
}

/// The last part of `path`, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// `name` as a path that stays inside a folder. A link there may still lead out of it, as those of a
/// hub's cache do: links are the choice of whoever made the folder, and names are not.
pub fn inside(name: &str) -> Result<PathBuf> {
    let mut path = PathBuf::new();
    for component in Path::new(name).components() {
        match component {
            Component::Normal(part) => path.push(part),
            Component::CurDir => {}
            _ => return Err(Error::malformed(format!("{name:?} leaves the folder"))),
        }
    }
    if path.as_os_str().is_empty() || name.contains('\0') {
        return Err(Error::malformed(format!("{name:?} cannot name a file")));
    }
    Ok(path)
}

/// The files in `folder` and below it that are not hidden, relative to it and in the order of their
/// names. Links are followed. One that leads nowhere is listed, so that opening it names the fault.
pub fn walk(folder: &Path, max_depth: usize) -> io::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder)
        .max_depth(max_depth)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));

    let mut paths = Vec::new();
    for entry in entries {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            // What lies beyond a loop is listed already.
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && path.is_symlink() => path.into(),
                _ => return Err(error.into()),
            },
        };
        if !is_hidden(&path) {
            paths.extend(path.strip_prefix(folder).map(PathBuf::from));
        }
    }
    Ok(paths)
}

fn is_hidden(path: &Path) -> bool {
    file_name(path).starts_with('.')
}
