//! The `scale.*` rows: whether time grows in proportion. Each is the worse of the two wires.

use anyhow::{Result, ensure};
use varwire::paddle::brpc;
use varwire::{Collector, Decoder, Encoder, Message, Variable, frame};
use varwire_benches::{Job, job};

use crate::table::Table;

type Wire = fn() -> (Box<dyn Encoder>, Box<dyn Decoder>);

const WIRES: [(&str, Wire); 2] = [
    ("brpc", || {
        (
            Box::new(brpc::Encoder::new()),
            Box::new(brpc::Decoder::new()),
        )
    }),
    ("frame", || {
        (
            Box::new(frame::Encoder::new()),
            Box::new(frame::Decoder::new()),
        )
    }),
];

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("scale.variables") {
        let jobs = WIRES.map(|(name, wire)| {
            anyhow::Ok((
                name,
                [round_trip(wire, 100_000)?, round_trip(wire, 1_000_000)?],
            ))
        });
        table.add_scaling("scale.variables", jobs.into_iter().collect::<Result<_>>()?);
    }
    if table.wants("scale.pieces") {
        let jobs = WIRES.map(|(name, wire)| {
            anyhow::Ok((name, [trickle(wire, 100_000)?, trickle(wire, 1_000_000)?]))
        });
        table.add_scaling("scale.pieces", jobs.into_iter().collect::<Result<_>>()?);
    }
    Ok(())
}

fn message(count: usize, shape: u64) -> Result<Message> {
    let variable = Variable::dense(&[shape], vec![1f32; shape as usize])?;
    Ok((0..count).try_fold(Message::new("m"), |all, at| {
        all.with(format!("w{at:07}"), variable.clone())
    })?)
}

/// Encodes and decodes a message of `count` variables of one element.
fn round_trip(wire: Wire, count: usize) -> Result<Job<'static>> {
    let sent = message(count, 1)?;
    let trip = move |sent: &Message| {
        let (mut encoder, decoder) = wire();
        decoder.decode(encoder.encode(sent)?.into_bytes()?)
    };
    ensure!(trip(&sent)? == sent, "the message changed");
    Ok(job(move || trip(&sent)))
}

/// Pushes about `len` bytes, nearly all of them header, one at a time.
fn trickle(wire: Wire, len: usize) -> Result<Job<'static>> {
    let encode = |message: &Message| wire().0.encode(message)?.into_bytes();
    let sent = message(len * 1000 / encode(&message(1000, 0)?)?.len(), 0)?;
    let bytes = encode(&sent)?;
    let push = move || {
        let mut collector = Collector::new(wire().1);
        (0..bytes.len()).try_fold(None, |_, at| {
            collector.next_message(&mut bytes.slice(at..=at))
        })
    };
    ensure!(push()? == Some(sent), "the message changed");
    Ok(job(push))
}
