//! A file that takes its name only when it is complete.
//!
//! It is written as a [`Temporary`], synced to the disk as a [`Complete`], and then renamed, which
//! replaces any older file in one step. Until then it has no name at all on Linux (`O_TMPFILE`),
//! and otherwise an *interim* name: a hidden one in the same folder.

mod unnamed;

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::folder::paths::folder_of;

/// A file that is being written. Dropping it leaves nothing behind.
pub struct Temporary {
    pub file: File,
    /// The name that it will take.
    path: PathBuf,
    /// Where it lies until then.
    folder: PathBuf,
    /// `None` if it has no name meanwhile.
    interim: Option<TempPath>,
}

/// A file that has all its bytes, and that has yet to take its name.
pub struct Complete {
    path: PathBuf,
    folder: PathBuf,
    state: State,
}

/// What keeps a complete file in existence.
enum State {
    Unnamed(File),
    Interim(TempPath),
}

impl Temporary {
    /// Begins in `folder` the file for `path`, which must be absolute. If a file is there already,
    /// the new one gets its owner and permissions.
    pub fn create(folder: &Path, path: PathBuf) -> io::Result<Self> {
        debug_assert!(path.is_absolute());
        let (file, interim) = match unnamed::create(folder) {
            Some(file) => (file, None),
            None => {
                let named = create_in(folder, |interim| File::create_new(interim))?;
                let (file, interim) = named.into_parts();
                (file, Some(interim))
            }
        };

        if let Ok(replaced) = fs::metadata(&path) {
            // A change of owner clears some permissions, so it comes first.
            copy_owner(&replaced, &file);
            file.set_permissions(replaced.permissions())?;
        }
        Ok(Self {
            file,
            path,
            folder: folder.into(),
            interim,
        })
    }

    /// Ends the writing. With `sync`, it waits until all of it is on the disk.
    pub fn complete(self, sync: bool) -> io::Result<Complete> {
        if sync {
            self.file.sync_all()?;
        }
        let state = match self.interim {
            Some(interim) => State::Interim(interim),
            None => State::Unnamed(self.file),
        };
        Ok(Complete {
            path: self.path,
            folder: self.folder,
            state,
        })
    }
}

impl Complete {
    /// The name that it will take.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn set_path(&mut self, path: PathBuf) {
        self.path = path;
    }

    /// Frees its descriptor. Closing an unnamed file would delete it, so it first takes an interim
    /// name.
    pub fn close(&mut self) -> io::Result<()> {
        if let State::Unnamed(file) = &self.state {
            self.state = State::Interim(link_in(&self.folder, file)?);
        }
        Ok(())
    }

    /// Gives it its name. A crash can still undo that, until the folder is synced.
    pub fn rename(self) -> io::Result<()> {
        // Only a rename can replace a file, so an unnamed one first needs a name to rename from.
        let interim = match self.state {
            State::Unnamed(file) => link_in(&self.folder, &file)?,
            State::Interim(interim) => interim,
        };
        interim.persist(&self.path)?;
        Ok(())
    }

    /// Gives it its name. With `sync`, it syncs the folder so that the name survives a crash.
    pub fn persist(self, sync: bool) -> io::Result<()> {
        let folder = folder_of(&self.path).to_owned();
        self.rename()?;
        if sync {
            sync_folder(&folder)?;
        }
        Ok(())
    }
}

/// Waits until the names in `folder` are on the disk.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};

    let synced = File::open(folder).and_then(|folder| folder.sync_all());
    if let Err(error) = &synced
        && matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported)
    {
        // The folder cannot be read, or its file system cannot sync one. No more can be done.
        return Ok(());
    }
    synced
}

/// Picks an interim name in `folder`, and has `create` put a file there.
pub fn create_in<T>(
    folder: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new()
        .prefix(".varwire-")
        .suffix(".tmp")
        .make_in(folder, create)
}

/// Gives an unnamed file an interim name in `folder`.
fn link_in(folder: &Path, file: &File) -> io::Result<TempPath> {
    let linked = create_in(folder, |interim| unnamed::link(file, interim))?;
    Ok(linked.into_temp_path())
}

/// Gives `file` the owner and group of the one that it replaces, as far as that is allowed.
#[cfg(unix)]
fn copy_owner(replaced: &Metadata, file: &File) {
    use std::os::unix::fs::{MetadataExt, fchown};

    // Only root may give a file away, but others may still choose among their groups.
    if fchown(file, Some(replaced.uid()), Some(replaced.gid())).is_err() {
        let _ = fchown(file, None, Some(replaced.gid()));
    }
}

#[cfg(not(unix))]
fn copy_owner(_replaced: &Metadata, _file: &File) {}
