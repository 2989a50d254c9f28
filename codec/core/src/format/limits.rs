//! Checks against [`Limits`], the same for readers and writers.

use crate::memory::{ITEM_LEN, check_headroom};
use crate::{Description, Envelope, Limits, Outline, Result};

/// Checks a value against the named field of a [`Limits`](crate::Limits), and gives a `Result<()>`
/// whose error names that field.
///
/// ```
/// use varwire_core::{Limits, format::check_limit};
///
/// let limits = Limits::default();
/// assert!(check_limit!(limits, max_rank, 4).is_ok());
/// assert!(check_limit!(limits, max_rank, 400).is_err());
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! check_limit {
    ($limits:expr, $limit:ident, $value:expr) => {{
        let value = $value as u64;
        let max = $limits.$limit;
        if value <= max {
            Ok(())
        } else {
            Err($crate::Error::over_limit(stringify!($limit), value, max))
        }
    }};
}

/// Checks a message against every limit but those of its header and its meshes, and returns the
/// size of its values.
///
/// # Errors
/// [`ErrorKind::OverLimit`](crate::ErrorKind::OverLimit) for the first limit that is passed. It
/// also fails if there is no memory to keep track of so many variables.
#[inline]
pub fn check_outline(outline: Outline<'_>, limits: &Limits) -> Result<u64> {
    Ok(check_and_measure(outline, limits)?.values_len)
}

/// [`check_outline`] for a format that counts LoD offsets and row ids as values. Returns whether
/// there are any.
///
/// # Errors
/// As `check_outline`.
#[inline]
pub fn check_indexed_outline(outline: Outline<'_>, limits: &Limits) -> Result<bool> {
    let totals = check_and_measure(outline, limits)?;
    let len = totals.values_len.saturating_add(totals.index_len);
    check_limit!(limits, max_values_len, len)?;
    Ok(totals.index_len > 0)
}

/// The sizes of the variables so far.
#[derive(Default)]
struct Totals {
    values_len: u64,
    index_len: u64,
}

impl Totals {
    #[inline]
    fn add(&mut self, description: &Description, limits: &Limits) -> Result<()> {
        self.values_len = self.values_len.saturating_add(description.byte_len());
        self.index_len = self.index_len.saturating_add(description.index_len());
        check_limit!(limits, max_rank, description.subject().shape().len())?;
        check_limit!(limits, max_lod_levels, description.lod().levels().len())?;
        check_limit!(limits, max_values_len, self.values_len)?;
        check_limit!(limits, max_index_len, self.index_len)
    }
}

#[inline(always)]
fn check_and_measure(outline: Outline<'_>, limits: &Limits) -> Result<Totals> {
    let variable_count = outline.variables().len() as u64;
    check_envelope(outline.envelope(), limits)?;
    check_limit!(limits, max_variables, variable_count)?;
    // An encoder keeps a name and a few sizes for each variable.
    check_headroom(variable_count * ITEM_LEN / 2)?;

    let mut totals = Totals::default();
    for (name, description) in outline.variables() {
        // This error leaves the name out, since it is too long to show.
        check_limit!(limits, max_name_len, name.len())?;
        totals
            .add(description, limits)
            .map_err(|error| error.in_variable(name))?;
    }
    Ok(totals)
}

#[inline]
fn check_envelope(envelope: &Envelope, limits: &Limits) -> Result<()> {
    check_limit!(limits, max_name_len, envelope.name.len())?;
    check_limit!(limits, max_variables, envelope.recv.len())?;
    check_limit!(limits, max_variables, envelope.metadata.len())?;
    for name in &envelope.recv {
        check_limit!(limits, max_name_len, name.len())?;
    }
    Ok(())
}
