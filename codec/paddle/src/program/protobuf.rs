//! The `ProgramDesc` of Paddle 1 and 2.

use varwire_core::{Error, ErrorKind, Result};

use super::List;
use crate::proto::{Field, Fields};
use crate::saved::tensor_desc;

const PROGRAM_BLOCKS: u32 = 1;
const BLOCK_VARS: u32 = 3;
const VAR_NAME: u32 = 1;
const VAR_TYPE: u32 = 2;
const VAR_PERSISTABLE: u32 = 3;
const TYPE_CODE: u32 = 1;
const TYPE_DENSE: u32 = 3;
const DENSE_TENSOR: u32 = 1;

/// Feed and fetch lists, readers and raw variables are persistable, but are never saved.
const UNSAVED_CODES: [i64; 4] = [9, 10, 15, 17];

pub(super) fn read(program: &[u8], list: &mut List<'_>) -> Result<()> {
    let mut has_block = false;
    each(Fields::new(program, 0), PROGRAM_BLOCKS, |block| {
        has_block = true;
        each(block.message()?, BLOCK_VARS, |var| {
            read_var(var.message()?, list).map_err(|e| e.at(var.offset))
        })
    })?;
    if has_block {
        Ok(())
    } else {
        Err(Error::malformed("a program has at least one block"))
    }
}

fn read_var(var: Fields<'_>, list: &mut List<'_>) -> Result<()> {
    if last(var, VAR_PERSISTABLE)?.map_or(Ok(0), |field| field.int64())? == 0 {
        return Ok(());
    }
    let required = |fields, number, name| {
        last(fields, number)?.ok_or(Error::from(ErrorKind::MissingField(name)))
    };
    let (name, kind) = (
        required(var, VAR_NAME, "name")?.string()?,
        required(var, VAR_TYPE, "type")?.message()?,
    );
    if UNSAVED_CODES.contains(&required(kind, TYPE_CODE, "type")?.int64()?) {
        return Ok(());
    }
    let desc =
        last(kind, TYPE_DENSE)?.map(|dense| required(dense.message()?, DENSE_TENSOR, "tensor"));
    let desc = desc.map(|desc| tensor_desc::read(desc?.message()?, list.limits));
    let (dtype, dims) = desc
        .transpose()
        .map_err(|error| error.in_variable(name))?
        .unzip();
    list.push(name, dtype, dims)
}

fn each<'a>(
    mut fields: Fields<'a>,
    number: u32,
    mut visit: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    while let Some(field) = fields.next()? {
        if field.number == number {
            visit(field)?;
        }
    }
    Ok(())
}

fn last(fields: Fields<'_>, number: u32) -> Result<Option<Field<'_>>> {
    let mut last = None;
    each(fields, number, |field| {
        last = Some(field);
        Ok(())
    })?;
    Ok(last)
}
