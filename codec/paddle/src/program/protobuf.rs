//! Finds the parameters in the protobuf program of Paddle 1 and 2.
//!
//! The file is a `ProgramDesc`, which has blocks, and each block declares variables in `VarDesc`
//! messages. The structs below list only the fields that matter here; prost passes over the rest.
//!
//! The two outer lists are walked by hand, and one variable is decoded at a time. Derived code
//! would hold them all at once, at many times the size of the file, and could not say which one is
//! at fault.

use prost::Message;
use varwire_core::{Error, Result};

use super::list::ParameterList;
use crate::proto::derived::{self, required};
use crate::proto::{Fields, not_utf8};
use crate::tensor_desc::TensorDesc;

/// The field of a `ProgramDesc` that lists its blocks.
const BLOCKS: u32 = 1;

/// The field of a `BlockDesc` that lists its variables.
const VARIABLES: u32 = 3;

/// The fields that lead from a `VarDesc` to its `TensorDesc`: `var_type`, `dense` and `tensor`.
const TENSOR_DESC_PATH: [u32; 3] = [2, 3, 1];

// The codes of the types of variable that are persistable, but are never saved.
const FEED_MINIBATCH: i64 = 9;
const FETCH_LIST: i64 = 10;
const READER: i64 = 15;
const RAW: i64 = 17;

/// The fields of a `VarDesc` that are decoded for every variable.
#[derive(Message)]
struct VarDesc {
    /// It is declared as bytes, because only the name of a parameter has to be UTF-8.
    #[prost(bytes = "vec", optional, tag = "1")]
    name: Option<Vec<u8>>,
    /// Whether the variable outlives a run of the program, as a weight does.
    #[prost(bool, tag = "3")]
    persistable: bool,
}

/// The field of a `VarDesc` that is decoded only for a persistable variable, so that the limits do
/// not apply to the others.
#[derive(Message)]
struct TypedVarDesc {
    #[prost(message, optional, tag = "2")]
    var_type: Option<VarType>,
}

#[derive(Message)]
struct VarType {
    #[prost(int64, optional, tag = "1")]
    code: Option<i64>,
    /// Only a dense tensor has this.
    #[prost(message, optional, tag = "3")]
    dense: Option<DenseTensorDesc>,
}

#[derive(Message)]
struct DenseTensorDesc {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorDesc>,
}

/// Appends the parameters of `program` to `list`.
pub(super) fn read(program: &[u8], list: &mut ParameterList<'_>) -> Result<()> {
    let mut has_block = false;
    let mut program_fields = Fields::new(program, 0);
    while let Some(block) = program_fields.next_numbered(BLOCKS)? {
        has_block = true;
        let mut block_fields = block.message()?;
        while let Some(variable) = block_fields.next_numbered(VARIABLES)? {
            read_variable(variable.message()?, list).map_err(|error| error.at(variable.offset))?;
        }
    }

    if !has_block {
        return Err(Error::malformed("a program has at least one block"));
    }
    Ok(())
}

/// Reads a `VarDesc`, and appends the variable to `list` if it is one that Paddle saves.
fn read_variable(message: Fields<'_>, list: &mut ParameterList<'_>) -> Result<()> {
    // This struct has no repeated fields, so its lists take no memory.
    let variable: VarDesc = derived::decode(message, 0)?;
    if !variable.persistable {
        return Ok(());
    }
    let name_bytes = required(variable.name, "name")?;
    let name = str::from_utf8(&name_bytes).map_err(|_| not_utf8())?;
    let in_variable = |error: Error| error.in_variable(name);

    let typed: TypedVarDesc = TensorDesc::read_enclosing(message, &TENSOR_DESC_PATH, list.limits())
        .map_err(in_variable)?;
    let var_type = required(typed.var_type, "type")?;
    let type_code = required(var_type.code, "type")?;
    if matches!(type_code, FEED_MINIBATCH | FETCH_LIST | READER | RAW) {
        return Ok(());
    }

    // The record of any other type than a dense tensor goes unchecked.
    let Some(dense) = var_type.dense else {
        return list.push(name, None, None);
    };
    let tensor = required(dense.tensor, "tensor").map_err(in_variable)?;
    let dtype = tensor.dtype().map_err(in_variable)?;
    list.push(name, Some(dtype), Some(tensor.dims))
}

#[cfg(test)]
mod tests {
    use varwire_core::{ErrorKind, Limits};

    use crate::program::parameters;

    /// A delimited field whose content is shorter than 128 bytes.
    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        [&[number << 3 | 2, content.len() as u8], content].concat()
    }

    /// The `var_type` field of a dense `f32` tensor with 20 dims.
    fn type_of_rank_20() -> Vec<u8> {
        let tensor_desc = [vec![0x08, 5], field(2, &[1; 20])].concat();
        let dense = field(3, &field(1, &tensor_desc));
        field(2, &[vec![0x08, 7], dense].concat())
    }

    /// A program whose only variable has these fields.
    fn program_of(variable_fields: &[Vec<u8>]) -> Vec<u8> {
        field(1, &field(3, &variable_fields.concat()))
    }

    #[test]
    fn dims_count_against_the_limit_across_a_type_that_is_given_twice() {
        let persistable = vec![0x18, 1];
        let name = field(1, b"w");
        let program = program_of(&[name, type_of_rank_20(), type_of_rank_20(), persistable]);

        let error = parameters(&program, &Limits::default()).unwrap_err();

        assert!(matches!(
            error.kind(),
            ErrorKind::OverLimit { value: 33, .. }
        ));
        assert_eq!(error.variable(), Some("w"));
    }

    #[test]
    fn a_variable_that_is_not_saved_can_have_any_name_and_rank() {
        let program = program_of(&[field(1, b"\xFF"), type_of_rank_20()]);
        let limits = Limits::default().with_max_rank(2);
        assert_eq!(parameters(&program, &limits).unwrap(), []);
    }
}
