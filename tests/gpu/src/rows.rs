//! The `gpu.*` rows. They mean something only on a real GPU.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use varwire::paddle::brpc;
use varwire::staging::{Cuda, Producer, Staging};
use varwire::{Bytes, Decoder, Encoder, Envelope, Message, Result, Variable, frame};

use crate::foreign::borrow;
use crate::framework::Framework;
use crate::tensor;

/// A row's name, what it is set against, and the seconds that varwire and that took.
pub type Row = (&'static str, &'static str, [f64; 2]);

/// Times the first device on a tensor of `len` bytes. Paddle's method needs a real driver.
pub fn measure(device: &Cuda, len: u64, with_pageable: bool) -> Result<Vec<Row>> {
    let (staging, host) = (
        Staging::new(vec![device.clone()])?,
        tensor(&[len / 4096, 1024], 0)?,
    );
    let framework = Arc::new(Framework::new(host.bytes()));
    framework.upload().wait();
    let values = borrow(
        device,
        &framework,
        framework.address,
        len,
        Producer::Finished,
    )?;
    let placed = Variable::new(host.description().clone(), values.clone())?;
    let (sent, message) = (
        Message::new("m").with("w", host.clone())?,
        Message::from(Envelope::new("m")).with("w", placed.clone())?,
    );

    let encode = |encoder: Box<dyn Encoder>| {
        staging
            .encode(&message, encoder)?
            .try_for_each(|piece| piece.map(|piece| drop(black_box(piece))))
    };
    let decode = |mut decoder: Box<dyn Decoder>, bytes: &Bytes| {
        let mut collector = staging.collector(0)?;
        collector.lend("w", values.clone())?;
        collector
            .next_message(&mut decoder, &mut bytes.clone())
            .map(|message| assert!(message.is_some()))
    };
    let (mut rows, bare_download, bare_upload) = (
        Vec::new(),
        || framework.download(),
        || framework.upload().wait(),
    );
    let names = [
        ["gpu.encode", "gpu.decode"],
        ["gpu.frame_encode", "gpu.frame_decode"],
        ["gpu.frame_encode_threads", "gpu.frame_decode_threads"],
    ];
    for (wire, [encoding, decoding]) in names.into_iter().enumerate() {
        let bytes = encoder(wire).encode(&sent)?.into_bytes()?;
        let mut rest = &bytes[..];
        for piece in staging.encode(&message, encoder(wire))? {
            rest = rest
                .strip_prefix(&piece?[..])
                .expect("the bytes differ from the host's");
        }
        let mut collector = staging.collector(0)?;
        let received = collector
            .next_message(&mut decoder(wire), &mut bytes.clone())?
            .expect("a message");
        assert!(
            rest.is_empty() && staging.download(&received.variables()[0].1)? == host,
            "the values changed"
        );
        drop(received);
        rows.push((
            encoding,
            "a bare pinned copy",
            race(|| encode(encoder(wire)), bare_download)?,
        ));
        rows.push((
            decoding,
            "a bare pinned copy",
            race(|| decode(decoder(wire), &bytes), bare_upload)?,
        ));
    }
    if with_pageable {
        let paddles_method = || drop(black_box(black_box(framework.download_pageable()).clone()));
        rows.push((
            "gpu.pageable",
            "Paddle's method",
            race(|| encode(encoder(0)), paddles_method)?,
        ));
    }
    Ok(rows)
}

/// Paddle's wire, then frames on one thread, then frames on all.
fn encoder(wire: usize) -> Box<dyn Encoder> {
    let mut options = frame::EncodeOptions::default();
    options.parallel = wire == 2;
    if wire == 0 {
        Box::new(brpc::Encoder::new())
    } else {
        Box::new(frame::Encoder::with_options(options))
    }
}

fn decoder(wire: usize) -> Box<dyn Decoder> {
    let mut options = frame::DecodeOptions::default();
    options.parallel = wire == 2;
    if wire == 0 {
        Box::new(brpc::Decoder::new())
    } else {
        Box::new(frame::Decoder::with_options(options))
    }
}

/// Each side's best of ten alternations.
fn race(mut ours: impl FnMut() -> Result<()>, mut theirs: impl FnMut()) -> Result<[f64; 2]> {
    (0..10).try_fold([f64::INFINITY; 2], |best, _| {
        let start = Instant::now();
        ours()?;
        let middle = Instant::now();
        theirs();
        Ok([
            best[0].min((middle - start).as_secs_f64()),
            best[1].min(middle.elapsed().as_secs_f64()),
        ])
    })
}
