//! The parsers of messages, programs and attributes.

use varwire::frame::{Compression, View};
use varwire::paddle::{self, DistAttr, saved::Record};
use varwire::{
    Bytes, Collector, Decoder, Encoder, ErrorKind, Event, Message, Result, SplitRule, frame,
};

use super::{bounded, limits};

/// The messages before the end or the first error, and that error.
type Outcome = (Vec<Message>, Option<varwire::Error>);

fn paddle_decoding() -> paddle::DecodeOptions {
    let mut options = paddle::DecodeOptions::default();
    options.limits = limits();
    options
}

fn paddle_encoding() -> paddle::EncodeOptions {
    let mut options = paddle::EncodeOptions::default();
    options.any_dtype = true;
    options
}

pub(super) fn frame_decoding() -> frame::DecodeOptions {
    let mut options = frame::DecodeOptions::default();
    options.limits = limits();
    options
}

/// Cuts that depend on the whole input, so that a seed can be a plain golden vector.
fn cut(input: &Bytes) -> Vec<Bytes> {
    let (mut state, mut rest) = (crc32fast::hash(input) | 1, input.clone());
    let longest = [3, 17, 300][state as usize % 3] + input.len() / 500;
    std::iter::from_fn(|| {
        state = state.wrapping_mul(0x2C92_77B5).wrapping_add(1);
        (!rest.is_empty()).then(|| rest.split_to(rest.len().min((state >> 8) as usize % longest)))
    })
    .collect()
}

fn decode(decoder: impl Decoder, pieces: Vec<Bytes>) -> Outcome {
    let (len, mut collector, mut messages) = (
        pieces.iter().map(Bytes::len).sum(),
        Collector::new(decoder),
        Vec::new(),
    );
    let all = || {
        for mut piece in pieces.into_iter().chain([Bytes::new()]) {
            loop {
                match bounded(len, || collector.next_message(&mut piece)) {
                    Ok(Some(message)) => messages.push(message),
                    Ok(None) => break,
                    Err(error) if error.is_recoverable() => {}
                    Err(error) => return Err(error),
                }
            }
            assert!(
                piece.is_empty(),
                "a decoder that wants more has consumed all it was given"
            );
        }
        collector.finish().map(|last| messages.extend(last))
    };
    let error = { all }().err();
    (messages, error)
}

/// The values of every variable as events give them, or with `skip` of every other one.
fn values_by_events(
    mut decoder: impl Decoder,
    pieces: Vec<Bytes>,
    skip: bool,
) -> Result<Vec<Vec<u8>>> {
    let mut all: Vec<Vec<u8>> = Vec::new();
    for mut piece in pieces.into_iter().chain([Bytes::new()]) {
        while let Some(event) = decoder.next_event(&mut piece)? {
            match event {
                Event::VariableStart(..) => all.push(Vec::new()),
                Event::Data(data) => all.last_mut().unwrap().extend(data),
                _ => {}
            }
            if skip && all.len() % 2 == 1 {
                decoder.skip_values();
            }
        }
    }
    decoder.finish().map(|_| all)
}

/// Whole input, pieces and events must agree.
fn decode_every_way<D: Decoder>(decoder: impl Fn() -> D, input: &[u8]) -> Outcome {
    let input = Bytes::copy_from_slice(input);
    let (whole, pieces) = (
        decode(decoder(), vec![input.clone()]),
        decode(decoder(), cut(&input)),
    );
    assert_eq!(whole.0, pieces.0);
    // How many bytes are left over is known only as far as they have arrived.
    let fault = |outcome: &Outcome| {
        outcome.1.as_ref().map(|error| match error.kind() {
            ErrorKind::TrailingBytes { .. } => format!("{:?}", error.offset()),
            _ => error.to_string(),
        })
    };
    assert_eq!(fault(&whole), fault(&pieces));
    for skip in [false, true] {
        let expected = whole.0.iter().flat_map(Message::variables).enumerate();
        let expected = expected.map(|(at, (_, variable))| {
            if skip && at % 2 == 0 {
                &[]
            } else {
                variable.bytes()
            }
        });
        match values_by_events(decoder(), cut(&input), skip) {
            Ok(found) if whole.1.is_none() => assert!(found.iter().eq(expected)),
            Ok(_) => assert!(skip, "events accept what whole messages do not"),
            Err(error) => assert!(
                whole.1.is_some() || matches!(error.kind(), ErrorKind::UnknownMethod { .. }),
                "{error}"
            ),
        }
    }
    whole
}

fn assert_survives(message: &Message, mut encoder: impl Encoder, decoder: impl Decoder) {
    assert_eq!(
        &decoder
            .decode(encoder.encode(message).unwrap().into_bytes().unwrap())
            .unwrap(),
        message
    );
}

/// The input is a little-endian `u16` length, a header of that length, and the attachment.
pub fn parts(input: &[u8]) {
    let Some((len, rest)) = input.split_first_chunk() else {
        return;
    };
    let (header, attachment) = rest.split_at(rest.len().min(u16::from_le_bytes(*len).into()));
    let (header, options) = (Bytes::copy_from_slice(header), paddle_decoding());
    let at_once = bounded(input.len(), || {
        paddle::parts::decode(header.clone(), Bytes::copy_from_slice(attachment), &options)
    });
    let decoder = || paddle::parts::Decoder::with_options(header.clone(), options);
    let streamed = decoder().map_or(Vec::new(), |_| {
        decode_every_way(|| decoder().unwrap(), attachment).0
    });
    assert_eq!(at_once.as_ref().ok(), streamed.first());
    if let Ok(message) = at_once {
        let (header, attachment) = paddle::parts::encode(&message, &paddle_encoding()).unwrap();
        assert_eq!(
            paddle::parts::decode(
                header.into_bytes().unwrap(),
                attachment.into_bytes().unwrap(),
                &Default::default()
            )
            .unwrap(),
            message
        );
    }
}

pub fn brpc(input: &[u8]) {
    let (messages, _) = decode_every_way(
        || paddle::brpc::Decoder::with_options(paddle_decoding()),
        input,
    );

    let mut options = paddle_decoding();
    options.skip_bad_calls = true;
    let input = Bytes::copy_from_slice(input);
    let forgiving = |pieces| decode(paddle::brpc::Decoder::with_options(options), pieces).0;
    let good_calls = forgiving(vec![input.clone()]);
    assert_eq!(good_calls, forgiving(cut(&input)));
    assert!(
        good_calls.starts_with(&messages),
        "skipping bad calls loses no good one"
    );

    for message in good_calls {
        assert_survives(
            &message,
            paddle::brpc::Encoder::with_options(paddle_encoding()),
            paddle::brpc::Decoder::new(),
        );
        assert_survives(&message, frame::Encoder::new(), frame::Decoder::new());
    }
}

pub fn saved(input: &[u8]) {
    for record in [Record::Dense, Record::SelectedRows] {
        for message in decode_every_way(
            || paddle::saved::Decoder::with_options(record, paddle_decoding()),
            input,
        )
        .0
        {
            assert_survives(
                &message,
                paddle::saved::Encoder::with_options(paddle_encoding()),
                paddle::saved::Decoder::new(record),
            );
        }
    }
}

pub fn program(input: &[u8]) {
    let Ok(parameters) = bounded(input.len(), || {
        paddle::program::parameters(input, &limits())
    }) else {
        return;
    };
    assert!(parameters.len() as u64 <= limits().max_variables);
    assert!(
        parameters.is_sorted_by(|a, b| a.name < b.name),
        "a combined file goes by name, each once"
    );
    assert!(
        parameters
            .iter()
            .all(|parameter| parameter.name.len() as u64 <= limits().max_name_len)
    );
}

pub fn dist_attr(input: &[u8]) {
    let Ok(attr) = bounded(input.len(), || DistAttr::decode(input, &paddle_decoding())) else {
        return;
    };
    assert_eq!(
        DistAttr::decode(&attr.encode().unwrap(), &Default::default()).unwrap(),
        attr
    );
    if let Ok(sharding) = bounded(input.len(), || attr.to_sharding(SplitRule::Ceil)) {
        let again =
            DistAttr::from_sharding(&sharding, attr.dims_mapping.len(), attr.generation).unwrap();
        assert_eq!(
            (&again.dims_mapping, &again.process_ids, &again.dim_names),
            (&attr.dims_mapping, &attr.process_ids, &attr.dim_names)
        );
    }
}

pub fn frame(input: &[u8]) {
    let (messages, _) = decode_every_way(|| frame::Decoder::with_options(frame_decoding()), input);
    let viewed = bounded(input.len(), || {
        let view = View::with_options(Bytes::copy_from_slice(input), frame_decoding())?;
        view.names()
            .try_fold(Message::from(view.envelope().clone()), |all, name| {
                all.with(name, view.get(name)?)
            })
    });
    assert_eq!(viewed.as_ref().ok(), messages.first());
    for (message, compression) in messages.iter().zip(
        [Compression::Auto, Compression::None, Compression::Lz4]
            .into_iter()
            .cycle()
            .skip(input.len() / 64 % 3),
    ) {
        assert_survives(
            message,
            frame::Encoder::with_compression(compression),
            frame::Decoder::new(),
        );
        for dist in message
            .variables()
            .iter()
            .filter_map(|(_, variable)| variable.dist())
        {
            for (ranges, &len) in dist.ranges().zip(dist.global_shape()) {
                let edges: Vec<_> = ranges
                    .take(50)
                    .flat_map(|range| [range.start, range.end])
                    .chain([len + 1])
                    .collect();
                assert!(
                    edges.is_sorted_by(|a, b| a < b),
                    "ranges rise, and stay within their dim"
                );
            }
        }
    }
}
