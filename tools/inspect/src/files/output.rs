//! Output files that appear whole or not at all, and standard output.

use std::fs::{self, File};
use std::io::{self, BufWriter, IoSlice, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Where binary output goes. A file is written under another name until [`Output::commit`].
pub enum Output {
    Stdout(Stdout),
    /// A device or a named pipe, which cannot be replaced.
    Special(File),
    File {
        temporary: NamedTempFile,
        path: PathBuf,
    },
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            ensure!(!io::stdout().is_terminal(), "refusing to write binary data to a terminal");
            return Ok(Self::Stdout(Stdout));
        }
        Self::create_file(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn create_file(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|meta| !meta.is_file()) {
            return File::options().write(true).open(path).map(Self::Special);
        }
        // Following a link replaces the file that it names, and keeps the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".varwire-").suffix(".tmp");
        let temporary =
            builder.make_in(path.parent().unwrap_or(&path), |at| File::create_new(at))?;
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self::File { temporary, path })
    }

    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        let Self::File { temporary, path } = self else { return Ok(()) };
        let persist = || -> io::Result<_> {
            temporary.as_file().sync_all()?;
            Ok(temporary.persist(&path)?)
        };
        persist().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    fn sink(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Special(file) => file,
            Self::File { temporary, .. } => temporary.as_file_mut(),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink().write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.sink().write_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink().flush()
    }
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
