//! Reads a frame's header with the code that `flatc` generates, verifier and all.

use serde_json::{Value, json};

#[allow(warnings, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
#[path = "../../codec/frame/src/header/frame_generated.rs"]
#[rustfmt::skip]
mod generated;

/// The header of a frame.
pub fn header(frame: &[u8]) -> &[u8] {
    &frame[24..][..u64::from_le_bytes(frame[8..16].try_into().unwrap()) as usize]
}

/// Part of what [`describe`](crate::describe) gives.
pub fn describe(frame: &[u8]) -> Result<Value, flatbuffers::InvalidFlatbuffer> {
    let header = generated::varwire::root_as_header(header(frame))?;
    let variables = header
        .variables()
        .unwrap_or_default()
        .iter()
        .map(|variable| {
            let layout = variable
                .layout()
                .variant_name()
                .unwrap()
                .replace("Undefined", "undefined");
            let mut described = json!({
                "name": variable.name().unwrap_or_default(),
                "dtype": variable.dtype().variant_name().unwrap().to_lowercase(),
                "shape": Vec::from_iter(variable.shape().unwrap_or_default()),
                "layout": layout,
                "kind": (["dense", "selected_rows", "dist"][usize::from(variable.kind().0)]),
                "height": (variable.kind().0 == 1).then(|| variable.height()),
            });
            if let Some(dist) = variable.dist() {
                let mesh = header.meshes().unwrap().get(dist.mesh() as usize);
                described["rank"] = dist.rank().into();
                described["global_shape"] =
                    Vec::from_iter(dist.global_shape().unwrap_or_default()).into();
                described["mesh"] =
                    json!({"process_ids": Vec::from_iter(mesh.process_ids().unwrap_or_default())});
            }
            described
        });
    let metadata = header.metadata().unwrap_or_default().iter();
    let metadata = metadata.map(|entry| {
        (
            entry.key().unwrap_or_default(),
            entry.value().unwrap_or_default(),
        )
    });
    Ok(json!({
        "name": header.name().unwrap_or_default(),
        "recv": Vec::from_iter(header.recv().unwrap_or_default()),
        "metadata": Value::from_iter(metadata),
        "call_id": header.call_id(),
        "reply": header.is_reply(),
        "error": header.error().map(|error| error.text().unwrap_or_default()),
        "error_code": header.error().map(|error| error.code()),
        "variables": Value::from_iter(variables),
    }))
}
