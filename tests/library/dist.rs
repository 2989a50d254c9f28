//! The description of a dist tensor: in the model, on Paddle's wire, and as a `TensorDistAttr`.

use serde_json::{Value, json};
use varwire::paddle::{DistAttr, Generation, parts};
use varwire::{
    DType, Description, Encoder, Layout, Limits, Mesh, Placement, Reduction, Sharding, SplitRule,
    frame, shard,
};
use varwire_tests::{assert_fails, encode, message, ramp, schema, sharding, vector};

use varwire_tests::wire::Wire;

#[track_caller]
fn assert_invalid<T>(result: varwire::Result<T>, reason: &str) {
    assert_fails!(result, InvalidDist(text) if text.contains(reason));
}

#[test]
fn bad_meshes_and_placements_say_what_is_wrong() {
    assert_invalid(Mesh::new(&[3], vec![4, 1, 4], ["x"]), "process id 4 twice");
    assert_invalid(
        Mesh::new(&[2, 2], vec![0, 1, 2], ["x", "y"]),
        "needs 4 process ids, but has 3",
    );
    assert_invalid(Mesh::new(&[1], vec![u64::MAX], ["x"]), "process id -1");
    assert_invalid(Mesh::new(&[1, 1], vec![0], ["x", "x"]), "two axes named");
    assert_invalid(Mesh::new(&[1], vec![0], ["x", "y"]), "2 axis names");
    assert_invalid(Mesh::of_shape(&[]), "no axes");
    assert_invalid(Mesh::of_shape(&[2, 0]), "size 0");
    assert_invalid(Mesh::of_shape(&[1 << 32, 1 << 32]), "overflows");
    assert_fails!(Mesh::of_shape(&[1 << 62]), OutOfMemory { .. });

    let mesh = Mesh::of_shape(&[2]).unwrap();
    assert_invalid(
        Sharding::new(mesh.clone(), &[Placement::Replicate; 2]),
        "2 placements",
    );
    assert_invalid(
        Sharding::new(
            mesh,
            &[Placement::Shard {
                dim: 0,
                order: 0,
                split_factor: 0,
            }],
        ),
        "split factor",
    );
    let columns = sharding(&[2], &[Placement::shard(1)]);
    assert_invalid(
        ramp(&[4]).piece(&columns, 0),
        "dim 1 is sharded, but the tensor has 1 dims",
    );
    assert_invalid(
        ramp(&[4, 4]).piece(&columns, 2),
        "rank 2 is not in the mesh",
    );
    assert_invalid(
        ramp(&[4, 3]).with_dist(&columns, &[4, 5], 1),
        "rank 1 holds [4, 2] of [4, 5]",
    );
}

#[test]
fn a_piece_tells_its_ranges_without_walking_them() {
    let ranges = |shape: &[u64], split_factor, rank| {
        let spread = sharding(
            &[2],
            &[Placement::Shard {
                dim: 0,
                order: 0,
                split_factor,
            }],
        );
        let piece = Description::new(DType::U8, shape)
            .unwrap()
            .piece(&spread, rank)
            .unwrap();
        let dims = piece.dist().unwrap().ranges();
        (
            piece.shape()[0],
            dims.map(|dim| dim.take(3).map(|run| (run.start, run.end)).collect())
                .collect::<Vec<Vec<_>>>(),
        )
    };
    assert_eq!(ranges(&[7, 3], 1, 1), (3, vec![vec![(4, 7)], vec![(0, 3)]]));
    assert_eq!(ranges(&[7], 2, 1), (3, vec![vec![(2, 4), (6, 7)]]));
    assert_eq!(
        ranges(&[i64::MAX as u64], 1 << 63, 0),
        (1 << 62, vec![vec![(0, 1), (2, 3), (4, 5)]])
    );
}

#[test]
fn only_the_same_piece_can_be_added() {
    let mut pieces =
        shard::shard_all(&ramp(&[4]), &sharding(&[2], &[Placement::shard(0)])).unwrap();
    let (first, second) = (pieces[0].clone(), pieces[1].clone());
    assert_fails!(pieces[1].add(&first), Unsupported(_));
    let term = shard::shard(
        &ramp(&[4]),
        &sharding(&[2], &[Placement::Partial(Reduction::Max)]),
        0,
    )
    .unwrap();
    assert_fails!(term.check_add(&term), Unsupported(_));
    pieces[1].add(&second).unwrap();
    assert_eq!(*pieces[1].values::<f32>().unwrap(), [4.0, 6.0]);
}

const MESH: &str = "meshes { shape: [2, 1] process_ids: [7, 3] axis_names: ['dp', 'mp'] }";

fn header(variable: &str, meshes: &str) -> varwire::Bytes {
    let common = "varname: 'w' data_type: FP32 dims: [1, 2]";
    schema::header(&format!(
        "message_name: 'm' send_var_names: 'w' var_messages {{ {common} {variable} }} {meshes}"
    ))
    .into()
}

#[test]
fn paddles_wire_carries_the_description_as_the_schema_says() {
    let placements = [
        Placement::Shard {
            dim: 0,
            order: 0,
            split_factor: 2,
        },
        Placement::Partial(Reduction::Avg),
    ];
    let spread = Sharding::new(
        Mesh::new(&[2, 1], vec![7, 3], ["dp", "mp"]).unwrap(),
        &placements,
    )
    .unwrap();
    let piece = ramp(&[1, 2]).with_layout(Layout::Nhwc).with_dist(
        &spread.with_split_rule(SplitRule::Balanced),
        &[3, 2],
        3,
    );
    let sent = message("m", [("w", piece.unwrap())]);
    let dist = "type: LOD_TENSOR dist { mesh: 0 placements { kind: 1 split_factor: 2 } placements { kind: 2 reduction: 4 } split_rule: 1 global_shape: [3, 2] rank: 3 layout: 1 }";
    let (ours, attachment) = parts::encode(&sent, &Default::default()).unwrap();
    assert_eq!(ours.into_bytes().unwrap(), header(dist, MESH));
    assert_eq!(
        parts::decode(
            header(dist, MESH),
            attachment.into_bytes().unwrap(),
            &Default::default()
        )
        .unwrap(),
        sent
    );
}

#[test]
fn a_contradictory_description_on_paddles_wire_is_refused() {
    let decode = |dist: &str, more: &str, meshes| {
        parts::Decoder::new(header(
            &format!("dist {{ placements {{ kind: 1 }} placements {{}} {dist} }} {more}"),
            meshes,
        ))
    };
    decode("global_shape: [2, 2] rank: 3", "", MESH).unwrap();
    assert_invalid(decode("global_shape: [2, 2] rank: 3", "", ""), "no mesh 0");
    assert_invalid(
        decode("global_shape: [4, 2] rank: 3", "", MESH),
        "holds [2, 2]",
    );
    assert_invalid(
        decode("global_shape: [2, 2] rank: 4", "", MESH),
        "not in the mesh",
    );
    assert_invalid(
        decode(
            "",
            "",
            "meshes { shape: 2 process_ids: [1, 1] axis_names: 'x' }",
        ),
        "twice",
    );
    assert_fails!(
        decode("global_shape: [2, 2] rank: 3 layout: 9", "", MESH),
        UnknownCode {
            what: "layout",
            code: 9
        }
    );
    let error = assert_fails!(
        decode("", "lod_level: 1 lod { lod_data: [0, 1] }", MESH),
        Malformed(_)
    );
    assert_eq!(error.variable(), Some("w"));
}

#[test]
fn a_mesh_is_stored_once_and_counts_against_the_limit() {
    let piece =
        |ranks| shard::shard(&ramp(&[4]), &sharding(&[ranks], &[Placement::Replicate]), 0).unwrap();
    let [one, three] = [
        message("m", [("a", piece(5000))]),
        message(
            "m",
            [("a", piece(5000)), ("b", piece(5000)), ("c", piece(5000))],
        ),
    ];
    for wire in Wire::ALL {
        assert!(encode(wire.encoder(), &three).len() < encode(wire.encoder(), &one).len() + 1000);
    }
    let (mut encoding, mut decoding, mut limits) = (
        frame::EncodeOptions::default(),
        frame::DecodeOptions::default(),
        Limits::default(),
    );
    limits.max_mesh_ranks = 5000;
    (encoding.limits, decoding.limits) = (limits, limits);
    let two = message("m", [("a", piece(5000)), ("b", piece(1))]);
    frame::Encoder::with_options(encoding)
        .encode(&three)
        .unwrap();
    assert_fails!(
        frame::Encoder::with_options(encoding).encode(&two),
        OverLimit {
            limit: "max_mesh_ranks",
            value: 5001,
            ..
        }
    );
    assert_fails!(
        frame::View::with_options(encode(frame::Encoder::new(), &two), decoding),
        OverLimit {
            limit: "max_mesh_ranks",
            ..
        }
    );
}

fn attr_cases() -> Vec<(Value, Vec<u8>, DistAttr)> {
    let all: Value = serde_json::from_slice(&vector("dist/dist_attr.json")).unwrap();
    let cases = all["cases"].as_array().unwrap().iter().map(|case| {
        let hex = case["hex"].as_str().unwrap();
        let bytes: Vec<_> = (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect();
        (
            case.clone(),
            bytes.clone(),
            DistAttr::decode(&bytes, &Default::default()).unwrap(),
        )
    });
    cases.collect()
}

fn attr(paddle: &str, name: &str) -> (Vec<u8>, DistAttr) {
    let (_, bytes, attr) = attr_cases()
        .into_iter()
        .find(|(case, ..)| case["paddle"] == paddle && case["name"] == name)
        .unwrap();
    (bytes, attr)
}

#[test]
fn every_dist_attr_of_paddles_parses_and_encodes_to_the_same_bytes() {
    assert!(attr_cases().len() > 20);
    for (case, bytes, attr) in attr_cases() {
        let flat: Vec<_> = attr
            .dims_mapping
            .iter()
            .map(|axes| axes.first().copied().unwrap_or(-1))
            .collect();
        let ours = json!({
            "mesh_shape": attr.mesh_shape, "process_ids": attr.process_ids, "dim_names": attr.dim_names,
            "dims_mapping": flat, "multi_dims_mapping": attr.dims_mapping, "batch_dim": attr.batch_dim,
            "dynamic_dims": attr.dynamic_dims, "chunk_id": attr.chunk_id, "partial_dims": [],
        });
        varwire_tests::assert_includes(&ours, &case["fields"], &case.to_string());
        assert_eq!(attr.encode().unwrap(), bytes, "{case}");
    }
    let extended = [&attr("3.3.1", "mesh_2d").0[..], &[0x30, 7]].concat();
    assert_eq!(
        DistAttr::decode(&extended, &Default::default())
            .unwrap()
            .encode()
            .unwrap(),
        extended
    );
}

#[test]
fn a_dist_attr_converts_to_the_other_generation_and_to_the_model() {
    for name in [
        "scalar",
        "replicated",
        "shard_dim_0",
        "mesh_2d",
        "mesh_3d",
        "wide_ids_utf8_name",
    ] {
        let spread = attr("2.6.2", name).1.to_sharding(SplitRule::Ceil).unwrap();
        for (paddle, generation) in [("2.6.2", Generation::Flat), ("3.3.1", Generation::Nested)] {
            let (bytes, theirs) = attr(paddle, name);
            assert_eq!(
                DistAttr::from_sharding(&spread, theirs.dims_mapping.len(), generation)
                    .unwrap()
                    .encode()
                    .unwrap(),
                bytes
            );
        }
    }
    let turns = [1, 0].map(|order| Placement::Shard {
        dim: 0,
        order,
        split_factor: 1,
    });
    assert_eq!(
        attr("3.3.1", "co_shard")
            .1
            .to_sharding(SplitRule::Ceil)
            .unwrap()
            .placements(),
        turns
    );
}

#[test]
fn a_conversion_refuses_what_the_other_side_cannot_say() {
    let from = |placements: &[Placement], rule, generation| {
        DistAttr::from_sharding(
            &sharding(&[2, 2], placements).with_split_rule(rule),
            1,
            generation,
        )
    };
    let strided = Placement::Shard {
        dim: 0,
        order: 0,
        split_factor: 2,
    };
    assert_fails!(
        from(&[Placement::shard(0); 2], SplitRule::Ceil, Generation::Flat),
        Unrepresentable(_)
    );
    assert_fails!(
        from(
            &[Placement::Replicate; 2],
            SplitRule::Balanced,
            Generation::Nested
        ),
        Unrepresentable(_)
    );
    assert_fails!(
        from(
            &[Placement::Replicate, strided],
            SplitRule::Ceil,
            Generation::Nested
        ),
        Unrepresentable(_)
    );
    assert_fails!(
        from(
            &[Placement::Partial(Reduction::Sum); 2],
            SplitRule::Ceil,
            Generation::Nested
        ),
        Unrepresentable(_)
    );
    assert_fails!(
        attr("3.3.1", "all_fields").1.to_sharding(SplitRule::Ceil),
        Unrepresentable(_)
    );
    assert_invalid(
        attr("3.3.1", "no_mesh").1.to_sharding(SplitRule::Ceil),
        "no axes",
    );

    let mut wrong = attr("3.3.1", "mesh_2d").1;
    wrong.dims_mapping = vec![vec![2]];
    assert_invalid(
        wrong.to_sharding(SplitRule::Ceil),
        "axis 2, which the mesh does not have",
    );
    wrong.dims_mapping = vec![vec![1], vec![1]];
    assert_invalid(wrong.to_sharding(SplitRule::Ceil), "used twice");
    assert_fails!(
        DistAttr::decode(&[0x10, 0, 0x12, 0], &Default::default()),
        Malformed(_)
    );
}
