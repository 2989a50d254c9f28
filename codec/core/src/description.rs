//! Everything about a variable but its values.

use std::fmt;

use smallvec::SmallVec;

use crate::{Buffer, DType, Dist, ErrorKind, Lod, Result, Rows, Sharding};

/// A variable's dtype, shape, layout and [`Kind`]. It is always valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    dtype: DType,
    layout: Layout,
    shape: SmallVec<[u64; 4]>,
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
    /// One rank's piece of a global tensor.
    Dist(Dist),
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
    /// A dense tensor. An empty shape is a scalar.
    ///
    /// Fails if the size would pass `i64::MAX` bytes. Dims of 0 count as 1 in that check, so that
    /// no stride of an empty tensor overflows either.
    #[inline(always)]
    pub fn new(dtype: DType, shape: &[u64]) -> Result<Self> {
        let byte_len = byte_len(dtype, shape)?;
        let (layout, kind) = (Layout::default(), Kind::Dense(Lod::NONE));
        let shape = match shape.len() {
            // A copy of variable length is a call, and stalls the move that follows it.
            rank @ ..=4 => {
                let dims = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
                SmallVec::from_buf_and_len(dims, rank)
            }
            _ => SmallVec::from_slice(shape),
        };
        Ok(Self {
            dtype,
            layout,
            shape,
            byte_len,
            kind,
        })
    }

    /// This plain dense tensor with sequences over its first dim.
    pub fn with_lod(self, lod: Lod) -> Result<Self> {
        lod.check_shape(&self.shape)?;
        self.with_kind(Kind::Dense(lod))
    }

    /// This plain dense tensor as selected rows, with an `i64` id for each index of its first dim.
    pub fn with_rows(self, height: u64, ids: Buffer) -> Result<Self> {
        let rows = Rows::new(height, ids, &self.shape)?;
        self.with_kind(Kind::SelectedRows(rows))
    }

    /// This plain dense tensor as the piece that `rank` holds of a tensor of `global_shape`. Fails if
    /// that piece has another shape.
    pub fn with_dist(self, sharding: &Sharding, global_shape: &[u64], rank: u64) -> Result<Self> {
        let piece = Self::new(self.dtype, global_shape)?.piece(sharding, rank)?;
        if piece.shape != self.shape {
            let (held, found) = (piece.shape(), self.shape());
            return Err(crate::dist::invalid(format_args!(
                "rank {rank} holds {held:?} of {global_shape:?}, but the values have the shape {found:?}"
            )));
        }
        self.with_kind(piece.kind)
    }

    /// The piece that `rank` holds of this plain dense tensor.
    pub fn piece(&self, sharding: &Sharding, rank: u64) -> Result<Self> {
        let dist = Dist::new(sharding, &self.shape, rank)?;
        let shape: SmallVec<_> = dist.holdings().map(|held| held.count()).collect();
        Ok(Self {
            byte_len: byte_len(self.dtype, &shape)?,
            shape,
            ..self.clone().with_kind(Kind::Dist(dist))?
        })
    }

    /// The global tensor if this is a dist tensor, and otherwise this one.
    pub fn global(&self) -> Self {
        let Some(shape) = self.dist().map(Dist::global_shape) else {
            return self.clone();
        };
        Self::new(self.dtype, shape)
            .expect("it was checked when the piece was made")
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

    /// Which piece this is, if it is a dist tensor.
    #[inline]
    pub fn dist(&self) -> Option<&Dist> {
        match &self.kind {
            Kind::Dist(dist) => Some(dist),
            _ => None,
        }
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
            Kind::Dist(_) => 0,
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

    /// The size of one index of the first dim, which must exist.
    pub(crate) fn row_len(&self) -> u64 {
        self.shape[1..].iter().product::<u64>() * u64::from(self.dtype.bits() / 8)
    }

    /// A plain dense tensor of `count` such rows, which must be no more than there are.
    pub(crate) fn fewer_rows(&self, count: u64) -> Self {
        let mut part = self.clone().into_plain();
        part.shape[0] = count;
        part.byte_len = count * self.row_len();
        part
    }

    pub(crate) fn detach(&mut self, max_len: u64) -> Result<()> {
        match &mut self.kind {
            Kind::SelectedRows(rows) => rows.detach(max_len),
            _ => Ok(()),
        }
    }
}

#[inline]
pub(crate) fn byte_len(dtype: DType, shape: &[u64]) -> Result<u64> {
    let element_len = u64::from(dtype.bits() / 8);
    match shape
        .iter()
        .try_fold(element_len, |len, &dim| len.checked_mul(dim.max(1)))
    {
        Some(len) if i64::try_from(len).is_ok() => Ok(if shape.contains(&0) { 0 } else { len }),
        _ => Err(ErrorKind::ShapeOverflow.into()),
    }
}
