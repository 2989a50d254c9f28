//! Small input that claims much. The tool must refuse it within 1 GiB of address space and
//! 5 seconds of CPU time, in every format.
#![cfg(target_os = "linux")]

use prost::Message as _;
use varwire::frame::{self, Compression};
use varwire::{DType, Description, Encoder, Envelope, Lod, Name, Outline, Pieces, Placement};
use varwire_tests::schema::{self, REQUEST};
use varwire_tests::sharding;

use crate::harness::{Folder, Run, confined, safetensors_header};

const GIB: u64 = 1 << 30;

/// Every way of reading `input` must fail with one of `reasons`, and leave no file.
#[track_caller]
fn assert_refused(input: &[u8], reasons: &[&str]) {
    const CAPS: &str = "ulimit -v 1048576; ulimit -t 5";
    let folder = Folder::new();
    folder.write("input", input);

    for line in [
        "inspect input",
        "inspect - --roundtrip",
        "convert input out.vwf",
        "diff input input",
        "assemble out.vwf -",
    ] {
        let mut command = confined(CAPS, line);
        let outcome = command.current_dir(&folder).run_with_input(input);

        let stderr = &outcome.stderr;
        assert!(outcome.is_failure(), "{line}: {:?} {stderr}", outcome.code);
        let has_reason = reasons.iter().any(|reason| stderr.contains(reason));
        assert!(has_reason, "{line}: {stderr}");
        assert_eq!(folder.names(), ["input"], "{line}");
    }
}

// Each format's header, as a writer without limits would write it. All tensors are of `u8`.

fn u8_tensor(shape: &[u64]) -> Description {
    Description::new(DType::U8, shape).unwrap()
}

fn encoder_without_limits(compression: Compression) -> frame::Encoder {
    let mut options = frame::EncodeOptions::default();
    options.compression = compression;
    options.chunk_len = 4 << 20;
    options.limits.max_header_len = u64::MAX;
    options.limits.max_variables = u64::MAX;
    options.limits.max_rank = u64::MAX;
    options.limits.max_lod_levels = u64::MAX;
    options.limits.max_mesh_ranks = u64::MAX;
    options.limits.max_values_len = u64::MAX;
    frame::Encoder::with_options(options)
}

/// The start of a frame: its header, and then `zeros_len` bytes of values that are all zero.
fn frame_start(
    variables: &[(Name, Description)],
    compression: Compression,
    zeros_len: usize,
) -> Vec<u8> {
    let envelope = Envelope::default();
    let outline = Outline::new(&envelope, variables).unwrap();

    let mut encoder = encoder_without_limits(compression);
    let mut pieces = Pieces::new();
    encoder.start(outline, &mut pieces).unwrap();
    if zeros_len > 0 {
        let zeros = vec![0u8; zeros_len];
        encoder.write(&zeros.into(), &mut pieces).unwrap();
    }
    pieces.flatten().collect()
}

/// The header of a frame with one variable.
fn frame_header(description: Description) -> Vec<u8> {
    frame_start(&[("w".into(), description)], Compression::None, 0)
}

/// A brpc call with one variable. Its header and its attachment can be made to disagree.
#[derive(Default)]
struct BrpcCall<'a> {
    /// The variable's fields besides its name and dtype, in protobuf's text format.
    variable_fields: &'a str,
    /// Encoded fields to append to the header.
    more_header: &'a [u8],
    attachment: &'a [u8],
}

impl BrpcCall<'_> {
    fn encode(&self) -> Vec<u8> {
        let variable_fields = self.variable_fields;
        let mut header = schema::header(&format!(
            "message_name: 'm'
             send_var_names: 'w'
             var_messages {{ varname: 'w' data_type: UINT8 {variable_fields} }}"
        ))
        .to_vec();
        header.extend_from_slice(self.more_header);
        schema::brpc_frame(REQUEST, &header, self.attachment).into()
    }
}

/// A brpc call whose variable has these fields, and no attachment.
fn brpc_with_variable(variable_fields: &str) -> Vec<u8> {
    let call = BrpcCall {
        variable_fields,
        ..BrpcCall::default()
    };
    call.encode()
}

/// A brpc call with an empty variable, and then these fields in its header.
fn brpc_with_header(more_header: &[u8]) -> Vec<u8> {
    let call = BrpcCall {
        variable_fields: "dims: 0",
        more_header,
        ..BrpcCall::default()
    };
    call.encode()
}

/// The fields of Paddle's `TensorDesc`.
#[derive(prost::Message)]
struct TensorDesc {
    #[prost(int32, tag = "1")]
    data_type: i32,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    dims: Vec<u64>,
}

/// A dense record of a `.pdiparams` file. Its LoD levels and its values are left out.
fn record_header(lod_level_count: u64, shape: &[u64]) -> Vec<u8> {
    const VERSION: [u8; 4] = [0; 4];
    /// Paddle's code for `u8`.
    const UINT8: i32 = 20;

    let tensor_desc = TensorDesc {
        data_type: UINT8,
        dims: shape.to_vec(),
    };
    let tensor_desc = tensor_desc.encode_to_vec();

    let mut record = Vec::new();
    record.extend(VERSION);
    record.extend(lod_level_count.to_le_bytes());
    record.extend(VERSION);
    record.extend((tensor_desc.len() as u32).to_le_bytes());
    record.extend(tensor_desc);
    record
}

/// The header of a safetensors file with `tensor_count` tensors of this shape.
fn safetensors_of(tensor_count: usize, shape: &[u64]) -> Vec<u8> {
    let values_len: u64 = shape.iter().product();
    let entry = format!(r#"{{"dtype":"U8","shape":{shape:?},"data_offsets":[0,{values_len}]}}"#);

    let mut members = Vec::new();
    for number in 0..tensor_count {
        members.push(format!(r#""{number}":{entry}"#));
    }
    safetensors_header(&format!("{{{}}}", members.join(",")))
}

// Too many values.

/// Asserts the refusal of input that declares `values_len` bytes of values, and has only a few.
#[track_caller]
fn assert_huge_tensor_refused(values_len: u64, reasons: &[&str]) {
    const FEW_LEN: usize = 100;
    let shape = [values_len];

    let variables = [("w".into(), u8_tensor(&shape))];
    let frame = frame_start(&variables, Compression::None, FEW_LEN);
    assert_refused(&frame, reasons);

    // The attachment gives the length once more, before the values.
    let call = BrpcCall {
        variable_fields: &format!("dims: {values_len}"),
        attachment: &[values_len.to_le_bytes(), [0; 8]].concat(),
        ..BrpcCall::default()
    };
    assert_refused(&call.encode(), reasons);

    for mut file in [record_header(0, &shape), safetensors_of(1, &shape)] {
        file.extend([0; FEW_LEN]);
        assert_refused(&file, reasons);
    }
}

#[test]
fn a_few_bytes_that_declare_a_tensor_over_the_limit() {
    assert_huge_tensor_refused(1 << 62, &["max_values_len", "overflow"]);
}

#[test]
fn a_few_bytes_that_declare_a_huge_tensor_under_the_limit() {
    assert_huge_tensor_refused(60 * GIB, &["bytes early", "cannot allocate"]);
}

/// A compressed frame that declares `values_len` bytes, and ends after 16 MiB of zeros.
fn expanding_frame(values_len: u64) -> Vec<u8> {
    let variables = [("w".into(), u8_tensor(&[values_len]))];
    frame_start(&variables, Compression::Auto, 16 << 20)
}

#[test]
fn a_small_frame_that_would_expand_past_the_limit() {
    let frame = expanding_frame(65 * GIB);

    assert!(frame.len() < 1000);
    assert_refused(&frame, &["max_values_len"]);
}

#[test]
fn a_small_frame_that_would_expand_to_just_under_the_limit() {
    let frame = expanding_frame(60 * GIB);

    assert_refused(&frame, &["bytes early", "cannot allocate"]);
}

// Too many variables.

/// A header that lists this many variables may also be over the limit for its length.
const FAR_TOO_MANY: usize = 2_000_000;
const JUST_TOO_MANY: usize = 1_100_000;

#[test]
fn millions_of_empty_variables_in_a_frame() {
    let mut variables = Vec::new();
    for number in 0..FAR_TOO_MANY {
        variables.push((number.to_string().into(), u8_tensor(&[0])));
    }

    let far_over = frame_start(&variables, Compression::None, 0);
    assert_refused(&far_over, &["max_variables", "max_header_len"]);

    let just_over = frame_start(&variables[..JUST_TOO_MANY], Compression::None, 0);
    assert_refused(&just_over, &["max_variables"]);
}

#[test]
fn millions_of_empty_variables_in_a_brpc_call() {
    // This is `var_messages { varname: '' dims: 0 }`, encoded.
    let empty_variable = b"\x22\x04\x0a\x00\x20\x00";
    let call = brpc_with_header(&empty_variable.repeat(FAR_TOO_MANY));

    assert_refused(&call, &["max_variables"]);
}

#[test]
fn millions_of_empty_records() {
    let file = record_header(0, &[0]).repeat(FAR_TOO_MANY);

    assert_refused(&file, &["max_variables"]);
}

#[test]
fn millions_of_empty_tensors_in_safetensors() {
    let far_over = safetensors_of(FAR_TOO_MANY, &[0]);
    assert_refused(&far_over, &["max_variables", "max_header_len"]);

    let just_over = safetensors_of(JUST_TOO_MANY, &[0]);
    assert_refused(&just_over, &["max_variables"]);
}

// Too much in the description of one variable.

#[test]
fn a_huge_number_of_dims() {
    let reasons = ["max_rank"];
    let shape = vec![1; 1_000_000];
    let dims_field = format!("dims: {:?}", &shape[..50_000]);

    assert_refused(&frame_header(u8_tensor(&shape)), &reasons);
    assert_refused(&brpc_with_variable(&dims_field), &reasons);
    assert_refused(&record_header(0, &shape[..1000]), &reasons);
    assert_refused(&safetensors_of(1, &shape), &reasons);
}

#[test]
fn a_huge_number_of_lod_levels() {
    let lod = Lod::new(vec![vec![0, 1]; 100_000]).unwrap();
    let description = u8_tensor(&[1]).with_lod(lod).unwrap();
    assert_refused(&frame_header(description), &["max_lod_levels"]);

    let lod_fields = "lod { lod_data: [0, 1] } ".repeat(10_000);
    assert_refused(&brpc_with_variable(&lod_fields), &["max_lod_levels"]);

    // In a record of selected rows, the same field is the number of rows.
    let record = record_header(1 << 60, &[1]);
    assert_refused(&record, &["max_lod_levels", "max_values_len", "overflow"]);
}

/// A header on Paddle's wire that has nothing but one mesh.
#[derive(prost::Message)]
struct HeaderWithMesh {
    #[prost(message, required, tag = "20000")]
    mesh: MeshIds,
}

#[derive(prost::Message)]
struct MeshIds {
    #[prost(uint64, repeated, tag = "2")]
    process_ids: Vec<u64>,
}

#[test]
fn a_huge_mesh() {
    let replicated = sharding(&[2_000_000], &[Placement::Replicate]);

    let description = u8_tensor(&[0]).piece(&replicated, 0).unwrap();
    assert_refused(&frame_header(description), &["max_mesh_ranks"]);

    let process_ids = replicated.mesh().process_ids().to_vec();
    let mesh = MeshIds { process_ids };
    let meshes = HeaderWithMesh { mesh }.encode_to_vec();
    assert_refused(&brpc_with_header(&meshes), &["max_mesh_ranks"]);
}

#[test]
fn a_mesh_whose_shape_claims_more_ranks_than_it_lists() {
    let meshes = schema::header(
        "message_name: 'm'
         meshes { shape: [1000000000, 1000000000] process_ids: 0 axis_names: ['x', 'y'] }",
    );

    assert_refused(&brpc_with_header(&meshes), &["process ids, but has 1"]);
}
