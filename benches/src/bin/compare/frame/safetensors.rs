//! The safetensors side of the `frame.*` rows. It validates its header, and has no checksum.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use safetensors::SafeTensorError;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use varwire::Message;
use varwire_benches::timing::{Job, job};

/// Serializes the message's `f32` tensors, deserializes them, and takes a view of each.
///
/// The crate has no encoder or decoder that could be kept from one run to the next.
pub fn round_trip(message: &Message) -> Result<Job<'_>> {
    let mut views = Vec::new();
    for (name, variable) in message.variables() {
        let shape = variable.shape().iter().map(|&dim| dim as usize).collect();
        let view = TensorView::new(Dtype::F32, shape, variable.bytes())?;
        views.push((name.as_str(), view));
    }
    let encode = move || {
        let tensors = black_box(&views).iter().map(|(name, view)| (*name, view));
        safetensors::serialize(tensors, None)
    };

    let bytes = encode()?;
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let sent = message.get(name).context("safetensors changed a name")?;
        ensure!(view.data() == sent.bytes(), "safetensors changed {name}");
    }

    Ok(job(move || -> Result<(), SafeTensorError> {
        let bytes = encode()?;
        for tensor in SafeTensors::deserialize(&bytes)?.iter() {
            black_box(tensor);
        }
        Ok(())
    }))
}
