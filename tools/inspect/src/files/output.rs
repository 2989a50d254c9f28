//! Output files that appear whole or not at all, and standard output.

use std::fs::{self, File};
use std::io::{self, BufWriter, IoSlice, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::destination::Destination;
use super::temporary::{Complete, Temporary};

/// Where binary output goes. A file appears only at [`Output::commit`].
pub struct Output {
    target: Target,
    /// As it was given.
    path: PathBuf,
    label: String,
    written_len: u64,
}

enum Target {
    Stdout(Stdout),
    Stream(File),
    File(Temporary),
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let (target, label) = if path == Path::new("-") {
            ensure!(
                !io::stdout().is_terminal(),
                "refusing to write binary data to a terminal"
            );
            (Ok(Target::Stdout(Stdout)), "standard output".into())
        } else {
            (Target::create(path), path.display().to_string())
        };
        Ok(Self {
            target: target.with_context(|| format!("cannot write {label}"))?,
            path: path.into(),
            label,
            written_len: 0,
        })
    }

    /// What to call it in messages.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The path of the file as it was given, unless the output is a stream.
    pub fn file_path(&self) -> Option<&Path> {
        matches!(self.target, Target::File(_)).then_some(&self.path)
    }

    /// Returns how many bytes were written.
    pub fn commit(self) -> Result<u64> {
        let written_len = self.written_len;
        let context = format!("cannot write {}", self.label);
        if let Some(file) = self.complete()? {
            file.persist().context(context)?;
        }
        Ok(written_len)
    }

    /// Ends the output. If it is a file, that is returned, and has yet to take its name.
    pub fn complete(mut self) -> Result<Option<Complete>> {
        self.flush()?;
        let Target::File(temporary) = self.target else {
            return Ok(None);
        };
        Ok(Some(
            temporary
                .complete()
                .with_context(|| format!("cannot write {}", self.label))?,
        ))
    }

    fn sink(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Stdout(stdout) => stdout,
            Target::Stream(file) | Target::File(Temporary { file, .. }) => file,
        }
    }
}

impl Target {
    fn create(path: &Path) -> io::Result<Self> {
        match Destination::of(path)? {
            Destination::Stream(file) => Ok(Self::Stream(file)),
            Destination::File(path) => Temporary::create(path).map(Self::File),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink()
            .write(bytes)
            .inspect(|&len| self.written_len += len as u64)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.sink()
            .write_vectored(pieces)
            .inspect(|&len| self.written_len += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink().flush()
    }
}

/// Fails if writing `output` would replace `input`.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    let real = |path: &Path| {
        fs::canonicalize(path)
            .ok()
            .filter(|real| real.is_file() && path != Path::new("-"))
    };
    let is_same = real(input).is_some_and(|input| Some(input) == real(output));
    ensure!(
        !is_same,
        "{} is both the input and the output; write to another path",
        output.display()
    );
    Ok(())
}

/// Standard output, whose broken pipe can be told from a socket's.
pub struct Stdout;

/// The payload of the error that [`Stdout`] gives once its reader has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct StdoutClosed;

/// Buffered standard output, for text. Flush it.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::new(Stdout)
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(mark_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(mark_closed)
    }
}

fn mark_closed(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => io::Error::new(io::ErrorKind::BrokenPipe, StdoutClosed),
        _ => error,
    }
}
