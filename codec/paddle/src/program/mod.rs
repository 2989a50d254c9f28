//! Reads the parameters of a Paddle program, which name the records of the combined file beside it.

mod json;
mod protobuf;

use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::{DType, Limits, Result, check_limit};

use crate::saved::Parameter;

/// The parameters of a `.pdmodel`, `__model__` or `.json` program, in the order of their records.
///
/// ```
/// let program = br##"{"program": {"regions": [{"blocks": [{"ops": [
///     {"#": "p", "A": [0, 1, 1, "w"], "O": {"TT": {"D": [{"#": "0.t_f32"}, [2, 3]]}}}
/// ]}]}]}}"##;
/// let parameters = varwire_paddle::program::parameters(program, &Default::default())?;
/// assert_eq!(parameters[0].shape, Some(vec![2, 3]));
/// # Ok::<(), varwire_core::Error>(())
/// ```
pub fn parameters(program: &[u8], limits: &Limits) -> Result<Vec<Parameter>> {
    check_limit!(limits, max_header_len, program.len())?;
    let mut list = List {
        parameters: Vec::new(),
        limits,
    };
    let text = program.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(program);
    if is_json(text) {
        json::read(text, &mut list)?;
    } else {
        protobuf::read(program, &mut list)?;
    }
    let mut parameters = list.parameters;
    parameters.sort_by(|a, b| a.name.cmp(&b.name));
    // Several blocks can declare one variable.
    parameters.dedup_by(|a, b| a.name == b.name);
    Ok(parameters)
}

/// A protobuf program starts with a newline and its first block's length, which can be that of `{`.
/// But the block's first key follows, and JSON has no such control character.
fn is_json(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'{', next, ..] => next.is_ascii_whitespace() || !next.is_ascii_control(),
        start => start == b"{",
    }
}

struct List<'a> {
    parameters: Vec<Parameter>,
    limits: &'a Limits,
}

impl List<'_> {
    fn push(&mut self, name: &str, dtype: Option<DType>, dims: Option<Vec<i64>>) -> Result<()> {
        check_limit!(self.limits, max_variables, self.parameters.len() + 1)?;
        check_limit!(self.limits, max_name_len, name.len())?;
        check_limit!(self.limits, max_rank, dims.as_ref().map_or(0, Vec::len))?;
        check_headroom(ITEM_LEN + name.len() as u64)?;
        try_reserve(&mut self.parameters, 1)?;
        // A negative dim is one that the program leaves open.
        let shape = dims.and_then(|dims| {
            dims.into_iter()
                .map(|dim| u64::try_from(dim).ok())
                .collect()
        });
        self.parameters.push(Parameter {
            name: name.into(),
            dtype,
            shape,
        });
        Ok(())
    }
}
