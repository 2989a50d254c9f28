//! Bad input on Paddle's wire: each fault has its own kind, and says where it is.

use varwire::paddle::{DecodeOptions, brpc, parts};
use varwire::{Bytes, Decoder, Error, Message, Result};
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header, literal};
use varwire_tests::{assert_fails, cut, decode_all, message, ramp};

/// In these headers, the message's name and each entry of `send_var_names` is a field of this
/// size: a tag, a length and one letter.
const NAME_FIELD_LEN: usize = 3;

/// Where the variable starts in a [`header_of_v`]: after the message's name and its own.
const VARIABLE_OFFSET: usize = 2 * NAME_FIELD_LEN;

/// The header of a message whose one variable, `v`, has these fields.
fn header_of_v(fields: &str) -> Vec<u8> {
    header(&format!(
        "message_name: 'm' send_var_names: 'v' var_messages {{ varname: 'v' {fields} }}"
    ))
}

/// What must be the same about an error, however the input arrived.
#[derive(Debug, PartialEq)]
struct Fault {
    kind: String,
    variable: Option<String>,
    offset_from_header: u64,
}

impl Fault {
    fn new(error: &Error, header_offset: usize) -> Self {
        Self {
            kind: error.kind().to_string(),
            variable: error.variable().map(String::from),
            offset_from_header: error.offset().unwrap() - header_offset as u64,
        }
    }
}

/// Decodes the two parts on their own, in a whole brpc frame, and in a frame that arrives byte by
/// byte. All three must agree. Offsets in the result count from the start of the header.
fn decode(header: &[u8], attachment: &[u8]) -> Result<Message> {
    let from_parts = parts::decode(
        Bytes::copy_from_slice(header),
        Bytes::copy_from_slice(attachment),
        &DecodeOptions::default(),
    );

    let frame = brpc_frame(REQUEST, header, attachment);
    let header_offset = frame.len() - header.len() - attachment.len();
    for pieces in [cut(&frame, &[1]), vec![frame]] {
        match (&from_parts, decode_all(brpc::Decoder::new(), pieces)) {
            (Ok(expected), Ok(messages)) => assert_eq!(messages[0], *expected),
            (Err(expected), Err(error)) => {
                assert_eq!(Fault::new(&error, header_offset), Fault::new(expected, 0));
            }
            disagreement => panic!("{disagreement:?}"),
        }
    }
    from_parts
}

/// Decodes a [`header_of_v`] without an attachment.
fn decode_v(fields: &str) -> Result<Message> {
    decode(&header_of_v(fields), &[])
}

/// Asserts that both the accessors and the text of `error` give this place.
#[track_caller]
fn assert_located(error: Error, variable: &str, offset: usize) {
    assert_eq!(error.variable(), Some(variable), "{error}");
    assert_eq!(error.offset(), Some(offset as u64), "{error}");
    let place = format!("byte {offset}, variable \"{variable}\": ");
    assert!(error.to_string().starts_with(&place), "{error}");
}

#[test]
fn faults_in_the_attachment() {
    let header = header_of_v("data_type: FP32 dims: 2");
    let good = attachment(&[&[0; 8]]);
    decode(&header, &good).unwrap();

    let too_short = decode(&header, &attachment(&[&[0; 4]]));
    let error = assert_fails!(
        too_short,
        LengthMismatch {
            expected: 8,
            found: 4
        }
    );
    assert_located(error, "v", header.len());

    for len in 0..good.len() {
        let lost_len = (good.len() - len) as u64;
        let result = decode(&header, &good[..len]);
        let error = assert_fails!(result, Truncated { missing } if *missing == lost_len);
        assert_located(error, "v", header.len() + len);
    }

    let too_long = decode(&header, &[&good[..], b"xyz"].concat());
    let error = assert_fails!(too_long, TrailingBytes { len: 3 });
    assert_eq!(error.offset(), Some((header.len() + good.len()) as u64));
}

#[test]
fn faults_in_a_shape() {
    let result = decode_v("dims: [1, -1]");
    let error = assert_fails!(
        result,
        Negative {
            what: "dim",
            value: -1
        }
    );
    // The second dim follows the variable's tag and length, its name, and the first dim.
    assert_located(error, "v", VARIABLE_OFFSET + 2 + NAME_FIELD_LEN + 2);

    // A dim of 0 does not excuse the others.
    for dims in ["[4294967296, 4294967296]", "[0, 4294967296, 4294967296]"] {
        let error = assert_fails!(decode_v(&format!("dims: {dims}")), ShapeOverflow);
        assert_located(error, "v", VARIABLE_OFFSET);
    }
}

#[test]
fn unknown_codes() {
    let result = decode_v("data_type: 7");
    let error = assert_fails!(
        result,
        UnknownCode {
            what: "dtype",
            code: 7
        }
    );
    assert_located(error, "v", VARIABLE_OFFSET);

    let result = decode_v("type: 2");
    let error = assert_fails!(
        result,
        UnknownCode {
            what: "variable type",
            code: 2
        }
    );
    assert_located(error, "v", VARIABLE_OFFSET);
}

#[test]
fn faults_in_lod_levels_and_row_ids() {
    let result = decode_v("dims: 1 lod_level: 2 lod { lod_data: [0, 1] }");
    let error = assert_fails!(
        result,
        CountMismatch {
            expected: 2,
            found: 1,
            ..
        }
    );
    assert_located(error, "v", VARIABLE_OFFSET);

    let one_id = literal(&[0; 8]);
    let result = decode_v(&format!("type: SELECTED_ROWS dims: 2 data: {one_id}"));
    let error = assert_fails!(
        result,
        CountMismatch {
            what: "row ids",
            expected: 2,
            found: 1,
            ..
        }
    );
    assert_located(error, "v", VARIABLE_OFFSET);

    let result = decode_v("type: SELECTED_ROWS dims: 0 slr_height: -1");
    assert_fails!(result, Negative { what: "height", .. });
}

#[test]
fn fields_that_contradict_the_kind_of_variable() {
    for fields in [
        // Selected rows have a first dim, whole ids and no LoD.
        "type: SELECTED_ROWS",
        "type: SELECTED_ROWS dims: 0 data: 'abc'",
        "type: SELECTED_ROWS dims: 0 lod_level: 1 lod { lod_data: [0, 0] }",
        // A dense tensor has no height and no ids.
        "slr_height: 3",
        "data: '12345678'",
    ] {
        let error = assert_fails!(decode_v(fields), Malformed(_));
        assert_located(error, "v", VARIABLE_OFFSET);
    }
}

/// Decodes the header of a message with a name and these other fields.
fn decode_fields(fields: &str) -> Result<Message> {
    decode(&header(&format!("message_name: 'm' {fields}")), &[])
}

#[test]
fn the_list_of_names_must_match_the_variables() {
    let result = decode_fields("send_var_names: 'w' var_messages { varname: 'v' }");
    let error = assert_fails!(result, NameMismatch { listed } if listed == "w");
    assert_located(error, "v", NAME_FIELD_LEN);

    let unlisted = decode_fields("var_messages { varname: 'v' }");
    let error = assert_fails!(
        unlisted,
        CountMismatch {
            expected: 0,
            found: 1,
            ..
        }
    );
    assert_located(error, "v", 0);

    let unsent = decode_fields("send_var_names: 'w'");
    let error = assert_fails!(
        unsent,
        CountMismatch {
            expected: 1,
            found: 0,
            ..
        }
    );
    assert_located(error, "w", NAME_FIELD_LEN);
}

#[test]
fn a_repeated_name_is_located_among_few_and_many() {
    // Each letter names a variable.
    for names in ["vv", "vabcdefghijklv"] {
        let mut fields = String::new();
        for name in names.chars() {
            fields += &format!("send_var_names: '{name}' var_messages {{ varname: '{name}' }} ");
        }

        let error = assert_fails!(decode_fields(&fields), RepeatedName);

        // The message's name and all the other names come before the repeat.
        assert_located(error, "v", names.len() * NAME_FIELD_LEN);
    }
}

#[test]
fn a_name_must_be_present_and_well_formed() {
    let result = decode_fields("send_var_names: '' var_messages {}");
    assert_fails!(result, MissingField("varname"));

    let result = decode(&header("recv_var_names: 'v'"), &[]);
    assert_fails!(result, MissingField("message_name"));

    // The field `message_name` holds a bad byte, is a number, or claims five bytes and has one.
    let bad_headers: [(&[u8], &str); 3] = [
        (b"\x0a\x01\xff", "UTF-8"),
        (b"\x08\x01", "wire type"),
        (b"\x0a\x05m", "overruns"),
    ];
    for (header, words) in bad_headers {
        assert_fails!(decode(header, &[]), Malformed(reason) if reason.contains(words));
    }
}

#[test]
fn invalid_lod_is_an_error_unless_it_is_to_be_dropped() {
    let mut dropping = DecodeOptions::default();
    dropping.drop_invalid_lod = true;
    let tensor = ramp(&[3]);
    let values = attachment(&[tensor.bytes()]);

    let invalid_lods: [&[&[i64]]; 6] = [
        &[&[0, 2]],
        &[&[1, 3]],
        &[&[0]],
        &[&[0, 4, 3]],
        &[&[0, -1, 3]],
        &[&[0, 1], &[0, 1, 3]],
    ];
    for levels in invalid_lods {
        let mut fields = format!("data_type: FP32 dims: 3 lod_level: {}", levels.len());
        for offsets in levels {
            fields += &format!(" lod {{ lod_data: {offsets:?} }}");
        }
        let header = header_of_v(&fields);

        let error = assert_fails!(decode(&header, &values), InvalidLod { level: 0, .. });
        assert_located(error, "v", VARIABLE_OFFSET);

        let without_lod = parts::decode(header.into(), values.clone().into(), &dropping);
        assert_eq!(without_lod.unwrap(), message("m", [("v", tensor.clone())]));
    }
}

/// Decodes a frame of this meta and a valid header of three bytes.
fn decode_meta(meta: &str) -> Result<Message> {
    let frame = brpc_frame(meta, &header("message_name: 'm'"), &[]);
    brpc::Decoder::new().decode(frame)
}

#[test]
fn calls_that_are_not_supported() {
    let compressed = decode_meta(&format!("{REQUEST} compress_type: 2 correlation_id: 8"));
    let error = assert_fails!(compressed, Unsupported(what) if what.contains("gzip"));
    assert_eq!(error.call_id(), Some(8));

    let untyped = header("message_name: 'm' send_var_names: 'v' vars_len: 3 group_id: 0");
    let result = brpc::Decoder::new().decode(brpc_frame(REQUEST, &untyped, b"abc"));
    assert_fails!(result, Unsupported(what) if what.contains("vars_len"));
}

#[test]
fn faults_in_the_frame() {
    assert_fails!(decode_meta(""), MissingField(_));

    let request_and_response = decode_meta(&format!("{REQUEST} response {{}}"));
    assert_fails!(request_and_response, Malformed(_));

    let attachment_too_long = decode_meta(&format!("{REQUEST} attachment_size: 4"));
    assert_fails!(attachment_too_long, Malformed(_));

    let attachment_negative = decode_meta(&format!("{REQUEST} attachment_size: -1"));
    assert_fails!(attachment_negative, Negative { .. });

    let error_with_a_header = decode_meta("response { error_code: 1 }");
    assert_fails!(error_with_a_header, TrailingBytes { len: 3 });

    let meta_longer_than_body = Bytes::from_static(b"PRPC\0\0\0\x01\0\0\0\x02");
    let result = brpc::Decoder::new().decode(meta_longer_than_body);
    assert_fails!(result, Malformed(_));
}
