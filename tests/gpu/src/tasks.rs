//! Staging under tokio. Each runtime has one thread, so a call that blocked would stop all tasks.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::runtime::Builder;
use tokio::task::yield_now;
use varwire::io::tokio::Reader;
use varwire::staging::tokio::Encoding;
use varwire::staging::{Device, Staging};
use varwire::{Encoder, Item, Message, Result, frame};

use crate::assert_fails;
use crate::fixtures::{FIRST, download, frame_of, sample, small_slots, staging, tensor, upload};
use crate::wire::Wire;

/// Runs `future` on a runtime of one thread.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    Builder::new_current_thread()
        .enable_time()
        .build()?
        .block_on(future)
}

/// Polls `future` once, and drops it. Returns its output if it was ready.
pub async fn poll_once<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    match poll_fn(|task| Poll::Ready(future.as_mut().poll(task))).await {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Writes each piece from a copy, so that it holds no slot while its peer needs one.
async fn send<D: Device>(
    mut encoding: Encoding<D, impl Encoder + Send + 'static>,
    mut socket: DuplexStream,
) -> Result<()> {
    loop {
        let bytes = match encoding.next().await {
            Some(piece) => piece?.to_vec(),
            None => return Ok(()),
        };
        socket.write_all(&bytes).await?;
    }
}

pub fn tasks_on_one_thread_share_one_slot<D: Device>(devices: &[D]) -> Result<()> {
    let sent = sample()?;
    let sender = staging(devices, 2)?.into_tokio();
    let receiver = staging(devices, 1)?.into_tokio();
    let placed = upload(sender.blocking(), &sent, &[FIRST])?;

    let transfer = async |wire: Wire| {
        let (sink, source) = duplex(3000);
        let sending = tokio::spawn(send(sender.encode(&placed, wire.encoder())?, sink));
        let mut reader = Reader::new(source, wire.decoder());
        let mut collector = receiver.collector(0)?;

        // Spawning shows that these futures can move between threads.
        let receiving = tokio::spawn(async move {
            let received = collector.read_message(&mut reader).await?;
            assert!(collector.read_message(&mut reader).await?.is_none());
            Ok::<_, varwire::Error>(received.unwrap())
        });
        let received = receiving.await.unwrap()?;
        assert_eq!(received.variables().len(), sent.variables().len());
        for (name, variable) in received.variables() {
            assert_eq!(variable.storage().place(), FIRST);
            let on_host = receiver.download(variable).await?;
            assert!(
                Some(&on_host) == sent.get(name),
                "{name} differs on {wire:?}"
            );
        }
        sending.await.unwrap()
    };
    for wire in Wire::TESTED {
        block_on(async { tokio::try_join!(transfer(wire), transfer(wire)) })?;
    }
    Ok(())
}

pub fn dropped_futures_lose_nothing<D: Device>(devices: &[D]) -> Result<()> {
    let sent = sample()?;
    let staging = staging(devices, 2)?.into_tokio();
    let placed = upload(staging.blocking(), &sent, &[FIRST])?;

    let received = block_on(async {
        let mut encoding = staging.encode(&placed, frame::Encoder::new())?;
        let mut bytes = Vec::new();
        loop {
            match poll_once(encoding.next()).await {
                Some(Some(piece)) => bytes.extend_from_slice(&piece?),
                Some(None) => break,
                None => yield_now().await,
            }
        }
        assert!(bytes == frame_of(&sent)?, "the bytes differ");

        let (mut sink, source) = duplex(777);
        tokio::spawn(async move { sink.write_all(&bytes).await });
        let mut reader = Reader::new(source, frame::Decoder::new());
        let mut collector = staging.collector(0)?;
        loop {
            match poll_once(collector.read_message(&mut reader)).await {
                Some(received) => return received,
                None => yield_now().await,
            }
        }
    })?;
    assert!(
        download(staging.blocking(), &received.unwrap())? == sent,
        "the values differ"
    );
    Ok(())
}

pub fn a_task_gets_only_verified_variables<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?.into_tokio();
    let good = tensor(&[10_000], 1)?;
    let sent = Message::new("m")
        .with("good", good.clone())?
        .with("bad", tensor(&[10_000], 2)?)?;
    let mut bytes = frame_of(&sent)?.to_vec();
    let (first, second) = bytes.split_at_mut(60_000);
    second[0] ^= 1;

    block_on(async {
        let (mut sink, source) = duplex(1 << 20);
        let mut reader = Reader::new(source, frame::Decoder::new());
        let mut collector = staging.collector(0)?;
        let lent = staging.upload(&tensor(&[10_000], 3)?, FIRST).await?;
        collector.lend("good", lent.storage().clone())?;

        sink.write_all(first).await?;
        let start = collector.read_item(&mut reader).await?;
        assert!(matches!(start, Some(Item::MessageStart(_))));
        let variable = collector.read_item(&mut reader).await?;
        assert!(matches!(variable, Some(Item::Variable(name, _)) if name == "good"));
        assert!(staging.download(&lent).await? == good, "the values differ");

        sink.write_all(second).await?;
        assert_fails!(collector.read_item(&mut reader).await, Checksum { .. });
        assert!(collector.read_item(&mut reader).await.is_err());
        Ok(())
    })
}

pub fn a_task_that_ran_out_of_slots_can_try_again<D: Device>(devices: &[D]) -> Result<()> {
    let options = small_slots(1).with_timeout(Duration::from_millis(300));
    let staging = Staging::with_options(devices.to_vec(), options)?.into_tokio();
    let sent = Message::new("m").with("w", tensor(&[100], 1)?)?;
    let bytes = frame_of(&sent)?;
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    let mut collector = staging.collector(0)?;

    let received = block_on(async {
        let only_slot = staging.blocking().pool().try_take()?.unwrap();
        assert_fails!(
            collector.read_message(&mut reader).await,
            PoolExhausted { .. }
        );

        // The slot comes back only if waiting for it leaves the thread free.
        assert!(
            poll_once(collector.read_message(&mut reader))
                .await
                .is_none()
        );
        drop(only_slot);
        collector.read_message(&mut reader).await
    })?;
    assert!(
        download(staging.blocking(), &received.unwrap())? == sent,
        "the values differ"
    );
    Ok(())
}

pub fn a_collector_that_is_left_waiting_holds_no_slot<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 1)?.into_tokio();
    let pool = staging.blocking().pool();
    let bytes = frame_of(&Message::new("m").with("w", tensor(&[100], 1)?)?)?;
    let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
    let mut collector = staging.collector(0)?;

    block_on(async {
        let only_slot = pool.try_take()?.unwrap();
        assert!(
            poll_once(collector.read_message(&mut reader))
                .await
                .is_none()
        );
        drop(only_slot);
        Ok(())
    })?;

    // A runtime that ends sees out the waits that have begun.
    assert!(pool.try_take()?.is_some());
    Ok(())
}
