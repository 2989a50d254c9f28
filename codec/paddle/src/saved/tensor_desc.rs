//! The `TensorDesc` message, which records and programs share.

use varwire_core::{DType, Description, Error, ErrorKind, Limits, Result, check_limit};

use crate::dtype;
use crate::proto::{Fields, Proto, Sink};

const DATA_TYPE: u32 = 1;
const DIMS: u32 = 2;

/// The dtype and the dims. In a program, a dim of -1 is unknown.
pub(crate) fn read(mut fields: Fields<'_>, limits: &Limits) -> Result<(DType, Vec<i64>)> {
    let (mut dtype, mut dims, offset) = (None, Vec::new(), fields.offset());
    while let Some(field) = fields.next()? {
        match field.number {
            DATA_TYPE => {
                dtype = Some(dtype::from_code(field.int64()?).map_err(|e| e.at(field.offset))?)
            }
            DIMS => field.each_integer(|dim| {
                dims.push(dim);
                check_limit!(limits, max_rank, dims.len())
            })?,
            _ => {}
        }
    }
    Ok((
        dtype.ok_or_else(|| Error::from(ErrorKind::MissingField("data_type")).at(offset))?,
        dims,
    ))
}

pub(super) struct TensorDesc<'a>(pub(super) &'a Description);

impl Proto for TensorDesc<'_> {
    fn fields(&self, sink: &mut impl Sink) -> Result<()> {
        sink.integer(DATA_TYPE, dtype::to_code(self.0.dtype())?);
        sink.integers(DIMS, self.0.shape());
        Ok(())
    }
}
