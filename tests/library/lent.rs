//! Decoding into memory that others own.

use std::io::{self, Read};

use proptest::prelude::*;
use varwire::files::Checkpoint;
use varwire::frame::{self, Compression};
use varwire::io::Reader;
use varwire::paddle::saved;
use varwire::{CallError, Collector, Lod, Message, Scope, Variable};
use varwire_tests::strategies::{piece_lens, seeded};
use varwire_tests::wire::wire;
use varwire_tests::{assert_fails, cut, encode, message, ramp};

/// Memory of the right dtypes and shapes for `message`, with other values and no LoD or row ids.
fn memory_for(message: &Message) -> Scope {
    let blank = |variable: &Variable| {
        let mut blank = Variable::zeroed(variable.description().clone().into_plain()).unwrap();
        blank.bytes_mut().unwrap().fill(0xAA);
        blank
    };
    message
        .variables()
        .iter()
        .map(|(name, variable)| (name, blank(variable)))
        .collect()
}

fn reader_of(message: &Message) -> Reader<impl Read + use<>, frame::Decoder> {
    Reader::new(
        io::Cursor::new(encode(frame::Encoder::new(), message)),
        frame::Decoder::new(),
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_message_in_any_pieces_fills_its_targets(
        (wire, sent) in wire().prop_flat_map(|wire| (Just(wire), wire.message())),
        lens in piece_lens(),
    ) {
        prop_assume!(sent.envelope().error.is_none());
        let mut memory = memory_for(&sent);
        let mut targets = memory.lend().unwrap();
        let mut collector = Collector::new(wire.decoder());

        let mut envelope = None;
        for mut piece in cut(&encode(wire.encoder(), &sent), &lens) {
            envelope = envelope.or(collector.next_into(&mut piece, &mut targets).unwrap());
            prop_assert!(piece.is_empty());
        }

        prop_assert_eq!(envelope.as_ref(), Some(sent.envelope()));
        for (name, variable) in sent.variables() {
            let target = targets.get(name).unwrap();
            if variable.dist().is_some() {
                prop_assert!(target.is_plain());
            } else {
                prop_assert_eq!(target.description(), variable.description());
            }
            prop_assert_eq!(target.bytes(), variable.bytes());
        }
    }
}

/// A source that times out before each read, and notes where its bytes go.
struct Fitful<'a> {
    bytes: &'a [u8],
    has_rested: bool,
    addresses: Vec<*const u8>,
}

impl Read for Fitful<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.has_rested = !self.has_rested;
        if self.has_rested {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.addresses.push(out.as_ptr());
        self.bytes.read(out)
    }
}

#[test]
fn a_reader_reads_straight_into_lent_memory_and_a_timeout_loses_nothing() {
    let sent = message("m", [("w", ramp(&[500_000])), ("b", ramp(&[3]))]);
    for compression in [Compression::None, Compression::Auto] {
        let bytes = encode(frame::Encoder::with_compression(compression), &sent);
        let source = Fitful {
            bytes: &bytes,
            has_rested: false,
            addresses: Vec::new(),
        };
        let mut reader = Reader::new(source, frame::Decoder::new());
        let mut memory = memory_for(&sent);

        let envelope = (0..1000).find_map(|_| reader.read_into(&mut memory.lend().unwrap()).ok());

        assert_eq!(envelope.flatten().as_ref(), Some(sent.envelope()));
        assert!(memory == Scope::from(sent.clone()));
        let weights = memory.get("w").unwrap().bytes().as_ptr_range();
        let was_direct = reader
            .get_mut()
            .addresses
            .iter()
            .any(|address| weights.contains(address));
        assert_eq!(was_direct, compression == Compression::None);
    }
}

#[tokio::test]
async fn a_task_reads_into_lent_memory() {
    let sent = message("m", [("w", ramp(&[3_000_000]))]);
    let bytes = encode(frame::Encoder::with_compression(Compression::Auto), &sent).repeat(2);
    let mut reader = varwire::io::tokio::Reader::new(&bytes[..], frame::Decoder::new());
    let mut memory = memory_for(&sent);

    for is_left in [true, true, false] {
        let envelope = reader.read_into(&mut memory.lend().unwrap()).await.unwrap();
        assert_eq!(envelope.is_some(), is_left);
    }
    assert!(memory == Scope::from(sent));
}

#[test]
fn a_message_that_does_not_fit_writes_nothing_and_can_still_be_read() {
    let sent = message("m", [("a", ramp(&[2])), ("b", ramp(&[4]))]);
    let mut reader = reader_of(&sent);
    let mut memory = memory_for(&message("", [("a", ramp(&[2]))]));

    assert_eq!(
        assert_fails!(reader.read_into(&mut memory.lend().unwrap()), UnknownName).variable(),
        Some("b")
    );
    memory.insert("b", ramp(&[2, 2]));
    assert_fails!(
        reader.read_into(&mut memory.lend().unwrap()),
        ShapeMismatch { .. }
    );
    memory.insert("b", Variable::dense(&[4], vec![0i32; 4]).unwrap());
    assert_fails!(
        reader.read_into(&mut memory.lend().unwrap()),
        DTypeMismatch { .. }
    );

    assert_eq!(memory.get("a").unwrap().bytes(), [0xAA; 8]);
    assert_eq!(reader.read_message().unwrap(), Some(sent));
}

#[test]
fn damage_and_an_early_end_are_errors() {
    let sent = message("m", [("w", ramp(&[100_000]))]);
    let mut bytes = encode(frame::Encoder::new(), &sent).to_vec();
    let read = |bytes: &[u8]| {
        Reader::new(bytes, frame::Decoder::new()).read_into(&mut memory_for(&sent).lend().unwrap())
    };

    assert_fails!(read(&bytes[..300_000]), Truncated { .. });
    bytes[300_000] ^= 1;
    assert_fails!(read(&bytes), Checksum { .. });
    assert_fails!(
        read(&encode(
            frame::Encoder::new(),
            &Message::error_reply(None, &varwire::Error::malformed("no"))
        )),
        CallFailed(_)
    );
}

#[test]
fn saved_tensors_fill_lent_memory_and_bring_their_lod() {
    let sequences = ramp(&[5])
        .with_lod(Lod::from_lengths([[2, 3]]).unwrap())
        .unwrap();
    let sent = message("", [("0", sequences.clone())]);
    let bytes = encode(saved::Encoder::new(), &sent);
    let mut values = [0f32; 5];
    let mut targets = Scope::from_iter([("0", Variable::lent(&[5], &mut values).unwrap())]);

    let envelope = Reader::new(&bytes[..], saved::Decoder::new(saved::Record::Dense))
        .read_into(&mut targets)
        .unwrap();

    assert!(envelope.is_some());
    assert_eq!(targets.get("0").unwrap().lod(), sequences.lod());
    assert_eq!(values, [0.0, 1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn tied_names_take_one_tensor_or_two_equal_ones() {
    let weights = ramp(&[50_000]);
    let mut other = weights.clone();
    *other.bytes_mut().unwrap().last_mut().unwrap() ^= 1;
    let alone = message("m", [("head", weights.clone())]);

    for (sent, is_valid) in [
        (alone.clone(), true),
        (alone.clone().with("embed", weights.clone()).unwrap(), true),
        (alone.with("embed", other).unwrap(), false),
    ] {
        for is_file in [false, true] {
            let mut memory = memory_for(&message("", [("embed", weights.clone())]));
            memory.tie("head", "embed").unwrap();
            let mut targets = memory.lend().unwrap();

            let result = match is_file {
                true => Checkpoint::of_message(&sent)
                    .unwrap()
                    .load_into(&mut targets),
                false => reader_of(&sent).read_into(&mut targets).map(drop),
            };

            if is_valid {
                result.unwrap();
                assert!(memory.iter().all(|(_, tensor)| *tensor == weights));
            } else {
                assert_fails!(result, TiesDiffer { .. });
            }
        }
    }
}

#[test]
fn a_tie_follows_its_variable_until_it_is_replaced() {
    let mut scope = Scope::from_iter([("a", ramp(&[1]))]);
    scope.tie("b", "a").unwrap();
    scope.tie("c", "b").unwrap();
    assert_fails!(scope.tie("a", "b"), RepeatedName);
    assert_fails!(scope.tie("d", "absent"), UnknownName);

    *scope.get_mut("c").unwrap() = ramp(&[2]);
    scope.insert("b", ramp(&[3]));

    let lens: Vec<u64> = scope
        .iter()
        .map(|(_, variable)| variable.shape()[0])
        .collect();
    assert_eq!(lens, [2, 3, 2]);
    assert_eq!(scope.iter_mut().count(), 2);
}

#[test]
fn an_error_reply_writes_nothing_and_the_next_message_is_read() {
    let good = message("m", [("w", ramp(&[3]))]);
    let bad = failed(good.clone());
    let bytes = [&bad, &good]
        .map(|sent| encode(frame::Encoder::new(), sent))
        .concat();
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    let mut memory = memory_for(&good);

    assert_fails!(reader.read_into(&mut memory.lend().unwrap()), CallFailed(_));
    assert_eq!(memory, memory_for(&good));

    reader.read_into(&mut memory.lend().unwrap()).unwrap();
    assert_eq!(memory.get("w").ok(), good.get("w"));
}

/// `message` as an error reply.
pub fn failed(mut message: Message) -> Message {
    message.envelope_mut().is_reply = true;
    message.envelope_mut().error = Some(CallError::new(1, "it failed"));
    message
}

#[test]
fn a_message_whose_ties_differ_is_passed_over_whole() {
    let untied = message(
        "m",
        [
            ("a", ramp(&[3])),
            ("b", Variable::dense(&[3], vec![7f32; 3]).unwrap()),
        ],
    );
    let bytes = [untied, message("next", [("a", ramp(&[3]))])]
        .map(|sent| encode(frame::Encoder::new(), &sent))
        .concat();
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    let mut memory = [0f32; 3];
    let mut targets = Scope::from_iter([("a", Variable::lent(&[3], &mut memory).unwrap())]);
    targets.tie("b", "a").unwrap();

    assert_fails!(reader.read_into(&mut targets), TiesDiffer { .. });

    assert_eq!(
        reader.read_into(&mut targets).unwrap().unwrap().name,
        "next"
    );
}
