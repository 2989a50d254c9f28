//! The `staging.*` rows, on moving values between the host and devices.
//!
//! They run on a stand-in for the CUDA driver, so they say nothing of a GPU's speed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use varwire::staging::{Cuda, Place, Staging, Target};
use varwire::{Encoder, Message, Scope, frame};
use varwire_benches::workloads::{Workload, only_variable};
use varwire_cuda_stand_in::{Settings, StandIn};

use crate::race::ROUND_COUNT;
use crate::table::Table;

/// The speed to which both the device's copies and the sink are held. It is well below what two
/// cores can move, so the row measures how well the two overlap and not the machine.
const BYTES_PER_SECOND: f64 = 500e6;

/// A broadcast has a scope for each of three devices, and after those one for the host.
const DEVICE_SCOPES: [(Place, usize); 3] = [
    (Place::Device(0), 0),
    (Place::Device(1), 1),
    (Place::Device(2), 2),
];
const HOST_SCOPE: usize = DEVICE_SCOPES.len();

#[derive(Clone, Copy)]
enum Broadcast {
    /// Each variable is broadcast by itself.
    Separate,
    /// The variables are packed into one buffer, which is broadcast once.
    Fused,
}

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("staging.overlap") {
        let speed = overlapped_speed()?;
        let detail = format!(
            "{:.0} MB/s, with the stand-in and the sink each at {:.0}",
            speed / 1e6,
            BYTES_PER_SECOND / 1e6
        );
        table.add("staging.overlap", speed / BYTES_PER_SECOND, detail);
    }
    if table.wants("staging.fused") {
        let separate = count_copy_calls(Broadcast::Separate)?;
        let fused = count_copy_calls(Broadcast::Fused)?;
        let detail = format!("{fused} copy calls fused, {separate} separately");
        table.add("staging.fused", separate as f64 / fused as f64, detail);
    }
    Ok(())
}

/// The best speed, in bytes a second, at which 256 MiB on a device goes into a sink as a frame.
///
/// The sink blocks the encoding thread. If copying from the device did not go on meanwhile, the
/// speed would be half of [`BYTES_PER_SECOND`].
fn overlapped_speed() -> Result<f64> {
    let _stand_in = StandIn::start(Settings {
        bytes_per_second: Some(BYTES_PER_SECOND),
        ..Settings::default()
    });
    let staging = Staging::new(vec![Cuda::new(0)?])?;
    let on_host = Workload::Huge.message()?;
    let uploaded = staging.upload(only_variable(&on_host), Place::Device(0))?;
    let on_device = Message::from(on_host.envelope().clone()).with("w", uploaded)?;

    let expected = frame::Encoder::new().encode(&on_host)?.into_bytes()?;
    let mut encoded = Vec::new();
    for piece in staging.encode(&on_device, frame::Encoder::new())? {
        encoded.extend_from_slice(&piece?);
    }
    ensure!(encoded == expected, "the bytes changed");

    let mut best = Duration::MAX;
    for _ in 0..ROUND_COUNT {
        let start = Instant::now();
        for piece in staging.encode(&on_device, frame::Encoder::new())? {
            // The piece is held for as long as the sink would take to write it.
            let piece = piece?;
            let write_seconds = piece.len() as f64 / BYTES_PER_SECOND;
            std::thread::sleep(Duration::from_secs_f64(write_seconds));
        }
        best = best.min(start.elapsed());
    }
    Ok(expected.len() as f64 / best.as_secs_f64())
}

/// How many copies the driver is asked for, to get 200 variables from the host to three devices.
fn count_copy_calls(broadcast: Broadcast) -> Result<u64> {
    let stand_in = StandIn::start(Settings::default());
    let staging = Staging::new(Cuda::all()?)?;
    let sent = Workload::Many.message()?;
    let mut scopes = vec![Scope::default(); HOST_SCOPE + 1];
    let mut names = Vec::new();
    for (name, variable) in sent.variables() {
        scopes[HOST_SCOPE].insert(name, staging.upload(variable, Place::Host)?);
        names.push(name);
    }

    match broadcast {
        Broadcast::Separate => {
            for name in names {
                let targets = DEVICE_SCOPES.map(|(place, scope)| Target::new(place, scope, name));
                staging.broadcast(&mut scopes, HOST_SCOPE, name, &targets)?;
            }
        }
        Broadcast::Fused => {
            let fused = staging.fuse(&scopes[HOST_SCOPE], &names, Place::Device(0))?;
            staging.broadcast_fused(&mut scopes, &fused, &DEVICE_SCOPES)?;
        }
    }
    // The count is taken before the check, whose downloads are copies too.
    let call_count = stand_in.report().copy_counts.iter().sum();

    for scope in &scopes {
        for (name, variable) in sent.variables() {
            let received = staging.download(scope.get(name)?)?;
            ensure!(received == *variable, "{name} changed");
        }
    }
    Ok(call_count)
}
