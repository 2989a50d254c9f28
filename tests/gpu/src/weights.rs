//! The bf16 values that the rows are timed on.

use std::path::Path;

use varwire::files::Checkpoint;
use varwire::{DType, Description, ErrorKind, Result, Variable};

use crate::fixtures::random_words;

/// The bf16 tensors of a model, one after another, repeated up to `len` bytes.
pub fn of_model(path: &Path, len: u64) -> Result<Variable> {
    let mut bytes = Vec::new();
    for tensor in Checkpoint::open(path)?.tensors() {
        if tensor.dtype() == DType::BF16 && (bytes.len() as u64) < len {
            bytes.extend_from_slice(tensor.load()?.bytes());
        }
    }
    if bytes.is_empty() {
        return Err(ErrorKind::Misuse("the model has no bf16 weights").into());
    }
    repeated(&bytes, len)
}

/// `len` bytes of values that are spread much as weights are.
pub fn made_up(len: u64) -> Result<Variable> {
    let mut bytes = Vec::new();
    for word in random_words().take(1 << 20) {
        // A sum of uniform numbers is close to normal.
        let [_, _, uniform @ ..] = word.to_le_bytes();
        let sum: f32 = uniform.iter().map(|&byte| f32::from(byte) - 127.4).sum();
        // A bf16 is the upper half of an f32.
        bytes.extend_from_slice(&(sum * 1e-4).to_le_bytes()[2..]);
    }
    repeated(&bytes, len)
}

/// Each chunk is compressed alone, so repeats that lie further apart change no figure.
fn repeated(bytes: &[u8], len: u64) -> Result<Variable> {
    let mut all = bytes.repeat((len as usize).div_ceil(bytes.len()));
    all.truncate(len as usize);
    Variable::new(Description::new(DType::BF16, &[len / 2])?, all.into())
}
