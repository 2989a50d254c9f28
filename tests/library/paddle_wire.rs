//! Paddle's wire, against bytes that Paddle wrote and against the published schema.

use proptest::prelude::*;
use varwire::paddle::{DecodeOptions, EncodeOptions, brpc, parts};
use varwire::{
    CallError, Collector, DType, Decoder, Description, Encoder, Envelope, Layout, Lod, Message,
    Outline, Pieces, Variable,
};
use varwire_tests::schema::{self, REQUEST, literal};
use varwire_tests::strategies::{message_of, paddle_variable, piece_lens, seeded};
use varwire_tests::*;

use varwire_tests::wire::Wire;

fn any_peer() -> EncodeOptions {
    let mut options = EncodeOptions::default();
    (options.any_dtype, options.lossy) = (true, true);
    options
}

#[test]
fn golden_frames_decode_and_encode_to_the_same_bytes() {
    for (path, meaning) in expected("paddle", "brpc/") {
        let bytes = vector(&path);
        let whole = brpc::Decoder::new().decode(bytes.clone()).unwrap();
        assert_includes(&describe(&whole), &meaning, &path);
        assert_eq!(
            decode_all(brpc::Decoder::new(), cut(&bytes, &[1])).unwrap(),
            std::slice::from_ref(&whole)
        );
        assert_eq!(encode(Wire::Brpc.encoder(), &whole), bytes, "{path}");
        let len = brpc::Encoder::with_options(any_peer()).encoded_len(whole.outline());
        assert_eq!(len.unwrap(), bytes.len() as u64);
    }
}

/// The header by way of the schema, and the attachment by hand.
fn reference(message: &Message) -> (Vec<u8>, Vec<u8>) {
    let mut text = format!(
        "message_name: {}",
        literal(message.envelope().name.as_bytes())
    );
    for name in &message.envelope().recv {
        text += &format!(" recv_var_names: {}", literal(name.as_bytes()));
    }
    for (name, variable) in message.variables() {
        let dtype = match variable.dtype().name() {
            "f8e4m3" => "FP8_E4M3FN".into(),
            "f8e5m2" => "FP8_E5M2".into(),
            name @ ("bool" | "bf16") => name.to_uppercase(),
            name => name
                .replace('f', "FP")
                .replace('i', "INT")
                .replace('u', "UINT")
                .replace('c', "COMPLEX"),
        };
        let levels = variable.lod().levels();
        let mut kind: String = levels
            .iter()
            .map(|level| format!("lod {{ lod_data: {level:?} }} "))
            .collect();
        kind += &match variable.rows() {
            Some(rows) => format!(
                "type: SELECTED_ROWS slr_height: {} data: {}",
                rows.height(),
                literal(rows.id_bytes())
            ),
            None if levels.is_empty() => "type: LOD_TENSOR".into(),
            None => format!("type: LOD_TENSOR lod_level: {}", levels.len()),
        };
        let (name, dims) = (literal(name.as_bytes()), variable.shape());
        text += &format!(
            " send_var_names: {name} var_messages {{ varname: {name} data_type: {dtype} dims: {dims:?} {kind} }}"
        );
    }
    let values: Vec<_> = message
        .variables()
        .iter()
        .map(|(_, variable)| variable.bytes())
        .collect();
    (schema::header(&text), schema::attachment(&values))
}

fn check_parts(sent: &Message, lens: &[usize]) {
    let (header, attachment) = parts::encode(sent, &any_peer()).unwrap();
    let sizes = parts::encoded_lens(sent.outline(), &any_peer()).unwrap();
    assert_eq!(sizes, (header.byte_len(), attachment.byte_len()));
    let (header, attachment) = (
        header.into_bytes().unwrap(),
        attachment.into_bytes().unwrap(),
    );
    assert_eq!((header.to_vec(), attachment.to_vec()), reference(sent));

    let mut streaming = parts::Encoder::with_options(any_peer());
    assert_eq!(
        streaming.encode(sent).unwrap().into_bytes().unwrap(),
        attachment
    );
    assert_eq!(streaming.take_header().into_bytes().unwrap(), header);

    let whole = parts::decode(
        header.clone(),
        attachment.clone(),
        &DecodeOptions::default(),
    )
    .unwrap();
    let mut carried = sent.clone();
    (
        carried.envelope_mut().call_id,
        carried.envelope_mut().is_reply,
    ) = (None, false);
    carried.envelope_mut().metadata.clear();
    assert_eq!(whole, carried);
    assert_eq!(
        decode_all(parts::Decoder::new(header).unwrap(), cut(&attachment, lens)).unwrap(),
        [whole]
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn golden_frames_decode_in_random_pieces(case in proptest::sample::select(expected("paddle", "brpc/")), lens in piece_lens()) {
        let messages = decode_all(brpc::Decoder::new(), cut(&vector(&case.0), &lens)).unwrap();
        assert_eq!(messages.len(), 1);
        assert_includes(&describe(&messages[0]), &case.1, &case.0);
    }

    #[test]
    fn parts_match_the_schema(sent in message_of(paddle_variable()), lens in piece_lens()) {
        check_parts(&sent, &lens);
    }
}

#[test]
fn lod_offsets_of_every_varint_length_match_the_schema() {
    let offsets: Vec<u64> = (0..60).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).collect();
    let empty = Variable::dense::<f32>(&[1 << 59, 0], Vec::new()).unwrap();
    check_parts(
        &message(
            "m",
            [(
                "v",
                empty.with_lod(Lod::new(vec![offsets]).unwrap()).unwrap(),
            )],
        ),
        &[3],
    );
}

#[test]
fn reads_packed_reordered_and_unknown_fields() {
    let packed_dims_and_lod = b"\x22\x02\x02\x01\x32\x05\x0a\x03\x00\x01\x02";
    let unknown_of_each_wire_type =
        b"\xa0\x06\x01\xa1\x0612345678\xa2\x06\x01x\xa3\x06\xa4\x06\xa5\x061234";
    let variable = [
        &b"\x28\x01\x18\x14"[..],
        packed_dims_and_lod,
        unknown_of_each_wire_type,
        b"\x0a\x01v",
    ]
    .concat();
    let header = [
        &[0x22, variable.len() as u8][..],
        &variable,
        b"\x12\x01v\x0a\x01m",
    ]
    .concat();
    let meta = format!(
        "{} checksum_type: 0 checksum_value: ''",
        REQUEST.replace('}', "log_id: 4 timeout_ms: 9 }")
    );
    let frame = schema::brpc_frame(&meta, &header, &schema::attachment(&[&[7, 9]]));
    let lod = Lod::from_lengths([[1, 1]]).unwrap();
    let meant = Variable::dense(&[2, 1], vec![7u8, 9])
        .unwrap()
        .with_lod(lod)
        .unwrap();
    assert_eq!(
        brpc::Decoder::new().decode(frame).unwrap(),
        message("m", [("v", meant)])
    );
}

#[test]
fn metadata_and_errors_match_the_schema() {
    let mut request = Message::new("m");
    request
        .envelope_mut()
        .metadata
        .insert("step".into(), "7".into());
    let meta = format!("{REQUEST} compress_type: 0 user_fields {{ key: 'step' value: '7' }}");
    assert_eq!(
        encode(brpc::Encoder::new(), &request),
        schema::brpc_frame(&meta, &schema::header("message_name: 'm'"), &[])
    );

    let reply = Message::error_reply(Some(u64::MAX), CallError::new(-1, "no"));
    let meta = "response { error_code: -1 error_text: 'no' } compress_type: 0 correlation_id: -1";
    assert_eq!(
        encode(brpc::Encoder::new(), &reply),
        schema::brpc_frame(meta, &[], &[])
    );
    assert_eq!(
        brpc::Decoder::new()
            .decode(schema::brpc_frame(meta, &[], &[]))
            .unwrap(),
        reply
    );
}

#[test]
fn decoding_goes_on_after_an_unknown_method() {
    let meta = "request { service_name: 'S' method_name: 'other' } correlation_id: 5";
    let stream = [
        schema::brpc_frame(meta, b"\xff not ours", b"either"),
        vector("paddle/brpc/sum.brpc"),
    ];
    for len in [1, 1000] {
        let (mut collector, mut outcomes) = (Collector::new(brpc::Decoder::new()), Vec::new());
        for mut piece in cut(&stream.concat().into(), &[len]) {
            outcomes.extend(std::iter::from_fn(|| {
                collector.next_message(&mut piece).transpose()
            }));
        }
        assert_eq!(outcomes.pop().unwrap().unwrap().envelope().name, "sum");
        let error = assert_fails!(outcomes.pop().unwrap(), UnknownMethod { method, .. } if method == "other");
        assert_eq!((error.call_id(), outcomes.len()), (Some(5), 0));
    }
}

/// Starts a message of one variable, and checks that a refusal writes nothing.
fn start(options: EncodeOptions, description: Description) -> varwire::Result<()> {
    let (envelope, variables, mut out) = (
        Envelope::new("m"),
        [("v".into(), description)],
        Pieces::new(),
    );
    let outline = Outline::new(&envelope, &variables)?;
    let result = brpc::Encoder::with_options(options).start(outline, &mut out);
    assert_eq!(result.is_err(), out.byte_len() == 0);
    result
}

#[test]
fn refuses_what_paddle_cannot_receive() {
    let safe = ["bool", "i32", "i64", "f32", "f64"];
    let dtypes = DType::ALL
        .iter()
        .map(|&dtype| (dtype, vec![1], safe.contains(&dtype.name())));
    let shapes = [
        (vec![1; 9], true),
        (vec![1; 10], false),
        (vec![0, (1 << 31) - 1], true),
        (vec![0, 1 << 31], false),
    ];
    for (dtype, shape, receivable) in
        dtypes.chain(shapes.map(|(shape, ok)| (DType::F32, shape, ok)))
    {
        let description = Description::new(dtype, &shape).unwrap();
        start(any_peer(), description.clone()).unwrap();
        let result = start(EncodeOptions::default(), description);
        if receivable {
            result.unwrap();
        } else {
            assert_eq!(
                assert_fails!(result, Unrepresentable(_)).variable(),
                Some("v")
            );
        }
    }
}

#[test]
fn refuses_what_the_format_cannot_hold() {
    let over_2_gib = Description::new(DType::U8, &[2, (1 << 30) + 1]).unwrap();
    assert_fails!(start(any_peer(), over_2_gib), Unrepresentable(why) if why.contains("at most 2147483647"));

    let image = Description::new(DType::F32, &[1, 2, 2, 3])
        .unwrap()
        .with_layout(Layout::Nhwc);
    assert_fails!(start(EncodeOptions::default(), image.clone()), Unrepresentable(why) if why.contains("NHWC"));
    start(any_peer(), image).unwrap();

    let failure = Message::error_reply(None, CallError::new(1, "no"));
    assert_fails!(
        parts::encode(&failure, &EncodeOptions::default()),
        Unrepresentable(_)
    );
    for reply in [
        failure.with("v", ramp(&[1])).unwrap(),
        Message::error_reply(None, CallError::new(0, "")),
    ] {
        assert_fails!(brpc::Encoder::new().encode(&reply), Unrepresentable(_));
    }
}
