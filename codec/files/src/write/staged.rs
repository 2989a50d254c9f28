//! Files that appear in a folder together, or not at all.
//!
//! They have no names while they are written. If the folder is new, they then go into a hidden one
//! beside it, which is renamed in one step. If it exists, they [replace](super::replace) its files as
//! a set.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use varwire_core::Result;

use super::output::Output;
use super::replace::replace_set;
use super::temporary::{Complete, sync_folder};
use crate::context::Context;
use crate::folder::paths::folder_of;

/// A complete file stays open, since it then needs no name, and a kill leaves nothing of it. But no
/// more than this many do, so that the rest of the process has descriptors.
const MAX_OPEN_COUNT: usize = 64;

#[doc(hidden)]
pub struct StagedFolder {
    /// As the user gave it.
    path: PathBuf,
    absolute_path: PathBuf,
    exists: bool,
    sync: bool,
    files: Vec<Complete>,
    /// How many of `files`, from the first, have been closed.
    closed_count: usize,
    /// The paths within the folder of all files that have been begun.
    names: HashSet<PathBuf>,
    /// The folder, locked, which keeps two writers from replacing its files at once.
    _lock: Option<File>,
}

#[doc(hidden)]
impl StagedFolder {
    /// Prepares to write to the folder at `path`, which need not exist, nor its parents.
    pub fn open(path: &Path, sync: bool) -> Result<Self> {
        let absolute_path =
            absolute_folder(path).context(format_args!("cannot create {}", path.display()))?;
        Ok(Self {
            path: path.into(),
            exists: absolute_path.is_dir(),
            _lock: lock(&absolute_path),
            absolute_path,
            sync,
            files: Vec::new(),
            closed_count: 0,
            names: HashSet::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the folder was there before.
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Whether a file has been begun at this path within the folder.
    pub fn has(&self, name: &Path) -> bool {
        self.names.contains(name)
    }

    /// Makes it seem that there is a file at this path, so that none is copied there.
    pub(crate) fn leave_out(&mut self, name: &Path) {
        self.names.insert(name.into());
    }

    /// Begins the file at this path within the folder. Once it is written, [`add`](Self::add) it.
    ///
    /// It will replace a link there, and not the file that the link leads to. In a hub's cache, that
    /// file belongs to other models too.
    pub fn create(&mut self, name: &Path) -> Result<Output> {
        self.begin(name, Self::try_create)
    }

    /// Like [`create`](Self::create), but a link stays and leads to the new file, as it does when a
    /// single file is written.
    pub fn create_through_link(&mut self, name: &Path) -> Result<Output> {
        if !self.exists {
            return self.create(name);
        }
        self.begin(name, |folder, name| Output::create(&folder.path.join(name)))
    }

    fn begin(
        &mut self,
        name: &Path,
        try_create: fn(&Self, &Path) -> Result<Output>,
    ) -> Result<Output> {
        self.names.insert(name.into());
        if let Ok(output) = try_create(self, name) {
            return Ok(output);
        }
        // The descriptors may have run out.
        self.close_files().in_writing(self.path.display())?;
        try_create(self, name)
    }

    pub fn add(&mut self, output: Output) -> Result<()> {
        self.files.extend(output.complete(self.sync)?);
        if self.files.len() - self.closed_count >= MAX_OPEN_COUNT {
            self.close_files().in_writing(self.path.display())?;
        }
        Ok(())
    }

    /// Gives the files their names, and removes those that have the `stale` paths within the folder.
    pub fn commit(self, stale: &[PathBuf]) -> Result<()> {
        let path = self.path.clone();
        let outcome = if self.exists {
            self.replace_files(stale)
        } else {
            self.create_folder()
        };
        outcome.in_writing(path.display())
    }

    fn try_create(&self, name: &Path) -> Result<Output> {
        let given_path = self.path.join(name);
        let final_path = self.absolute_path.join(name);
        if final_path.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory))
                .in_writing(given_path.display());
        }
        let mut folders = final_path.ancestors().skip(1);
        let nearest_folder = folders
            .find(|folder| folder.exists())
            .unwrap_or(Path::new("."));
        Output::create_in(nearest_folder, final_path.clone(), &given_path)
    }

    fn close_files(&mut self) -> io::Result<()> {
        for file in &mut self.files[self.closed_count..] {
            file.close()?;
        }
        self.closed_count = self.files.len();
        Ok(())
    }

    fn replace_files(self, stale: &[PathBuf]) -> io::Result<()> {
        for file in &self.files {
            fs::create_dir_all(folder_of(file.path()))?;
        }
        let stale: Vec<PathBuf> = stale
            .iter()
            .map(|name| self.absolute_path.join(name))
            .collect();
        replace_set(self.files, &stale, self.sync)
    }

    fn create_folder(self) -> io::Result<()> {
        fs::create_dir_all(folder_of(&self.absolute_path))?;
        let mut hidden = tempfile::Builder::new()
            .prefix(".varwire-")
            .suffix(".tmp")
            .tempdir_in(folder_of(&self.absolute_path))?;

        let mut folders = HashSet::from([hidden.path().to_owned()]);
        for mut file in self.files {
            let name = file
                .path()
                .strip_prefix(&self.absolute_path)
                .map_err(io::Error::other)?;
            let path = hidden.path().join(name);
            fs::create_dir_all(folder_of(&path))?;
            folders.insert(folder_of(&path).to_owned());
            file.set_path(path);
            file.rename()?;
        }
        if self.sync {
            folders.iter().try_for_each(|folder| sync_folder(folder))?;
        }

        fs::rename(hidden.path(), &self.absolute_path)?;
        hidden.disable_cleanup(true);
        if self.sync {
            sync_folder(folder_of(&self.absolute_path))?;
        }
        Ok(())
    }
}

/// `path` as an absolute path without a slash at its end. Fails if something else has that name.
fn absolute_folder(path: &Path) -> io::Result<PathBuf> {
    let absolute_path: PathBuf = std::path::absolute(path)?.components().collect();
    if absolute_path.symlink_metadata().is_ok() && !absolute_path.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(absolute_path)
}

/// Waits for the lock on `folder`. Returns `None` if that is absent or its file system has no locks.
fn lock(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    folder.lock().ok()?;
    Some(folder)
}
