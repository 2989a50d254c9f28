//! The properties of Paddle's formats.

use varwire::paddle::saved::{self, Record};
use varwire::paddle::{DecodeOptions, DistAttr, EncodeOptions, brpc, parts, program};
use varwire::{Bytes, SplitRule, frame};

use super::bounds::{bounded, limits};
use super::decoding::{assert_round_trips, cut, decode, decode_every_way};

/// The input is a little-endian `u16` length, a header of that length, and the attachment.
pub fn check_parts(input: &[u8]) {
    let Some((&header_len, rest)) = input.split_first_chunk() else {
        return;
    };
    let header_len = usize::from(u16::from_le_bytes(header_len)).min(rest.len());
    let header = Bytes::copy_from_slice(&rest[..header_len]);
    let attachment = &rest[header_len..];

    let at_once = bounded(input.len(), || {
        let attachment = Bytes::copy_from_slice(attachment);
        parts::decode(header.clone(), attachment, &decode_options())
    });
    // This decoder parses the header when it is made, so making one can fail.
    let new_decoder = || parts::Decoder::with_options(header.clone(), decode_options());
    let streamed = match new_decoder() {
        Ok(_) => decode_every_way(|| new_decoder().unwrap(), attachment),
        Err(_) => Vec::new(),
    };
    assert_eq!(at_once.as_ref().ok(), streamed.first());

    if let Ok(message) = at_once {
        let (header, attachment) = parts::encode(&message, &encode_options()).unwrap();
        let header = header.into_bytes().unwrap();
        let attachment = attachment.into_bytes().unwrap();
        let decoded = parts::decode(header, attachment, &DecodeOptions::default());
        assert_eq!(decoded.unwrap(), message);
    }
}

/// The input is a stream of brpc calls.
pub fn check_brpc(input: &[u8]) {
    let messages = decode_every_way(|| brpc::Decoder::with_options(decode_options()), input);

    let forgiving = || brpc::Decoder::with_options(decode_options().with_skip_bad_calls(true));
    let input = Bytes::copy_from_slice(input);
    let good_calls = decode(forgiving(), vec![input.clone()]).messages;
    assert_eq!(good_calls, decode(forgiving(), cut(&input)).messages);
    assert!(
        good_calls.starts_with(&messages),
        "skipping bad calls loses no good one"
    );

    for message in &good_calls {
        let encoder = brpc::Encoder::with_options(encode_options());
        assert_round_trips(message, encoder, brpc::Decoder::new());
        assert_round_trips(message, frame::Encoder::new(), frame::Decoder::new());
    }
}

/// The input is a saved file. Such a file does not say which record it holds, so both are tried.
pub fn check_saved(input: &[u8]) {
    for record in [Record::Dense, Record::SelectedRows] {
        let new_decoder = || saved::Decoder::with_options(record, decode_options());
        for message in decode_every_way(new_decoder, input) {
            let encoder = saved::Encoder::with_options(encode_options());
            assert_round_trips(&message, encoder, saved::Decoder::new(record));
        }
    }
}

/// The input is a program, in JSON or in protobuf.
pub fn check_program(input: &[u8]) {
    let limits = limits();
    let Ok(parameters) = bounded(input.len(), || program::parameters(input, &limits)) else {
        return;
    };
    assert!(parameters.len() as u64 <= limits.max_variables);
    assert!(
        parameters.is_sorted_by(|a, b| a.name < b.name),
        "a combined file goes by name, each once"
    );
    for parameter in &parameters {
        assert!(parameter.name.len() as u64 <= limits.max_name_len);
    }
}

/// The input is a serialized dist attribute.
pub fn check_dist_attr(input: &[u8]) {
    let Ok(attr) = bounded(input.len(), || DistAttr::decode(input, &decode_options())) else {
        return;
    };
    let encoded = attr.encode().unwrap();
    let decoded = DistAttr::decode(&encoded, &DecodeOptions::default());
    assert_eq!(decoded.unwrap(), attr);

    let Ok(sharding) = bounded(input.len(), || attr.to_sharding(SplitRule::Ceil)) else {
        return;
    };
    let dim_count = attr.dims_mapping.len();
    let rebuilt = DistAttr::from_sharding(&sharding, dim_count, attr.generation).unwrap();
    assert_eq!(rebuilt.dims_mapping, attr.dims_mapping);
    assert_eq!(rebuilt.process_ids, attr.process_ids);
    assert_eq!(rebuilt.dim_names, attr.dim_names);
}

fn decode_options() -> DecodeOptions {
    DecodeOptions::default().with_limits(limits())
}

/// Options that can encode every dtype that a decoder accepts.
fn encode_options() -> EncodeOptions {
    EncodeOptions::default().with_any_dtype(true)
}
