//! Opens a file, a pipe or a model folder, whatever its format.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use varwire_core::{Decoder, Description, Envelope, Event, Name, Result};
use varwire_io::Reader;

use super::detect::{HEAD_LEN, detect};
use super::path_file::PathFile;
use super::reading::Reading;
use super::source::Source;
use super::{Checkpoints, ReadAt, ReadOptions};
use crate::context::Context;
use crate::folder::{self, index};
use crate::formats::saved::{Saved, SavedFile};
use crate::{Checkpoint, Format, Observer, ProgramChoice, Progress};

/// An open input whose format is known.
#[doc(hidden)]
pub struct Input {
    /// What to call it in errors and notices.
    pub label: String,
    pub reading: Reading,
    body: Body,
}

enum Body {
    File(Arc<Source>),
    /// It can be read only once, so it is copied to a temporary file if that is not enough.
    Pipe(Box<dyn Read>),
    Folder(Box<Checkpoint>),
}

#[doc(hidden)]
impl Input {
    /// Opens a file, a named pipe, a model folder or its index.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        if path.is_dir() {
            return folder::open(path, options);
        }

        let label = path.display().to_string();
        let file = File::open(path).context(&label)?;
        if !file.metadata().context(&label)?.is_file() {
            return Self::of_pipe(Box::new(file), &label, options);
        }
        let source = source_of(file, path)?;
        if index::is_index(path, source.head()) {
            return folder::open_index(path, options);
        }
        Self::of_file(source, Some(path), options)
    }

    /// Opens a regular file that a folder holds.
    pub(crate) fn open_member(path: &Path, options: &ReadOptions) -> Result<Self> {
        Self::of_file(open_source(path)?, Some(path), options)
    }

    pub fn of_bytes(
        bytes: impl ReadAt + 'static,
        label: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        Self::of_file(Source::new(bytes, label).context(label)?, None, options)
    }

    pub fn of_pipe(mut pipe: Box<dyn Read>, label: &str, options: &ReadOptions) -> Result<Self> {
        let mut head = Vec::new();
        pipe.by_ref()
            .take(HEAD_LEN)
            .read_to_end(&mut head)
            .context(label)?;
        // A pipe cannot be rewound, so a copy of the head is put in front of the rest.
        let body = Body::Pipe(Box::new(Cursor::new(head.clone()).chain(pipe)));
        Self::new(body, &head, label, None, options).context(label)
    }

    pub(crate) fn of_folder(model: Checkpoint, label: String, reading: Reading) -> Self {
        let body = Body::Folder(Box::new(model));
        Self {
            label,
            reading,
            body,
        }
    }

    fn of_file(source: Arc<Source>, path: Option<&Path>, options: &ReadOptions) -> Result<Self> {
        let body = Body::File(source.clone());
        let options = options.for_file(source.len());
        Self::new(body, source.head(), source.label(), path, &options).context(source.label())
    }

    fn new(
        body: Body,
        head: &[u8],
        label: &str,
        path: Option<&Path>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let mut input = Self {
            label: label.into(),
            reading: Reading::new(detect(head)?, options),
            body,
        };
        if let Some(stem) = path.and_then(Path::file_stem) {
            input.reading.array_name = stem.to_string_lossy().as_ref().into();
        }
        if input.is_saved() {
            input.name_saved(head, path, options)?;
        }
        Ok(input)
    }

    /// Whether it holds Paddle's saved tensors.
    pub fn is_saved(&self) -> bool {
        self.reading.format == Format::Pdiparams
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.body, Body::Pipe(_))
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.body, Body::Folder(_))
    }

    /// Its messages, whose values can be read in any order. It can be called again and again.
    pub fn checkpoints(&mut self) -> Result<Checkpoints> {
        if let Body::Folder(model) = &self.body {
            let options = &self.reading.options;
            return Ok(Checkpoints::of_folder(
                Checkpoint::clone(model),
                &self.label,
                options,
            ));
        }
        let source = self.make_file().context(&self.label)?;
        Checkpoints::of_file(source, &self.reading, &self.label).context(&self.label)
    }

    /// The bytes of a regular file from its start, or `None` for any other input.
    pub fn file_bytes(&self) -> Option<impl Read + use<>> {
        match &self.body {
            Body::File(source) => Some(source.reader()),
            Body::Pipe(_) | Body::Folder(_) => None,
        }
    }

    /// Its bytes as a stream, whose progress the observer watches. A folder has none.
    pub fn into_bytes(self) -> impl Read {
        let observer = self.reading.options.observer.as_ref();
        match self.body {
            Body::File(source) => {
                Watched::new(Box::new(source.reader()), Some(source.len()), observer)
            }
            Body::Pipe(pipe) => Watched::new(pipe, None, observer),
            Body::Folder(_) => unreachable!("a folder is read by its checkpoints"),
        }
    }

    /// A reader that streams the bytes.
    pub fn into_reader(self) -> Result<Reader<impl Read, Box<dyn Decoder>>> {
        let decoder = self.reading.decoder()?;
        Ok(Reader::new(self.into_bytes(), decoder))
    }

    /// Works out the kind and the names of saved tensors.
    fn name_saved(
        &mut self,
        head: &[u8],
        path: Option<&Path>,
        options: &ReadOptions,
    ) -> Result<()> {
        let observer = options.observer.as_ref();
        let decode_options = options.paddle_options();
        let label = self.label.clone();
        let mut saved = Saved::of_head(head, decode_options);

        // Without a path or a program, nothing could name the records, so a pipe is not copied.
        match (path, &options.program) {
            (None, ProgramChoice::None) => {}
            (None, ProgramChoice::Beside) => observer.notice(format_args!(
                "{label}: the variables are numbered, since a pipe has no program beside it; \
                 ReadOptions::program gives one"
            )),
            (_, choice) => {
                let file = &self.make_file()?;
                let saved_file = SavedFile {
                    file,
                    path,
                    label: &label,
                };
                saved.find_names(saved_file, choice, decode_options, observer)?;
            }
        }

        if let Some(program) = &saved.program_label {
            self.label = format!("{label}, read against {program}");
        }
        self.reading.saved = saved;
        Ok(())
    }

    /// The input as a file. A pipe is first copied to a temporary one.
    fn make_file(&mut self) -> Result<Arc<Source>> {
        let source = match &mut self.body {
            Body::File(source) => return Ok(source.clone()),
            Body::Pipe(pipe) => {
                let pipe = std::mem::replace(pipe, Box::new(io::empty()));
                let watched = Watched::new(pipe, None, self.reading.options.observer.as_ref());
                let copy =
                    copy_to_temporary(watched).context("cannot copy it to a temporary file")?;
                Source::new(copy, &self.label)?
            }
            Body::Folder(_) => unreachable!("a folder is never one file"),
        };
        self.body = Body::File(source.clone());
        Ok(source)
    }
}

/// Opens a file that must be a regular one. Opening a named pipe could wait for ever.
pub(crate) fn open_source(path: &Path) -> Result<Arc<Source>> {
    if !path.metadata().context(path.display())?.is_file() {
        return Err(io::Error::other("it is not a regular file")).context(path.display());
    }
    source_of(File::open(path).context(path.display())?, path)
}

fn source_of(file: File, path: &Path) -> Result<Arc<Source>> {
    let label = path.display().to_string();
    let file = PathFile::new(file, path).context(&label)?;
    Source::new(file, &label).context(&label)
}

fn copy_to_temporary(mut pipe: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    Ok(file)
}

/// A stream that reports its progress.
struct Watched {
    bytes: Box<dyn Read>,
    progress: Progress,
}

impl Watched {
    fn new(bytes: Box<dyn Read>, total_len: Option<u64>, observer: &dyn Observer) -> Self {
        let progress = observer.begin(total_len);
        Self { bytes, progress }
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.read(buffer)?;
        (self.progress)(len as u64)?;
        Ok(len)
    }
}

/// What the header of a file's first message says.
pub struct Glance {
    pub envelope: Envelope,
    pub variables: Vec<(Name, Description)>,
}

/// Looks at the first header in a regular file, if its format has headers. This is for a file that
/// is about to be replaced, so it gives no notice, and any failure gives `None`.
pub fn glance(path: &Path, options: &ReadOptions) -> Option<Glance> {
    let source = open_source(path).ok()?;
    let format = detect(source.head()).ok()?;
    let decoder = Reading::new(format, options).decoder().ok()?;

    let mut reader = Reader::new(source.reader(), decoder);
    let Ok(Some(Event::MessageStart(envelope))) = reader.read_event() else {
        return None;
    };
    let variables = reader.decoder().upcoming()?.to_vec();
    Some(Glance {
        envelope,
        variables,
    })
}
