//! Measures how small and how fast varwire and the Python peers make one variable.

use std::path::Path;

use anyhow::{Context, Result};
use varwire::Variable;
use varwire::frame::Compression;
use varwire_benches::compress::Case;
use varwire_benches::timing::time;

use crate::peers::{compressors, run_for_json, seconds};
use crate::race::race;

/// What one codec achieved on one variable.
#[derive(Clone, Debug)]
pub struct Figures {
    pub codec: String,
    /// The length of the values divided by their compressed length.
    pub size_ratio: f64,
    /// In GB/s of uncompressed values.
    pub encode_speed: f64,
    /// In GB/s of uncompressed values.
    pub decode_speed: f64,
}

/// The best figures of each codec in `round_count` rounds. varwire's come first.
pub fn measure(case: &Case, round_count: usize) -> Result<Vec<Figures>> {
    let variable = case.variable();
    let values_file = tempfile::NamedTempFile::new()?;
    std::fs::write(&values_file, variable.bytes())?;

    let mut encode = case.encode()?;
    let mut decode = case.decode()?;
    let mut best = Vec::new();
    for _ in 0..round_count {
        let ours = Figures {
            codec: "varwire".into(),
            size_ratio: case.size_ratio(),
            encode_speed: speed(variable, time(&mut encode)),
            decode_speed: speed(variable, time(&mut decode)),
        };
        keep_best(&mut best, ours);
        for theirs in measure_peers(variable, values_file.path())? {
            keep_best(&mut best, theirs);
        }
    }
    Ok(best)
}

/// The figures of a frame that is not compressed.
pub fn measure_raw(variable: &Variable) -> Result<Figures> {
    let case = Case::new(variable.clone(), Compression::None)?;
    let [encode_time, decode_time] = race([case.encode()?, case.decode()?]);
    Ok(Figures {
        codec: "raw".into(),
        size_ratio: case.size_ratio(),
        encode_speed: speed(variable, encode_time),
        decode_speed: speed(variable, decode_time),
    })
}

/// One round of the peers, which read the variable's values from `values_path`.
fn measure_peers(variable: &Variable, values_path: &Path) -> Result<Vec<Figures>> {
    let path = values_path.to_string_lossy();
    let element_len = (variable.dtype().bits() / 8).to_string();
    let report = run_for_json(compressors(&["bench", &path, &element_len]))?;

    let mut figures = Vec::new();
    for (codec, result) in report.as_object().context("no peers were printed")? {
        let compressed_len = result["len"].as_f64().context("no size was printed")?;
        figures.push(Figures {
            codec: codec.clone(),
            size_ratio: variable.byte_len() as f64 / compressed_len,
            encode_speed: speed(variable, seconds(&result["encode_ns"])?),
            decode_speed: speed(variable, seconds(&result["decode_ns"])?),
        });
    }
    Ok(figures)
}

/// Adds one round of a codec to `best`, which holds each codec's highest speeds so far.
fn keep_best(best: &mut Vec<Figures>, round: Figures) {
    match best.iter_mut().find(|known| known.codec == round.codec) {
        Some(known) => {
            known.encode_speed = known.encode_speed.max(round.encode_speed);
            known.decode_speed = known.decode_speed.max(round.decode_speed);
        }
        None => best.push(round),
    }
}

/// The speed in GB/s of going through the variable's values in this time.
fn speed(variable: &Variable, seconds: f64) -> f64 {
    variable.byte_len() as f64 / seconds / 1e9
}
