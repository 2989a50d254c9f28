//! Reads a safetensors header within the limits, and has the `safetensors` crate validate it.
//!
//! That crate's own reader first holds the whole document, at twenty times its size, and keeps only
//! the last of two tensors of one name.

use std::collections::BTreeMap;
use std::fmt;

use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use varwire::{Error, ErrorKind, Limits, Result, check_limit};

use super::METADATA_KEY;

pub struct Header {
    pub metadata: BTreeMap<String, String>,
    /// In the order of their values.
    pub tensors: Vec<(String, TensorInfo)>,
}

pub fn parse(text: &[u8], limits: &Limits) -> Result<Header> {
    let (mut metadata, mut tensors) = (BTreeMap::new(), Vec::new());
    each_entry(text, |name, value| match (&*name, value) {
        (METADATA_KEY, "null") => Ok(()),
        (METADATA_KEY, _) => each_entry(value.as_bytes(), |key, value| {
            check_limit!(limits, max_variables, metadata.len() + 1)?;
            match metadata.insert(key.clone(), serde_json::from_str(value).map_err(invalid)?) {
                None => Ok(()),
                Some(_) => Err(ErrorKind::RepeatedKey(key).into()),
            }
        }),
        _ => {
            check_limit!(limits, max_variables, tensors.len() + 1)?;
            let info: TensorInfo =
                serde_json::from_str(value).map_err(|error| invalid(error).in_variable(&name))?;
            check_limit!(limits, max_rank, info.shape.len())
                .map_err(|error| error.in_variable(&name))?;
            tensors.push((name, info));
            Ok(())
        }
    })?;
    tensors.sort_by(|(a_name, a), (b_name, b)| {
        (a.data_offsets, a_name).cmp(&(b.data_offsets, b_name))
    });
    varwire::format::check_distinct(
        &Vec::from_iter(tensors.iter().map(|(name, _)| (name.into(), ()))),
        |_| None,
    )?;
    let mut end = 0;
    for (name, info) in &tensors {
        check_place(info, end).map_err(|error| error.in_variable(name))?;
        end = info.data_offsets.1;
    }
    Metadata::new(None, tensors.clone()).map_err(invalid)?;
    Ok(Header { metadata, tensors })
}

/// Fails unless a tensor starts at `expected_start` and has the size that its shape calls for. The
/// crate checks that too, but does not always say which tensor is at fault.
fn check_place(info: &TensorInfo, expected_start: usize) -> Result<()> {
    let (start, end) = info.data_offsets;
    if start != expected_start || end < start {
        return Err(invalid(format_args!(
            "it lies at {start}..{end}, but the values before it end at {expected_start}"
        )));
    }
    let bit_count = info
        .shape
        .iter()
        .try_fold(info.dtype.bitsize(), |count, &dim| count.checked_mul(dim));
    let expected = bit_count.ok_or(ErrorKind::ShapeOverflow)?.div_ceil(8) as u64;
    let found = (end - start) as u64;
    if found != expected {
        return Err(invalid(ErrorKind::LengthMismatch { expected, found }));
    }
    Ok(())
}

/// Gives `visit` each key of a JSON object, and the text of its value.
fn each_entry(text: &[u8], visit: impl FnMut(String, &str) -> Result<()>) -> Result<()> {
    let (mut json, mut entries) = (
        serde_json::Deserializer::from_slice(text),
        Entries { visit, error: None },
    );
    let parsed = json.deserialize_map(&mut entries).and_then(|()| json.end());
    entries.error.map_or_else(|| parsed.map_err(invalid), Err)
}

struct Entries<F> {
    visit: F,
    /// Kept here, since serde would make text of it.
    error: Option<Error>,
}

impl<'de, F: FnMut(String, &str) -> Result<()>> Visitor<'de> for &mut Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.error = (self.visit)(key, value.get()).err();
            if self.error.is_some() {
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}

fn invalid(error: impl ToString) -> Error {
    Error::malformed(format_args!(
        "invalid safetensors header: {:.300}",
        error.to_string()
    ))
}
