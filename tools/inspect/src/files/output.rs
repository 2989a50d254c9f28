//! Where binary output goes: a file that appears whole or not at all, or else a stream.

use std::fs::{self, File};
use std::io::{self, IoSlice, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::destination::Destination;
use super::stdio::{Stdout, is_stdio};
use super::temporary::{Complete, Temporary};

/// An output that is being written. A file appears only at [`Output::commit`], so dropping this
/// leaves whatever was at the path as it was.
pub struct Output {
    target: Target,
    /// The path as the user gave it.
    path: PathBuf,
    label: String,
    written_len: u64,
}

enum Target {
    Stdout(Stdout),
    /// Something that cannot be replaced, such as a named pipe. It gets each byte at once.
    Stream(File),
    File(Temporary),
}

impl Output {
    /// Begins a file, or takes standard output for `-`.
    pub fn create(path: &Path) -> Result<Self> {
        let label = if is_stdio(path) {
            ensure!(
                !io::stdout().is_terminal(),
                "refusing to write binary data to a terminal"
            );
            "standard output".into()
        } else {
            path.display().to_string()
        };

        let target = Target::create(path).with_context(|| cannot_write(&label))?;
        Ok(Self {
            target,
            path: path.into(),
            label,
            written_len: 0,
        })
    }

    /// What to call it in errors and notices.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The path of the file as the user gave it, unless the output is a stream.
    pub fn file_path(&self) -> Option<&Path> {
        match self.target {
            Target::File(_) => Some(&self.path),
            Target::Stdout(_) | Target::Stream(_) => None,
        }
    }

    /// How many bytes have been written so far.
    pub fn written_len(&self) -> u64 {
        self.written_len
    }

    /// Ends the output. If it is a file, that now takes its name.
    pub fn commit(self) -> Result<()> {
        let context = cannot_write(&self.label);
        if let Some(file) = self.complete()? {
            file.persist().context(context)?;
        }
        Ok(())
    }

    /// Ends the output. If it is a file, that is returned, and has yet to take its name.
    pub fn complete(mut self) -> Result<Option<Complete>> {
        self.flush()?;
        let Target::File(temporary) = self.target else {
            return Ok(None);
        };
        let file = temporary.complete().context(cannot_write(&self.label))?;
        Ok(Some(file))
    }
}

impl Target {
    fn create(path: &Path) -> io::Result<Self> {
        if is_stdio(path) {
            return Ok(Self::Stdout(Stdout));
        }
        match Destination::of(path)? {
            Destination::Stream(file) => Ok(Self::Stream(file)),
            Destination::File(path) => Ok(Self::File(Temporary::create(path)?)),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Stream(file) => file,
            Self::File(temporary) => &mut temporary.file,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.target.writer().write(bytes)?;
        self.written_len += len as u64;
        Ok(len)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let len = self.target.writer().write_vectored(pieces)?;
        self.written_len += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.target.writer().flush()
    }
}

/// The words that go before an error in writing the output that is called `label`.
pub fn cannot_write(label: &str) -> String {
    format!("cannot write {label}")
}

/// Fails if writing `output` would replace `input`.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    if let Some(input_file) = real_file(input)
        && let Some(output_file) = real_file(output)
        && input_file == output_file
    {
        bail!(
            "{} is both the input and the output; write to another path",
            output.display()
        );
    }
    Ok(())
}

/// The path without links of the regular file that `path` names, if it names one.
fn real_file(path: &Path) -> Option<PathBuf> {
    if is_stdio(path) || !path.is_file() {
        return None;
    }
    fs::canonicalize(path).ok()
}
