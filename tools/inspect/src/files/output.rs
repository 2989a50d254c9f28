//! Output files that appear whole or not at all, and standard output.

use std::fs::{self, File};
use std::io::{self, BufWriter, IoSlice, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::temporary::Temporary;

/// Where binary output goes. A file appears only at [`Output::commit`].
pub struct Output {
    target: Target,
    label: String,
    written_len: u64,
}

enum Target {
    Stdout(Stdout),
    /// A device or a named pipe, which cannot be replaced.
    Special(File),
    File(Temporary),
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let (target, label) = if path == Path::new("-") {
            ensure!(!io::stdout().is_terminal(), "refusing to write binary data to a terminal");
            (Ok(Target::Stdout(Stdout)), "standard output".into())
        } else {
            (Target::create(path), path.display().to_string())
        };
        Ok(Self {
            target: target.with_context(|| format!("cannot write {label}"))?,
            label,
            written_len: 0,
        })
    }

    /// What to call it in messages.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Returns how many bytes were written.
    pub fn commit(mut self) -> Result<u64> {
        self.flush()?;
        if let Target::File(temporary) = self.target {
            temporary.persist().with_context(|| format!("cannot write {}", self.label))?;
        }
        Ok(self.written_len)
    }

    fn sink(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Stdout(stdout) => stdout,
            Target::Special(file) | Target::File(Temporary { file, .. }) => file,
        }
    }
}

impl Target {
    fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|meta| !meta.is_file()) {
            return File::options().write(true).open(path).map(Self::Special);
        }
        // Following a link replaces the file that it names, and keeps the link.
        let temporary =
            Temporary::create(fs::canonicalize(path).or_else(|_| std::path::absolute(path))?)?;
        if let Some(existing) = existing {
            temporary.file.set_permissions(existing.permissions())?;
        }
        Ok(Self::File(temporary))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.sink().write_vectored(pieces).inspect(|&len| self.written_len += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink().flush()
    }
}

/// Fails if writing `output` would replace `input`.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    let real = |path: &Path| {
        fs::canonicalize(path).ok().filter(|real| real.is_file() && path != Path::new("-"))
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
