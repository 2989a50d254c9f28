//! What the package makes a tensor of.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString, PyTuple};
use smallvec::SmallVec;
use varwire::{DType, Description, Name, Variable};

use crate::error::{Result, misuse};
use crate::kinds::{KindFields, kind_fields};
use crate::memory::{Bytes, Region};

/// In Python it is a tuple of these fields.
pub struct Parts {
    memory: Region,
    dtype: DType,
    shape: SmallVec<[u64; 4]>,
    /// The rest of its description. Few tensors have any.
    kind: Option<Box<KindFields>>,
}

impl Parts {
    pub fn new(description: &Description, memory: Region) -> Result<Self> {
        Ok(Self {
            memory,
            dtype: description.dtype(),
            shape: description.shape().into(),
            kind: kind_fields(description)?.map(Box::new),
        })
    }

    /// Those of a tensor that has been read, in memory of its own.
    pub fn owning(name: &str, variable: Variable) -> Result<Self> {
        check_is_tensor(name, &variable)?;
        let (description, values) = variable.into_parts();
        Self::new(&description, Region::owning(values)?)
    }
}

impl<'py> IntoPyObject<'py> for Parts {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let shape = PyTuple::new(py, self.shape)?;
        let kind = self.kind.map(|kind| *kind);
        (Bytes(self.memory), name_of(py, self.dtype), shape, kind).into_pyobject(py)
    }
}

/// In Python it is a list of pairs.
pub struct NamedParts(pub Vec<(Name, Parts)>);

impl<'py> IntoPyObject<'py> for NamedParts {
    type Target = PyList;
    type Output = Bound<'py, PyList>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let pairs = self.0.into_iter();
        PyList::new(
            py,
            pairs.map(|(name, parts)| (PyString::new(py, &name), parts)),
        )
    }
}

/// The package looks each name up. That is fastest with strings that it has seen before.
fn name_of(py: Python<'_>, dtype: DType) -> &'static Py<PyString> {
    static NAMES: PyOnceLock<Vec<(DType, Py<PyString>)>> = PyOnceLock::new();
    let names = NAMES.get_or_init(py, || {
        let named = |dtype: &DType| (*dtype, PyString::intern(py, dtype.name()).unbind());
        DType::ALL_WITH_SUB_BYTE.iter().map(named).collect()
    });
    let found = names.iter().find(|(listed, _)| *listed == dtype);
    &found.expect("every dtype is listed").1
}

pub fn check_is_tensor(name: &str, description: &Description) -> varwire::Result<()> {
    if description.patch().is_some() {
        return Err(misuse(
            name,
            "it is a patch and not a tensor; apply it to its base",
        ));
    }
    Ok(())
}
