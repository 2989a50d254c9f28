//! The JSON program of Paddle 3. Only the parameter ops are parsed beyond their syntax.

use serde::Deserialize;
use serde_json::value::RawValue;
use varwire_core::support::malformed;
use varwire_core::{DType, Result};

use super::List;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    program: Program<'a>,
}

#[derive(Deserialize)]
struct Program<'a> {
    #[serde(borrow)]
    regions: Vec<Region<'a>>,
}

#[derive(Deserialize)]
struct Region<'a> {
    #[serde(borrow)]
    blocks: Vec<Block<'a>>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    ops: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "#")]
    tag: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct ParameterOp<'a> {
    #[serde(borrow)]
    a: Vec<&'a RawValue>,
    #[serde(borrow)]
    o: Output<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Output<'a> {
    #[serde(borrow)]
    tt: TensorType<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct TensorType<'a> {
    #[serde(borrow, default)]
    d: Vec<&'a RawValue>,
}

pub(super) fn read(program: &[u8], list: &mut List<'_>) -> Result<()> {
    let file: File<'_> = serde_json::from_slice(program).map_err(invalid)?;
    let blocks = file.program.regions.iter().flat_map(|region| &region.blocks);
    for op in blocks.flat_map(|block| &block.ops) {
        if parse::<Tagged>(op)?.tag != "p" {
            continue;
        }
        let op: ParameterOp<'_> = parse(op)?;
        let name: String = parse(op.a.get(3).ok_or_else(|| invalid("a parameter has no name"))?)?;
        // Other types than dense tensors are laid out differently, and go unchecked.
        let (dtype, dims) = (op.o.tt.d.first(), op.o.tt.d.get(1));
        let dtype = dtype.and_then(|dtype| dtype_of(&parse::<Tagged>(dtype).ok()?.tag));
        list.push(&name, dtype, dims.and_then(|dims| parse(dims).ok()))?;
    }
    Ok(())
}

fn dtype_of(tag: &str) -> Option<DType> {
    match tag.strip_prefix("0.t_")? {
        "ui8" => Some(DType::U8),
        "f8e4m3fn" => Some(DType::F8E4M3),
        name => DType::ALL.iter().copied().find(|dtype| dtype.name() == name),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(invalid)
}

fn invalid(reason: impl std::fmt::Display) -> varwire_core::Error {
    malformed(format_args!("invalid JSON program: {:.200}", reason.to_string()))
}
