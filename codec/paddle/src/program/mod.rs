//! Reads the parameters of a Paddle program.
//!
//! A *program* is the file that holds a saved model's graph. The weights are in a file of
//! [saved tensors](crate::saved) beside it, which has no names. The program says which variables
//! are *persistable*, and those are the *parameters* that were saved, in the order of their names.

mod json;
mod list;
mod protobuf;

use varwire_core::{Limits, Result, check_limit};

use crate::saved::Parameter;
use list::ParameterList;

/// Some editors put this at the start of a UTF-8 text.
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The parameters of a `.pdmodel`, `__model__` or `.json` program, in the order of their records.
///
/// ```
/// let program = br##"{"program": {"regions": [{"blocks": [{"ops": [
///     {"#": "p", "A": [0, 1, 1, "w"], "O": {"TT": {"D": [{"#": "0.t_f32"}, [2, 3]]}}}
/// ]}]}]}}"##;
/// let parameters = varwire_paddle::program::parameters(program, &Default::default())?;
/// assert_eq!(parameters[0].shape, Some(vec![2, 3]));
/// # Ok::<(), varwire_core::Error>(())
/// ```
///
/// # Errors
/// Fails if the bytes are not a valid program, if they are longer than `max_header_len`, if the
/// parameters are over another limit, or if memory runs out.
pub fn parameters(program: &[u8], limits: &Limits) -> Result<Vec<Parameter>> {
    check_limit!(limits, max_header_len, program.len())?;
    let mut list = ParameterList::new(limits);

    let text = program.strip_prefix(BYTE_ORDER_MARK).unwrap_or(program);
    if is_json(text) {
        json::read(text, &mut list)?;
    } else {
        protobuf::read(program, &mut list)?;
    }
    Ok(list.into_sorted())
}

/// Whether a program is the JSON of Paddle 3, and not the protobuf of earlier releases.
///
/// An opening brace does not settle that. A protobuf program starts with a newline and then its
/// first block's length, which can be the byte of `{`. But the block's first key follows, and that
/// is a control character that JSON does not allow.
fn is_json(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'{'] => true,
        [b'{', next, ..] => next.is_ascii_whitespace() || !next.is_ascii_control(),
        _ => false,
    }
}
