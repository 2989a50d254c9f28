//! Files and model folders.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use varwire::files::internal::{counted, is_folder_path};
use varwire::files::{self, Format, ReadAt, ReadOptions, Tensor, WriteOptions};
use varwire::patch::internal::forget_marks;
use varwire::{Buffer, Envelope, ErrorKind, Name};

use crate::encoding::compression_named;
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::memory::Region;
use crate::parts::{NamedParts, Parts, check_is_tensor};
use crate::targets::Targets;
use crate::tensors::{map, message_of, on_host, staged, staging_of};
use crate::view::Views;

/// A request to an object store takes long, so each fetches this much.
const REMOTE_WINDOW_LEN: usize = 16 << 20;

#[pyclass(frozen, module = "varwire._varwire")]
pub struct Checkpoint(files::Checkpoint);

#[pymethods]
impl Checkpoint {
    /// Opens a file or a folder. `message` chooses one of a file that has several.
    #[new]
    fn new(py: Python<'_>, path: PathBuf, message: Option<usize>) -> Result<Self> {
        let Some(index) = message else {
            return Ok(Self(
                py.detach(|| files::Checkpoint::open_with(path, &read_options()))?,
            ));
        };
        let found = py.detach(|| {
            let mut last = None;
            let mut messages = files::Checkpoint::open_each(path, &read_options())?;
            for _ in 0..=index {
                last = messages.next().transpose()?;
                if last.is_none() {
                    break;
                }
            }
            Ok::<_, varwire::Error>(last)
        })?;
        Ok(Self(found.ok_or_else(|| {
            PyIndexError::new_err(format!("the file has no message {index}"))
        })?))
    }

    /// Opens a file of `len` bytes, of which `read_range(start, end)` gives any.
    #[staticmethod]
    fn of_ranges(py: Python<'_>, read_range: Py<PyAny>, len: u64, label: &str) -> Result<Self> {
        let source = Ranges { read_range, len };
        Ok(Self(py.detach(|| {
            files::Checkpoint::from_source(source, label, &read_options())
        })?))
    }

    fn names(&self) -> Vec<&str> {
        self.0
            .tensors()
            .iter()
            .map(|tensor| tensor.name().as_str())
            .collect()
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        let mut envelope = self.0.envelope().clone();
        forget_marks(&mut envelope);
        envelope.metadata
    }

    fn describe(&self, name: &str) -> Result<(&'static str, Vec<u64>)> {
        let tensor = self.0.get(name)?;
        Ok((tensor.dtype().name(), tensor.shape().to_vec()))
    }

    /// One tensor, or the part that has these ranges of its leading dims.
    fn load_one(
        &self,
        py: Python<'_>,
        name: &str,
        ranges: Option<Vec<(u64, u64)>>,
    ) -> Result<Parts> {
        let mut tensor = self.0.get(name)?.clone();
        if let Some(ranges) = ranges {
            let description = py.detach(|| tensor.description())?;
            check_is_tensor(name, &description)?;
            if !description.is_plain() {
                let reason = "a slice would lose its LoD, row ids or placements; use get_tensor";
                return Err(varwire::Error::unrepresentable(reason)
                    .in_variable(name)
                    .into());
            }
            let ranges: Vec<_> = ranges.into_iter().map(|(start, end)| start..end).collect();
            tensor = tensor.slice(&ranges)?;
        }
        // Only a checkpoint has an observer, which hears Ctrl-C.
        let alone = self.0.with_only(tensor)?;
        let (_, mut variables) = py.detach(|| alone.load())?.into_parts();
        let (name, variable) = variables.remove(0);
        Parts::owning(&name, variable)
    }

    fn load(&self, py: Python<'_>) -> Result<NamedParts> {
        let (_, variables) = py.detach(|| self.0.load())?.into_parts();
        let mut tensors = Vec::new();
        for (name, variable) in variables {
            tensors.push((name.clone(), Parts::owning(&name, variable)?));
        }
        Ok(NamedParts(tensors))
    }

    /// As `load`, but each tensor's memory is empty.
    fn outline(&self, py: Python<'_>) -> Result<NamedParts> {
        let mut tensors = Vec::new();
        for (name, description) in py.detach(|| self.0.descriptions())? {
            check_is_tensor(&name, &description)?;
            tensors.push((
                name,
                Parts::new(&description, Region::sharing(Buffer::default()))?,
            ));
        }
        Ok(NamedParts(tensors))
    }

    /// Checks that its tensors fit the targets of their names. Returns the names of the other targets,
    /// and those of its other tensors. If `is_strict`, it fails unless there are none.
    fn check_fits(
        &self,
        py: Python<'_>,
        views: Views<'_>,
        is_strict: bool,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let targets = Targets::of(views)?;
        let missing: Vec<String> = targets
            .missing_from(self.0.tensors().iter().map(Tensor::name))
            .iter()
            .map(Name::to_string)
            .collect();
        let (expected, unexpected): (Vec<&Tensor>, Vec<&Tensor>) = self
            .0
            .tensors()
            .iter()
            .partition(|tensor| targets.description(tensor.name()).is_ok());
        let unexpected: Vec<String> = unexpected
            .iter()
            .map(|tensor| tensor.name().to_string())
            .collect();

        for (names, place) in [(&missing, "in the file"), (&unexpected, "in the model")] {
            if let Some(name) = names.first().filter(|_| is_strict) {
                let error = varwire::Error::from(ErrorKind::UnknownName).in_variable(name);
                return Err(error
                    .in_context(format_args!(
                        "{place}, which lacks {}",
                        counted(names.len(), "tensor")
                    ))
                    .into());
            }
        }
        py.detach(|| {
            for tensor in expected {
                targets.check_takes(tensor.name(), &tensor.description()?)?;
            }
            Ok((missing, unexpected))
        })
    }

    /// Fills the targets that it has a tensor for, which are known to fit.
    fn load_into(&self, py: Python<'_>, views: Views<'_>) -> Result<()> {
        let mut targets = Targets::of(views)?;
        Ok(py.detach(|| targets.fill_from(&self.0))?)
    }
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    views: Views<'_>,
    path: PathBuf,
    metadata: BTreeMap<String, String>,
    compress: Option<&str>,
    sync: bool,
) -> Result<()> {
    let mut message = message_of(Envelope::default(), views)?;
    message.envelope_mut().metadata = metadata;
    let mut options = WriteOptions::default()
        .with_compression(compression_named(compress)?)
        .with_sync(sync)
        .with_any_dtype(true)
        .with_observer(Arc::new(Interpreter));
    if Format::of_path(&path).is_none() && !is_folder_path(&path) {
        options.format = Some(Format::Frame);
    }

    Ok(py.detach(|| {
        if let Some(staging) = staging_of(&[&message])? {
            return staging.save(path, &map(message, staged)?, &options);
        }
        let (envelope, variables) = map(message, on_host)?.into_parts();
        let mut checkpoint = files::Checkpoint::new(envelope);
        for (name, variable) in variables {
            checkpoint.push(Tensor::strided(name, variable))?;
        }
        checkpoint.save(path, &options)
    })?)
}

fn read_options() -> ReadOptions {
    ReadOptions::default().with_observer(Arc::new(Interpreter))
}

/// A file that Python reads.
struct Ranges {
    read_range: Py<PyAny>,
    len: u64,
}

impl ReadAt for Ranges {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.len)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let end = offset + out.len() as u64;
        let fetch =
            |py: Python<'_>| Region::of_bytes(self.read_range.call1(py, (offset, end))?.bind(py));
        let bytes = Python::attach(fetch).map_err(io::Error::other)?;
        if bytes.as_ref().len() != out.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        out.copy_from_slice(bytes.as_ref());
        Ok(())
    }

    fn window_len(&self) -> usize {
        REMOTE_WINDOW_LEN
    }
}
