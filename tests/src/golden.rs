//! The golden vectors: files in `format-spec/vectors` that other programs wrote, each with an entry
//! in an `expected.json` that says what it means.

use serde_json::{Value, json};
use varwire::{Bytes, Description, Dist, Message, Name, Patch, Placement, Variable};

/// The path of a golden vector.
pub fn vector_path(path: &str) -> String {
    let path = crate::repo("format-spec/vectors").join(path);
    path.to_str().unwrap().into()
}

/// The bytes of a golden vector.
pub fn vector(path: &str) -> Bytes {
    std::fs::read(vector_path(path)).unwrap().into()
}

/// A golden vector that is JSON, parsed.
pub fn vector_json(path: &str) -> Value {
    serde_json::from_slice(&vector(path)).unwrap()
}

/// The path of every vector under `folder/prefix`, with its entry in the folder's `expected.json`.
pub fn expected(folder: &str, prefix: &str) -> Vec<(String, Value)> {
    let entries = vector_json(&format!("{folder}/expected.json"));
    let mut vectors = Vec::new();
    for (path, entry) in entries.as_object().unwrap() {
        if path.starts_with(prefix) {
            vectors.push((format!("{folder}/{path}"), entry.clone()));
        }
    }

    let files = std::fs::read_dir(vector_path(&format!("{folder}/{prefix}"))).unwrap();
    assert_eq!(vectors.len(), files.count(), "every vector has an entry");
    vectors
}

/// Asserts that `actual` has everything in `expected`. Its objects may have more keys.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value, context: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(expected_entries)) => {
            for (key, expected_value) in expected_entries {
                assert_includes(&actual[key], expected_value, &format!("{context}.{key}"));
            }
        }
        (Value::Array(actual_items), Value::Array(expected_items))
            if actual_items.len() == expected_items.len() =>
        {
            for (actual_item, expected_item) in actual_items.iter().zip(expected_items) {
                assert_includes(actual_item, expected_item, context);
            }
        }
        _ => assert_eq!(actual, expected, "{context}"),
    }
}

/// A message in the shape that `expected.json` gives it.
pub fn describe(message: &Message) -> Value {
    let envelope = message.envelope();
    let mut variables = Vec::new();
    for (name, variable) in message.variables() {
        variables.push(describe_variable(name, variable));
    }
    json!({
        "name": envelope.name.as_str(),
        "recv": describe_names(&envelope.recv),
        "error": envelope.error.as_ref().map(|error| &error.text),
        "error_code": envelope.error.as_ref().map(|error| error.code),
        "metadata": envelope.metadata,
        "call_id": envelope.call_id,
        "reply": envelope.is_reply,
        "variables": variables,
    })
}

fn describe_variable(name: &str, variable: &Variable) -> Value {
    let mut described = describe_tensor(variable);
    described["name"] = name.into();
    described["crc32"] = format!("{:08x}", crc32fast::hash(variable.bytes())).into();
    described
}

fn describe_tensor(variable: &Description) -> Value {
    let mut described = json!({
        "kind": "dense",
        "dtype": variable.dtype().name(),
        "shape": variable.shape(),
        "layout": variable.layout().to_string(),
        "lod": variable.lod().levels(),
        "height": null,
        "rows": null,
    });
    if let Some(rows) = variable.rows() {
        described["kind"] = "selected_rows".into();
        described["height"] = rows.height().into();
        described["rows"] = rows.ids().collect();
    }
    if let Some(dist) = variable.dist() {
        add_dist(&mut described, dist);
    }
    if let Some(patch) = variable.patch() {
        described["kind"] = "patch".into();
        described["action"] = "removal".into();
        if let Patch::Changes(changes) = patch {
            described["action"] = "changes".into();
            described["tensor"] = describe_tensor(changes.tensor());
            described["change_count"] = changes.count().into();
            described["base_crc32"] = format!("{:08x}", changes.base_crc()).into();
            described["new_crc32"] = format!("{:08x}", changes.new_crc()).into();
        }
    }
    described
}

/// Adds the keys that only a dist tensor has.
fn add_dist(described: &mut Value, dist: &Dist) {
    let sharding = dist.sharding();
    let mesh = sharding.mesh();
    described["kind"] = "dist".into();
    described["global_shape"] = dist.global_shape().into();
    described["rank"] = dist.rank().into();
    described["split"] = sharding.split_rule().to_string().into();
    described["mesh"] = json!({
        "shape": mesh.shape(),
        "process_ids": mesh.process_ids(),
        "axis_names": describe_names(mesh.axis_names()),
    });
    let placements = sharding.placements().iter();
    described["placements"] = placements.map(describe_placement).collect();
}

fn describe_placement(placement: &Placement) -> Value {
    match placement {
        Placement::Shard {
            dim,
            order,
            split_factor,
        } => json!({"kind": "shard", "dim": dim, "order": order, "split_factor": split_factor}),
        Placement::Blocks {
            dim,
            order,
            block_size,
        } => json!({"kind": "blocks", "dim": dim, "order": order, "block_size": block_size}),
        Placement::Partial(reduction) => {
            json!({"kind": "partial", "reduction": reduction.to_string()})
        }
        _ => json!({"kind": "replicate"}),
    }
}

fn describe_names(names: &[Name]) -> Value {
    names.iter().map(Name::as_str).collect()
}
