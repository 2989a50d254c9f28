//! Finds the parameters in the JSON program of Paddle 3.
//!
//! A program has regions, a region has blocks, and a block has operations, or *ops*. Paddle saves
//! the results of two kinds of op, where those are marked as persistable. Only such ops are parsed
//! beyond their syntax: everything else stays a [`RawValue`], an unparsed slice of the text.
//!
//! Paddle shortens its keys to a letter or two. The structs below give them their full names.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;
use varwire_core::{DType, Error, Result};

use super::list::ParameterList;

// The tags of the two kinds of op whose results can be saved.
const PARAMETER_OP: &str = "p";
const DATA_OP: &str = "1.data";

// Positions in the lists whose items have no names.
const PARAMETER_NAME_INDEX: usize = 3;
const PERSISTABLE_INDEX: usize = 0;
const DTYPE_INDEX: usize = 0;
const DIMS_INDEX: usize = 1;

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

/// An op or a type, of which only the tag is read that says what kind it is.
#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "#")]
    tag: String,
}

/// An op that yields a parameter. It lists its attributes by position.
#[derive(Deserialize)]
struct ParameterOp<'a> {
    #[serde(rename = "A", borrow)]
    attributes: Vec<&'a RawValue>,
    #[serde(rename = "O", borrow)]
    output: Output<'a>,
    /// Flags of the result. A program can be saved without them.
    #[serde(rename = "OA", borrow, default)]
    output_attributes: Vec<&'a RawValue>,
}

/// An op that yields an input of the program, or a saved value. It names its attributes.
#[derive(Deserialize)]
struct DataOp<'a> {
    #[serde(rename = "A", borrow, default)]
    attributes: Vec<Attribute<'a>>,
    #[serde(rename = "O", borrow, default)]
    outputs: Vec<Output<'a>>,
    #[serde(rename = "OA", borrow, default)]
    output_attributes: Vec<Attribute<'a>>,
}

#[derive(Deserialize)]
struct Attribute<'a> {
    #[serde(rename = "N")]
    name: String,
    /// A [`Typed`] value.
    #[serde(rename = "AT", borrow)]
    value: &'a RawValue,
}

/// An attribute's value. The tag of its type stands beside it, and is not read.
#[derive(Deserialize)]
struct Typed<T> {
    #[serde(rename = "D")]
    data: T,
}

/// A result of an op.
#[derive(Deserialize)]
struct Output<'a> {
    #[serde(rename = "TT", borrow)]
    tensor_type: TensorType<'a>,
}

#[derive(Deserialize)]
struct TensorType<'a> {
    /// For a dense tensor, this starts with the dtype and the dims.
    #[serde(rename = "D", borrow, default)]
    data: Vec<&'a RawValue>,
}

/// Appends the parameters of `program` to `list`.
pub(super) fn read(program: &[u8], list: &mut ParameterList<'_>) -> Result<()> {
    let file: File<'_> = serde_json::from_slice(program).map_err(invalid)?;
    for region in &file.program.regions {
        for block in &region.blocks {
            for op in &block.ops {
                read_op(op, list)?;
            }
        }
    }
    Ok(())
}

fn read_op(op: &RawValue, list: &mut ParameterList<'_>) -> Result<()> {
    let Tagged { tag } = parse(op)?;
    match tag.as_str() {
        PARAMETER_OP => read_parameter_op(&parse(op)?, list),
        DATA_OP => read_data_op(&parse(op)?, list),
        _ => Ok(()),
    }
}

/// Appends the op's result, unless the op says that it is not persistable.
fn read_parameter_op(op: &ParameterOp<'_>, list: &mut ParameterList<'_>) -> Result<()> {
    if let Some(persistable) = op.output_attributes.get(PERSISTABLE_INDEX)
        && matches!(persistable.get(), "0" | "false")
    {
        return Ok(());
    }

    let Some(name) = op.attributes.get(PARAMETER_NAME_INDEX) else {
        return Err(invalid("a parameter has no name"));
    };
    let name: String = parse(name)?;
    list.push(&name, op.output.dtype(), op.output.dims())
}

/// Appends the op's result, if the op says that it is persistable.
fn read_data_op(op: &DataOp<'_>, list: &mut ParameterList<'_>) -> Result<()> {
    let Some(flags) = find_attribute(&op.output_attributes, "persistable") else {
        return Ok(());
    };
    // There is a flag for each result, and this op has one result.
    let flags: Typed<Vec<Typed<bool>>> = parse(flags)?;
    let is_persistable = flags.data.first().is_some_and(|flag| flag.data);
    if !is_persistable {
        return Ok(());
    }

    let Some(name) = find_attribute(&op.attributes, "name") else {
        return Err(invalid("a saved value has no name"));
    };
    let name: Typed<String> = parse(name)?;
    match op.outputs.first() {
        Some(output) => list.push(&name.data, output.dtype(), output.dims()),
        None => list.push(&name.data, None, None),
    }
}

/// The value of the attribute that has this `name`.
fn find_attribute<'a>(attributes: &[Attribute<'a>], name: &str) -> Option<&'a RawValue> {
    let attribute = attributes.iter().find(|attribute| attribute.name == name)?;
    Some(attribute.value)
}

// Other types than dense tensors are laid out differently. For those these give `None`, and the
// record goes unchecked.
impl Output<'_> {
    fn dtype(&self) -> Option<DType> {
        let element_type = self.tensor_type.data.get(DTYPE_INDEX)?;
        let Tagged { tag } = parse(element_type).ok()?;

        // Paddle's names for dtypes are ours, but for two.
        match tag.strip_prefix("0.t_")? {
            "ui8" => Some(DType::U8),
            "f8e4m3fn" => Some(DType::F8E4M3),
            name => DType::ALL
                .iter()
                .copied()
                .find(|dtype| dtype.name() == name),
        }
    }

    fn dims(&self) -> Option<Vec<i64>> {
        let dims = self.tensor_type.data.get(DIMS_INDEX)?;
        parse(dims).ok()
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(invalid)
}

fn invalid(reason: impl fmt::Display) -> Error {
    // serde can quote a string of the input, however long, so the reason is cut to 200 characters.
    let reason = reason.to_string();
    Error::malformed(format_args!("invalid JSON program: {reason:.200}"))
}
