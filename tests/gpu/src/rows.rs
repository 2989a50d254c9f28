//! The `gpu.*` rows: timings of staging beside a simpler way to move the same bytes. They mean
//! something only on a real GPU.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use varwire::staging::{Cuda, Producer, Staging, Values};
use varwire::{Bytes, Encoder, Message, Result, Variable};

use crate::fixtures::{download, tensor};
use crate::framework::Framework;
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

const TIMED_WIRES: [TimedWire; 3] = [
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
    TimedWire {
        wire: Wire::ParallelFrame,
        encode_row: "gpu.frame_encode_threads",
        decode_row: "gpu.frame_decode_threads",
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
    /// A tensor of `len` bytes on `device`, which must be the first. `len` is a multiple of 4096.
    pub fn new(device: &Cuda, len: u64) -> Result<Self> {
        let staging = Staging::new(vec![device.clone()])?;
        let weights = tensor(&[len / 4096, 1024], 0)?;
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
        let bare_upload = || {
            self.framework.upload();
            self.framework.wait();
        };

        let mut rows = Vec::new();
        for timed in TIMED_WIRES {
            let wire = timed.wire;
            let bytes = wire.encoder().encode(&self.on_host)?.into_bytes()?;
            self.check_is_exact(wire, &bytes)?;

            let encode = || self.encode(wire);
            rows.push(race(timed.encode_row, encode, BARE_COPY, bare_download)?);
            let decode = || self.decode_in_place(wire, &bytes);
            rows.push(race(timed.decode_row, decode, BARE_COPY, bare_upload)?);
        }
        Ok(rows)
    }

    /// Encoding beside Paddle's method: a copy to new pageable memory, and from there another into
    /// the message. This needs a real driver, since the stand-in refuses pageable copies.
    pub fn pageable_row(&self) -> Result<Row> {
        let encode = || self.encode(Wire::Paddle);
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
    fn encode(&self, wire: Wire) -> Result<()> {
        for piece in self.staging.encode(&self.on_device, wire.encoder())? {
            black_box(piece?);
        }
        Ok(())
    }

    /// Decodes bytes that are in ordinary memory into the framework's tensor.
    fn decode_in_place(&self, wire: Wire, bytes: &Bytes) -> Result<()> {
        let mut collector = self.staging.collector(0)?;
        collector.lend("w", self.values.clone())?;
        let received = collector.next_message(&mut wire.decoder(), &mut bytes.clone())?;
        assert!(received.is_some());
        Ok(())
    }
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
