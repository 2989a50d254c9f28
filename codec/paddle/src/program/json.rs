//! The JSON program of Paddle 3. Only the ops whose values can be saved are parsed beyond their syntax.

use serde::Deserialize;
use serde_json::value::RawValue;
use varwire_core::{DType, Error, Result};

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

/// A `"p"` op, which lists its attributes by position.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct ParameterOp<'a> {
    /// The fourth is its name.
    #[serde(borrow)]
    a: Vec<&'a RawValue>,
    #[serde(borrow)]
    o: Output<'a>,
    /// Whether it is persistable, then other flags. A program can be saved without them.
    #[serde(borrow, default)]
    oa: Vec<&'a RawValue>,
}

/// A `"1.data"` op, which names its attributes.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct DataOp<'a> {
    #[serde(borrow, default)]
    a: Vec<Attribute<'a>>,
    #[serde(borrow, default)]
    o: Vec<Output<'a>>,
    #[serde(borrow, default)]
    oa: Vec<Attribute<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Attribute<'a> {
    n: String,
    #[serde(borrow)]
    at: &'a RawValue,
}

/// An attribute's value, beside its type.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Typed<T> {
    d: T,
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
    let blocks = file
        .program
        .regions
        .iter()
        .flat_map(|region| &region.blocks);
    // Paddle saves the results of these two kinds of op, where they are persistable.
    for op in blocks.flat_map(|block| &block.ops) {
        match parse::<Tagged>(op)?.tag.as_str() {
            "p" => read_parameter(&parse(op)?, list)?,
            "1.data" => read_data(&parse(op)?, list)?,
            _ => {}
        }
    }
    Ok(())
}

fn read_parameter(op: &ParameterOp<'_>, list: &mut List<'_>) -> Result<()> {
    if op
        .oa
        .first()
        .is_some_and(|is_persistable| matches!(is_persistable.get(), "0" | "false"))
    {
        return Ok(());
    }
    let name: String = parse(
        op.a.get(3)
            .ok_or_else(|| invalid("a parameter has no name"))?,
    )?;
    push(&name, Some(&op.o), list)
}

fn read_data(op: &DataOp<'_>, list: &mut List<'_>) -> Result<()> {
    let Some(flags) = op.oa.iter().find(|attribute| attribute.n == "persistable") else {
        return Ok(());
    };
    // There is a flag for each result, and this op has one result.
    let flags: Typed<Vec<Typed<bool>>> = parse(flags.at)?;
    if !flags
        .d
        .first()
        .is_some_and(|is_persistable| is_persistable.d)
    {
        return Ok(());
    }
    let name = op.a.iter().find(|attribute| attribute.n == "name");
    let name: Typed<String> = parse(name.ok_or_else(|| invalid("a saved value has no name"))?.at)?;
    push(&name.d, op.o.first(), list)
}

fn push(name: &str, output: Option<&Output<'_>>, list: &mut List<'_>) -> Result<()> {
    // Other types than dense tensors are laid out differently, and go unchecked.
    let fields = output.map_or(&[][..], |output| &output.tt.d);
    let dtype = fields
        .first()
        .and_then(|dtype| dtype_of(&parse::<Tagged>(dtype).ok()?.tag));
    let dims = fields.get(1).and_then(|dims| parse(dims).ok());
    list.push(name, dtype, dims)
}

fn dtype_of(tag: &str) -> Option<DType> {
    match tag.strip_prefix("0.t_")? {
        "ui8" => Some(DType::U8),
        "f8e4m3fn" => Some(DType::F8E4M3),
        name => DType::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.name() == name),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(invalid)
}

fn invalid(reason: impl std::fmt::Display) -> varwire_core::Error {
    Error::malformed(format_args!(
        "invalid JSON program: {:.200}",
        reason.to_string()
    ))
}
