//! How transfers share the pool of pinned slots, and give them back.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::time::Duration;

use varwire::paddle::brpc;
use varwire::staging::{Device, Staging};
use varwire::{ErrorKind, Message, Result, frame};

use crate::fixtures::{
    FIRST, SLOT_LEN, check_round_trip, download, drain, frame_of, receive_frame, sample,
    small_slots, staging, tensor, upload,
};

pub fn keeping_every_piece_times_out_and_loses_nothing<D: Device>(devices: &[D]) -> Result<()> {
    // The upload goes through another pool, so that the short timeout cannot fail it.
    let sent = sample()?;
    let placed = upload(&staging(devices, 2)?, &sent, &[FIRST])?;
    let options = small_slots(3).with_timeout(Duration::from_millis(50));
    let staging = Staging::with_options(devices.to_vec(), options)?;

    let mut pieces = staging.encode(&placed, frame::Encoder::new())?;
    let mut kept = Vec::new();
    let error = loop {
        match pieces.next().expect("the message is larger than the pool") {
            Ok(piece) => kept.push(piece),
            Err(error) => break error,
        }
    };
    let is_exhausted = matches!(error.kind(), ErrorKind::PoolExhausted { slot_count: 3, .. });
    assert!(is_exhausted, "{error}");
    assert!(pieces.try_next().is_pending());
    assert_eq!(free_slot_count(&staging)?, 0);

    // Drop every piece, but keep a clone of one.
    let mut bytes = kept.concat();
    let clone = kept.iter().find(|piece| piece.len() == SLOT_LEN).cloned();
    drop(kept);
    let free_count = free_slot_count(&staging)?;
    assert_eq!(free_count, 2, "a slot returns with its last clone");
    drop(clone);

    bytes.extend(drain(pieces)?);
    assert!(bytes == frame_of(&sent)?, "the bytes differ");
    Ok(())
}

fn free_slot_count<D: Device>(staging: &Staging<D>) -> Result<usize> {
    let mut slots = Vec::new();
    while let Some(slot) = staging.pool().try_take()? {
        slots.push(slot);
    }
    Ok(slots.len())
}

pub fn abandoned_transfers_give_their_slots_back<D: Device>(devices: &[D]) -> Result<()> {
    const SLOT_COUNT: usize = 4;
    let staging = staging(devices, SLOT_COUNT)?;
    let sent = sample()?;

    // Each round gets a little further before it drops an encoding and a collector.
    for round in 0..5 {
        let placed = upload(&staging, &sent, &[FIRST])?;
        let encoding = staging.encode(&placed, brpc::Encoder::new())?;
        drop(placed);
        drain(encoding.take(round))?;

        let mut start = frame_of(&sent)?.split_to(30_000 * round);
        let mut collector = staging.collector(0)?;
        let received = collector.next_message(&mut frame::Decoder::new(), &mut start)?;
        assert!(received.is_none());
    }

    let mut slots = Vec::new();
    for _ in 0..SLOT_COUNT {
        let slot = staging.pool().take(Duration::from_secs(30))?;
        assert_eq!(slot.as_ref().len(), SLOT_LEN);
        slots.push(slot);
    }
    drop(slots);
    check_round_trip(&staging)
}

pub fn paused_peers_hold_no_slot<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 1)?;
    let sent = sample()?;
    let mut rest = frame_of(&sent)?;
    let start = rest.split_to(30_000);

    // Three peers stop in the middle of a variable, although there is only one slot.
    let mut peers = Vec::new();
    for _ in 0..3 {
        let mut collector = staging.collector(0)?;
        let mut decoder = frame::Decoder::new();
        let received = collector.next_message(&mut decoder, &mut start.clone())?;
        assert!(received.is_none());
        peers.push((collector, decoder));
    }

    for (mut collector, mut decoder) in peers {
        let received = collector.next_message(&mut decoder, &mut rest.clone())?;
        assert!(download(&staging, &received.expect("a message"))? == sent);
    }
    Ok(())
}

pub fn threads_share_one_pool<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 3)?;
    let echo = |seed: u64| -> Result<()> {
        let ordinal = devices[seed as usize % devices.len()].ordinal();
        let sent = Message::new("m").with("w", tensor(&[50_000], seed)?)?;
        let bytes = frame_of(&sent)?;

        let received = receive_frame(&staging, ordinal, bytes.clone())?;
        let echoed = drain(staging.encode(&received, frame::Encoder::new())?)?;
        assert!(echoed == bytes, "the bytes differ");
        Ok(())
    };

    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..6).map(|seed| scope.spawn(move || echo(seed))).collect();
        for thread in threads {
            thread.join().unwrap()?;
        }
        Ok(())
    })
}
