//! Writes `.pdiparams` files with the tool, and reads their records without it.

use varwire::{Message, Variable};

use super::command::Run;
use super::data::{frame_bytes, tensor_of};
use super::folder::Folder;
use super::outcome::Outcome;

/// An `f32` tensor of one element.
pub fn one_float(value: f32) -> Variable {
    tensor_of(&[value])
}

/// Converts `message` to a file in `folder`. `line` is the file's name, and then any flags.
pub fn save(folder: &Folder, message: &Message, line: &str) -> Outcome {
    let mut convert = folder.tool(&format!("convert - {line}"));
    convert.run_with_input(&frame_bytes(message))
}

/// The value of each record, in the order of the file. Each must hold a [`one_float`].
pub fn record_values(file: &[u8]) -> Vec<f32> {
    const HEADER_LEN: usize = 24;
    const RECORD_LEN: usize = HEADER_LEN + size_of::<f32>();

    let mut values = Vec::new();
    for record in file.chunks(RECORD_LEN) {
        let value_bytes = record[HEADER_LEN..].try_into().unwrap();
        values.push(f32::from_le_bytes(value_bytes));
    }
    values
}
