//! Encoding from devices. The same encoder, run on the host, gives the expected bytes.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::staging::Device;
use varwire::{Encoder, Result, frame};

use crate::fixtures::{FIRST, drain, frame_of, places, sample, staging, upload};
use crate::wire::Wire;

pub fn encoding_gives_the_bytes_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let sent = sample()?;
    for (slot_count, places) in [(1, vec![FIRST]), (4, vec![FIRST]), (3, places(devices))] {
        let staging = staging(devices, slot_count)?;
        let placed = upload(&staging, &sent, &places)?;
        for wire in Wire::TESTED {
            let mut encoder = wire.encoder();
            let expected = encoder.encode(&sent)?.into_bytes()?;

            let bytes = drain(staging.encode(&placed, encoder)?)?;
            assert!(bytes == expected, "the bytes differ on {wire:?}");
        }
    }
    Ok(())
}

pub fn an_encoder_can_be_taken_back_and_used_again<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let sent = sample()?;
    let placed = upload(&staging, &sent, &[FIRST])?;
    let mut first = staging.encode(&placed, frame::Encoder::new())?;
    drain(&mut first)?;

    let second = staging.encode(&placed, first.into_inner())?;
    assert!(drain(second)? == frame_of(&sent)?, "the bytes differ");
    Ok(())
}
