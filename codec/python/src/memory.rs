//! Memory that Python and Rust both reach.
//!
//! Python has no borrow checker. As with NumPy, its user must not write to a tensor while a call that
//! has released the GIL is working on it. Doing so gives mixed values, but every length and address is
//! fixed before the call, so it cannot take varwire out of bounds.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyType};
use smallvec::SmallVec;
use varwire::Buffer;

use crate::error::Result;

/// A range of addresses, which stays allocated while this or a clone lives.
#[derive(Clone)]
pub struct Region {
    start: NonNull<u8>,
    len: usize,
    pub is_writable: bool,
    _keeper: Arc<Keeper>,
}

#[expect(dead_code, reason = "each is held only to keep its memory alive")]
enum Keeper {
    Buffer(Buffer),
    Export(Export),
    Object(Py<PyAny>),
}

// SAFETY: the keeper may be dropped on any thread, and the bytes are plain memory.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

/// Where the elements of a tensor lie in a region.
pub struct Layout {
    pub shape: SmallVec<[u64; 4]>,
    pub start: u64,
    /// In bytes.
    pub strides: SmallVec<[i64; 4]>,
}

impl Region {
    /// Memory that nothing else has, for Python to keep and to write. Shared bytes are copied.
    pub fn owning(mut buffer: Buffer) -> varwire::Result<Self> {
        let bytes = buffer.make_mut()?;
        Ok(Self {
            len: bytes.len(),
            start: NonNull::from(bytes).cast(),
            is_writable: true,
            _keeper: Arc::new(Keeper::Buffer(buffer)),
        })
    }

    /// Shares a buffer, for reading only.
    pub fn sharing(buffer: Buffer) -> Self {
        Self {
            len: buffer.len(),
            start: NonNull::from(&*buffer).cast(),
            is_writable: false,
            _keeper: Arc::new(Keeper::Buffer(buffer)),
        }
    }

    /// The `len` bytes at `address`. The package's adapters vouch that `owner` keeps them allocated.
    pub fn at(address: usize, len: usize, owner: Py<PyAny>) -> Self {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address));
        Self {
            len: if start.is_some() { len } else { 0 },
            start: start.unwrap_or(NonNull::dangling()),
            is_writable: true,
            _keeper: Arc::new(Keeper::Object(owner)),
        }
    }

    /// The bytes of a bytes-like object.
    pub fn of_bytes(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let export = Export::of(object, ffi::PyBUF_SIMPLE)?;
        let len = export.0.len;
        Ok(export.into_region(0..len))
    }

    /// All the memory that the elements of an array span. Their format is not asked for, since NumPy
    /// has none for bf16 and fp8.
    pub fn of_array(array: &Bound<'_, PyAny>) -> PyResult<(Self, Layout)> {
        let export = Export::of(array, ffi::PyBUF_STRIDES)?;
        let mut layout = Layout {
            shape: SmallVec::new(),
            start: 0,
            strides: SmallVec::new(),
        };
        let mut span = 0..export.0.itemsize;
        for dim in 0..export.0.ndim as usize {
            // SAFETY: an export with strides has `ndim` of them, and as many dims.
            let (count, stride) = unsafe { (*export.0.shape.add(dim), *export.0.strides.add(dim)) };
            let reach = (count - 1).saturating_mul(stride);
            span = span.start.saturating_add(reach.min(0))..span.end.saturating_add(reach.max(0));
            layout.shape.push(count as u64);
            layout.strides.push(stride as i64);
        }
        if export.0.len == 0 {
            span = 0..0;
        }
        layout.start = span.start.unsigned_abs() as u64;
        Ok((export.into_region(span), layout))
    }

    /// Its addresses.
    pub fn range(&self) -> Range<usize> {
        let start = self.start.addr().get();
        start..start + self.len
    }

    /// The part that has these addresses, if it has them all.
    pub fn part(&self, bytes: Range<*const u8>) -> Option<Self> {
        let offset = bytes.start.addr().checked_sub(self.range().start)?;
        let end = bytes.end.addr().checked_sub(self.range().start)?;
        (end <= self.len).then(|| self.slice(offset..end))
    }

    /// The part that has these offsets.
    pub fn slice(&self, offsets: Range<usize>) -> Self {
        assert!(offsets.start <= offsets.end && offsets.end <= self.len);
        Self {
            // SAFETY: the offset is within the region.
            start: unsafe { self.start.add(offsets.start) },
            len: offsets.len(),
            ..self.clone()
        }
    }

    /// The same bytes as a buffer, which copies them before it writes.
    pub fn to_buffer(&self) -> Buffer {
        varwire::Bytes::from_owner(self.clone()).into()
    }

    /// The bytes for writing.
    ///
    /// # Safety
    /// The region must be writable and outlive the result, and Rust must have no other reference to
    /// its bytes meanwhile.
    pub unsafe fn bytes_mut(&self) -> &'static mut [u8] {
        // SAFETY: the caller vouches for that.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Region {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the keeper keeps the bytes allocated. The module's comment says who may write them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

/// An object's memory, by the buffer protocol. While it lives, the object cannot be resized.
struct Export(Box<ffi::Py_buffer>);

// SAFETY: it is only read, and is released with the interpreter attached.
unsafe impl Send for Export {}
// SAFETY: as above.
unsafe impl Sync for Export {}

impl Export {
    fn of(object: &Bound<'_, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and the box keeps the view at one address.
        if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, flags) } != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        Ok(Self(view))
    }

    /// The bytes at these offsets from its first element.
    fn into_region(self, span: Range<isize>) -> Region {
        let start = self.0.buf.cast::<u8>().wrapping_offset(span.start);
        Region {
            start: NonNull::new(start).unwrap_or(NonNull::dangling()),
            len: span.len(),
            is_writable: self.0.readonly == 0,
            _keeper: Arc::new(Keeper::Export(self)),
        }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // SAFETY: the view was filled by `PyObject_GetBuffer`, and is released once.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// Bytes that varwire has made, such as a frame or a patch.
///
/// It can be given to anything that takes a bytes-like object. With protocol 5 it is pickled out of
/// band, so an object store such as Ray's does not copy it.
///
/// >>> data = varwire.dumps({})
/// >>> bytes(data[1:4])
/// b'VWF'
#[pyclass(frozen, module = "varwire")]
pub struct Bytes(pub Region);

#[pymethods]
impl Bytes {
    #[new]
    fn new(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        Region::of_bytes(data).map(Self)
    }

    /// New, writable memory that is aligned for any dtype.
    #[staticmethod]
    fn _zeroed(len: u64) -> Result<Self> {
        Ok(Self(Region::owning(Buffer::zeroed(len)?)?))
    }

    /// Itself if it may be written, and otherwise a copy that may.
    fn _writable(this: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        let region = &this.get().0;
        if region.is_writable {
            return Ok(this);
        }
        let copy = this.py().detach(|| Region::owning(region.to_buffer()))?;
        Ok(Bound::new(this.py(), Self(copy))?)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        if view.is_null() {
            return Err(PyBufferError::new_err("there is no view to fill"));
        }
        let Region {
            start,
            len,
            is_writable,
            ..
        } = this.get().0;
        let is_read_only = c_int::from(!is_writable);
        // SAFETY: the view gets a reference to this object, whose region never changes.
        let status = unsafe {
            ffi::PyBuffer_FillInfo(
                view,
                this.as_ptr(),
                start.as_ptr().cast(),
                len as isize,
                is_read_only,
                flags,
            )
        };
        if status != 0 {
            return Err(PyErr::fetch(this.py()));
        }
        Ok(())
    }

    fn __len__(&self) -> usize {
        self.0.len
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.as_ref())
    }

    fn __getitem__<'py>(
        this: &Bound<'py, Self>,
        index: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        PyMemoryView::from(this.as_any())?.get_item(index)
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        Region::of_bytes(other).is_ok_and(|other| self.0.as_ref() == other.as_ref())
    }

    fn __repr__(&self) -> String {
        format!("<varwire.Bytes of {} bytes>", self.0.len)
    }

    fn __reduce_ex__<'py>(
        this: &Bound<'py, Self>,
        protocol: u32,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyAny>,))> {
        let py = this.py();
        let data = match protocol {
            ..5 if this.get().0.is_writable => {
                PyByteArray::new(py, this.get().0.as_ref()).into_any()
            }
            ..5 => this.get().__bytes__(py).into_any(),
            _ => py
                .import("pickle")?
                .getattr("PickleBuffer")?
                .call1((this,))?,
        };
        Ok((this.get_type(), (data,)))
    }
}
