//! Predicts the memory that a header will take once it is parsed, so that a server with a budget
//! can admit it first.

use varwire_core::memory::ITEM_LEN;
use varwire_core::throttle::{PARSED_TEXT_LEN, PARSED_VARIABLE_LEN};

use super::schema::{multi_variable_message, variable_message};
use crate::proto::{Field, Fields};

/// The most that a byte of input grows: an integer of one byte becomes a `u64`, and a placement of
/// two bytes takes sixteen.
const INTEGER_GROWTH: u64 = 8;

/// A mesh keeps each process id twice, in its list and in its index.
const MESH_GROWTH: u64 = 2 * INTEGER_GROWTH;

/// The most memory that [`read`](super::read()) takes for a header, found without allocating.
pub(crate) fn parsed_len(header: &[u8]) -> u64 {
    let mut total_len = 0;
    let mut fields = Fields::new(header, 0);

    // Counting can stop at an invalid field, because reading will stop there too.
    while let Ok(Some(field)) = fields.next() {
        let content_len = content_len(&field).unwrap_or(0);
        total_len += match field.number {
            multi_variable_message::VAR_MESSAGES => {
                PARSED_VARIABLE_LEN + parsed_variable_len(&field)
            }
            multi_variable_message::MESHES => PARSED_VARIABLE_LEN + MESH_GROWTH * content_len,
            _ => PARSED_TEXT_LEN + content_len,
        };
    }
    total_len
}

/// The memory for the name, the dims, the LoD and the distribution of one `VariableMessage`.
fn parsed_variable_len(variable: &Field<'_>) -> u64 {
    let Ok(mut fields) = variable.message() else {
        return 0;
    };

    let mut total_len = 0;
    while let Ok(Some(field)) = fields.next() {
        // A single integer counts as one byte, and so grows to a `u64`.
        let content_len = content_len(&field).unwrap_or(1);
        total_len += match field.number {
            // Row ids stay where they are, as a slice of the header.
            variable_message::DATA => 0,
            variable_message::VARNAME => content_len,
            variable_message::LOD | variable_message::DIST => {
                ITEM_LEN + INTEGER_GROWTH * content_len
            }
            _ => INTEGER_GROWTH * content_len,
        };
    }
    total_len
}

/// The length of a string, a nested message or packed integers. Other fields have none.
fn content_len(field: &Field<'_>) -> Option<u64> {
    let content = field.bytes().ok()?;
    Some(content.len() as u64)
}
