//! Where the bytes of an input come from: a regular file, or a pipe that can be read only once.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::detect::HEAD_LEN;
use super::observer::Observer;
use super::stdio::is_stdio;

pub enum Source {
    File(File),
    /// Standard input, a named pipe or a device.
    Pipe(Box<dyn Read>),
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if is_stdio(path) {
            return Ok(Self::Pipe(Box::new(io::stdin())));
        }
        ensure!(
            !path.is_dir(),
            "it is a directory; name one of the files in it, such as a .pdiparams or .safetensors \
             file"
        );

        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            Ok(Self::File(file))
        } else {
            Ok(Self::Pipe(Box::new(file)))
        }
    }

    /// The first bytes of a source that has not been read yet. Later reads give them again.
    pub fn peek_head(&mut self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        match self {
            Self::File(file) => {
                file.take(HEAD_LEN).read_to_end(&mut head)?;
                file.rewind()?;
            }
            Self::Pipe(pipe) => {
                pipe.take(HEAD_LEN).read_to_end(&mut head)?;
                // A pipe cannot be rewound, so a copy of the head is put in front of the rest.
                let rest = std::mem::replace(pipe, Box::new(io::empty()));
                *pipe = Box::new(Cursor::new(head.clone()).chain(rest));
            }
        }
        Ok(head)
    }

    /// The source as a file, which can be read twice. A pipe is first copied to a temporary one.
    pub fn make_file(&mut self, observer: &dyn Observer) -> Result<&File> {
        if let Self::Pipe(pipe) = self {
            let file =
                copy_to_temporary(pipe, observer).context("cannot copy it to a temporary file")?;
            *self = Self::File(file);
        }
        match self {
            Self::File(file) => Ok(file),
            Self::Pipe(_) => unreachable!("a pipe has just been replaced by its copy"),
        }
    }

    /// A reader of the bytes, whose progress `observer` watches.
    pub fn into_read(self, observer: &dyn Observer) -> Box<dyn Read> {
        match self {
            Self::File(file) => {
                let len = file.metadata().ok().map(|metadata| metadata.len());
                observer.watch(Box::new(file), len)
            }
            Self::Pipe(pipe) => observer.watch(pipe, None),
        }
    }
}

fn copy_to_temporary(pipe: impl Read, observer: &dyn Observer) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    let mut watched = observer.watch(Box::new(pipe), None);
    io::copy(&mut watched, &mut file)?;
    file.rewind()?;
    Ok(file)
}
