//! Everything about a variable but its values.

use std::fmt;

use smallvec::SmallVec;

use crate::{Buffer, DType, Dist, Error, ErrorKind, Lod, Patch, Result, Rows, Sharding};

/// Shapes of up to this many dims need no allocation.
const INLINE_DIM_COUNT: usize = 4;

type Shape = SmallVec<[u64; INLINE_DIM_COUNT]>;

/// A variable's dtype, shape, layout and [`Kind`]. It is always valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    dtype: DType,
    layout: Layout,
    shape: Shape,
    byte_len: u64,
    kind: Kind,
}

/// What a variable's values stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A whole tensor, with or without sequences.
    Dense(Lod),
    /// Some rows of a taller table.
    SelectedRows(Rows),
    /// One rank's shard of a global tensor.
    Dist(Dist),
    /// A change to an earlier version of a tensor.
    Patch(Patch),
}

/// What the dims of an image or video tensor mean. Values are row-major whatever the layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Stated to have no such meaning.
    Undefined,
    /// Batch, height, width, channel.
    Nhwc,
    /// Batch, channel, height, width. Paddle gives every tensor this one unless told otherwise,
    /// and a format that has no layouts implies it.
    #[default]
    Nchw,
    /// Batch, channel, depth, height, width.
    Ncdhw,
    /// Batch, depth, height, width, channel.
    Ndhwc,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Undefined => "undefined",
            Self::Nhwc => "NHWC",
            Self::Nchw => "NCHW",
            Self::Ncdhw => "NCDHW",
            Self::Ndhwc => "NDHWC",
        })
    }
}

impl Description {
    /// A *plain* dense tensor, which is one without LoD. An empty shape is a scalar.
    ///
    /// # Errors
    /// Fails if the size would pass `i64::MAX` bytes. Dims of 0 count as 1 in that check, so that
    /// no stride of an empty tensor overflows either. A sub-byte dtype is held to `i64::MAX` bits,
    /// and gets [`ErrorKind::SplitsByte`] if its elements do not fill whole bytes.
    #[inline(always)]
    pub fn new(dtype: DType, shape: &[u64]) -> Result<Self> {
        let byte_len = byte_len(dtype, shape)?;
        Ok(Self {
            dtype,
            layout: Layout::default(),
            shape: copy_shape(shape),
            byte_len,
            kind: Kind::Dense(Lod::NONE),
        })
    }

    /// A patch whose coded changes take `coded_len` bytes. Fails if there are changes without any
    /// bytes, or bytes without any changes.
    #[doc(hidden)]
    pub fn of_patch(patch: Patch, coded_len: u64) -> Result<Self> {
        let has_changes = matches!(&patch, Patch::Changes(changes) if changes.count() > 0);
        if has_changes != (coded_len > 0) {
            return Err(Error::malformed(
                "a patch has values only if it has changes",
            ));
        }
        if i64::try_from(coded_len).is_err() {
            return Err(Error::malformed(format!("a patch has {coded_len} bytes")));
        }
        Self::new(DType::U8, &[coded_len])?.with_kind(Kind::Patch(patch))
    }

    /// This plain tensor with sequences over its first dim.
    ///
    /// # Errors
    /// Fails if the tensor is not plain, or if the sequences do not cover its rows exactly.
    pub fn with_lod(self, lod: Lod) -> Result<Self> {
        lod.check_shape(&self.shape)?;
        self.with_kind(Kind::Dense(lod))
    }

    /// This plain tensor as selected rows of a table of `height` rows. `ids` holds an `i64` for
    /// each index of the first dim.
    ///
    /// # Errors
    /// Fails if the tensor is a scalar or is not plain, if the number of ids is wrong, or if
    /// `height` is above `i64::MAX`.
    pub fn with_rows(self, height: u64, ids: Buffer) -> Result<Self> {
        let rows = Rows::new(height, ids, &self.shape)?;
        self.with_kind(Kind::SelectedRows(rows))
    }

    /// This plain tensor as the shard that `rank` holds of a tensor of `global_shape`.
    ///
    /// # Errors
    /// As [`piece`](Self::piece), and if that shard has another shape than this tensor.
    pub fn with_dist(self, sharding: &Sharding, global_shape: &[u64], rank: u64) -> Result<Self> {
        let shard = Self::new(self.dtype, global_shape)?.piece(sharding, rank)?;
        if shard.shape != self.shape {
            return Err(Error::invalid_dist(format_args!(
                "rank {rank} holds {:?} of {global_shape:?}, but the values have the shape {:?}",
                shard.shape(),
                self.shape()
            )));
        }
        self.with_kind(shard.kind)
    }

    /// The shard that `rank` holds of this plain tensor.
    ///
    /// # Errors
    /// Fails if the tensor is not plain or lacks a dim that is sharded, if `rank` is not in the
    /// mesh, or if the shard's elements do not fill whole bytes.
    pub fn piece(&self, sharding: &Sharding, rank: u64) -> Result<Self> {
        let dist = Dist::new(sharding, &self.shape, rank)?;
        let shape: Shape = dist.holdings().map(|holding| holding.count()).collect();
        let mut shard = self.clone().with_kind(Kind::Dist(dist))?;
        shard.byte_len = byte_len(self.dtype, &shape)?;
        shard.shape = shape;
        Ok(shard)
    }

    /// The global tensor if this is a dist tensor, and otherwise this one.
    #[expect(clippy::missing_panics_doc, reason = "the shape has been checked")]
    pub fn global(&self) -> Self {
        let Some(dist) = self.dist() else {
            return self.clone();
        };
        Self::new(self.dtype, dist.global_shape())
            .expect("it was checked when the shard was made")
            .with_layout(self.layout)
    }

    /// The same tensor with another layout.
    #[inline(always)]
    pub fn with_layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    /// The same tensor as a plain dense one: whatever its [`Kind`] held is dropped.
    pub fn into_plain(self) -> Self {
        Self {
            kind: Kind::Dense(Lod::NONE),
            ..self
        }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dims of the values held.
    #[inline]
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// What the dims mean.
    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The size of the values.
    #[inline]
    pub fn byte_len(&self) -> u64 {
        self.byte_len
    }

    /// What the values stand for.
    #[inline]
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Whether this is a dense tensor without LoD.
    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(&self.kind, Kind::Dense(lod) if lod.is_empty())
    }

    /// The sequences, which are empty unless this is a LoD tensor.
    #[inline]
    pub fn lod(&self) -> &Lod {
        static NONE: Lod = Lod::NONE;
        match &self.kind {
            Kind::Dense(lod) => lod,
            _ => &NONE,
        }
    }

    /// The height and row ids, if these are selected rows.
    #[inline]
    pub fn rows(&self) -> Option<&Rows> {
        match &self.kind {
            Kind::SelectedRows(rows) => Some(rows),
            _ => None,
        }
    }

    /// Which shard this is, if it is a dist tensor.
    #[inline]
    pub fn dist(&self) -> Option<&Dist> {
        match &self.kind {
            Kind::Dist(dist) => Some(dist),
            _ => None,
        }
    }

    /// What it does, if it is a patch.
    #[inline]
    pub fn patch(&self) -> Option<&Patch> {
        match &self.kind {
            Kind::Patch(patch) => Some(patch),
            _ => None,
        }
    }

    /// The tensor that this is a patch for, and otherwise this one.
    #[doc(hidden)]
    #[inline]
    pub fn subject(&self) -> &Self {
        match &self.kind {
            Kind::Patch(Patch::Changes(changes)) => changes.tensor(),
            _ => self,
        }
    }

    /// Whether a patch can be for this tensor.
    #[doc(hidden)]
    pub fn can_be_patched(&self) -> bool {
        self.is_plain() || self.dist().is_some()
    }

    /// The size of the LoD offsets or row ids, which come on top of the values.
    #[inline]
    pub fn index_len(&self) -> u64 {
        match &self.kind {
            Kind::Dense(lod) => {
                let offset_count: usize = lod.levels().iter().map(Vec::len).sum();
                (offset_count * size_of::<u64>()) as u64
            }
            Kind::SelectedRows(rows) => rows.id_bytes().len() as u64,
            Kind::Dist(_) | Kind::Patch(_) => 0,
        }
    }

    /// Checks that the elements are of the `expected` type.
    ///
    /// # Errors
    /// [`ErrorKind::DTypeMismatch`] if they are not.
    pub fn check_dtype(&self, expected: DType) -> Result<()> {
        let found = self.dtype;
        if found != expected {
            return Err(ErrorKind::DTypeMismatch { expected, found }.into());
        }
        Ok(())
    }

    /// Checks that the values have the `expected` shape.
    ///
    /// # Errors
    /// [`ErrorKind::ShapeMismatch`] if they do not.
    pub fn check_shape(&self, expected: &[u64]) -> Result<()> {
        if self.shape() != expected {
            let expected = expected.to_vec();
            let found = self.shape.to_vec();
            return Err(ErrorKind::ShapeMismatch { expected, found }.into());
        }
        Ok(())
    }

    fn with_kind(self, kind: Kind) -> Result<Self> {
        if !self.is_plain() {
            let reason = "only a plain dense tensor can take on LoD, row ids or a distribution";
            return Err(ErrorKind::Misuse(reason).into());
        }
        Ok(Self { kind, ..self })
    }

    /// The number of elements in one index of the first dim, which must exist.
    pub(crate) fn row_element_count(&self) -> u64 {
        self.shape[1..].iter().product()
    }

    /// The size of `count` rows. They must be no more than there are, and fill whole bytes.
    pub(crate) fn rows_len(&self, count: u64) -> u64 {
        debug_assert!(count <= self.shape[0]);
        let element_count = count * self.row_element_count();
        let len = self.dtype.len_of(element_count);
        len.expect("the rows are a part of the values that ends between two bytes")
    }

    /// A plain dense tensor of `count` such rows, on the terms of [`rows_len`](Self::rows_len).
    pub(crate) fn fewer_rows(&self, count: u64) -> Self {
        let mut part = self.clone().into_plain();
        part.shape[0] = count;
        part.byte_len = self.rows_len(count);
        part
    }

    /// As [`Storage::detach`](crate::Storage::detach), for the row ids.
    pub(crate) fn detach(&mut self, max_len: u64) -> Result<()> {
        match &mut self.kind {
            Kind::SelectedRows(rows) => rows.detach(max_len),
            _ => Ok(()),
        }
    }
}

#[inline(always)]
fn byte_len(dtype: DType, shape: &[u64]) -> Result<u64> {
    if dtype.is_sub_byte() {
        return sub_byte_len(dtype, shape);
    }
    total_size(dtype.element_len() as u64, shape)
}

#[cold]
fn sub_byte_len(dtype: DType, shape: &[u64]) -> Result<u64> {
    // The bound is on bits here, so that no offset or stride overflows when it is counted in bits.
    let bit_count = total_size(dtype.bits().into(), shape)?;
    if !bit_count.is_multiple_of(8) {
        return Err(ErrorKind::SplitsByte { dtype }.into());
    }
    Ok(bit_count / 8)
}

/// The size of a tensor, in the unit of `element_size`. Fails if that would pass `i64::MAX` with
/// each dim of 0 counted as 1.
#[inline(always)]
fn total_size(element_size: u64, shape: &[u64]) -> Result<u64> {
    let mut size = element_size;
    for &dim in shape {
        let Some(product) = size.checked_mul(dim.max(1)) else {
            return Err(ErrorKind::ShapeOverflow.into());
        };
        size = product;
    }
    if i64::try_from(size).is_err() {
        return Err(ErrorKind::ShapeOverflow.into());
    }
    Ok(if shape.contains(&0) { 0 } else { size })
}

#[inline(always)]
fn copy_shape(shape: &[u64]) -> Shape {
    if shape.len() > INLINE_DIM_COUNT {
        return Shape::from_slice(shape);
    }
    // A fixed number of dims is a few moves. Any other copy is a call to `memcpy`, which also
    // stalls the move of the description that follows it.
    let dims = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
    Shape::from_buf_and_len(dims, shape.len())
}
