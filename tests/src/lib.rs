//! Helpers that the test suites share.

pub mod flatc;
pub mod huge;
pub mod regular;
pub mod repair;
pub mod schema;
pub mod strategies;
pub mod tensors;
pub mod wire;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use varwire::{
    Bytes, Collector, Decoder, Encoder, Mesh, Message, Placement, Result, Sharding, Variable,
};

/// A path from the root of the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Says that the current test could not run. It goes around the capture of a test's output.
pub fn skipped(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED {test}: {reason}\n").as_bytes(),
    )
    .unwrap();
}

/// The path of a golden vector.
pub fn vector_path(path: &str) -> String {
    repo("format-spec/vectors")
        .join(path)
        .to_str()
        .unwrap()
        .into()
}

/// The bytes of a golden vector.
pub fn vector(path: &str) -> Bytes {
    std::fs::read(vector_path(path)).unwrap().into()
}

/// Every vector under `folder/prefix`, with its entry in the folder's `expected.json`.
pub fn expected(folder: &str, prefix: &str) -> Vec<(String, Value)> {
    let all: serde_json::Map<_, _> =
        serde_json::from_slice(&vector(&format!("{folder}/expected.json"))).unwrap();
    let wanted = all.into_iter().filter(|(path, _)| path.starts_with(prefix));
    let found: Vec<_> = wanted
        .map(|(path, entry)| (format!("{folder}/{path}"), entry))
        .collect();
    let files = std::fs::read_dir(vector_path(&format!("{folder}/{prefix}"))).unwrap();
    assert_eq!(found.len(), files.count(), "every vector has an entry");
    found
}

/// Asserts that `actual` has everything in `expected`. Its objects may have more keys.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value, context: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(entries)) => {
            for (key, value) in entries {
                assert_includes(&actual[key], value, &format!("{context}.{key}"));
            }
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            found
                .iter()
                .zip(items)
                .for_each(|(a, b)| assert_includes(a, b, context));
        }
        _ => assert_eq!(actual, expected, "{context}"),
    }
}

/// A message in the shape of `expected.json`.
pub fn describe(message: &Message) -> Value {
    let variables = message.variables().iter().map(|(name, variable)| {
        let mut described = json!({
            "name": name.as_str(),
            "kind": if variable.rows().is_some() { "selected_rows" } else { "dense" },
            "dtype": variable.dtype().name(),
            "shape": variable.shape(),
            "layout": variable.layout().to_string(),
            "lod": variable.lod().levels(),
            "height": variable.rows().map(|rows| rows.height()),
            "rows": variable.rows().map(|rows| rows.ids().collect::<Vec<_>>()),
            "crc32": format!("{:08x}", crc32fast::hash(variable.bytes())),
        });
        if let Some(dist) = variable.dist() {
            let (sharding, mesh) = (dist.sharding(), dist.sharding().mesh());
            let names: Vec<_> = mesh.axis_names().iter().map(|name| name.as_str()).collect();
            described["kind"] = "dist".into();
            described["global_shape"] = dist.global_shape().into();
            described["rank"] = dist.rank().into();
            described["split"] = sharding.split_rule().to_string().into();
            described["mesh"] = json!({"shape": mesh.shape(), "process_ids": mesh.process_ids(), "axis_names": names});
            described["placements"] = Value::from_iter(sharding.placements().iter().map(|placement| match placement {
                Placement::Shard { dim, order, split_factor } => json!({"kind": "shard", "dim": dim, "order": order, "split_factor": split_factor}),
                Placement::Partial(how) => json!({"kind": "partial", "reduction": how.to_string()}),
                _ => json!({"kind": "replicate"}),
            }));
        }
        described
    });
    let envelope = message.envelope();
    json!({
        "name": envelope.name.as_str(),
        "recv": envelope.recv.iter().map(|name| name.as_str()).collect::<Vec<_>>(),
        "error": envelope.error.as_ref().map(|error| &error.text),
        "error_code": envelope.error.as_ref().map(|error| error.code),
        "metadata": envelope.metadata,
        "call_id": envelope.call_id,
        "reply": envelope.is_reply,
        "variables": variables.collect::<Vec<_>>(),
    })
}

/// `bytes` cut into pieces of these lengths, over and over. Some length must be above 0.
pub fn cut(bytes: &Bytes, lens: &[usize]) -> Vec<Bytes> {
    let mut rest = bytes.clone();
    let next = |&len: &usize| (!rest.is_empty()).then(|| rest.split_to(len.min(rest.len())));
    lens.iter().cycle().map_while(next).collect()
}

/// Every message in `pieces`.
pub fn decode_all(
    decoder: impl Decoder,
    pieces: impl IntoIterator<Item = Bytes>,
) -> Result<Vec<Message>> {
    let (mut collector, mut messages) = (Collector::new(decoder), Vec::new());
    for mut piece in pieces.into_iter().chain([Bytes::new()]) {
        messages.extend(collector.messages(&mut piece).collect::<Result<Vec<_>>>()?);
        assert!(
            piece.is_empty(),
            "a decoder that wants more has consumed all it was given"
        );
    }
    messages.extend(collector.finish()?);
    Ok(messages)
}

/// A whole message in one piece.
pub fn encode(mut encoder: impl Encoder, message: &Message) -> Bytes {
    encoder.encode(message).unwrap().into_bytes().unwrap()
}

/// An `f32` tensor of 0, 1, 2 and so on.
pub fn ramp(shape: &[u64]) -> Variable {
    Variable::dense(
        shape,
        (0..shape.iter().product()).map(|i: u64| i as f32).collect(),
    )
    .unwrap()
}

/// These placements over a mesh of the ranks 0, 1, 2 and so on.
pub fn sharding(mesh_shape: &[u64], placements: &[Placement]) -> Sharding {
    Sharding::new(Mesh::of_shape(mesh_shape).unwrap(), placements).unwrap()
}

/// A request with these variables.
pub fn message<'a>(
    name: &str,
    variables: impl IntoIterator<Item = (&'a str, Variable)>,
) -> Message {
    let with = |message: Message, (name, variable)| message.with(name, variable).unwrap();
    variables.into_iter().fold(Message::new(name), with)
}

/// Asserts that a result is an error whose kind matches a pattern, and gives the error.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $kind:pat $(if $guard:expr)?) => {{
        #[allow(unused_imports)]
        use varwire::ErrorKind::*;
        let Err(error): varwire::Result<_> = $result else { panic!("it succeeded") };
        assert!(matches!(error.kind(), $kind $(if $guard)?), "{error:?}");
        error
    }};
}

/// The Rust in the manual, as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/staging.md")]
#[doc = include_str!("../../docs/transports.md")]
struct Manual;
