//! The `staging.*` rows. They run on the stand-in driver, so they say nothing of a GPU's speed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use varwire::staging::{Cuda, Place, Staging, Target};
use varwire::{Encoder, Message, Scope, frame};
use varwire_benches::workloads;
use varwire_cuda_stand_in::{Settings, StandIn};

use crate::table::{ALTERNATIONS, Table};

/// Of the copies and of the sink, in bytes a second: well below what two cores can move.
const RATE: f64 = 500e6;

pub fn run(table: &mut Table) -> Result<()> {
    if table.wants("staging.overlap") {
        let speed = overlapped_speed()?;
        table.add(
            "staging.overlap",
            speed / RATE,
            format!(
                "{:.0} MB/s, with the stand-in and the sink each at {:.0}",
                speed / 1e6,
                RATE / 1e6
            ),
        );
    }
    if table.wants("staging.fused") {
        let [separate, fused] = [copy_calls(false)?, copy_calls(true)?];
        table.add(
            "staging.fused",
            separate as f64 / fused as f64,
            format!("{fused} copy calls fused, {separate} separately"),
        );
    }
    Ok(())
}

/// Frames with checksums, of 256 MiB, into a sink that blocks the encoding thread.
fn overlapped_speed() -> Result<f64> {
    let _stand_in = StandIn::start(Settings {
        bytes_per_second: Some(RATE),
        ..Settings::default()
    });
    let (staging, sent) = (
        Staging::new(vec![Cuda::new(0)?])?,
        workloads::message("huge")?,
    );
    let placed = staging.upload(&sent.variables()[0].1, Place::Device(0))?;
    let message = Message::from(sent.envelope().clone()).with("w", placed)?;
    let (expected, mut found) = (
        frame::Encoder::new().encode(&sent)?.into_bytes()?,
        Vec::new(),
    );
    staging
        .encode(&message, frame::Encoder::new())?
        .try_for_each(|piece| piece.map(|piece| found.extend_from_slice(&piece)))?;
    ensure!(found == expected, "the bytes changed");
    (0..ALTERNATIONS).try_fold(0f64, |best, _| {
        let start = Instant::now();
        for piece in staging.encode(&message, frame::Encoder::new())? {
            let piece = piece?;
            std::thread::sleep(Duration::from_secs_f64(piece.len() as f64 / RATE));
        }
        Ok(best.max(expected.len() as f64 / start.elapsed().as_secs_f64()))
    })
}

/// For the 200 variables of `many`, from the host to three devices.
fn copy_calls(is_fused: bool) -> Result<u64> {
    let (stand_in, sent) = (
        StandIn::start(Settings::default()),
        workloads::message("many")?,
    );
    let (staging, mut scopes) = (Staging::new(Cuda::all()?)?, vec![Scope::default(); 4]);
    for (name, variable) in sent.variables() {
        scopes[3].insert(name, staging.upload(variable, Place::Host)?);
    }
    let (names, targets) = (
        Vec::from_iter(sent.variables().iter().map(|(name, _)| name)),
        [0, 1, 2].map(|at| (Place::Device(at), at as usize)),
    );
    if is_fused {
        let fused = staging.fuse(&scopes[3], &names, Place::Device(0))?;
        staging.broadcast_fused(&mut scopes, &fused, &targets)?;
    } else {
        for name in names {
            staging.broadcast(
                &mut scopes,
                3,
                name,
                &targets.map(|(place, scope)| Target::new(place, scope, name)),
            )?;
        }
    }
    let count = stand_in.report().copy_counts.iter().sum();
    for (scope, (name, variable)) in scopes
        .iter()
        .flat_map(|scope| sent.variables().iter().map(move |each| (scope, each)))
    {
        ensure!(
            staging.download(scope.get(name)?)? == *variable,
            "{name} changed"
        );
    }
    Ok(count)
}
