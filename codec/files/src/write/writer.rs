//! The public ways to write a checkpoint.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use varwire_core::{Description, Envelope, Error, ErrorKind, Message, Name, Result, Variable};

use super::sink::Sink;
use crate::{Checkpoint, Progress, Tensor, WriteOptions};

/// Writes `message` to a file, or to a model folder if `path` ends in `/`.
///
/// The file or the folder appears whole or not at all. In a folder that exists, the new files replace
/// those of an earlier model as one set.
///
/// # Errors
/// Fails if the path has no format, if the format cannot hold the message, or if writing fails.
pub fn save(path: impl AsRef<Path>, message: &Message, options: &WriteOptions) -> Result<()> {
    Checkpoint::of_message(message)?.save(path, options)
}

/// Writes a checkpoint one tensor at a time, so that only one need be in memory.
///
/// Every format lists its tensors before their values, so the writer is told of them all at the
/// start. Nothing appears before [`finish`](Self::finish), and dropping the writer leaves no trace.
///
/// ```
/// use varwire_core::{DType, Description, Envelope, Variable};
/// use varwire_files::{WriteOptions, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let layer = Description::new(DType::F32, &[2])?;
/// let variables = [("a".into(), layer.clone()), ("b".into(), layer)];
/// let mut writer = Writer::create(&path, &Envelope::default(), &variables, &WriteOptions::default())?;
/// for name in ["a", "b"] {
///     writer.write(name, &Variable::dense(&[2], vec![1f32, 2.0])?)?;
/// }
/// writer.finish()?;
/// # Ok::<(), varwire_core::Error>(())
/// ```
pub struct Writer {
    /// `None` once a tensor has been written in part.
    sink: Option<Sink>,
    /// The tensors that are still to come.
    due: HashMap<Name, Due>,
    progress: Progress,
}

struct Due {
    position: usize,
    description: Description,
}

impl Writer {
    /// Begins a file of these variables, or a model folder if `path` ends in `/`.
    ///
    /// # Errors
    /// Fails if a name is repeated, and otherwise as [`save`] does.
    pub fn create(
        path: impl AsRef<Path>,
        envelope: &Envelope,
        variables: &[(Name, Description)],
        options: &WriteOptions,
    ) -> Result<Self> {
        let mut sink = Sink::create(path.as_ref(), options)?;
        // Every output has room for a first message.
        let _ = sink.start_message(envelope, variables)?;

        let mut due = HashMap::new();
        let mut total_len = 0u64;
        for (position, (name, description)) in variables.iter().enumerate() {
            total_len = total_len.saturating_add(description.byte_len());
            let description = description.clone();
            due.insert(
                name.clone(),
                Due {
                    position,
                    description,
                },
            );
        }
        Ok(Self {
            sink: Some(sink),
            due,
            progress: options.observer.begin(Some(total_len)),
        })
    }

    /// Writes one of the variables. They may come in any order, but one that comes before the format
    /// wants it waits in a temporary file.
    ///
    /// # Errors
    /// Fails if the variable was not announced so, or has been written before. The writer is then as
    /// it was. If writing fails, it is of no more use.
    pub fn write(&mut self, name: &str, variable: &Variable) -> Result<()> {
        self.copy(&Tensor::new(name, variable.clone()))
    }

    /// Like [`write`](Self::write), for a tensor of another checkpoint, which need not fit in memory.
    ///
    /// # Errors
    /// As `write`. It also fails if the tensor cannot be read or is damaged.
    pub fn copy(&mut self, tensor: &Tensor) -> Result<()> {
        let name = tensor.name();
        let position = self
            .position_of(tensor)
            .map_err(|error| error.in_variable(name))?;

        let mut sink = self.sink.take().ok_or_else(already_failed)?;
        sink.write_tensor(position, tensor, &self.progress)?;
        self.sink = Some(sink);
        self.due.remove(name);
        Ok(())
    }

    /// Makes the file or the folder appear.
    ///
    /// # Errors
    /// Fails if a variable has not been written, or if writing fails.
    pub fn finish(self) -> Result<()> {
        let mut sink = self.sink.ok_or_else(already_failed)?;
        if let Some((name, _)) = self.due.iter().min_by_key(|(_, due)| due.position) {
            return Err(Error::from(ErrorKind::Misuse("it has not been written")).in_variable(name));
        }
        sink.end_message()?;
        sink.commit()?;
        Ok(())
    }

    /// Fails unless `tensor` is due, and is as it was announced.
    fn position_of(&self, tensor: &Tensor) -> Result<usize> {
        let Some(due) = self.due.get(tensor.name()) else {
            return Err(
                ErrorKind::Misuse("it was not announced, or has been written already").into(),
            );
        };
        let description = tensor.description()?;
        description.check_dtype(due.description.dtype())?;
        description.check_shape(due.description.shape())?;
        if description != due.description {
            return Err(
                ErrorKind::Misuse("it does not have the description that was announced").into(),
            );
        }
        Ok(due.position)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer({} tensors to come)", self.due.len())
    }
}

fn already_failed() -> Error {
    ErrorKind::Misuse("the writer has already failed").into()
}
