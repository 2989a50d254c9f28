//! Parts that the varwire crates share. They are not public API, and change in any release.

mod codes;
mod copy;
mod float8;
mod forward;
mod gather;
mod headroom;
mod limits;
mod meshes;
mod number;
mod raw;
mod schedule;
mod throttle;

pub use codes::WireCode;
#[cfg(target_arch = "x86_64")]
pub use copy::prefetch;
pub use copy::{Fence, Stream, copy_values, is_streamed};
pub use float8::Float8;
pub use gather::Gather;
pub use headroom::{ITEM_LEN, check_headroom, is_trying_to_allocate};
pub(crate) use headroom::{left_headroom, trying};
pub use meshes::{
    DEFAULT_PLACEMENT, DistFields, Meshes, PlacementFields, placement_fields, placement_of,
};

pub use crate::dist::{Holding, Split};
pub(crate) use limits::find_repeat;
pub use limits::{check_distinct, check_indexed_outline, check_outline, index_len, over_limit};
pub use number::Number;
pub use raw::{Framing, RawDecoder};
pub use schedule::Schedule;
pub use throttle::{PARSED_TEXT_LEN, PARSED_VARIABLE_LEN, Throttle};

use crate::memory::{MIN_HUGE_LEN, ask_for_huge_pages};
use crate::pieces::{MAX_MERGED_LEN, MIN_SHARED_LEN};
use crate::{
    Bytes, Description, Envelope, Error, ErrorKind, Message, Name, Pieces, Result, Variable,
};

/// The size of one element.
#[inline]
pub fn element_len(dtype: crate::DType) -> usize {
    dtype.bits() as usize / 8
}

/// Part of a buffer, without a copy.
pub fn slice(buffer: &crate::Buffer, range: std::ops::Range<usize>) -> crate::Buffer {
    if range == (0..buffer.len()) {
        buffer.clone()
    } else {
        buffer.slice(range)
    }
}

/// Whether a buffer can be overwritten with `len` bytes without allocating. If so it has that length.
pub fn refit(buffer: &mut crate::Buffer, len: usize) -> bool {
    buffer.refit(len)
}

/// Fails unless a tensor of `dim_count` dims has every dim that is sharded.
pub fn check_sharded_dims(sharding: &crate::Sharding, dim_count: usize) -> Result<()> {
    sharding.check_dims(dim_count)
}

/// Fails unless two shapes agree.
pub fn check_shape(found: &[u64], expected: &[u64]) -> Result<()> {
    if found != expected {
        return Err(ErrorKind::ShapeMismatch {
            expected: expected.into(),
            found: found.into(),
        }
        .into());
    }
    Ok(())
}

/// Fails unless two dtypes agree.
pub fn check_dtype(found: crate::DType, expected: crate::DType) -> Result<()> {
    if found != expected {
        return Err(ErrorKind::DTypeMismatch { expected, found }.into());
    }
    Ok(())
}

/// A [`Stored`](crate::Stored).
pub fn stored(len: u64, codecs: Vec<&'static str>) -> crate::Stored {
    crate::Stored { len, codecs }
}

/// How many bytes of a value of `len` bytes [`Pieces::push`] copies.
#[inline]
pub fn merged_len(len: u64) -> u64 {
    if len < MIN_SHARED_LEN as u64 { len } else { 0 }
}

/// Fails unless there is memory to copy `len` bytes into [`Pieces`].
#[inline]
pub fn check_merged_headroom(len: u64) -> Result<()> {
    // A piece grows by doubling, and can need its old memory while it does.
    check_headroom(2 * len + len.min(MAX_MERGED_LEN as u64))
}

/// Whether an encoder is given a message's values with its outline, and so merges them all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// As by [`Encoder::encode_into`](crate::Encoder::encode_into).
    AtOnce,
    /// As by [`Encoder::start`](crate::Encoder::start), whose caller drains the output as it goes.
    Later,
}

impl Values {
    /// How many of `merged_len` bytes of small values the encoder is about to copy.
    #[inline]
    pub fn copied_now(self, merged_len: u64) -> u64 {
        if self == Self::AtOnce { merged_len } else { 0 }
    }
}

/// Makes room for small writes of about `len` bytes in all, and returns where they go.
#[inline]
pub fn reserve(out: &mut Pieces, len: u64) -> &mut bytes::BytesMut {
    let (merged, len) = (out.merged(), len.min(MAX_MERGED_LEN as u64) as usize);
    if merged.capacity() == 0 && merged.is_empty() {
        *merged = bytes::BytesMut::with_capacity(len);
    } else {
        merged.reserve(len);
    }
    merged
}

/// Appends the first `len` of `bytes`, which is fastest if `out` has room for them all: a copy of
/// fixed length is not a call.
#[inline(always)]
pub fn push_short<const N: usize>(out: &mut Pieces, bytes: &[u8; N], len: usize) {
    out.push_copy(bytes);
    let merged = out.merged();
    merged.truncate(merged.len() - (N - len));
}

/// `Vec::reserve` for sizes that come from input.
#[inline]
pub fn try_reserve<T>(vec: &mut Vec<T>, additional: usize) -> Result<()> {
    if vec.capacity() - vec.len() >= additional {
        Ok(())
    } else {
        grow(vec, additional)
    }
}

fn grow<T>(vec: &mut Vec<T>, additional: usize) -> Result<()> {
    let len = (vec.len() as u64)
        .saturating_add(additional as u64)
        .saturating_mul(size_of::<T>() as u64);
    if trying(|| vec.try_reserve(additional)).is_err() || !left_headroom(len) {
        return Err(ErrorKind::OutOfMemory { len }.into());
    }
    // Only for its first size: the advice splits a mapping, which can then no longer grow in place.
    if vec.is_empty() && len >= MIN_HUGE_LEN as u64 {
        ask_for_huge_pages(vec.as_ptr().cast(), vec.capacity() * size_of::<T>());
    }
    Ok(())
}

/// `Vec::with_capacity` for sizes that come from input.
#[inline]
pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    // The fallible path is slower, and the headroom covers a page.
    if capacity <= 4096 / size_of::<T>().max(1) {
        return Ok(Vec::with_capacity(capacity));
    }
    let mut vec = Vec::new();
    try_reserve(&mut vec, capacity)?;
    Ok(vec)
}

/// The little-endian `u64`s of a LoD level.
pub fn offsets_of(level: &[u8]) -> Result<Vec<u64>> {
    let words = level.as_chunks().0;
    let mut offsets = try_with_capacity(words.len())?;
    offsets.extend(words.iter().map(|&word| u64::from_le_bytes(word)));
    Ok(offsets)
}

/// A variable whose values are the next bytes of `input`. `trailer_len` more are passed over, and
/// there must be enough.
#[inline(always)]
pub fn split_variable(description: Description, input: &mut Bytes, trailer_len: usize) -> Variable {
    let len = description.byte_len() as usize;
    // Moving the last of the input spares two atomic operations.
    let mut values = if input.len() == len + trailer_len {
        std::mem::take(input)
    } else {
        input.split_to(len + trailer_len)
    };
    values.truncate(len);
    Variable::from_parts(description, values.into())
}

/// A message of variables whose names are known to be distinct.
#[inline(always)]
pub fn join_message(envelope: Envelope, variables: Vec<(Name, Variable)>) -> Message {
    Message::from_parts(envelope, variables)
}

/// Yields what `step` gives, up to its first `None` or just past its first error.
pub fn until_error<T>(
    mut step: impl FnMut() -> Result<Option<T>>,
) -> impl Iterator<Item = Result<T>> {
    let mut failed = false;
    std::iter::from_fn(move || {
        let next = if failed { None } else { step().transpose() };
        failed |= matches!(next, Some(Err(_)));
        next
    })
}

/// The error of a decoder that is used after an error.
#[cold]
pub fn already_failed() -> Error {
    ErrorKind::Misuse("the decoder has already failed").into()
}

/// The error of [`Decoder::accept_raw`](crate::Decoder::accept_raw) given too many bytes.
#[cold]
pub fn beyond_raw() -> Error {
    ErrorKind::Misuse("accept_raw was given more than raw_len bytes").into()
}

/// The error of [`Decoder::finish`](crate::Decoder::finish) while events are waiting.
#[cold]
pub fn finished_early() -> Error {
    ErrorKind::Misuse("finish was called before the last event was taken").into()
}

/// An [`ErrorKind::Malformed`].
#[cold]
pub fn malformed(reason: impl ToString) -> Error {
    ErrorKind::Malformed(reason.to_string()).into()
}

/// An [`ErrorKind::Unrepresentable`].
#[cold]
pub fn unrepresentable(reason: impl ToString) -> Error {
    ErrorKind::Unrepresentable(reason.to_string()).into()
}

/// An [`ErrorKind::Unsupported`].
#[cold]
pub fn unsupported(what: impl ToString) -> Error {
    ErrorKind::Unsupported(what.to_string()).into()
}

/// A size that a format stores signed.
#[inline]
pub fn non_negative(what: &'static str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| ErrorKind::Negative { what, value }.into())
}

/// Fails unless two counts agree.
#[inline]
pub fn check_count(what: &'static str, found: u64, by: &'static str, expected: u64) -> Result<()> {
    if found != expected {
        return Err(ErrorKind::CountMismatch {
            what,
            by,
            expected,
            found,
        }
        .into());
    }
    Ok(())
}
