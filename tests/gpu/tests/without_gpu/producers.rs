//! A framework that is slow to write one tensor holds up the transfers of that tensor alone.
//!
//! Each test starts a transfer that has to wait, and then completes another. The framework's stream
//! must still be stalled after that, which it would not be if the second had waited too. They
//! need the stand-in, since a real GPU may put two streams in one hardware queue.

use std::time::Duration;

use varwire::io::tokio::Reader;
use varwire::staging::{Cuda, Target, Values};
use varwire::{Envelope, Item, Message, Result, Scope, Variable, frame};
use varwire_gpu_check::fixtures::{FIRST, check_round_trip, drain, frame_of, staging, tensor};
use varwire_gpu_check::foreign::LateTensor;
use varwire_gpu_check::tasks::{block_on, poll_once};

use crate::on_the_stand_in;
use crate::stalls::borrow_late;

/// A test ends its stall itself, so only one that fails waits this long.
const LONG: Duration = Duration::from_secs(10);

/// A tensor that will have the values of `expected` once its stall is dropped.
fn late(device: &Cuda, expected: &Variable) -> Result<(LateTensor, Variable<Values<Cuda>>)> {
    borrow_late(device, expected, LONG, LateTensor::by_stream)
}

#[test]
fn a_slow_producer_delays_no_other_download() {
    on_the_stand_in(|devices| {
        let staging = staging(devices, 1)?;
        let expected = tensor(&[30_000], 1)?;
        let (late, borrowed) = late(&devices[0], &expected)?;
        let message = Message::from(Envelope::new("m")).with("w", borrowed)?;
        let mut encoding = staging.encode(&message, frame::Encoder::new())?;
        let mut bytes = Vec::new();
        while let std::task::Poll::Ready(Some(piece)) = encoding.try_next() {
            bytes.extend_from_slice(&piece?);
        }

        check_round_trip(&staging)?;
        assert!(late.framework.is_busy(), "the other download waited");

        drop(late.stall);
        bytes.extend(drain(encoding)?);
        assert!(
            bytes == frame_of(&Message::new("m").with("w", expected)?)?,
            "the bytes differ"
        );
        Ok(())
    });
}

#[test]
fn a_slow_producer_delays_no_other_upload() {
    on_the_stand_in(|devices| {
        let staging = staging(devices, 1)?.into_tokio();
        let (late, borrowed) = late(&devices[0], &tensor(&[30_000], 1)?)?;
        let expected = tensor(&[30_000], 2)?;
        let bytes = frame_of(&Message::new("m").with("w", expected.clone())?)?;

        block_on(async {
            let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
            let mut collector = staging.collector(0)?;
            collector.lend("w", borrowed.storage().clone())?;
            assert!(
                poll_once(collector.read_message(&mut reader))
                    .await
                    .is_none()
            );

            check_round_trip(staging.blocking())?;
            assert!(late.framework.is_busy(), "the other upload waited");

            drop(late.stall);
            collector.read_message(&mut reader).await?;
            let written = staging.download(&borrowed).await?;
            assert!(written == expected, "the framework wrote last");
            Ok(())
        })
    });
}

#[test]
fn a_slow_producer_delays_no_other_copy() {
    on_the_stand_in(|devices| {
        let staging = staging(devices, 2)?;
        let slow = tensor(&[30_000], 1)?;
        let quick = tensor(&[30_000], 2)?;
        let (late, borrowed) = late(&devices[0], &slow)?;
        let mut scopes = [Scope::default()];
        scopes[0].insert("slow", borrowed);
        scopes[0].insert("quick", staging.upload(&quick, FIRST)?);
        scopes[0].get("quick").unwrap().storage().wait()?;

        staging.broadcast(
            &mut scopes,
            0,
            "slow",
            &[Target::new(FIRST, 0, "slow copy")],
        )?;
        staging.broadcast(
            &mut scopes,
            0,
            "quick",
            &[Target::new(FIRST, 0, "quick copy")],
        )?;
        let download = |name| staging.download(scopes[0].get(name).unwrap());

        assert!(download("quick copy")? == quick, "the values differ");
        assert!(late.framework.is_busy(), "the other copy waited");
        drop(late.stall);
        assert!(download("slow copy")? == slow, "it was copied too early");
        Ok(())
    });
}

#[test]
fn a_slow_producer_delays_no_other_task() {
    on_the_stand_in(|devices| {
        let staging = staging(devices, 2)?.into_tokio();
        let expected = tensor(&[30_000], 1)?;
        let (late, borrowed) = late(&devices[0], &expected)?;

        let release = async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            assert!(late.framework.is_busy(), "the download blocked its thread");
            drop(late.stall);
            Ok(())
        };
        let both = async { tokio::try_join!(staging.download(&borrowed), release) };
        let (downloaded, ()) = block_on(both)?;
        assert!(downloaded == expected, "it was copied too early");
        Ok(())
    });
}

#[test]
fn a_slow_producer_delays_no_earlier_variable() {
    on_the_stand_in(|devices| {
        let weights = tensor(&[100], 1)?;
        let (late, borrowed) = late(&devices[0], &weights)?;
        let sent = Message::new("m")
            .with("early", weights.clone())?
            .with("late", weights)?;
        let mut bytes = frame_of(&sent)?;
        let mut collector = staging(devices, 1)?.collector(0)?;
        collector.lend("late", borrowed.storage().clone())?;
        let mut decoder = frame::Decoder::new();

        collector.next_item(&mut decoder, &mut bytes)?;
        let item = collector.next_item(&mut decoder, &mut bytes)?;

        assert!(matches!(item, Some(Item::Variable(name, _)) if name == "early"));
        assert!(late.framework.is_busy(), "it waited for the later one");
        drop(late.stall);
        Ok(())
    });
}
