//! Checks that the caller's tensors are of the kind that an operation needs.

use varwire_core::{Description, Dist, Error, ErrorKind, Result};

/// The part of a shard's description that says which rank holds it, and of which global tensor.
/// Fails if the tensor is not a shard.
pub(crate) fn dist_of(shard: &Description) -> Result<&Dist> {
    shard
        .dist()
        .ok_or_else(|| invalid_dist("the shard is not a dist tensor"))
}

/// Fails unless `tensor` is *plain*: dense, without LoD, and not itself a shard.
pub(crate) fn check_plain(tensor: &Description) -> Result<()> {
    if !tensor.is_plain() {
        let what = "a global tensor or a region with LoD, row ids or a distribution";
        return Err(Error::unsupported(what));
    }
    Ok(())
}

/// Fails unless `tensor` is plain, and has the dtype, shape and layout of `global`.
pub(crate) fn check_global(tensor: &Description, global: &Description) -> Result<()> {
    check_plain(tensor)?;
    tensor.check_dtype(global.dtype())?;
    tensor.check_shape(global.shape())?;

    let layout = tensor.layout();
    let needed = global.layout();
    if layout != needed {
        let reason = format!("layout {layout} where {needed} is needed");
        return Err(invalid_dist(reason));
    }
    Ok(())
}

pub(crate) fn invalid_dist(reason: impl Into<String>) -> Error {
    ErrorKind::InvalidDist(reason.into()).into()
}
