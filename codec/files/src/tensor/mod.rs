//! A tensor whose values stay where they are until they are asked for.

mod assembled;
pub(crate) mod jobs;
mod part;
mod values;
mod windows;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use varwire_core::memory::try_zeroed;
use varwire_core::{
    Buffer, DType, Description, Error, ErrorKind, Name, Patch, Readable, Result, Strided, Variable,
};
use varwire_shard::Selection;

use crate::read::options::default_thread_count;
use crate::read::source::ReadAt;
use assembled::Assembled;
use part::Part;
pub use values::Blocks;
use values::Plain;
pub(crate) use values::Values;
pub use windows::Window;
use windows::Windows;

/// A named tensor whose values are read only when they are asked for. A clone is cheap, and keeps
/// its file open.
///
/// Values from a frame are verified before they are returned. If the frame is neither sealed nor
/// compressed, each tensor has only one checksum, so the first read of it goes through all of it.
#[derive(Clone)]
pub struct Tensor {
    name: Name,
    /// As the header lists it, which in a frame is without its LoD or row ids.
    listed: Description,
    values: Arc<dyn Values>,
    thread_count: usize,
}

impl Tensor {
    /// A tensor that is in memory, to be written beside others that are not.
    pub fn new(name: impl Into<Name>, variable: Variable) -> Self {
        let (description, values) = variable.into_parts();
        Self::of_values(name.into(), description, values, default_thread_count())
    }

    /// Like [`new`](Self::new), for a view that is packed a window at a time as it is read.
    pub fn strided(name: impl Into<Name>, variable: Variable<Strided>) -> Self {
        let (description, view) = variable.into_parts();
        match view.shared() {
            Some(values) => {
                Self::of_values(name.into(), description, values, default_thread_count())
            }
            None => Self::of_values(name.into(), description, view, default_thread_count()),
        }
    }

    /// A tensor whose values are all the bytes of `source`, which is read only when they are needed.
    ///
    /// ```
    /// use varwire_core::{Bytes, DType, Description};
    /// use varwire_files::Tensor;
    ///
    /// let description = Description::new(DType::U8, &[2, 2])?;
    /// let tensor = Tensor::from_source("w", description.clone(), Bytes::from("abcd"))?;
    /// assert_eq!(tensor.slice(&[1..2])?.load()?.bytes(), b"cd");
    /// assert!(Tensor::from_source("w", description, Bytes::from("abc")).is_err());
    /// # Ok::<(), varwire_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails if `source` does not have the size that `description` calls for, or cannot tell.
    pub fn from_source(
        name: impl Into<Name>,
        description: Description,
        source: impl ReadAt + 'static,
    ) -> Result<Self> {
        let len = source.byte_len()?;
        let tensor = Self::of_values(
            name.into(),
            description,
            Plain(source),
            default_thread_count(),
        );
        tensor.check_len(len)?;
        Ok(tensor)
    }

    pub(crate) fn of_values(
        name: Name,
        listed: Description,
        values: impl Values + 'static,
        thread_count: usize,
    ) -> Self {
        Self {
            name,
            listed,
            values: Arc::new(values),
            thread_count,
        }
    }

    /// The global tensor that these shards make up, under the name of the first. It needs only one
    /// of each set of replicas. Any others are compared when they are read.
    ///
    /// # Errors
    /// Fails if the shards are not of one dist tensor, or if one that is needed is missing.
    pub fn assemble(shards: &[Self]) -> Result<Self> {
        let Some(first) = shards.first() else {
            return Err(ErrorKind::Misuse("there are no shards to assemble").into());
        };
        let assembled = first.named(Assembled::new(shards))?;
        Ok(first.derive(assembled.global().clone(), assembled))
    }

    /// Its name in its checkpoint.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The same tensor under another name.
    pub fn with_name(mut self, name: impl Into<Name>) -> Self {
        self.name = name.into();
        self
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.listed.dtype()
    }

    /// Its dims.
    pub fn shape(&self) -> &[u64] {
        self.listed.shape()
    }

    /// The size of its values, once they are decompressed.
    pub fn byte_len(&self) -> u64 {
        self.listed.byte_len()
    }

    /// What it does, if it is a patch.
    pub fn patch(&self) -> Option<&Patch> {
        self.listed.patch()
    }

    /// Its whole description. In a frame, any LoD or row ids are read for this.
    ///
    /// # Errors
    /// Fails if those cannot be read, or are damaged or invalid.
    pub fn description(&self) -> Result<Description> {
        self.named(self.values.description(&self.listed))
    }

    /// A part of the values, by a range of indices for each leading dim. Nothing is read yet. The
    /// part is a plain dense tensor, without any LoD, row ids or placements that this one has.
    ///
    /// # Errors
    /// Fails if a range does not fit its dim, if the part would split a byte, or if this is a patch.
    pub fn slice(&self, ranges: &[Range<u64>]) -> Result<Self> {
        if self.patch().is_some() {
            return self.named(Err(Error::unsupported("slicing a patch")));
        }
        let selection = self.named(Selection::of_ranges(&self.listed, ranges))?;
        let plain = self.named(Description::new(self.dtype(), selection.shape()))?;
        let description = plain.with_layout(self.listed.layout());
        Ok(self.derive(description, Part::new(self.clone(), selection)))
    }

    /// Reads the tensor into new memory, on several threads.
    ///
    /// # Errors
    /// Fails if it cannot be read or is damaged, or if memory runs out.
    pub fn load(&self) -> Result<Variable> {
        let description = self.description()?;
        let mut values = self.named(Buffer::zeroed(self.byte_len()))?;
        self.load_into(values.make_mut()?)?;
        Variable::new(description, values)
    }

    /// Reads all of the values into `out`, on several threads.
    ///
    /// # Errors
    /// Fails if `out` is not [`byte_len`](Self::byte_len) long. It also fails if the values cannot be
    /// read or are damaged, and `out` then holds unspecified bytes.
    pub fn load_into(&self, out: &mut [u8]) -> Result<()> {
        jobs::fill(vec![(self, out)], self.thread_count, &|_len| Ok(()))
    }

    /// Fills `out` with the bytes of the values from `offset`, on this thread.
    ///
    /// # Errors
    /// Fails if the values end before `out` does. It also fails if they cannot be read or are
    /// damaged, and `out` then holds unspecified bytes.
    pub fn read_at(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        let end = offset.saturating_add(out.len() as u64);
        if end > self.byte_len() {
            let reason = format!(
                "bytes {offset}..{end} reach past the end of {}",
                self.byte_len()
            );
            return self.named(Err(ErrorKind::InvalidRange(reason).into()));
        }

        // A short read is made as one, even where it lies across two windows.
        let window_len = self.window_len();
        while out.len() > window_len {
            let window;
            (window, out) = out.split_at_mut(window_len - (offset % window_len as u64) as usize);
            self.named(self.values.read(offset, window))?;
            offset += window.len() as u64;
        }
        if out.is_empty() {
            return Ok(());
        }
        self.named(self.values.read(offset, out))
    }

    /// Reads the values from first to last, a window at a time, in little memory. A window's memory
    /// is used again once it has been dropped. Nothing follows an error.
    pub fn windows(&self) -> impl Iterator<Item = Result<Window>> {
        Windows::new(self)
    }

    /// Checks the bytes that follow the values in a frame, which no read of the values looks at.
    #[doc(hidden)]
    pub fn check_end(&self) -> Result<()> {
        self.named(self.values.check_end())
    }

    /// The blocks that the values lie in, if they are in a frame.
    #[doc(hidden)]
    pub fn blocks(&self) -> Option<&dyn Blocks> {
        self.values.blocks()
    }

    pub(crate) fn window_len(&self) -> usize {
        self.values.window_len()
    }

    /// Whether `other`, which has the same size, has the same bytes.
    pub(crate) fn has_values_of(&self, other: &Self) -> Result<bool> {
        let mut offset = 0;
        for window in self.windows() {
            let values = window?.values;
            let mut others = try_zeroed(values.len() as u64)?;
            other.read_at(offset, &mut others)?;
            if *values != *others {
                return Ok(false);
            }
            offset += values.len() as u64;
        }
        Ok(true)
    }

    pub(crate) fn check_len(&self, found: u64) -> Result<()> {
        let expected = self.byte_len();
        if found != expected {
            return self.named(Err(ErrorKind::LengthMismatch { expected, found }.into()));
        }
        Ok(())
    }

    /// A tensor of the same name whose values are made from this one's.
    pub(crate) fn derive(&self, description: Description, values: impl Values + 'static) -> Self {
        Self::of_values(self.name.clone(), description, values, self.thread_count)
    }

    fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error: Error| error.in_variable(&self.name))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Tensor({:?}: {} {:?})",
            self.name,
            self.dtype(),
            self.shape()
        )
    }
}
