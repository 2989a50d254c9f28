//! Paddle's wire, against bytes that Paddle wrote and against the published schema.

use proptest::prelude::*;
use proptest::sample::select;
use varwire::paddle::{DecodeOptions, EncodeOptions, brpc, parts};
use varwire::{
    CallError, DType, Decoder, Description, Encoder, Envelope, Layout, Lod, Message, Outline,
    Pieces, Result, Variable,
};
use varwire_tests::schema::{self, REQUEST, literal};
use varwire_tests::strategies::{message_of, paddle_variable, piece_lens, seeded};
use varwire_tests::wire::Wire;
use varwire_tests::{
    assert_fails, assert_includes, cut, decode_all, describe, encode, expected, message, ramp,
    vector,
};

/// Options that send what Paddle itself cannot receive, and drop what the format cannot hold.
fn permissive() -> EncodeOptions {
    let mut options = EncodeOptions::default();
    options.any_dtype = true;
    options.lossy = true;
    options
}

#[test]
fn golden_frames_decode_and_encode_to_the_same_bytes() {
    for (path, meaning) in expected("paddle", "brpc/") {
        let bytes = vector(&path);

        let decoded = brpc::Decoder::new().decode(bytes.clone()).unwrap();
        assert_includes(&describe(&decoded), &meaning, &path);

        assert_eq!(encode(Wire::Brpc.encoder(), &decoded), bytes, "{path}");
        let len = brpc::Encoder::with_options(permissive()).encoded_len(decoded.outline());
        assert_eq!(len.unwrap(), bytes.len() as u64);

        let byte_by_byte = decode_all(brpc::Decoder::new(), cut(&bytes, &[1]));
        assert_eq!(byte_by_byte.unwrap(), [decoded]);
    }
}

/// The header of `message`, encoded by way of the schema.
fn reference_header(message: &Message) -> Vec<u8> {
    let envelope = message.envelope();
    let mut text = format!("message_name: {}", literal(envelope.name.as_bytes()));
    for name in &envelope.recv {
        text += &format!(" recv_var_names: {}", literal(name.as_bytes()));
    }
    for (name, variable) in message.variables() {
        let name = literal(name.as_bytes());
        let dtype = schema::dtype_name(variable.dtype()).unwrap();
        let dims = variable.shape();
        let kind = kind_fields(variable);
        text += &format!(
            " send_var_names: {name}
              var_messages {{ varname: {name} data_type: {dtype} dims: {dims:?} {kind} }}"
        );
    }
    schema::header(&text)
}

/// The fields that say which kind of variable this is, in protobuf's text format.
fn kind_fields(variable: &Variable) -> String {
    if let Some(rows) = variable.rows() {
        let height = rows.height();
        let ids = literal(rows.id_bytes());
        return format!("type: SELECTED_ROWS slr_height: {height} data: {ids}");
    }

    let mut fields = String::from("type: LOD_TENSOR");
    let levels = variable.lod().levels();
    if !levels.is_empty() {
        fields += &format!(" lod_level: {}", levels.len());
    }
    for offsets in levels {
        fields += &format!(" lod {{ lod_data: {offsets:?} }}");
    }
    fields
}

fn reference_attachment(message: &Message) -> Vec<u8> {
    let mut values = Vec::new();
    for (_, variable) in message.variables() {
        values.push(variable.bytes());
    }
    schema::attachment(&values)
}

/// Checks each way to encode and decode the header and the attachment without a brpc frame.
fn check_parts(sent: &Message, piece_lens: &[usize]) {
    let (header, attachment) = parts::encode(sent, &permissive()).unwrap();
    let (header_len, attachment_len) = parts::encoded_lens(sent.outline(), &permissive()).unwrap();
    assert_eq!(header.byte_len(), header_len);
    assert_eq!(attachment.byte_len(), attachment_len);

    let header = header.into_bytes().unwrap();
    let attachment = attachment.into_bytes().unwrap();
    assert_eq!(header, reference_header(sent));
    assert_eq!(attachment, reference_attachment(sent));

    let mut encoder = parts::Encoder::with_options(permissive());
    assert_eq!(encode(&mut encoder, sent), attachment);
    assert_eq!(encoder.take_header().into_bytes().unwrap(), header);

    // These fields of the envelope travel in brpc's meta, which is in neither part.
    let mut expected = sent.clone();
    let envelope = expected.envelope_mut();
    envelope.call_id = None;
    envelope.is_reply = false;
    envelope.metadata.clear();

    let pieces = cut(&attachment, piece_lens);
    let whole = parts::decode(header.clone(), attachment, &DecodeOptions::default());
    let in_pieces = decode_all(parts::Decoder::new(header).unwrap(), pieces);
    assert_eq!(whole.unwrap(), expected);
    assert_eq!(in_pieces.unwrap(), [expected]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn golden_frames_decode_in_random_pieces(
        (path, meaning) in select(expected("paddle", "brpc/")),
        lens in piece_lens(),
    ) {
        let messages = decode_all(brpc::Decoder::new(), cut(&vector(&path), &lens)).unwrap();

        assert_eq!(messages.len(), 1);
        assert_includes(&describe(&messages[0]), &meaning, &path);
    }

    #[test]
    fn parts_match_the_schema(sent in message_of(paddle_variable()), lens in piece_lens()) {
        check_parts(&sent, &lens);
    }
}

#[test]
fn lod_offsets_of_every_varint_length_match_the_schema() {
    let offsets: Vec<u64> = (0..60).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).collect();
    let lod = Lod::new(vec![offsets]).unwrap();
    // Rows without elements take no memory, however many there are.
    let empty_rows = Variable::dense::<f32>(&[1 << 59, 0], Vec::new()).unwrap();
    let sent = message("m", [("v", empty_rows.with_lod(lod).unwrap())]);

    check_parts(&sent, &[3]);
}

#[test]
fn reads_packed_reordered_and_unknown_fields() {
    let variable_fields: [&[u8]; 10] = [
        b"\x28\x01",                     // lod_level: 1
        b"\x18\x14",                     // data_type: UINT8
        b"\x22\x02\x02\x01",             // dims: [2, 1], packed
        b"\x32\x05\x0a\x03\x00\x01\x02", // lod { lod_data: [0, 1, 2] }, packed
        b"\xa0\x06\x01",                 // The unknown field 100, as a varint,
        b"\xa1\x0612345678",             // as 64 bits,
        b"\xa2\x06\x01x",                // as bytes,
        b"\xa3\x06\xa4\x06",             // as an empty group,
        b"\xa5\x061234",                 // and as 32 bits.
        b"\x0a\x01v",                    // varname: 'v'
    ];
    let variable = variable_fields.concat();
    let header_fields: [&[u8]; 4] = [
        &[0x22, variable.len() as u8], // var_messages
        &variable,
        b"\x12\x01v", // send_var_names: 'v'
        b"\x0a\x01m", // message_name: 'm'
    ];
    let request = REQUEST.replace('}', "log_id: 4 timeout_ms: 9 }");
    let meta = format!("{request} checksum_type: 0 checksum_value: ''");
    let attachment = schema::attachment(&[&[7, 9]]);
    let frame = schema::brpc_frame(&meta, &header_fields.concat(), &attachment);

    let received = brpc::Decoder::new().decode(frame).unwrap();

    let lod = Lod::from_lengths([[1, 1]]).unwrap();
    let tensor = Variable::dense(&[2, 1], vec![7u8, 9]).unwrap();
    let expected = message("m", [("v", tensor.with_lod(lod).unwrap())]);
    assert_eq!(received, expected);
}

#[test]
fn metadata_matches_the_schema() {
    let mut request = Message::new("m");
    let metadata = &mut request.envelope_mut().metadata;
    metadata.insert("step".into(), "7".into());

    let meta = format!("{REQUEST} compress_type: 0 user_fields {{ key: 'step' value: '7' }}");
    let frame = schema::brpc_frame(&meta, &schema::header("message_name: 'm'"), &[]);
    assert_eq!(encode(brpc::Encoder::new(), &request), frame);
}

#[test]
fn an_error_reply_matches_the_schema() {
    let reply = Message::error_reply(Some(u64::MAX), CallError::new(-1, "no"));

    let meta = "response { error_code: -1 error_text: 'no' } compress_type: 0 correlation_id: -1";
    let frame = schema::brpc_frame(meta, &[], &[]);
    assert_eq!(encode(brpc::Encoder::new(), &reply), frame);
    assert_eq!(brpc::Decoder::new().decode(frame).unwrap(), reply);
}

/// Starts a message of one variable, `v`, and checks that a refusal writes nothing.
fn start(options: EncodeOptions, description: &Description) -> Result<()> {
    let envelope = Envelope::new("m");
    let variables = [("v".into(), description.clone())];
    let outline = Outline::new(&envelope, &variables).unwrap();
    let mut out = Pieces::new();

    let result = brpc::Encoder::with_options(options).start(outline, &mut out);

    assert_eq!(result.is_err(), out.byte_len() == 0);
    result
}

#[track_caller]
fn assert_sent_to_any_peer(dtype: DType, shape: &[u64]) {
    let description = Description::new(dtype, shape).unwrap();
    start(permissive(), &description).unwrap();
    start(EncodeOptions::default(), &description).unwrap();
}

#[track_caller]
fn assert_kept_from_paddle(dtype: DType, shape: &[u64]) {
    let description = Description::new(dtype, shape).unwrap();
    start(permissive(), &description).unwrap();
    let result = start(EncodeOptions::default(), &description);
    let error = assert_fails!(result, Unrepresentable(_));
    assert_eq!(error.variable(), Some("v"));
}

#[test]
fn refuses_the_dtypes_that_paddle_cannot_receive() {
    let receivable = [DType::Bool, DType::I32, DType::I64, DType::F32, DType::F64];
    for dtype in receivable {
        assert_sent_to_any_peer(dtype, &[1]);
    }
    for dtype in schema::dtypes() {
        if !receivable.contains(&dtype) {
            assert_kept_from_paddle(dtype, &[1]);
        }
    }
}

#[test]
fn refuses_the_shapes_that_paddle_cannot_receive() {
    assert_sent_to_any_peer(DType::F32, &[1; 9]);
    assert_kept_from_paddle(DType::F32, &[1; 10]);

    assert_sent_to_any_peer(DType::F32, &[0, (1 << 31) - 1]);
    assert_kept_from_paddle(DType::F32, &[0, 1 << 31]);
}

#[test]
fn refuses_a_frame_over_2_gib() {
    let description = Description::new(DType::U8, &[2, (1 << 30) + 1]).unwrap();

    let result = start(permissive(), &description);

    assert_fails!(result, Unrepresentable(reason) if reason.contains("at most 2147483647"));
}

#[test]
fn refuses_a_layout_unless_it_may_be_dropped() {
    let tensor = Description::new(DType::F32, &[1, 2, 2, 3]).unwrap();
    let image = tensor.with_layout(Layout::Nhwc);

    let result = start(EncodeOptions::default(), &image);
    assert_fails!(result, Unrepresentable(reason) if reason.contains("NHWC"));
    start(permissive(), &image).unwrap();
}

#[test]
fn refuses_error_replies_that_the_format_cannot_hold() {
    // An error travels in brpc's meta, which is in neither part.
    let failure = Message::error_reply(None, CallError::new(1, "no"));
    let result = parts::encode(&failure, &EncodeOptions::default());
    assert_fails!(result, Unrepresentable(_));

    let with_a_variable = failure.with("v", ramp(&[1])).unwrap();
    let with_the_code_of_success = Message::error_reply(None, CallError::new(0, ""));
    for reply in [with_a_variable, with_the_code_of_success] {
        assert_fails!(brpc::Encoder::new().encode(&reply), Unrepresentable(_));
    }
}
