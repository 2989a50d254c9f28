//! The `files.*` rows: loading and saving a real model that is in the page cache.

mod safetensors;

use std::any::Any;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;
use varwire::Message;
use varwire::files::{self, Checkpoint, ReadOptions, Sealing, WriteOptions};
use varwire::frame::Compression;

use self::safetensors::Memory;
use crate::peers::{compressors, run_for_json};
use crate::table::{Table, format_seconds};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Both sides load on this many threads, unless the peer is faster on one.
const THREAD_COUNT: usize = 2;

/// A run takes a tenth of a second, so each round has just one.
const ROUND_COUNT: usize = 20;

/// One thing to time. What it returns is dropped afterwards, which frees the memory or deletes the
/// file that it has made.
type Run<'a> = Box<dyn Fn() -> Result<Box<dyn Any>> + 'a>;

pub fn model_name() -> String {
    std::env::var("VARWIRE_BF16_MODEL").unwrap_or(DEFAULT_MODEL.into())
}

pub fn run(table: &mut Table) -> Result<()> {
    if !table.wants_any("files.") {
        return Ok(());
    }
    let downloaded = run_for_json(compressors(&["download", &model_name()]))?;
    let model =
        Checkpoint::open(downloaded.as_str().context("the peer printed no path")?)?.load()?;
    let folder = tempfile::tempdir()?;

    for (row, compression) in [
        ("files.load", Compression::None),
        ("files.load_compressed", Compression::Auto),
    ] {
        if table.wants(row) {
            add_load_row(table, row, compression, &model, folder.path())?;
        }
    }
    if table.wants("files.save") {
        add_save_row(table, &model, folder.path())?;
    }
    if table.wants("files.seal") {
        add_seal_row(table, &model, folder.path())?;
    }
    Ok(())
}

fn add_load_row(
    table: &mut Table,
    row: &str,
    compression: Compression,
    model: &Message,
    folder: &Path,
) -> Result<()> {
    // Each side reads a file that it has written itself.
    let our_path = folder.join("loaded.vwf");
    let their_path = folder.join("loaded.safetensors");
    files::save(
        &our_path,
        model,
        &WriteOptions::default().with_compression(compression),
    )?;
    safetensors::save(model, &their_path)?;
    std::fs::File::open(&their_path)?.sync_all()?;

    let options = ReadOptions::default().with_thread_count(THREAD_COUNT);
    let load = || Checkpoint::open_with(&our_path, &options)?.load();
    ensure!(load()? == *model, "varwire changed the model");

    let settings = safetensors::Setting::all();
    let mut runs: Vec<Run<'_>> = vec![Box::new(|| Ok(Box::new(load()?)))];
    for &setting in &settings {
        safetensors::check(&setting.load(&their_path)?, model)?;
        let path = &their_path;
        runs.push(Box::new(move || Ok(Box::new(setting.load(path)?))));
    }

    let times = best_times(&runs)?;
    let best_with = |memory| {
        let peer_times = settings.iter().zip(&times[1..]);
        let suitable = peer_times.filter(|(setting, _)| setting.memory == memory);
        suitable
            .map(|(_, &time)| time)
            .fold(f64::INFINITY, f64::min)
    };
    let into_vectors = best_with(Memory::Vectors);
    let into_huge_pages = best_with(Memory::HugePages);
    let detail = format!(
        "varwire {}, safetensors {} into vectors and {} into the same memory",
        format_seconds(times[0]),
        format_seconds(into_vectors),
        format_seconds(into_huge_pages)
    );
    table.add(row, into_vectors.min(into_huge_pages) / times[0], detail);
    Ok(())
}

fn add_save_row(table: &mut Table, model: &Message, folder: &Path) -> Result<()> {
    let their_path = folder.join("saved.safetensors");
    let theirs: Run<'_> = Box::new(|| {
        safetensors::save(model, &their_path)?;
        Ok(Box::new(TempPath::try_from_path(&their_path)?))
    });
    let ours = saving(model, folder, Compression::None, Sealing::Always)?;

    let times = best_times(&[ours, theirs])?;
    table.add_times("files.save", times[0], "safetensors", times[1]);
    Ok(())
}

fn add_seal_row(table: &mut Table, model: &Message, folder: &Path) -> Result<()> {
    let mut worst_ratio = f64::INFINITY;
    let mut details = Vec::new();
    for compression in [Compression::None, Compression::Auto] {
        let sealed = saving(model, folder, compression, Sealing::Always)?;
        let unsealed = saving(model, folder, compression, Sealing::Never)?;

        let times = best_times(&[sealed, unsealed])?;
        worst_ratio = worst_ratio.min(times[1] / times[0]);
        details.push(format!(
            "{compression:?}: sealed {}, unsealed {}",
            format_seconds(times[0]),
            format_seconds(times[1])
        ));
    }
    table.add("files.seal", worst_ratio, details.join("; "));
    Ok(())
}

/// Saves a frame without syncing it, as safetensors does not.
fn saving<'a>(
    model: &'a Message,
    folder: &Path,
    compression: Compression,
    sealing: Sealing,
) -> Result<Run<'a>> {
    let path = folder.join("saved.vwf");
    let options = WriteOptions::default()
        .with_compression(compression)
        .with_sealing(sealing)
        .with_sync(false);

    files::save(&path, model, &options)?;
    ensure!(
        Checkpoint::open(&path)?.load()? == *model,
        "varwire changed the model"
    );
    std::fs::remove_file(&path)?;

    Ok(Box::new(move || {
        files::save(&path, model, &options)?;
        Ok(Box::new(TempPath::try_from_path(&path)?))
    }))
}

/// The best time of each run, in seconds. They take turns.
fn best_times(runs: &[Run<'_>]) -> Result<Vec<f64>> {
    let mut times = vec![f64::INFINITY; runs.len()];
    for _ in 0..ROUND_COUNT {
        for (run, best) in runs.iter().zip(&mut times) {
            let start = Instant::now();
            let made = run()?;
            *best = best.min(start.elapsed().as_secs_f64());
            drop(made);
            return_freed_memory();
        }
    }
    Ok(times)
}

/// A model is loaded into new memory. Without this, one run would get the pages of the run before.
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it changes no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
