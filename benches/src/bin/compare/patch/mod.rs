//! The `patch.*` rows: one step of a real training run, on one thread.

mod xor;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use varwire::files::Checkpoint;
use varwire::frame::{self, Compression};
use varwire::{Bytes, Decoder, Encoder, Message, Scope, patch};

use crate::peers::run_for_json;
use crate::table::Table;
use xor::{Delta, Xor};

const PEER: &str = "XOR and zstd";

/// The peer's settings. The small chunks stay in the cache, and the large ones compress better.
const CHUNK_LENS: [usize; 3] = [32 << 10, 128 << 10, 1 << 20];

const ROUND_COUNT: usize = 20;

/// The best times of one side, in seconds.
#[derive(Clone, Copy)]
struct Times {
    make: f64,
    apply: f64,
    /// The part of applying in which the model cannot serve.
    pause: f64,
}

impl Times {
    const UNKNOWN: Self = Self {
        make: f64::INFINITY,
        apply: f64::INFINITY,
        pause: f64::INFINITY,
    };

    fn keep_best(&mut self, other: Self) {
        self.make = self.make.min(other.make);
        self.apply = self.apply.min(other.apply);
        self.pause = self.pause.min(other.pause);
    }
}

pub fn run(table: &mut Table) -> Result<()> {
    if !table.wants_any("patch.") {
        return Ok(());
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/training-steps");
    let folder = run_for_json(Command::new(script))?;
    let folder = Path::new(folder.as_str().context("the script printed no path")?);
    let load = |step| -> Result<Message> {
        Ok(Checkpoint::open(folder.join(format!("step{step}.safetensors")))?.load()?)
    };
    let base = Scope::from(load(0)?);
    let new = Scope::from(load(1)?);
    let mut live = Scope::from(load(0)?);

    let mut ours = Times::UNKNOWN;
    let mut theirs = Times::UNKNOWN;
    let mut their_len = usize::MAX;
    let mut peers = CHUNK_LENS
        .map(Xor::new)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let mut delta = Delta::default();
    for _ in 0..ROUND_COUNT {
        ours.keep_best(time_ours(&base, &new, &mut live)?);
        check_and_reset(&base, &new, &mut live)?;
        for peer in &mut peers {
            theirs.keep_best(time_peer(peer, &base, &new, &mut live, &mut delta)?);
            check_and_reset(&base, &new, &mut live)?;
            their_len = their_len.min(delta.byte_len());
        }
    }

    let our_len = make(&base, &new)?.len();
    table.add(
        "patch.size",
        their_len as f64 / our_len as f64,
        format!("varwire {our_len} bytes, {PEER} {their_len}"),
    );
    table.add_times("patch.make", ours.make, PEER, theirs.make);
    table.add_times("patch.apply", ours.apply, PEER, theirs.apply);
    table.add_times("patch.pause", ours.pause, PEER, theirs.pause);
    add_dense_row(table, &load(1)?, live)
}

/// The whole frame, as it would be sent.
fn make(base: &Scope, new: &Scope) -> Result<Bytes> {
    compressed(&patch::diff(base, new)?)
}

fn compressed(message: &Message) -> Result<Bytes> {
    Ok(frame::Encoder::with_compression(Compression::Auto)
        .encode(message)?
        .into_bytes()?)
}

fn time_ours(base: &Scope, new: &Scope, live: &mut Scope) -> Result<Times> {
    let mut live = live.lend()?;
    let start = Instant::now();
    let bytes = make(base, new)?;
    let made = Instant::now();
    let checked = patch::check(&live, &frame::Decoder::new().decode(bytes)?)?;
    let paused = Instant::now();
    checked.commit(&mut live);
    Ok(Times {
        pause: paused.elapsed().as_secs_f64(),
        apply: made.elapsed().as_secs_f64(),
        make: (made - start).as_secs_f64(),
    })
}

fn time_peer(
    peer: &mut Xor,
    base: &Scope,
    new: &Scope,
    live: &mut Scope,
    delta: &mut Delta,
) -> Result<Times> {
    let start = Instant::now();
    peer.make(base, new, delta)?;
    let made = Instant::now();
    peer.apply(live, delta)?;
    let apply = made.elapsed().as_secs_f64();
    Ok(Times {
        make: (made - start).as_secs_f64(),
        apply,
        pause: apply,
    })
}

fn check_and_reset(base: &Scope, new: &Scope, live: &mut Scope) -> Result<()> {
    ensure!(live == new, "the result is not the new model");
    for (name, tensor) in live.iter_mut() {
        tensor.bytes_mut()?.copy_from_slice(base.get(name)?.bytes());
    }
    Ok(())
}

/// The base is the model with each tensor's elements moved by one place, so that nearly all differ.
fn add_dense_row(table: &mut Table, new: &Message, mut base: Scope) -> Result<()> {
    for (_, tensor) in base.iter_mut() {
        let element_len = tensor.dtype().bits() as usize / 8;
        tensor.bytes_mut()?.rotate_left(element_len);
    }
    let expected = Scope::from(new.clone());
    let bytes = make(&base, &expected)?;
    patch::apply(&mut base, &frame::Decoder::new().decode(bytes.clone())?)?;
    ensure!(base == expected, "the result is not the new model");

    let our_len = bytes.len();
    let auto_len = compressed(new)?.len();
    table.add(
        "patch.dense",
        auto_len as f64 / our_len as f64,
        format!("as an update {our_len} bytes, with auto {auto_len}"),
    );
    Ok(())
}
