//! Lists the messages of an input, one after another.

use std::fmt;
use std::sync::Arc;

use varwire_core::{Error, Result};

use super::frames::FrameLister;
use super::reading::Reading;
use super::scanner::Scanner;
use super::source::Source;
use crate::context::Context;
use crate::tensor::Values;
use crate::{Checkpoint, Format, ReadOptions, Tensor};

/// The messages of a file, each as a [`Checkpoint`]. There is at least one, and nothing follows an
/// error. [`Checkpoint::open_each`] gives them.
pub struct Checkpoints {
    /// `None` after the last message.
    lister: Option<Lister>,
    label: String,
    options: ReadOptions,
}

enum Lister {
    Frames(FrameLister),
    Raw {
        scanner: Scanner,
        source: Arc<Source>,
        format: Format,
    },
    Folder(Box<Checkpoint>),
}

/// Values that lie in a file as they are.
struct Raw {
    source: Arc<Source>,
    offset: u64,
}

impl Checkpoints {
    pub(crate) fn of_file(source: Arc<Source>, reading: &Reading, label: &str) -> Result<Self> {
        let format = reading.format;
        let lister = if format == Format::Frame {
            Lister::Frames(FrameLister::new(source, reading.options.limits))
        } else {
            let scanner = Scanner::new(source.clone(), format, reading.decoder()?);
            Lister::Raw {
                scanner,
                source,
                format,
            }
        };
        Ok(Self {
            lister: Some(lister),
            label: label.into(),
            options: reading.options.clone(),
        })
    }

    pub(crate) fn of_folder(model: Checkpoint, label: &str, options: &ReadOptions) -> Self {
        Self {
            lister: Some(Lister::Folder(Box::new(model))),
            label: label.into(),
            options: options.clone(),
        }
    }

    /// Whether the last message has been given.
    #[doc(hidden)]
    pub fn is_at_end(&self) -> bool {
        self.lister.is_none()
    }

    /// The first message, which must be the only one.
    #[doc(hidden)]
    pub fn into_only(mut self) -> Result<Checkpoint> {
        let first = self.next().expect("an input is never empty")?;
        // Bytes after the first message may be damage, and then that is the error to give.
        if self.next().transpose()?.is_some() {
            let reason = "it holds several messages, where one is needed";
            return Err(Error::malformed(reason).in_context(self.label));
        }
        Ok(first)
    }

    /// The next message. It puts the lister back if another follows.
    fn list(&mut self, mut lister: Lister) -> Result<Checkpoint> {
        let (checkpoint, is_last) = match lister {
            Lister::Frames(ref mut frames) => {
                (frames.next_checkpoint(&self.options)?, frames.is_at_end())
            }
            Lister::Raw {
                ref mut scanner,
                ref source,
                format,
            } => (self.list_raw(scanner, source, format)?, scanner.is_at_end()),
            Lister::Folder(model) => return Ok(*model),
        };
        if !is_last {
            self.lister = Some(lister);
        }
        Ok(checkpoint)
    }

    fn list_raw(
        &self,
        scanner: &mut Scanner,
        source: &Arc<Source>,
        format: Format,
    ) -> Result<Checkpoint> {
        let listing = scanner.next_listing()?;
        let mut checkpoint = Checkpoint::of_file(listing.envelope, format, &self.options);
        for entry in listing.entries {
            let values = Raw {
                source: source.clone(),
                offset: entry.offset,
            };
            let thread_count = self.options.thread_count;
            checkpoint.push(Tensor::of_values(
                entry.name,
                entry.description,
                values,
                thread_count,
            ))?;
        }
        Ok(checkpoint)
    }
}

impl Iterator for Checkpoints {
    type Item = Result<Checkpoint>;

    fn next(&mut self) -> Option<Self::Item> {
        let lister = self.lister.take()?;
        Some(self.list(lister).context(&self.label))
    }
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoints").field(&self.label).finish()
    }
}

impl Values for Raw {
    fn window_len(&self) -> usize {
        self.source.window_len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.source
            .read_at(self.offset + offset, out)
            .context(self.source.label())
    }
}
