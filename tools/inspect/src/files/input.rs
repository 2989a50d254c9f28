//! Opens a file or standard input, whatever its format.

use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use varwire::io::Reader;
use varwire::{Bytes, Decoder, Description, Envelope, Event, Message, Name};

use super::detect::detect;
use super::format::Format;
use super::read_options::ReadOptions;
use super::reading::Reading;
use super::saved::{ProgramChoice, Saved, SavedFile};
use super::source::Source;
use super::stdio::is_stdio;

/// An open input whose format is known.
pub struct Input {
    /// What to call it in errors and notices.
    pub label: String,
    pub reading: Reading,
    source: Source,
}

impl Input {
    /// Opens a file, or standard input for `-`. For saved tensors, it also finds their names.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let label = if is_stdio(path) {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        Self::open_with_label(path, label.clone(), options).context(label)
    }

    fn open_with_label(path: &Path, mut label: String, options: &ReadOptions) -> Result<Self> {
        let mut source = Source::open(path)?;
        let head = source.peek_head()?;
        let mut reading = Reading::new(detect(&head)?, options);

        if reading.format == Format::Pdiparams {
            reading.saved = examine_saved(&head, &mut source, path, &label, options)?;
        }
        if let Some(program) = &reading.saved.program_label {
            label = format!("{label}, read against {program}");
        }
        Ok(Self {
            label,
            reading,
            source,
        })
    }

    /// Whether it holds Paddle's saved tensors.
    pub fn is_saved(&self) -> bool {
        self.reading.format == Format::Pdiparams
    }

    /// The names and descriptions of the variables, from a pass of its own over the input. Saved
    /// tensors need that, since they have no header that lists them.
    pub fn scan(&mut self) -> Result<Vec<(Name, Description)>> {
        let observer = self.reading.options.observer.as_ref();
        let mut file = self.source.make_file(observer)?;
        let watched = observer.watch(Box::new(file), Some(file.metadata()?.len()));
        let mut reader = Reader::new(watched, self.reading.decoder()?);

        let mut variables = Vec::new();
        while let Some(event) = reader.read_event()? {
            if let Event::VariableStart(name, description) = event {
                variables.push((name, description));
                reader.skip_values();
            }
        }
        file.rewind()?;
        Ok(variables)
    }

    /// A reader that streams the input.
    pub fn into_reader(self) -> Result<Reader<impl Read, Box<dyn Decoder>>> {
        let decoder = self.reading.decoder()?;
        Ok(Reader::new(self.into_read(), decoder))
    }

    /// All of the bytes.
    pub fn into_bytes(self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.into_read().read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// All of the messages.
    pub fn into_messages(self) -> Result<Vec<Message>> {
        let label = self.label.clone();
        let mut reader = self.into_reader()?;
        let mut messages = Vec::new();
        while let Some(message) = reader.read_message().with_context(|| label.clone())? {
            messages.push(message);
        }
        Ok(messages)
    }

    fn into_read(self) -> Box<dyn Read> {
        self.source
            .into_read(self.reading.options.observer.as_ref())
    }
}

/// Works out the kind and the names of the saved tensors in `source`, which starts with `head`.
fn examine_saved(
    head: &[u8],
    source: &mut Source,
    path: &Path,
    label: &str,
    options: &ReadOptions,
) -> Result<Saved> {
    let observer = options.observer.as_ref();
    let decode_options = options.paddle_options();
    let mut saved = Saved::of_head(head, decode_options);

    let path = match source {
        Source::File(_) => Some(path),
        Source::Pipe(_) => None,
    };
    // Without a program, nothing could name the records of a pipe, so it is not worth copying.
    match (path, &options.program) {
        (None, ProgramChoice::None) => {}
        (None, ProgramChoice::Beside) => observer.notice(format_args!(
            "{label}: the variables are numbered, since a pipe has no program beside it; \
             --program gives one"
        )),
        (_, choice) => {
            let file = source.make_file(observer)?;
            let saved_file = SavedFile { file, path, label };
            saved.find_names(saved_file, choice, decode_options, observer)?;
        }
    }
    Ok(saved)
}

/// What the header of a file's first message says.
pub struct Glance {
    pub envelope: Envelope,
    pub variables: Vec<(Name, Description)>,
}

/// Looks at the first header in a regular file, if its format has headers. This is for a file that
/// is about to be replaced, so it gives no notice, and any failure gives `None`.
pub fn glance(path: &Path, options: &ReadOptions) -> Option<Glance> {
    if is_stdio(path) || !path.is_file() {
        return None;
    }
    let mut source = Source::open(path).ok()?;
    let head = source.peek_head().ok()?;
    let format = detect(&head).ok()?;
    let decoder = Reading::new(format, options).decoder().ok()?;

    let watched = source.into_read(options.observer.as_ref());
    let mut reader = Reader::new(watched, decoder);
    let Ok(Some(Event::MessageStart(envelope))) = reader.read_event() else {
        return None;
    };
    let variables = reader.decoder().upcoming()?.to_vec();
    Some(Glance {
        envelope,
        variables,
    })
}
