//! The description of a dist tensor, in the model and on Paddle's wire.

use std::ops::Range;

use varwire::paddle::{DecodeOptions, EncodeOptions, parts};
use varwire::{
    Bytes, DType, Description, Layout, Mesh, Placement, Reduction, Result, Sharding, SplitRule,
};
use varwire_tests::{assert_fails, message, ramp, schema, sharding};

/// Asserts that `result` is an `InvalidDist` error whose reason contains `words`.
#[track_caller]
pub fn assert_invalid<T>(result: Result<T>, words: &str) {
    assert_fails!(result, InvalidDist(reason) if reason.contains(words));
}

/// Shards the first dim in `split_factor` runs for each rank, which the ranks take in turn.
pub fn strided_rows(split_factor: u64) -> Placement {
    Placement::Shard {
        dim: 0,
        order: 0,
        split_factor,
    }
}

#[test]
fn a_bad_mesh_says_what_is_wrong() {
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
}

#[test]
fn bad_placements_say_what_is_wrong() {
    let on_one_axis = |placements| Sharding::new(Mesh::of_shape(&[2]).unwrap(), placements);
    let two_placements = [Placement::Replicate; 2];
    let no_runs = [strided_rows(0)];

    assert_invalid(on_one_axis(&two_placements), "2 placements");
    assert_invalid(on_one_axis(&no_runs), "split factor");
}

#[test]
fn a_shard_that_does_not_fit_its_sharding_says_what_is_wrong() {
    let columns = sharding(&[2], &[Placement::shard(1)]);

    let result = ramp(&[4]).piece(&columns, 0);
    assert_invalid(result, "dim 1 is sharded, but the tensor has 1 dims");

    let result = ramp(&[4, 4]).piece(&columns, 2);
    assert_invalid(result, "rank 2 is not in the mesh");

    let result = ramp(&[4, 3]).with_dist(&columns, &[4, 5], 1);
    assert_invalid(result, "rank 1 holds [4, 2] of [4, 5]");
}

/// The shard that one of two ranks holds of a tensor of this shape.
fn shard_of(shape: &[u64], placement: Placement, rank: u64) -> Description {
    let global = Description::new(DType::U8, shape).unwrap();
    global.piece(&sharding(&[2], &[placement]), rank).unwrap()
}

/// For each dim, the first three ranges of global indices that `shard` holds.
fn first_ranges(shard: &Description) -> Vec<Vec<Range<u64>>> {
    let dims = shard.dist().unwrap().ranges();
    dims.map(|ranges| ranges.take(3).collect()).collect()
}

#[test]
#[allow(clippy::single_range_in_vec_init, reason = "they are lists of ranges")]
fn a_shard_tells_its_ranges_without_walking_them() {
    let contiguous = shard_of(&[7, 3], Placement::shard(0), 1);
    assert_eq!(contiguous.shape()[0], 3);
    assert_eq!(first_ranges(&contiguous), [[4..7], [0..3]]);

    let strided = shard_of(&[7], strided_rows(2), 1);
    assert_eq!(strided.shape()[0], 3);
    assert_eq!(first_ranges(&strided), [[2..4, 6..7]]);

    // Every other element: far too many ranges to walk.
    let vast = shard_of(&[i64::MAX as u64], strided_rows(1 << 63), 0);
    assert_eq!(vast.shape()[0], 1 << 62);
    assert_eq!(first_ranges(&vast), [[0..1, 2..3, 4..5]]);
}

const MESH: &str = "meshes { shape: [2, 1] process_ids: [7, 3] axis_names: ['dp', 'mp'] }";

/// The header of a message with these meshes and one `f32` variable, `w`, of 1 by 2.
fn header(variable_fields: &str, meshes: &str) -> Bytes {
    let text = format!(
        "message_name: 'm' send_var_names: 'w'
         var_messages {{ varname: 'w' data_type: FP32 dims: [1, 2] {variable_fields} }}
         {meshes}"
    );
    schema::header(&text).into()
}

#[test]
fn paddles_wire_carries_the_description_as_the_schema_says() {
    let mesh = Mesh::new(&[2, 1], vec![7, 3], ["dp", "mp"]).unwrap();
    let placements = [strided_rows(2), Placement::Partial(Reduction::Avg)];
    let sharding = Sharding::new(mesh, &placements).unwrap();
    let sharding = sharding.with_split_rule(SplitRule::Balanced);
    let local = ramp(&[1, 2]).with_layout(Layout::Nhwc);
    let shard = local.with_dist(&sharding, &[3, 2], 3).unwrap();
    let sent = message("m", [("w", shard)]);
    let expected_header = header(
        "type: LOD_TENSOR
         dist {
             mesh: 0
             placements { kind: 1 split_factor: 2 }
             placements { kind: 2 reduction: 4 }
             split_rule: 1 global_shape: [3, 2] rank: 3 layout: 1
         }",
        MESH,
    );

    let (header, attachment) = parts::encode(&sent, &EncodeOptions::default()).unwrap();
    assert_eq!(header.into_bytes().unwrap(), expected_header);

    let attachment = attachment.into_bytes().unwrap();
    let received = parts::decode(expected_header, attachment, &DecodeOptions::default());
    assert_eq!(received.unwrap(), sent);
}

#[test]
fn a_contradictory_description_on_paddles_wire_is_refused() {
    // The first axis of the mesh shards the rows, and the second replicates.
    let dist = |fields| format!("dist {{ placements {{ kind: 1 }} placements {{}} {fields} }}");
    let decode = |fields: &str, meshes| parts::Decoder::new(header(fields, meshes));

    let good = dist("global_shape: [2, 2] rank: 3");
    decode(&good, MESH).unwrap();
    assert_invalid(decode(&good, ""), "no mesh 0");

    let wrong_shape = dist("global_shape: [4, 2] rank: 3");
    assert_invalid(decode(&wrong_shape, MESH), "holds [2, 2]");

    let wrong_rank = dist("global_shape: [2, 2] rank: 4");
    assert_invalid(decode(&wrong_rank, MESH), "not in the mesh");

    let bad_mesh = "meshes { shape: 2 process_ids: [1, 1] axis_names: 'x' }";
    assert_invalid(decode(&dist(""), bad_mesh), "twice");

    let result = decode(&dist("global_shape: [2, 2] rank: 3 layout: 9"), MESH);
    assert_fails!(
        result,
        UnknownCode {
            what: "layout",
            code: 9
        }
    );

    let with_lod = dist("") + " lod_level: 1 lod { lod_data: [0, 1] }";
    let error = assert_fails!(decode(&with_lod, MESH), Malformed(_));
    assert_eq!(error.variable(), Some("w"));
}
