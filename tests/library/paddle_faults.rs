//! Bad input on Paddle's wire: each fault has its own kind, and says where it is.

use varwire::paddle::{DecodeOptions, EncodeOptions, brpc, parts};
use varwire::{Bytes, Decoder, Encoder, Error, Limits, Lod, Message, Result};
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header, literal};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

/// Decodes as parts, as a whole frame and as a frame of single bytes, which must all agree.
/// Offsets are those of the parts.
fn decode(header: &[u8], attachment: &[u8]) -> Result<Message> {
    let frame = brpc_frame(REQUEST, header, attachment);
    let shift = (frame.len() - header.len() - attachment.len()) as u64;
    let summary = |error: &Error, shift| {
        (
            error.kind().to_string(),
            error.variable().map(String::from),
            error.offset().unwrap() - shift,
        )
    };
    let result = parts::decode(
        header.to_vec().into(),
        attachment.to_vec().into(),
        &Default::default(),
    );
    for pieces in [cut(&frame, &[1]), vec![frame]] {
        let framed = decode_all(brpc::Decoder::new(), pieces).map(|mut all| all.remove(0));
        assert_eq!(
            framed.as_ref().map_err(|e| summary(e, shift)),
            result.as_ref().map_err(|e| summary(e, 0))
        );
    }
    result
}

/// A header whose one variable is `v`. That variable's field starts at byte 6.
fn one(fields: &str) -> Vec<u8> {
    header(&format!(
        "message_name: 'm' send_var_names: 'v' var_messages {{ varname: 'v' {fields} }}"
    ))
}

#[track_caller]
fn assert_at(error: Error, variable: &str, offset: usize) {
    assert_eq!(
        (error.variable(), error.offset()),
        (Some(variable), Some(offset as u64)),
        "{error}"
    );
    assert!(
        error
            .to_string()
            .starts_with(&format!("byte {offset}, variable \"{variable}\": "))
    );
}

#[test]
fn faults_in_the_attachment() {
    let (head, good) = (one("data_type: FP32 dims: 2"), attachment(&[&[0; 8]]));
    decode(&head, &good).unwrap();
    let short = decode(&head, &attachment(&[&[0; 4]]));
    assert_at(
        assert_fails!(
            short,
            LengthMismatch {
                expected: 8,
                found: 4
            }
        ),
        "v",
        head.len(),
    );
    for len in 0..good.len() {
        let result = decode(&head, &good[..len]);
        assert_at(
            assert_fails!(result, Truncated { missing } if *missing == 16 - len as u64),
            "v",
            head.len() + len,
        );
    }
    let error = assert_fails!(
        decode(&head, &[&good[..], b"xyz"].concat()),
        TrailingBytes { len: 3 }
    );
    assert_eq!(error.offset(), Some(head.len() as u64 + 16));
}

#[test]
fn faults_in_a_description() {
    let fault = |fields: &str| decode(&one(fields), &[]);
    assert_at(
        assert_fails!(
            fault("dims: [1, -1]"),
            Negative {
                what: "dim",
                value: -1
            }
        ),
        "v",
        13,
    );
    assert_at(
        assert_fails!(fault("dims: [4294967296, 4294967296]"), ShapeOverflow),
        "v",
        6,
    );
    assert_at(
        assert_fails!(fault("dims: [0, 4294967296, 4294967296]"), ShapeOverflow),
        "v",
        6,
    );
    assert_at(
        assert_fails!(
            fault("data_type: 7"),
            UnknownCode {
                what: "dtype",
                code: 7
            }
        ),
        "v",
        6,
    );
    assert_at(
        assert_fails!(
            fault("type: 2"),
            UnknownCode {
                what: "variable type",
                code: 2
            }
        ),
        "v",
        6,
    );
    let levels = fault("dims: 1 lod_level: 2 lod { lod_data: [0, 1] }");
    assert_at(
        assert_fails!(
            levels,
            CountMismatch {
                expected: 2,
                found: 1,
                ..
            }
        ),
        "v",
        6,
    );
    let ids = fault(&format!(
        "type: SELECTED_ROWS dims: 2 data: {}",
        literal(&[0; 8])
    ));
    assert_at(
        assert_fails!(
            ids,
            CountMismatch {
                what: "row ids",
                expected: 2,
                found: 1,
                ..
            }
        ),
        "v",
        6,
    );
    assert_fails!(
        fault("type: SELECTED_ROWS dims: 0 slr_height: -1"),
        Negative { what: "height", .. }
    );
    for contradictory in [
        "type: SELECTED_ROWS",
        "type: SELECTED_ROWS dims: 0 data: 'abc'",
        "type: SELECTED_ROWS dims: 0 lod_level: 1 lod { lod_data: [0, 0] }",
        "slr_height: 3",
        "data: '12345678'",
    ] {
        assert_at(assert_fails!(fault(contradictory), Malformed(_)), "v", 6);
    }
}

#[test]
fn faults_in_the_names() {
    let fault = |text: &str| decode(&header(&format!("message_name: 'm' {text}")), &[]);
    let v = "var_messages { varname: 'v' }";
    assert_at(
        assert_fails!(fault(&format!("send_var_names: 'w' {v}")), NameMismatch { listed } if listed == "w"),
        "v",
        3,
    );
    assert_at(
        assert_fails!(
            fault(v),
            CountMismatch {
                expected: 0,
                found: 1,
                ..
            }
        ),
        "v",
        0,
    );
    assert_at(
        assert_fails!(
            fault("send_var_names: 'w'"),
            CountMismatch {
                expected: 1,
                found: 0,
                ..
            }
        ),
        "w",
        3,
    );
    for others in ["", "abcdefghijkl"] {
        let entry =
            |name| format!("send_var_names: '{name}' var_messages {{ varname: '{name}' }} ");
        let text: String = format!("v{others}v").chars().map(entry).collect();
        assert_at(
            assert_fails!(fault(&text), RepeatedName),
            "v",
            6 + 3 * others.len(),
        );
    }
    assert_fails!(
        fault("send_var_names: '' var_messages {}"),
        MissingField("varname")
    );
    assert_fails!(
        decode(&header("recv_var_names: 'v'"), &[]),
        MissingField("message_name")
    );
    assert_fails!(decode(b"\x0a\x01\xff", &[]), Malformed(why) if why.contains("UTF-8"));
    assert_fails!(decode(b"\x08\x01", &[]), Malformed(why) if why.contains("wire type"));
    assert_fails!(decode(b"\x0a\x05m", &[]), Malformed(why) if why.contains("overruns"));
}

#[test]
fn invalid_lod_is_an_error_unless_it_is_to_be_dropped() {
    let mut dropping = DecodeOptions::default();
    dropping.drop_invalid_lod = true;
    for levels in [
        &["0, 2"][..],
        &["1, 3"],
        &["0"],
        &["0, 4, 3"],
        &["0, -1, 3"],
        &["0, 1", "0, 1, 3"],
    ] {
        let lod: String = levels
            .iter()
            .map(|level| format!("lod {{ lod_data: [{level}] }} "))
            .collect();
        let head = one(&format!(
            "data_type: FP32 dims: 3 lod_level: {} {lod}",
            levels.len()
        ));
        let values = attachment(&[ramp(&[3]).bytes()]);
        assert_at(
            assert_fails!(decode(&head, &values), InvalidLod { level: 0, .. }),
            "v",
            6,
        );
        let kept = parts::decode(head.into(), values.into(), &dropping).unwrap();
        assert_eq!(kept, message("m", [("v", ramp(&[3]))]));
    }
}

#[test]
fn faults_in_the_frame() {
    let head = header("message_name: 'm'");
    let decode = |frame: Bytes| brpc::Decoder::new().decode(frame);
    let compressed = decode(brpc_frame(
        &format!("{REQUEST} compress_type: 2 correlation_id: 8"),
        &head,
        &[],
    ));
    assert_eq!(
        assert_fails!(compressed, Unsupported(what) if what.contains("gzip")).call_id(),
        Some(8)
    );
    let untyped = header("message_name: 'm' send_var_names: 'v' vars_len: 3 group_id: 0");
    assert_fails!(decode(brpc_frame(REQUEST, &untyped, b"abc")), Unsupported(what) if what.contains("vars_len"));
    assert_fails!(decode(brpc_frame("", &head, &[])), MissingField(_));
    assert_fails!(
        decode(brpc_frame(&format!("{REQUEST} response {{}}"), &head, &[])),
        Malformed(_)
    );
    assert_fails!(
        decode(brpc_frame(
            &format!("{REQUEST} attachment_size: 4"),
            &head,
            &[]
        )),
        Malformed(_)
    );
    assert_fails!(
        decode(brpc_frame(
            &format!("{REQUEST} attachment_size: -1"),
            &head,
            &[]
        )),
        Negative { .. }
    );
    assert_fails!(
        decode(brpc_frame("response { error_code: 1 }", &head, &[])),
        TrailingBytes { len: 3 }
    );
    assert_fails!(
        decode(Bytes::from_static(b"PRPC\0\0\0\x01\0\0\0\x02")),
        Malformed(_)
    );
}

#[test]
fn writer_and_reader_obey_the_same_limits() {
    let lod = Lod::from_lengths([vec![1], vec![2]]).unwrap();
    let sent = message(
        "m",
        [
            ("four", ramp(&[2, 1, 1]).with_lod(lod).unwrap()),
            ("b", ramp(&[1])),
        ],
    );
    let bytes = encode(brpc::Encoder::new(), &sent);
    type Field = fn(&mut Limits) -> &mut u64;
    let needs: [(&str, Field, u64); 6] = [
        // All but the frame's prefix, two length prefixes and three values.
        (
            "max_header_len",
            |all| &mut all.max_header_len,
            bytes.len() as u64 - 12 - 16 - 12,
        ),
        ("max_variables", |all| &mut all.max_variables, 2),
        ("max_rank", |all| &mut all.max_rank, 3),
        ("max_lod_levels", |all| &mut all.max_lod_levels, 2),
        ("max_name_len", |all| &mut all.max_name_len, 4),
        ("max_values_len", |all| &mut all.max_values_len, 12),
    ];
    for (name, field, need) in needs {
        let both = |max| {
            let (mut write, mut read) = (EncodeOptions::default(), DecodeOptions::default());
            (*field(&mut write.limits), *field(&mut read.limits)) = (max, max);
            let written = brpc::Encoder::with_options(write).encode(&sent).map(drop);
            [
                written,
                brpc::Decoder::with_options(read)
                    .decode(bytes.clone())
                    .map(drop),
            ]
        };
        both(need).into_iter().for_each(Result::unwrap);
        for result in both(need - 1) {
            assert_fails!(result, OverLimit { limit, value, .. } if (*limit, *value) == (name, need));
        }
    }
}
