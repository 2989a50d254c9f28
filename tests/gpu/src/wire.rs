//! Encoding from devices and decoding to them. The host's codecs give the expected bytes.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::{task::Poll, time::Duration};

use varwire::frame::{self, Compression};
use varwire::io::Reader;
use varwire::paddle::{brpc, parts};
use varwire::staging::{Device, Options, Place, Staging};
use varwire::{Bytes, Decoder, Encoder, Item, Message, Result};

use crate::{SLOT_LEN, download, places, refused, sample, staging, tensor, upload};

const FIRST: Place = Place::Device(0);

fn wires() -> [(Box<dyn Encoder>, Box<dyn Decoder>); 3] {
    let mut options = frame::EncodeOptions::default();
    (options.compression, options.chunk_len) = (Compression::Auto, 8192);
    [
        (
            Box::new(brpc::Encoder::new()),
            Box::new(brpc::Decoder::new()),
        ),
        (
            Box::new(frame::Encoder::new()),
            Box::new(frame::Decoder::new()),
        ),
        (
            Box::new(frame::Encoder::with_options(options)),
            Box::new(frame::Decoder::new()),
        ),
    ]
}

fn frame_of(message: &Message) -> Result<Bytes> {
    frame::Encoder::new().encode(message)?.into_bytes()
}

/// Copies each piece and drops it, as a transport would.
pub fn drain(mut pieces: impl Iterator<Item = Result<Bytes>>) -> Result<Vec<u8>> {
    pieces.try_fold(Vec::new(), |all, piece| Ok([&all[..], &piece?].concat()))
}

pub fn encoding_gives_the_bytes_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    for (slot_count, places) in [(1, vec![FIRST]), (4, vec![FIRST]), (3, places(devices))] {
        let (staging, sent) = (staging(devices, slot_count)?, sample()?);
        let placed = upload(&staging, &sent, &places)?;
        for (mut encoder, _) in wires() {
            let expected = encoder.encode(&sent)?.into_bytes()?;
            assert!(
                drain(staging.encode(&placed, encoder)?)? == expected,
                "the bytes differ"
            );
        }
    }
    Ok(())
}

pub fn decoding_gives_the_values_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    for (slot_count, piece_len) in [(1, 1 << 20), (2, 777), (4, 50_000)] {
        let (staging, sent, last) = (
            staging(devices, slot_count)?,
            sample()?,
            devices[devices.len() - 1].ordinal(),
        );
        for (mut encoder, mut decoder) in wires() {
            let twice = Bytes::from(encoder.encode(&sent)?.into_bytes()?.repeat(2));
            let (mut collector, mut received) = (staging.collector(last)?, Vec::new());
            for mut piece in twice.chunks(piece_len).map(|piece| twice.slice_ref(piece)) {
                while let Some(message) = collector.next_message(&mut decoder, &mut piece)? {
                    received.push(message);
                }
            }
            assert!(collector.finish(&mut decoder)?.is_none());
            let mut reader = Reader::new(&twice[..], decoder);
            while let Some(message) = collector.read_message(&mut reader)? {
                received.push(message);
            }
            assert_eq!(received.len(), 4);
            for message in received {
                assert!(
                    message
                        .variables()
                        .iter()
                        .all(|(_, variable)| variable.storage().place() == Place::Device(last))
                );
                assert!(download(&staging, &message)? == sent, "the values differ");
            }
        }
    }

    let (staging, sent) = (staging(devices, 2)?, sample()?);
    let mut attachment =
        staging.encode(&upload(&staging, &sent, &[FIRST])?, parts::Encoder::new())?;
    let mut decoder = parts::Decoder::new(attachment.encoder_mut().take_header().into_bytes()?)?;
    let mut collector = staging.collector(0)?;
    assert!(
        collector
            .next_message(&mut decoder, &mut drain(attachment)?.into())?
            .is_none()
    );
    assert!(
        download(
            &staging,
            &collector.finish(&mut decoder)?.expect("a message")
        )? == sent
    );
    Ok(())
}

pub fn lent_memory_is_filled_in_place<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, sent) = (staging(devices, 2)?, sample()?);
    let (weights, mut collector) = (
        staging.upload(&tensor(&[301, 100], 9)?, FIRST)?,
        staging.collector(0)?,
    );
    collector.lend("large", weights.storage().clone())?;
    let received = collector
        .next_message(&mut frame::Decoder::new(), &mut frame_of(&sent)?)?
        .expect("a message");
    assert_eq!(
        received.variables()[0].1.storage().address(),
        weights.storage().address()
    );
    assert!(Some(&staging.download(&weights)?) == sent.get("large"));

    refused!(
        collector.lend("large", tensor(&[1], 0)?.into_parts().1.into()),
        Misuse(_)
    );
    collector.lend("scalar", weights.storage().clone())?;
    refused!(
        collector.next_message(&mut frame::Decoder::new(), &mut frame_of(&sent)?),
        LengthMismatch { expected: 4, .. }
    );
    Ok(())
}

pub fn only_verified_variables_are_yielded<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, sent) = (
        staging(devices, 2)?,
        Message::new("m")
            .with("good", tensor(&[9000], 1)?)?
            .with("bad", tensor(&[9000], 2)?)?,
    );
    let mut bytes = frame_of(&sent)?.to_vec();
    bytes[60_000] ^= 1;
    let (mut collector, mut reader) = (
        staging.collector(0)?,
        Reader::new(&bytes[..], frame::Decoder::new()),
    );
    assert!(matches!(
        collector.read_item(&mut reader)?,
        Some(Item::MessageStart(_))
    ));
    let Some(Item::Variable(_, good)) = collector.read_item(&mut reader)? else {
        panic!("no variable")
    };
    assert!(Some(&staging.download(&good)?) == sent.get("good"));
    refused!(collector.read_item(&mut reader), Checksum { .. });
    refused!(collector.read_item(&mut reader), Misuse(_));

    let (mut collector, mut decoder, mut rest) = (
        staging.collector(0)?,
        frame::Decoder::new(),
        Bytes::from(bytes),
    );
    let mut start = rest.split_to(50_000);
    let items: Result<Vec<_>> =
        std::iter::from_fn(|| collector.next_item(&mut decoder, &mut start).transpose()).collect();
    assert!(
        matches!(&items?[..], [Item::MessageStart(_), Item::Variable(name, _)] if name == "good")
    );
    refused!(
        collector.next_item(&mut decoder, &mut rest),
        Checksum { .. }
    );
    Ok(())
}

pub fn keeping_every_piece_times_out_and_loses_nothing<D: Device>(devices: &[D]) -> Result<()> {
    let (sent, mut options) = (sample()?, Options::default());
    (options.slot_count, options.slot_len, options.timeout) =
        (3, SLOT_LEN, Duration::from_millis(50));
    let (placed, staging) = (
        upload(&staging(devices, 2)?, &sent, &[FIRST])?,
        Staging::with_options(devices.to_vec(), options)?,
    );
    let (mut pieces, mut kept) = (staging.encode(&placed, frame::Encoder::new())?, Vec::new());
    refused!(
        pieces.try_for_each(|piece| piece.map(|piece| kept.push(piece))),
        PoolExhausted { slot_count: 3, .. }
    );
    assert!(matches!(pieces.try_next(), Poll::Pending) && staging.pool().try_take()?.is_none());

    let (start, clone) = (
        kept.concat(),
        kept.iter().find(|piece| piece.len() == SLOT_LEN).cloned(),
    );
    drop(kept);
    let free = [
        staging.pool().try_take()?,
        staging.pool().try_take()?,
        staging.pool().try_take()?,
    ];
    assert_eq!(
        free.iter().flatten().count(),
        2,
        "a slot returns with its last clone"
    );
    drop((free, clone));
    assert!([start, drain(pieces)?].concat() == frame_of(&sent)?);
    Ok(())
}

pub fn abandoned_transfers_give_their_slots_back<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, sent) = (staging(devices, 4)?, sample()?);
    for count in 0..5 {
        drain(
            staging
                .encode(&upload(&staging, &sent, &[FIRST])?, brpc::Encoder::new())?
                .take(count),
        )?;
        let mut start = frame_of(&sent)?.split_to(30_000 * count);
        assert!(
            staging
                .collector(0)?
                .next_message(&mut frame::Decoder::new(), &mut start)?
                .is_none()
        );
    }
    let slots: Result<Vec<_>> = (0..4)
        .map(|_| staging.pool().take(Duration::from_secs(30)))
        .collect();
    assert!(slots?.iter().all(|slot| slot.as_ref().len() == SLOT_LEN));
    assert!(download(&staging, &upload(&staging, &sent, &[FIRST])?)? == sent);
    Ok(())
}

pub fn paused_peers_hold_no_slot<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, sent, mut peers) = (staging(devices, 1)?, sample()?, Vec::new());
    for _ in 0..3 {
        let (mut collector, mut decoder, mut rest) = (
            staging.collector(0)?,
            frame::Decoder::new(),
            frame_of(&sent)?,
        );
        assert!(
            collector
                .next_message(&mut decoder, &mut rest.split_to(30_000))?
                .is_none()
        );
        peers.push((collector, decoder, rest));
    }
    for (mut collector, mut decoder, mut rest) in peers {
        assert!(
            download(
                &staging,
                &collector
                    .next_message(&mut decoder, &mut rest)?
                    .expect("a message")
            )? == sent
        );
    }
    Ok(())
}

pub fn threads_share_one_pool<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 3)?;
    let trip = |seed: u64| {
        let (ordinal, sent) = (
            devices[seed as usize % devices.len()].ordinal(),
            Message::new("m").with("w", tensor(&[50_000], seed)?)?,
        );
        let received = staging
            .collector(ordinal)?
            .next_message(&mut frame::Decoder::new(), &mut frame_of(&sent)?)?;
        assert!(
            drain(staging.encode(&received.expect("a message"), frame::Encoder::new())?)?
                == frame_of(&sent)?
        );
        Ok(())
    };
    std::thread::scope(|scope| {
        Vec::from_iter((0..6).map(|seed| scope.spawn(move || trip(seed))))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}
