//! Versions of a model, as steps of training give them.

use varwire::{DType, Description, Scope, Variable};

use crate::noise::noise;
use crate::strategies::filled;

/// `tensor` with about one byte in `one_in` changed, to a value that depends on `seed`.
pub fn stepped(tensor: &Variable, one_in: usize, seed: u64) -> Variable {
    let mut stepped = tensor.clone();
    let bytes = stepped.bytes_mut().unwrap();
    let random = noise(4 * bytes.len().div_ceil(one_in) as u64, seed << 32);
    for &[a, b, c, step] in random.as_chunks().0 {
        let index = u32::from_le_bytes([a, b, c, 0]) as usize % bytes.len();
        // Most steps are by one.
        let step = if step < 200 {
            [1, 255][usize::from(step % 2)]
        } else {
            step
        };
        bytes[index] = bytes[index].wrapping_add(step);
    }
    stepped
}

/// A small model after so many steps. The tensor `frozen` never changes, and `embed` has two blocks.
pub fn model_at(step: u64) -> Scope {
    let mut model = Scope::new();
    for (name, dtype, shape) in [
        ("embed", DType::BF16, &[1100, 500][..]),
        ("frozen", DType::F32, &[50]),
        ("head", DType::F32, &[40, 30]),
    ] {
        let mut tensor = filled(Description::new(dtype, shape).unwrap(), 7);
        for seed in 0..step {
            if name != "frozen" {
                tensor = stepped(&tensor, 300, seed);
            }
        }
        model.insert(name, tensor);
    }
    model
}

/// The variables of `model` in a message without a name.
pub fn as_message(model: &Scope) -> varwire::Message {
    crate::message(
        "",
        model
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor.clone())),
    )
}
