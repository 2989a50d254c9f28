//! Helpers that the test suites share. They panic where library code would return an error.
#![allow(
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    reason = "any error or panic here means that a test has failed"
)]

pub mod flatc;
pub mod floats;
pub mod huge;
pub mod regular;
pub mod repair;
pub mod schema;
pub mod strategies;
pub mod tensors;
pub mod versions;
pub mod wire;

mod golden;
mod noise;

use std::io::Write;
use std::path::{Path, PathBuf};

use varwire::{
    Bytes, Collector, Decoder, Encoder, Mesh, Message, Placement, Result, Sharding, Variable,
};

pub use golden::{assert_includes, describe, expected, vector, vector_json, vector_path};

/// A request with these variables.
pub fn message<'a>(
    name: &str,
    variables: impl IntoIterator<Item = (&'a str, Variable)>,
) -> Message {
    let mut message = Message::new(name);
    for (name, variable) in variables {
        message.push(name, variable).unwrap();
    }
    message
}

/// An `f32` tensor of 0, 1, 2 and so on.
pub fn ramp(shape: &[u64]) -> Variable {
    let element_count: u64 = shape.iter().product();
    let values = (0..element_count).map(|index| index as f32).collect();
    Variable::dense(shape, values).unwrap()
}

/// These placements over a mesh of the ranks 0, 1, 2 and so on.
pub fn sharding(mesh_shape: &[u64], placements: &[Placement]) -> Sharding {
    let mesh = Mesh::of_shape(mesh_shape).unwrap();
    Sharding::new(mesh, placements).unwrap()
}

/// A whole message in one piece.
pub fn encode(mut encoder: impl Encoder, message: &Message) -> Bytes {
    encoder.encode(message).unwrap().into_bytes().unwrap()
}

/// `bytes` cut into pieces of these lengths, over and over. Some length must be above 0.
pub fn cut(bytes: &Bytes, lens: &[usize]) -> Vec<Bytes> {
    let mut rest = bytes.clone();
    let mut pieces = Vec::new();
    for &len in lens.iter().cycle() {
        if rest.is_empty() {
            break;
        }
        pieces.push(rest.split_to(len.min(rest.len())));
    }
    pieces
}

/// Every message in `pieces`, which together are the whole input.
pub fn decode_all(
    decoder: impl Decoder,
    pieces: impl IntoIterator<Item = Bytes>,
) -> Result<Vec<Message>> {
    let mut collector = Collector::new(decoder);
    let mut messages = Vec::new();
    // A last, empty piece lets the decoder give the events that need no input, even if there are
    // no other pieces.
    for mut piece in pieces.into_iter().chain([Bytes::new()]) {
        for message in collector.messages(&mut piece) {
            messages.push(message?);
        }
        assert!(
            piece.is_empty(),
            "a decoder that wants more has consumed all it was given"
        );
    }
    messages.extend(collector.finish()?);
    Ok(messages)
}

/// A path from the root of the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Says that the current test could not run.
pub fn skipped(reason: &str) {
    let thread = std::thread::current();
    let test_name = thread.name().unwrap_or("a test");
    let line = format!("SKIPPED {test_name}: {reason}\n");
    // The test harness hides what a passing test prints with `eprintln!`, but not a direct write.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Asserts that a result is an error whose kind matches a pattern, and gives the error.
///
/// The pattern names a variant of `ErrorKind` without its path, and may have a guard:
/// `assert_fails!(result, Truncated { missing } if *missing > 1)`.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $kind:pat $(if $guard:expr)?) => {{
        #[allow(unused_imports)]
        use varwire::ErrorKind::*;
        let Err(error): varwire::Result<_> = $result else {
            panic!("it succeeded")
        };
        assert!(matches!(error.kind(), $kind $(if $guard)?), "{error:?}");
        error
    }};
}

/// Asserts that `result` failed because the field `limit_name` of `Limits` is too low.
#[track_caller]
pub fn assert_over_limit<T>(result: Result<T>, limit_name: &str) {
    assert_fails!(result, OverLimit { limit, .. } if *limit == limit_name);
}

/// The Rust in the manual, as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/files.md")]
#[doc = include_str!("../../docs/staging.md")]
#[doc = include_str!("../../docs/transports.md")]
#[doc = include_str!("../../docs/updates.md")]
struct Manual;
