//! `TensorDistAttr`, Paddle's own description of a sharding, against bytes that Paddle wrote.

use serde_json::{Value, json};
use varwire::paddle::{DecodeOptions, DistAttr, Generation};
use varwire::{Placement, Reduction, Result, Sharding, SplitRule};
use varwire_tests::{assert_fails, assert_includes, sharding, vector_json};

use crate::dist::{assert_invalid, strided_rows};

/// The release of Paddle that wrote the cases of `Generation::Flat`.
const PADDLE_2: &str = "2.6.2";
/// The release of Paddle that wrote the cases of `Generation::Nested`.
const PADDLE_3: &str = "3.3.1";

fn golden_cases() -> Vec<Value> {
    let file = vector_json("dist/dist_attr.json");
    file["cases"].as_array().unwrap().clone()
}

fn bytes_of(case: &Value) -> Vec<u8> {
    let hex = case["hex"].as_str().unwrap();
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(2) {
        bytes.push(u8::from_str_radix(&hex[start..start + 2], 16).unwrap());
    }
    bytes
}

fn golden_bytes(release: &str, name: &str) -> Vec<u8> {
    let is_wanted = |case: &&Value| case["paddle"] == release && case["name"] == name;
    bytes_of(golden_cases().iter().find(is_wanted).unwrap())
}

fn decode(bytes: &[u8]) -> Result<DistAttr> {
    DistAttr::decode(bytes, &DecodeOptions::default())
}

fn golden_sharding(release: &str, name: &str) -> Result<Sharding> {
    let attr = decode(&golden_bytes(release, name)).unwrap();
    attr.to_sharding(SplitRule::Ceil)
}

/// An attribute in the shape that the golden file gives its fields.
fn describe(attr: &DistAttr) -> Value {
    // The flat mapping has one mesh axis for each dim, or -1 for none.
    let mut flat_mapping = Vec::new();
    for axes in &attr.dims_mapping {
        flat_mapping.push(axes.first().copied().unwrap_or(-1));
    }
    json!({
        "mesh_shape": attr.mesh_shape,
        "process_ids": attr.process_ids,
        "dim_names": attr.dim_names,
        "dims_mapping": flat_mapping,
        "multi_dims_mapping": attr.dims_mapping,
        "batch_dim": attr.batch_dim,
        "dynamic_dims": attr.dynamic_dims,
        "chunk_id": attr.chunk_id,
        "partial_dims": [],
    })
}

#[test]
fn every_dist_attr_of_paddles_parses_and_encodes_to_the_same_bytes() {
    let cases = golden_cases();
    assert!(cases.len() > 20);
    for case in cases {
        let bytes = bytes_of(&case);

        let attr = decode(&bytes).unwrap();

        assert_includes(&describe(&attr), &case["fields"], &case.to_string());
        assert_eq!(attr.encode().unwrap(), bytes, "{case}");
    }
}

#[test]
fn an_unknown_field_is_kept() {
    let mut bytes = golden_bytes(PADDLE_3, "mesh_2d");
    // Field 6, which the schema lacks, with the number 7.
    bytes.extend([0x30, 7]);

    assert_eq!(decode(&bytes).unwrap().encode().unwrap(), bytes);
}

#[test]
fn a_mapping_of_both_generations_at_once_is_refused() {
    // Field 2 comes once as a number, and once as a message.
    assert_fails!(decode(&[0x10, 0, 0x12, 0]), Malformed(_));
}

#[test]
fn a_dist_attr_converts_to_the_model_and_on_to_either_generation() {
    let generations = [(PADDLE_2, Generation::Flat), (PADDLE_3, Generation::Nested)];
    for name in [
        "scalar",
        "replicated",
        "shard_dim_0",
        "mesh_2d",
        "mesh_3d",
        "wide_ids_utf8_name",
    ] {
        let sharding = golden_sharding(PADDLE_2, name).unwrap();
        for (release, generation) in generations {
            let bytes = golden_bytes(release, name);
            let dim_count = decode(&bytes).unwrap().dims_mapping.len();

            let attr = DistAttr::from_sharding(&sharding, dim_count, generation).unwrap();

            assert_eq!(attr.encode().unwrap(), bytes, "{name} of {release}");
        }
    }
}

#[test]
fn two_axes_that_shard_one_dim_keep_their_order() {
    let sharding = golden_sharding(PADDLE_3, "co_shard").unwrap();

    let expected = [1, 0].map(|order| Placement::Shard {
        dim: 0,
        order,
        split_factor: 1,
    });
    assert_eq!(sharding.placements(), expected);
}

#[test]
fn what_a_dist_attr_cannot_say_is_refused() {
    let on_two_axes = |placements: [Placement; 2]| sharding(&[2, 2], &placements);
    let sharded_twice = on_two_axes([Placement::shard(0); 2]);
    let balanced = on_two_axes([Placement::Replicate; 2]).with_split_rule(SplitRule::Balanced);
    let strided = on_two_axes([Placement::Replicate, strided_rows(2)]);
    let partial = on_two_axes([Placement::Partial(Reduction::Sum); 2]);

    for (sharding, generation) in [
        (sharded_twice, Generation::Flat),
        (balanced, Generation::Nested),
        (strided, Generation::Nested),
        (partial, Generation::Nested),
    ] {
        let result = DistAttr::from_sharding(&sharding, 1, generation);
        assert_fails!(result, Unrepresentable(_));
    }
}

#[test]
fn what_a_sharding_cannot_say_is_refused() {
    assert_fails!(golden_sharding(PADDLE_3, "all_fields"), Unrepresentable(_));
    assert_invalid(golden_sharding(PADDLE_3, "no_mesh"), "no axes");

    let mut attr = decode(&golden_bytes(PADDLE_3, "mesh_2d")).unwrap();
    attr.dims_mapping = vec![vec![2]];
    let result = attr.to_sharding(SplitRule::Ceil);
    assert_invalid(result, "axis 2, which the mesh does not have");

    attr.dims_mapping = vec![vec![1], vec![1]];
    assert_invalid(attr.to_sharding(SplitRule::Ceil), "used twice");
}
