//! Temporary folders for the tool to work in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use varwire::Message;
use varwire::files::Checkpoint;
use varwire_tests::repo;

use super::command::{Run, tool};
use super::data::frame_bytes;
use super::outcome::Outcome;

/// A temporary folder, which is removed when this is dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose `in.vwf` is `message` as an unsealed frame.
    pub fn with_input(message: &Message) -> Self {
        let folder = Self::new();
        folder.write("in.vwf", &frame_bytes(message));
        folder
    }

    /// The one message that a file or a model folder in here holds.
    pub fn load(&self, name: &str) -> Message {
        Checkpoint::open(self.path(name)).unwrap().load().unwrap()
    }

    /// A copy of the folder `tests/faults/{case}`. Each of those holds one kind of awkward input.
    pub fn of_fault(case: &str) -> Self {
        let folder = Self::new();
        folder.copy_tree(&repo("tests/faults").join(case), Path::new(""));
        folder
    }

    fn copy_tree(&self, from: &Path, to: &Path) {
        fs::create_dir_all(self.path(to)).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let entry = entry.unwrap();
            let target = to.join(entry.file_name());
            if entry.path().is_dir() {
                self.copy_tree(&entry.path(), &target);
            } else {
                fs::copy(entry.path(), self.path(target)).unwrap();
            }
        }
    }

    /// The tool with the arguments in `line`, and this as its working folder.
    pub fn tool(&self, line: &str) -> Command {
        let mut command = tool(line);
        command.current_dir(self);
        command
    }

    /// Runs the tool in this folder.
    pub fn run(&self, line: &str) -> Outcome {
        self.tool(line).run()
    }

    /// The absolute path of an entry, which need not exist.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Writes a file, and creates the folders on its way.
    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, &self.read(from));
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Makes `name` a symbolic link to `target`.
    #[cfg(unix)]
    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// The names of all entries, sorted.
    pub fn names(&self) -> Vec<String> {
        self.names_in("")
    }

    pub fn names_in(&self, subfolder: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.path(subfolder)).unwrap() {
            names.push(entry.unwrap().file_name().into_string().unwrap());
        }
        names.sort();
        names
    }

    /// The content of each file by its name, for checking that a command changed nothing.
    pub fn snapshot(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for name in self.names() {
            if self.path(&name).is_file() {
                let content = self.read(&name);
                files.insert(name, content);
            }
        }
        files
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}
