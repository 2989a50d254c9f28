//! The `compress.*` rows: `Compression::Auto` against ZipNN, Blosc2 and zstd.

mod chart;
mod figures;

use std::path::Path;

use anyhow::{Context, Result};
use varwire::frame::Compression;
use varwire::{Buffer, DType, Description, Variable};
use varwire_benches::compress::{self, Case};
use varwire_benches::timing::memcpy;

use crate::peers::{compressors, run_for_json};
use crate::race::{ROUND_COUNT, race};
use crate::table::Table;
use figures::{Figures, measure, measure_raw};

/// The peers are slow, so all data but the bf16 weights gets only this many rounds.
const SHORT_ROUND_COUNT: usize = 3;

/// One kind of data to compress. It has a row for size, one for encoding and one for decoding.
struct Data {
    /// The start of the names of its rows.
    group: &'static str,
    load: fn() -> Result<Variable>,
    /// The peer whose speeds varwire's are divided by. ZipNN is made for weights alone.
    rival: &'static str,
}

const BF16: Data = Data {
    group: "compress.bf16",
    load: || weights(DType::BF16, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    rival: "ZipNN",
};

const OTHER_DATA: [Data; 3] = [
    Data {
        group: "compress.f32",
        load: || weights(DType::F32, "distilbert/distilgpt2"),
        rival: "ZipNN",
    },
    Data {
        group: "compress.sparse",
        load: compress::mostly_zeros,
        rival: "Blosc2",
    },
    Data {
        group: "compress.ids",
        load: compress::sorted_ids,
        rival: "Blosc2",
    },
];

/// Adds the rows. If the bf16 rows are among them, also draws them in the file `chart_path`.
pub fn run(table: &mut Table, chart_path: Option<&Path>) -> Result<()> {
    if table.wants_any(BF16.group) {
        run_bf16(table, chart_path)?;
    }
    for data in OTHER_DATA {
        if table.wants_any(data.group) {
            let figures = measure(&data.case()?, SHORT_ROUND_COUNT)?;
            data.add_rows(table, &figures);
        }
    }
    if table.wants("compress.threads") {
        let case = BF16.case()?;
        let [two_threads, one_thread] = race([case.encode_on_two_threads()?, case.encode()?]);
        table.add_times("compress.threads", two_threads, "on one thread", one_thread);
    }
    Ok(())
}

fn run_bf16(table: &mut Table, chart_path: Option<&Path>) -> Result<()> {
    let case = BF16.case()?;
    let mut figures = measure(&case, ROUND_COUNT)?;
    BF16.add_rows(table, &figures);

    let values = case.variable().storage().clone();
    let [ours, theirs] = race([case.decode()?, memcpy(values)?]);
    table.add_times("compress.bf16_decode_memcpy", ours, "memcpy", theirs);

    if let Some(path) = chart_path {
        figures.insert(0, measure_raw(case.variable())?);
        std::fs::write(path, chart::draw(&figures))?;
    }
    Ok(())
}

impl Data {
    fn case(&self) -> Result<Case> {
        Case::new((self.load)()?, Compression::Auto)
    }

    /// Adds this data's rows, from the figures of varwire and then of each peer.
    fn add_rows(&self, table: &mut Table, figures: &[Figures]) {
        let group = self.group;
        let ours = &figures[0];
        let sizes = list(figures, |codec| format!("{:.3}", codec.size_ratio));
        table.add(&format!("{group}_ratio"), ours.size_ratio, sizes);

        let Some(rival) = figures.iter().find(|peer| peer.codec == self.rival) else {
            return;
        };
        let ratio = ours.encode_speed / rival.encode_speed;
        let speeds = list(figures, |codec| format!("{:.2}", codec.encode_speed));
        table.add(&format!("{group}_encode"), ratio, speeds + " GB/s");

        let ratio = ours.decode_speed / rival.decode_speed;
        let speeds = list(figures, |codec| format!("{:.2}", codec.decode_speed));
        table.add(&format!("{group}_decode"), ratio, speeds + " GB/s");
    }
}

/// Lists one figure of every codec, as in `varwire 4.87, ZipNN 0.86`.
fn list(figures: &[Figures], format_figure: fn(&Figures) -> String) -> String {
    let mut entries = Vec::new();
    for entry in figures {
        entries.push(format!("{} {}", entry.codec, format_figure(entry)));
    }
    entries.join(", ")
}

/// 64 MiB of a real model's weights. `VARWIRE_BF16_MODEL` or `VARWIRE_F32_MODEL` may name a model
/// to use in place of the default.
fn weights(dtype: DType, default_model: &str) -> Result<Variable> {
    let setting = format!("VARWIRE_{}_MODEL", dtype.name().to_uppercase());
    let model = std::env::var(setting).unwrap_or(default_model.into());
    let printed = run_for_json(compressors(&["weights", &model, dtype.name()]))?;
    let path = printed.as_str().context("no path was printed")?;
    let bytes = std::fs::read(path)?;

    // Copying the values into a `Buffer` puts them in huge pages, as the peers' are.
    let values_len = bytes.len() as u64;
    let mut values = Buffer::zeroed(values_len)?;
    values.make_mut()?.copy_from_slice(&bytes);

    let element_count = 8 * values_len / u64::from(dtype.bits());
    let description = Description::new(dtype, &[element_count])?;
    Ok(Variable::new(description, values)?)
}
