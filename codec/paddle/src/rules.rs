//! The rules for a variable that the options can relax: what Paddle cannot take in, and the invalid
//! LoD that it can give out.

use std::fmt;

use varwire_core::{Description, Error, Layout, Lod, Result};

use crate::{DecodeOptions, EncodeOptions, dtype};

/// Paddle keeps the dims of a tensor in an array of this size.
const PADDLE_MAX_RANK: usize = 9;

/// Paddle narrows the dims that it receives to 32 bits.
const PADDLE_MAX_DIM: u64 = i32::MAX as u64;

/// Fails unless a Paddle process could receive the variable, or the options allow it anyway.
#[inline]
pub(crate) fn check_sendable(description: &Description, options: &EncodeOptions) -> Result<()> {
    // The fields that varwire adds for a dist tensor have a place for its layout.
    if description.dist().is_none() {
        check_layout(description, options)?;
    }
    check_rank(description, options)?;
    if options.any_dtype {
        return Ok(());
    }

    let dtype = description.dtype();
    if !dtype::is_receivable(dtype) {
        // No option helps a dtype that has no code, so the error must not suggest one.
        dtype::to_code(dtype)?;
        return Err(beyond_paddle(format_args!("dtype {dtype}")));
    }
    for dim in description.shape() {
        if *dim > PADDLE_MAX_DIM {
            return Err(beyond_paddle(format_args!("a dim of {dim}")));
        }
    }
    Ok(())
}

/// Fails if the variable has a data layout that would be lost, unless the options allow the loss.
#[inline]
pub(crate) fn check_layout(description: &Description, options: &EncodeOptions) -> Result<()> {
    let layout = description.layout();
    if layout != Layout::default() && !options.lossy {
        return Err(Error::unrepresentable(format_args!(
            "Paddle's formats have no place for layout {layout}"
        )));
    }
    Ok(())
}

/// Fails if the variable has more dims than Paddle can hold, unless the options allow that.
#[inline]
pub(crate) fn check_rank(description: &Description, options: &EncodeOptions) -> Result<()> {
    let rank = description.shape().len();
    if rank > PADDLE_MAX_RANK && !options.any_dtype {
        return Err(beyond_paddle(format_args!("rank {rank}")));
    }
    Ok(())
}

/// Gives a plain tensor the LoD ("level of detail") that was read for it: `levels` of offsets that
/// cut its rows into sequences. Invalid levels are dropped if the options say so, and fail if not.
pub(crate) fn attach_lod(
    plain: Description,
    levels: Vec<Vec<u64>>,
    options: &DecodeOptions,
) -> Result<Description> {
    let with_lod = Lod::new(levels).and_then(|lod| plain.clone().with_lod(lod));
    if with_lod.is_err() && options.drop_invalid_lod {
        return Ok(plain);
    }
    with_lod
}

#[cold]
fn beyond_paddle(what: fmt::Arguments<'_>) -> Error {
    Error::unrepresentable(format_args!(
        "Paddle cannot receive {what}; set any_dtype if the peer is not Paddle"
    ))
}
