//! The `gpu.*` rows: timings of staging beside a simpler way to move the same bytes. They mean
//! something only on a real GPU.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use varwire::files::{self, Checkpoint, WriteOptions};
use varwire::frame::{self, Compression};
use varwire::staging::{Cuda, Device, Options, Producer, Staging, Values};
use varwire::{Bytes, Decoder, Encoder, Message, Result, Variable};

use crate::files::targets;
use crate::fixtures::{FIRST, download, drain, tensor, upload};
use crate::framework::Framework;
use crate::preloaded::Preloaded;
use crate::wire::Wire;

/// How many times each side of a row runs. The two take turns, and the best time of each counts.
const ROUND_COUNT: usize = 10;

const BARE_COPY: &str = "a bare pinned copy";

/// A wire that is timed, and the names of its two rows.
struct TimedWire {
    wire: Wire,
    encode_row: &'static str,
    decode_row: &'static str,
}

const TIMED_WIRES: [TimedWire; 2] = [
    TimedWire {
        wire: Wire::Paddle,
        encode_row: "gpu.encode",
        decode_row: "gpu.decode",
    },
    TimedWire {
        wire: Wire::Frame,
        encode_row: "gpu.frame_encode",
        decode_row: "gpu.frame_decode",
    },
];

/// One comparison.
pub struct Row {
    /// What is timed.
    pub name: &'static str,
    /// What it is set against.
    pub peer: &'static str,
    /// The best time of varwire.
    pub our_time: Duration,
    /// The best time of the peer.
    pub peer_time: Duration,
}

/// One tensor in another framework's memory, ready to be timed.
pub struct Workload {
    staging: Staging<Cuda>,
    framework: Arc<Framework>,
    /// The framework's tensor.
    values: Values<Cuda>,
    /// A message that holds that tensor, and its twin on the host.
    on_device: Message<Values<Cuda>>,
    on_host: Message,
}

impl Workload {
    /// `weights` on `device`, which must be the first.
    pub fn new(device: &Cuda, weights: Variable) -> Result<Self> {
        let options = Options::default().with_compression_on_device(true);
        let staging = Staging::with_options(vec![device.clone()], options)?;
        let framework = Arc::new(Framework::new(weights.bytes()));
        framework.upload();
        framework.wait();

        let values = framework.lend(device, Producer::Finished)?;
        let borrowed = Variable::new(weights.description().clone(), values.clone())?;
        let on_host = Message::new("m").with("w", weights)?;
        let on_device = Message::from(on_host.envelope().clone()).with("w", borrowed)?;
        Ok(Self {
            staging,
            framework,
            values,
            on_device,
            on_host,
        })
    }

    /// Encoding and decoding on each wire, beside one copy between the GPU and pinned memory.
    pub fn wire_rows(&self) -> Result<Vec<Row>> {
        let bare_download = || self.framework.download();

        let mut rows = Vec::new();
        for timed in TIMED_WIRES {
            let wire = timed.wire;
            let bytes = wire.encoder().encode(&self.on_host)?.into_bytes()?;
            self.check_is_exact(wire, &bytes)?;

            let encode = || self.encode(wire.encoder());
            rows.push(race(timed.encode_row, encode, BARE_COPY, bare_download)?);
            rows.push(self.decode_row(timed.decode_row, wire, bytes)?);
        }
        Ok(rows)
    }

    /// Compressed frames beside a bare copy of the whole tensor. It also gives the size of the host's
    /// frame divided by that of the GPU's.
    pub fn compressed_rows(&self) -> Result<([Row; 2], f64)> {
        let encoder = || frame::Encoder::with_compression(Compression::Auto);
        let bytes = Bytes::from(drain(self.staging.encode(&self.on_device, encoder())?)?);
        assert!(
            frame::Decoder::new().decode(bytes.clone())? == self.on_host,
            "the values changed"
        );
        let host_len = encoder().encode(&self.on_host)?.byte_len();

        let encode = || self.encode(encoder());
        let rows = [
            race("gpu.compressed_encode", encode, BARE_COPY, || {
                self.framework.download()
            })?,
            self.decode_row("gpu.compressed_decode", Wire::Frame, bytes.clone())?,
        ];
        Ok((rows, host_len as f64 / bytes.len() as f64))
    }

    /// Loading a sealed file that is in the page cache, beside a bare copy.
    pub fn load_row(&self) -> Result<Row> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("weights.vwf");
        files::save(&path, &self.on_host, &WriteOptions::default())?;

        let load = || {
            self.staging
                .load_into(&Checkpoint::open(&path)?, &targets(&self.on_device))
                .map(drop)
        };
        race("gpu.load", load, BARE_COPY, || self.bare_upload())
    }

    fn bare_upload(&self) {
        self.framework.upload();
        self.framework.wait();
    }

    /// Encoding beside Paddle's method: a copy to new pageable memory, and from there another into
    /// the message. This needs a real driver, since the stand-in refuses pageable copies.
    pub fn pageable_row(&self) -> Result<Row> {
        let encode = || self.encode(Wire::Paddle.encoder());
        let paddles_method = || {
            let pageable = black_box(self.framework.download_pageable());
            black_box(pageable.clone());
        };
        race("gpu.pageable", encode, "Paddle's method", paddles_method)
    }

    /// Checks that the device's tensor encodes to `expected`, and that those bytes decode to it.
    fn check_is_exact(&self, wire: Wire, expected: &Bytes) -> Result<()> {
        let mut unmatched = &expected[..];
        for piece in self.staging.encode(&self.on_device, wire.encoder())? {
            let rest = unmatched.strip_prefix(&piece?[..]);
            unmatched = rest.expect("the bytes differ from the host's");
        }
        assert!(unmatched.is_empty(), "the bytes end early");

        let mut collector = self.staging.collector(0)?;
        let received = collector.next_message(&mut wire.decoder(), &mut expected.clone())?;
        let downloaded = download(&self.staging, &received.expect("a message"))?;
        let is_unchanged = downloaded.variables() == self.on_host.variables();
        assert!(is_unchanged, "the values changed");
        Ok(())
    }

    /// Encodes the tensor, and drops each piece as if it had been sent at once.
    fn encode(&self, encoder: impl Encoder) -> Result<()> {
        for piece in self.staging.encode(&self.on_device, encoder)? {
            black_box(piece?);
        }
        Ok(())
    }

    /// Decoding into the framework's tensor, from bytes that are in the slots, beside a bare copy.
    fn decode_row(&self, name: &'static str, wire: Wire, bytes: Bytes) -> Result<Row> {
        let total_len = bytes.len();
        let source = RefCell::new(Preloaded::new(self.staging.device(0)?, bytes)?);
        let decode = || {
            let mut source = source.borrow_mut();
            source.rewind()?;
            source.decode(wire.decoder(), &self.values)
        };
        let row = race(name, decode, BARE_COPY, || self.bare_upload())?;

        let source = source.into_inner();
        let host_decodes =
            name == "gpu.compressed_decode" && !self.staging.device(0)?.has_kernels();
        assert!(
            host_decodes || source.copied_len < total_len / 10,
            "the bytes were not in place"
        );
        assert!(
            download(&self.staging, &self.on_device)? == self.on_host,
            "the values changed"
        );
        Ok(row)
    }
}

/// Encoding `count` tensors of 8 KiB as a frame, beside the same with one copy for each.
pub fn small_row(device: &Cuda, count: u64) -> Result<Row> {
    let gathering = Staging::new(vec![device.clone()])?;
    let copying = Staging::new(vec![device.clone().without_kernels()])?;
    let mut on_host = Message::new("m");
    for index in 0..count {
        on_host.push(format!("w{index}"), tensor(&[2048], index)?)?;
    }
    let on_device = upload(&gathering, &on_host, &[FIRST])?;
    let encoding = |staging: &Staging<Cuda>| staging.encode(&on_device, frame::Encoder::new());
    assert!(
        drain(encoding(&gathering)?)? == drain(encoding(&copying)?)?,
        "the bytes differ"
    );

    let encode = |staging| encoding(staging)?.try_for_each(|piece| black_box(piece).map(drop));
    let copy_each = || encode(&copying).expect("it has just worked");
    race(
        "gpu.small",
        || encode(&gathering),
        "one copy for each",
        copy_each,
    )
}

fn race(
    name: &'static str,
    run_ours: impl Fn() -> Result<()>,
    peer: &'static str,
    run_peer: impl Fn(),
) -> Result<Row> {
    let mut our_time = Duration::MAX;
    let mut peer_time = Duration::MAX;
    for _ in 0..ROUND_COUNT {
        let start = Instant::now();
        run_ours()?;
        our_time = our_time.min(start.elapsed());

        let start = Instant::now();
        run_peer();
        peer_time = peer_time.min(start.elapsed());
    }
    Ok(Row {
        name,
        peer,
        our_time,
        peer_time,
    })
}
