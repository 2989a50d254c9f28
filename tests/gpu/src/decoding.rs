//! Decoding to devices, from bytes that were encoded on the host.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::io::Reader;
use varwire::paddle::parts;
use varwire::staging::{Device, Place, Staging, Values};
use varwire::{Bytes, Encoder, Item, Message, Result, frame};

use crate::assert_fails;
use crate::fixtures::{FIRST, download, drain, frame_of, sample, staging, tensor, upload};
use crate::wire::Wire;

pub fn decoding_gives_the_values_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let sent = sample()?;
    let ordinal = devices[devices.len() - 1].ordinal();
    for (slot_count, piece_len) in [(1, 1 << 20), (2, 777), (4, 50_000)] {
        let staging = staging(devices, slot_count)?;
        for wire in Wire::TESTED {
            let once = wire.encoder().encode(&sent)?.into_bytes()?;
            let twice = Bytes::from(once.repeat(2));

            let received = push_and_then_read(&staging, ordinal, wire, &twice, piece_len)?;

            assert_eq!(received.len(), 4);
            for message in received {
                for (_, variable) in message.variables() {
                    assert_eq!(variable.storage().place(), Place::Device(ordinal));
                }
                assert!(download(&staging, &message)? == sent, "the values differ");
            }
        }
    }
    Ok(())
}

/// Gives one collector all of `bytes` twice: pushed in pieces, and then through a reader.
fn push_and_then_read<D: Device>(
    staging: &Staging<D>,
    ordinal: u32,
    wire: Wire,
    bytes: &Bytes,
    piece_len: usize,
) -> Result<Vec<Message<Values<D>>>> {
    let mut collector = staging.collector(ordinal)?;
    let mut decoder = wire.decoder();
    let mut received = Vec::new();
    for piece in bytes.chunks(piece_len) {
        let mut piece = bytes.slice_ref(piece);
        while let Some(message) = collector.next_message(&mut decoder, &mut piece)? {
            received.push(message);
        }
    }
    assert!(collector.finish(&mut decoder)?.is_none());

    let mut reader = Reader::new(&bytes[..], decoder);
    while let Some(message) = collector.read_message(&mut reader)? {
        received.push(message);
    }
    Ok(received)
}

/// In Paddle's `parts` format the header travels apart, and the values run to the end of the input.
pub fn a_message_that_ends_with_its_input_comes_from_finish<D: Device>(
    devices: &[D],
) -> Result<()> {
    let staging = staging(devices, 2)?;
    let sent = sample()?;
    let placed = upload(&staging, &sent, &[FIRST])?;
    let mut encoding = staging.encode(&placed, parts::Encoder::new())?;
    let header = encoding.encoder_mut().take_header().into_bytes()?;
    let mut attachment = Bytes::from(drain(encoding)?);

    let mut decoder = parts::Decoder::new(header)?;
    let mut collector = staging.collector(0)?;
    let before_the_end = collector.next_message(&mut decoder, &mut attachment)?;
    assert!(before_the_end.is_none());

    let received = collector.finish(&mut decoder)?.expect("a message");
    assert!(download(&staging, &received)? == sent, "the values differ");
    Ok(())
}

pub fn lent_memory_is_filled_in_place<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let sent = sample()?;
    let weights = staging.upload(&tensor(&[301, 100], 9)?, FIRST)?;
    let mut collector = staging.collector(0)?;

    collector.lend("large", weights.storage().clone())?;
    let received = collector.next_message(&mut frame::Decoder::new(), &mut frame_of(&sent)?)?;
    let received = received.expect("a message");
    let large = received.get("large").unwrap();
    assert_eq!(large.storage().address(), weights.storage().address());
    assert!(staging.download(&weights)? == *sent.get("large").unwrap());

    let on_host = Values::from(tensor(&[1], 0)?.storage().clone());
    assert_fails!(collector.lend("large", on_host), Misuse(_));

    collector.lend("scalar", weights.storage().clone())?;
    let too_long = collector.next_message(&mut frame::Decoder::new(), &mut frame_of(&sent)?);
    assert_fails!(too_long, LengthMismatch { expected: 4, .. });
    Ok(())
}

/// A frame of two variables of 36,000 bytes, `good` and `bad`, with one bit of `bad` flipped.
fn damaged_frame() -> Result<Bytes> {
    let message = Message::new("m")
        .with("good", tensor(&[9000], 1)?)?
        .with("bad", tensor(&[9000], 2)?)?;
    let mut bytes = frame_of(&message)?.to_vec();
    bytes[60_000] ^= 1;
    Ok(bytes.into())
}

pub fn only_verified_variables_are_read<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let bytes = damaged_frame()?;
    let mut collector = staging.collector(0)?;
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());

    let first = collector.read_item(&mut reader)?;
    assert!(matches!(first, Some(Item::MessageStart(_))));
    let Some(Item::Variable(_, good)) = collector.read_item(&mut reader)? else {
        panic!("no variable");
    };
    assert!(staging.download(&good)? == tensor(&[9000], 1)?);

    assert_fails!(collector.read_item(&mut reader), Checksum { .. });
    assert_fails!(collector.read_item(&mut reader), Misuse(_));
    Ok(())
}

pub fn only_verified_variables_are_yielded_from_pushed_input<D: Device>(
    devices: &[D],
) -> Result<()> {
    let staging = staging(devices, 2)?;
    let mut rest = damaged_frame()?;
    let mut before_the_damage = rest.split_to(50_000);
    let mut collector = staging.collector(0)?;
    let mut decoder = frame::Decoder::new();

    let mut items = Vec::new();
    while let Some(item) = collector.next_item(&mut decoder, &mut before_the_damage)? {
        items.push(item);
    }
    let [Item::MessageStart(_), Item::Variable(name, _)] = &items[..] else {
        panic!("the items are {items:?}");
    };
    assert_eq!(name, "good");

    let damaged = collector.next_item(&mut decoder, &mut rest);
    assert_fails!(damaged, Checksum { .. });
    Ok(())
}
