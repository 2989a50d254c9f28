//! The `compress.*` rows: against ZipNN, Blosc2 and shuffled zstd, on real weights.

use std::path::Path;

use anyhow::{Context, Result};
use varwire::frame::Compression;
use varwire::{Buffer, DType, Description, Variable};
use varwire_benches::compress::{self, Case};
use varwire_benches::{memcpy, time};

use crate::chart;
use crate::peers::{compressors, json_of, seconds};
use crate::table::{ALTERNATIONS, Table, race};

/// A codec's ratio, and its speeds in GB/s of decoded data.
#[derive(Clone, Debug)]
pub struct Figures {
    pub name: String,
    pub ratio: f64,
    pub encode: f64,
    pub decode: f64,
}

pub fn run(table: &mut Table, chart: Option<&Path>) -> Result<()> {
    if table.wants_any("compress.bf16") {
        let case = Case::new(weights(DType::BF16)?, Compression::Auto)?;
        let figures = measure(&case, ALTERNATIONS)?;
        add_rows(table, "bf16", &figures);
        let [ours, theirs] = race([case.decode()?, memcpy(case.variable().storage().clone())?]);
        table.add_times("compress.bf16_decode_memcpy", ours, "memcpy", theirs);
        if let Some(path) = chart {
            std::fs::write(
                path,
                chart::draw(&[vec![raw_figures(&case)?], figures].concat()),
            )?;
        }
    }
    type Make = fn() -> Result<Variable>;
    let others: [(_, Make); 3] = [
        ("f32", || weights(DType::F32)),
        ("sparse", compress::sparse),
        ("ids", compress::ids),
    ];
    for (name, make) in others {
        if table.wants_any(&format!("compress.{name}")) {
            add_rows(
                table,
                name,
                &measure(&Case::new(make()?, Compression::Auto)?, 3)?,
            );
        }
    }
    if table.wants("compress.threads") {
        let case = Case::new(weights(DType::BF16)?, Compression::Auto)?;
        let [two, one] = race([case.encode(true)?, case.encode(false)?]);
        table.add_times("compress.threads", two, "on one thread", one);
    }
    Ok(())
}

/// Real weights, of the model in `VARWIRE_BF16_MODEL` or `VARWIRE_F32_MODEL` if that is set.
fn weights(dtype: DType) -> Result<Variable> {
    let default = if dtype == DType::BF16 {
        "HuggingFaceTB/SmolLM2-135M-Instruct"
    } else {
        "distilbert/distilgpt2"
    };
    let model = std::env::var(format!("VARWIRE_{}_MODEL", dtype.name().to_uppercase()))
        .unwrap_or(default.into());
    let path = json_of(compressors(&["weights", &model, dtype.name()]))?;
    let bytes = std::fs::read(path.as_str().context("no path was printed")?)?;
    let mut values = Buffer::zeroed(bytes.len() as u64)?;
    values.make_mut()?.copy_from_slice(&bytes);
    Ok(Variable::new(
        Description::new(dtype, &[8 * bytes.len() as u64 / u64::from(dtype.bits())])?,
        values,
    )?)
}

/// Our figures, then each peer's.
fn measure(case: &Case, alternations: usize) -> Result<Vec<Figures>> {
    let (variable, file) = (case.variable(), tempfile::NamedTempFile::new()?);
    std::fs::write(&file, variable.bytes())?;
    let (len, width) = (
        variable.byte_len() as f64,
        (variable.dtype().bits() / 8).to_string(),
    );
    let (mut encode, mut decode, mut all) =
        (case.encode(false)?, case.decode()?, Vec::<Figures>::new());
    let mut record = |name: &str, ratio, encode_time: f64, decode_time: f64| {
        let (encode, decode) = (len / encode_time / 1e9, len / decode_time / 1e9);
        match all.iter_mut().find(|best| best.name == name) {
            Some(best) => {
                (best.encode, best.decode) = (best.encode.max(encode), best.decode.max(decode))
            }
            None => all.push(Figures {
                name: name.into(),
                ratio,
                encode,
                decode,
            }),
        }
    };
    for _ in 0..alternations {
        record(
            "varwire",
            case.ratio(),
            time(&mut encode),
            time(&mut decode),
        );
        let peers = json_of(compressors(&[
            "bench",
            &file.path().to_string_lossy(),
            &width,
        ]))?;
        for (name, peer) in peers.as_object().context("no peers were printed")? {
            let ratio = len / peer["len"].as_f64().context("no size was printed")?;
            record(
                name,
                ratio,
                seconds(&peer["encode_ns"])?,
                seconds(&peer["decode_ns"])?,
            );
        }
    }
    Ok(all)
}

fn raw_figures(compressed: &Case) -> Result<Figures> {
    let case = Case::new(compressed.variable().clone(), Compression::None)?;
    let [encode, decode] = race([case.encode(false)?, case.decode()?])
        .map(|time| case.variable().byte_len() as f64 / time / 1e9);
    Ok(Figures {
        name: "raw".into(),
        ratio: case.ratio(),
        encode,
        decode,
    })
}

/// Speeds are set against ZipNN on weights, and against Blosc2 on other data.
fn add_rows(table: &mut Table, data: &str, all: &[Figures]) {
    let list = |figure: &dyn Fn(&Figures) -> String| {
        all.iter()
            .map(|each| format!("{} {}", each.name, figure(each)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    table.add(
        &format!("compress.{data}_ratio"),
        all[0].ratio,
        list(&|each| format!("{:.3}", each.ratio)),
    );
    let peer = if matches!(data, "bf16" | "f32") {
        "ZipNN"
    } else {
        "Blosc2"
    };
    if let Some(peer) = all.iter().find(|each| each.name == peer) {
        table.add(
            &format!("compress.{data}_encode"),
            all[0].encode / peer.encode,
            list(&|each| format!("{:.2}", each.encode)) + " GB/s",
        );
        table.add(
            &format!("compress.{data}_decode"),
            all[0].decode / peer.decode,
            list(&|each| format!("{:.2}", each.decode)) + " GB/s",
        );
    }
}
