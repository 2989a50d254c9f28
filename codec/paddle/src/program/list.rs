//! Collects the parameters that the reader of either kind of program finds.

use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::{DType, Limits, Result, check_limit};

use crate::saved::Parameter;

/// The parameters that have been found so far, which stay within the limits.
pub(super) struct ParameterList<'a> {
    parameters: Vec<Parameter>,
    limits: &'a Limits,
}

impl<'a> ParameterList<'a> {
    pub(super) fn new(limits: &'a Limits) -> Self {
        Self {
            parameters: Vec::new(),
            limits,
        }
    }

    pub(super) fn limits(&self) -> &'a Limits {
        self.limits
    }

    /// Appends a parameter, with its dtype and its dims if the program gives them.
    pub(super) fn push(
        &mut self,
        name: &str,
        dtype: Option<DType>,
        dims: Option<Vec<i64>>,
    ) -> Result<()> {
        check_limit!(self.limits, max_variables, self.parameters.len() + 1)?;
        check_limit!(self.limits, max_name_len, name.len())?;
        if let Some(dims) = &dims {
            check_limit!(self.limits, max_rank, dims.len())?;
        }
        check_headroom(ITEM_LEN + name.len() as u64)?;
        try_reserve(&mut self.parameters, 1)?;

        self.parameters.push(Parameter {
            name: name.into(),
            dtype,
            shape: dims.and_then(known_shape),
        });
        Ok(())
    }

    /// The parameters in the order of their records, which is that of their names.
    pub(super) fn into_sorted(mut self) -> Vec<Parameter> {
        self.parameters.sort_by(|a, b| a.name.cmp(&b.name));
        // Several blocks of a program can declare the same variable.
        self.parameters.dedup_by(|a, b| a.name == b.name);
        self.parameters
    }
}

/// The shape, unless a dim is negative, which means that the program leaves its size open.
fn known_shape(dims: Vec<i64>) -> Option<Vec<u64>> {
    dims.into_iter()
        .map(|dim| u64::try_from(dim).ok())
        .collect()
}
