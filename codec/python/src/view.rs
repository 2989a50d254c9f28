//! A framework's tensor, as the package describes it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use varwire::{DType, Description, Lod, Readable, Strided, Variable};

use crate::error::{Result, misuse};
use crate::gpu;
use crate::kinds::{ShardingFields, sharding_fields, sharding_of};
use crate::memory::{Layout, Region};
use crate::parts::Parts;
use crate::targets::Destination;
use crate::tensors::{Memory, packed};

/// Tensors by name, in order.
pub type Views<'py> = Vec<(PyBackedStr, PyRef<'py, View>)>;

#[pyclass(frozen, module = "varwire._varwire")]
pub struct View {
    pub variable: Variable<Memory>,
    /// On the host, the memory that its values lie in.
    region: Option<Region>,
    is_writable: bool,
}

#[pymethods]
impl View {
    /// An array that has the buffer protocol.
    #[staticmethod]
    fn of_array(array: &Bound<'_, PyAny>, dtype: &str) -> Result<Self> {
        let (region, layout) = Region::of_array(array)?;
        Self::new(region, dtype, &layout)
    }

    /// A tensor within the `len` bytes at `address`, which `owner` keeps allocated. `start` and
    /// `strides` count elements.
    #[staticmethod]
    fn at(
        owner: Py<PyAny>,
        address: usize,
        len: usize,
        dtype: &str,
        shape: Vec<u64>,
        start: u64,
        mut strides: Vec<i64>,
    ) -> Result<Self> {
        let element_len = dtype_named(dtype)?.element_len();
        for stride in &mut strides {
            *stride = stride.saturating_mul(element_len as i64);
        }
        let start = start.saturating_mul(element_len as u64);
        Self::new(
            Region::at(address, len, owner),
            dtype,
            &Layout {
                shape: shape.into(),
                start,
                strides: strides.into(),
            },
        )
    }

    /// A contiguous tensor on a GPU, which `owner` keeps allocated. It is touched only after the work
    /// that is queued on `stream` now.
    #[staticmethod]
    fn on_gpu(
        py: Python<'_>,
        owner: Py<PyAny>,
        ordinal: u32,
        address: u64,
        stream: Option<usize>,
        dtype: &str,
        shape: Vec<u64>,
    ) -> Result<Self> {
        let description = Description::new(dtype_named(dtype)?, &shape)?;
        let values =
            py.detach(|| gpu::borrow(ordinal, address, description.byte_len(), stream, owner))?;
        Ok(Self {
            variable: Variable::new(description, Memory::Gpu(values))?,
            region: None,
            is_writable: true,
        })
    }

    /// The same bytes as elements of another dtype and shape.
    fn cast(&self, dtype: &str, shape: Vec<u64>) -> Result<Self> {
        self.described_as(Description::new(dtype_named(dtype)?, &shape)?)
    }

    /// The same values, which are a copy of the caller's and so cannot be its target.
    fn read_only(&self) -> Result<Self> {
        let mut view = self.described_as(self.description())?;
        view.is_writable = false;
        Ok(view)
    }

    fn with_lod(&self, levels: Vec<Vec<u64>>) -> Result<Self> {
        self.described_as(self.description().with_lod(Lod::new(levels)?)?)
    }

    fn with_rows(&self, height: u64, ids: PyRef<'_, Self>) -> Result<Self> {
        ids.variable.check_dtype(DType::I64)?;
        let (_, ids) = packed(ids.variable.clone())?.into_parts();
        self.described_as(self.description().with_rows(height, ids)?)
    }

    fn with_dist(
        &self,
        sharding: ShardingFields,
        global_shape: Vec<u64>,
        rank: u64,
    ) -> Result<Self> {
        self.described_as(self.description().with_dist(
            &sharding_of(sharding)?,
            &global_shape,
            rank,
        )?)
    }

    /// The dtype and the shape of its global tensor, and its sharding if it has one.
    fn global_description(&self) -> Result<(&'static str, Vec<u64>, Option<ShardingFields>)> {
        let global = self.variable.global();
        if !global.is_plain() {
            return Err(varwire::Error::unsupported("resharding LoD or selected rows").into());
        }
        let sharding = self
            .variable
            .dist()
            .map(|dist| sharding_fields(dist.sharding()));
        Ok((global.dtype().name(), global.shape().to_vec(), sharding))
    }

    /// Its parts. Without `copy`, they share its memory if that is contiguous.
    fn parts(&self, copy: bool) -> Result<Parts> {
        let region = match self.contiguous().filter(|_| !copy) {
            Some(region) => region,
            None => Region::owning(packed(self.variable.clone())?.into_parts().1)?,
        };
        Parts::new(&self.variable, region)
    }
}

impl View {
    fn new(region: Region, dtype: &str, layout: &Layout) -> Result<Self> {
        let description = Description::new(dtype_named(dtype)?, &layout.shape)?;
        let values = Strided::new(
            region.to_buffer(),
            &description,
            layout.start,
            &layout.strides,
        )?;
        Ok(Self {
            variable: Variable::new(description, Memory::Host(values))?,
            is_writable: region.is_writable,
            region: Some(region),
        })
    }

    /// Waits for the work that was queued before this view was made.
    pub fn wait(&self, py: Python<'_>) -> varwire::Result<()> {
        match self.variable.storage() {
            Memory::Gpu(values) => py.detach(|| values.wait()),
            Memory::Host(_) => Ok(()),
        }
    }

    fn description(&self) -> Description {
        self.variable.description().clone()
    }

    fn described_as(&self, description: Description) -> Result<Self> {
        Ok(Self {
            region: self.region.clone(),
            is_writable: self.is_writable,
            variable: Variable::new(description, self.variable.storage().clone())?,
        })
    }

    /// Exactly its values, if they lie on the host, in order and without gaps.
    fn contiguous(&self) -> Option<Region> {
        let (Memory::Host(values), Some(region)) = (self.variable.storage(), &self.region) else {
            return None;
        };
        match values.contiguous()? {
            // An empty tensor has no address.
            [] => Some(region.slice(0..0)),
            bytes => region.part(bytes.as_ptr_range()),
        }
    }

    /// Its memory, if the tensor `name` can be written in place.
    pub fn as_target(&self, name: &str) -> varwire::Result<Destination> {
        if !self.is_writable {
            return Err(misuse(
                name,
                "it is read-only or not a plain view of memory, so it cannot be filled in place",
            ));
        }
        if let Memory::Gpu(values) = self.variable.storage() {
            return Ok(Destination::Gpu(values.clone()));
        }
        let region = self.contiguous().map(Destination::Host);
        region.ok_or_else(|| {
            misuse(
                name,
                "it is not contiguous, so it cannot be filled in place",
            )
        })
    }
}

pub fn dtype_named(name: &str) -> PyResult<DType> {
    let mut dtypes = DType::ALL_WITH_SUB_BYTE.iter().copied();
    dtypes
        .find(|dtype| dtype.name() == name)
        .ok_or_else(|| PyValueError::new_err(format!("there is no dtype {name:?}")))
}
