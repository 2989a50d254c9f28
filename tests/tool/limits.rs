//! Small input that claims much, under a cap of 1 GiB of address space and 5 seconds of CPU time.
#![cfg(target_os = "linux")]

use varwire::frame::{self, Compression};
use varwire::{DType, Description, Encoder, Envelope, Lod, Name, Outline, Pieces, Placement};
use varwire_tests::schema::{self, REQUEST};
use varwire_tests::sharding;

use crate::harness::{Folder, confined, run_with};

const MANY: usize = 2_000_000;

/// Every way of reading `input` must fail with one of `reasons`, and leave no file.
#[track_caller]
fn assert_refused(input: &[u8], reasons: &[&str]) {
    let folder = Folder::new();
    let (path, out) = (folder.write("input", input), folder.path("out.vwf"));
    let commands: [&[&str]; 5] = [
        &["inspect", &path],
        &["inspect", "-", "--roundtrip"],
        &["convert", &path, &out],
        &["diff", &path, &path],
        &["assemble", &out, "-"],
    ];
    for args in commands {
        let outcome = run_with(confined("ulimit -v 1048576; ulimit -t 5", args), input);
        assert!(
            outcome.code == Some(1) && reasons.iter().any(|reason| outcome.stderr.contains(reason)),
            "{args:?}: {:?} {}",
            outcome.code,
            outcome.stderr
        );
        assert_eq!(folder.names(), ["input"]);
    }
}

/// The front of a frame from a writer without limits, and a few bytes of values.
fn frame(variables: &[(Name, Description)], compression: Compression) -> Vec<u8> {
    let (mut options, mut out) = (frame::EncodeOptions::default(), Pieces::new());
    let limits = &mut options.limits;
    [
        limits.max_header_len,
        limits.max_variables,
        limits.max_rank,
        limits.max_lod_levels,
        limits.max_mesh_ranks,
        limits.max_values_len,
    ] = [u64::MAX; 6];
    (options.compression, options.chunk_len) = (compression, 4 << 20);
    let mut encoder = frame::Encoder::with_options(options);
    encoder
        .start(
            Outline::new(&Envelope::default(), variables).unwrap(),
            &mut out,
        )
        .unwrap();
    if variables[0].1.byte_len() > 1 << 30 {
        encoder
            .write(
                &vec![
                    0u8;
                    if compression == Compression::None {
                        100
                    } else {
                        16 << 20
                    }
                ]
                .into(),
                &mut out,
            )
            .unwrap();
    }
    out.flatten().collect()
}

fn frame_of(description: Description) -> Vec<u8> {
    frame(&[("w".into(), description)], Compression::None)
}

fn bytes(shape: &[u64]) -> Description {
    Description::new(DType::U8, shape).unwrap()
}

fn brpc(fields: &str, more: &[u8], attachment: &[u8]) -> Vec<u8> {
    let header = schema::header(&format!(
        "message_name: 'm' send_var_names: 'w' var_messages {{ varname: 'w' data_type: UINT8 {fields} }}"
    ));
    schema::brpc_frame(REQUEST, &[&header, more].concat(), attachment).into()
}

/// A dense record of `u8` without its values.
fn saved(level_count: u64, shape: &[u64]) -> Vec<u8> {
    let mut desc = vec![0x08, 20];
    shape
        .iter()
        .for_each(|dim| prost::encoding::uint64::encode(2, dim, &mut desc));
    [
        &[0; 4][..],
        &level_count.to_le_bytes(),
        &[0; 4],
        &(desc.len() as u32).to_le_bytes(),
        &desc,
    ]
    .concat()
}

fn safetensors(entries: impl Iterator<Item = (usize, Vec<u64>)>) -> Vec<u8> {
    let entry = |(name, shape): (usize, Vec<u64>)| {
        format!(
            r#""{name}":{{"dtype":"U8","shape":{shape:?},"data_offsets":[0,{}]}}"#,
            shape.iter().product::<u64>()
        )
    };
    let header = format!("{{{}}}", Vec::from_iter(entries.map(entry)).join(","));
    [&header.len().to_le_bytes(), header.as_bytes()].concat()
}

#[test]
fn a_few_bytes_that_declare_a_huge_tensor() {
    for (len, reasons) in [
        (1 << 62, &["max_values_len", "overflow"][..]),
        (60 << 30, &["bytes early", "cannot allocate"]),
    ] {
        assert_refused(&frame_of(bytes(&[len])), reasons);
        assert_refused(
            &brpc(
                &format!("dims: {len}"),
                &[],
                &[len.to_le_bytes(), [0; 8]].concat(),
            ),
            reasons,
        );
        assert_refused(&[saved(0, &[len]), vec![0; 100]].concat(), reasons);
        assert_refused(
            &[safetensors([(0, vec![len])].into_iter()), vec![0; 100]].concat(),
            reasons,
        );
    }
}

#[test]
fn a_small_frame_that_would_expand_past_the_limit() {
    let bomb = |len| frame(&[("w".into(), bytes(&[len]))], Compression::Auto);
    assert!(bomb(65 << 30).len() < 1000);
    assert_refused(&bomb(65 << 30), &["max_values_len"]);
    assert_refused(&bomb(60 << 30), &["bytes early", "cannot allocate"]);
}

#[test]
fn millions_of_empty_variables() {
    let variables = Vec::from_iter((0..MANY).map(|at| (at.to_string().into(), bytes(&[0]))));
    let reasons = ["max_variables", "max_header_len"];
    assert_refused(&frame(&variables, Compression::None), &reasons);
    assert_refused(
        &frame(&variables[..1_100_000], Compression::None),
        &reasons[..1],
    );
    assert_refused(
        &brpc("dims: 0", &b"\x22\x04\x0a\x00\x20\x00".repeat(MANY), &[]),
        &reasons[..1],
    );
    assert_refused(&saved(0, &[0]).repeat(MANY), &reasons[..1]);
    assert_refused(&safetensors((0..MANY).map(|at| (at, vec![0]))), &reasons);
    assert_refused(
        &safetensors((0..1_100_000).map(|at| (at, vec![0]))),
        &reasons[..1],
    );
}

#[test]
fn a_huge_rank_lod_depth_or_mesh() {
    let shape = vec![1; 1_000_000];
    assert_refused(&frame_of(bytes(&shape)), &["max_rank"]);
    assert_refused(
        &brpc(&format!("dims: {:?}", &shape[..50_000]), &[], &[]),
        &["max_rank"],
    );
    assert_refused(&saved(0, &shape[..1000]), &["max_rank"]);
    assert_refused(&safetensors([(0, shape)].into_iter()), &["max_rank"]);

    assert_refused(
        &frame_of(
            bytes(&[1])
                .with_lod(Lod::new(vec![vec![0, 1]; 100_000]).unwrap())
                .unwrap(),
        ),
        &["max_lod_levels"],
    );
    assert_refused(
        &brpc(&"lod { lod_data: [0, 1] } ".repeat(10_000), &[], &[]),
        &["max_lod_levels"],
    );
    assert_refused(
        &saved(1 << 60, &[1]),
        &["max_lod_levels", "max_values_len", "overflow"],
    );

    let spread = sharding(&[MANY as u64], &[Placement::Replicate]);
    assert_refused(
        &frame_of(bytes(&[0]).piece(&spread, 0).unwrap()),
        &["max_mesh_ranks"],
    );
    let (mut mesh, mut field) = (Vec::new(), Vec::new());
    prost::encoding::uint64::encode_packed(2, spread.mesh().process_ids(), &mut mesh);
    prost::encoding::bytes::encode(20_000, &mesh, &mut field);
    assert_refused(&brpc("dims: 0", &field, &[]), &["max_mesh_ranks"]);
    let claimed = schema::header(
        "message_name: 'm' meshes { shape: [1000000000, 1000000000] process_ids: 0 axis_names: ['x', 'y'] }",
    );
    assert_refused(&brpc("dims: 0", &claimed, &[]), &["process ids, but has 1"]);
}
