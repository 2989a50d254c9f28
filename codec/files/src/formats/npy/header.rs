//! Reads the header of a `.npy` file, which is a Python dictionary with three keys:
//!
//! ```text
//! {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//! ```

use varwire_core::format::check_limit;
use varwire_core::{DType, Description, Error, Limits, Result};

/// NumPy's kind and size of each dtype. In a header, the byte order comes before it.
const CODES: &[(DType, &str)] = &[
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::C64, "c8"),
    (DType::C128, "c16"),
];

pub fn parse(bytes: &[u8], limits: &Limits) -> Result<Description> {
    let mut text = Text(str::from_utf8(bytes).map_err(|_| invalid("it is not text"))?);
    let mut dtype = None;
    let mut is_column_major = None;
    let mut shape = None;

    text.expect("{")?;
    while !text.take("}") {
        let key = text.string()?;
        text.expect(":")?;
        match key {
            "descr" => dtype = Some(text.dtype()?),
            "fortran_order" => is_column_major = Some(text.boolean()?),
            "shape" => shape = Some(text.shape(limits)?),
            _ => return Err(invalid("it has an unknown key")),
        }
        text.take(",");
    }
    if !text.0.trim().is_empty() {
        return Err(invalid("text follows the dictionary"));
    }

    let (Some(dtype), Some(is_column_major), Some(shape)) = (dtype, is_column_major, shape) else {
        return Err(invalid("it lacks descr, fortran_order or shape"));
    };
    let description = Description::new(dtype, &shape)?;
    // The two orders differ only where several dims have more than one index.
    let long_dim_count = shape.iter().filter(|&&size| size > 1).count();
    if is_column_major && long_dim_count > 1 && description.byte_len() > 0 {
        return Err(Error::malformed(
            "the array is in Fortran order, as a transposed one is; \
             save numpy.ascontiguousarray of it",
        ));
    }
    Ok(description)
}

/// The part of a header that has not been read yet.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn dtype(&mut self) -> Result<DType> {
        if self.take("[") {
            return Err(Error::unsupported("an array of records"));
        }
        let descr = self.string()?;
        let code = descr.trim_start_matches(['<', '>', '|']);
        let Some(&(dtype, _)) = CODES.iter().find(|(_, listed)| *listed == code) else {
            let shown: String = descr.chars().take(20).collect();
            return Err(Error::unsupported(format!("NumPy's dtype {shown:?}")));
        };
        if descr.starts_with('>') && dtype.element_len() > 1 {
            return Err(Error::malformed(format!(
                "the array is big-endian; save its astype('<{code}')"
            )));
        }
        Ok(dtype)
    }

    fn boolean(&mut self) -> Result<bool> {
        if self.take("True") {
            return Ok(true);
        }
        self.expect("False")?;
        Ok(false)
    }

    fn shape(&mut self, limits: &Limits) -> Result<Vec<u64>> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.take(")") {
            check_limit!(limits, max_rank, shape.len() + 1)?;
            shape.push(self.number()?);
            // Python 2 marked long integers so.
            self.take("L");
            if !self.take(",") {
                self.expect(")")?;
                break;
            }
        }
        Ok(shape)
    }

    fn number(&mut self) -> Result<u64> {
        let text = self.0.trim_start();
        self.0 = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &text[..text.len() - self.0.len()];
        digits
            .parse()
            .map_err(|_| invalid("a dim is no whole number"))
    }

    fn string(&mut self) -> Result<&'a str> {
        for quote in ["'", "\""] {
            if self.take(quote)
                && let Some((string, rest)) = self.0.split_once(quote)
            {
                self.0 = rest;
                return Ok(string);
            }
        }
        Err(invalid("a string is missing"))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if !self.take(token) {
            return Err(invalid(&format!("{token:?} is missing")));
        }
        Ok(())
    }

    /// Consumes `token` if it comes next, and says whether it did.
    fn take(&mut self, token: &str) -> bool {
        let Some(rest) = self.0.trim_start().strip_prefix(token) else {
            return false;
        };
        self.0 = rest;
        true
    }
}

fn invalid(reason: &str) -> Error {
    Error::malformed(format!("invalid npy header: {reason}"))
}
