//! Reads a safetensors header within the limits, and has the `safetensors` crate validate it.
//!
//! That crate's own reader first holds the whole document, at twenty times its size, and keeps only
//! the last of two tensors of one name. So the JSON is walked here, one entry at a time.

use std::collections::BTreeMap;
use std::fmt;

use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use varwire_core::format::check_distinct;
use varwire_core::{Error, ErrorKind, Limits, Name, Result, check_limit};

/// The key in the header that holds the metadata, and not a tensor.
pub const METADATA_KEY: &str = "__metadata__";

/// The reason for an invalid header can quote the header, so it is cut off here.
const MAX_REASON_CHARS: usize = 300;

#[derive(Default)]
pub struct Header {
    pub metadata: BTreeMap<String, String>,
    /// In the order of their values.
    pub tensors: Vec<(String, TensorInfo)>,
}

/// Parses the JSON text of a header, and checks that its tensors lie end to end.
pub fn parse(text: &[u8], limits: &Limits) -> Result<Header> {
    let mut header = Header::default();
    for_each_entry(text, |key, json| {
        if key == METADATA_KEY {
            header.add_metadata(json, limits)
        } else {
            header.add_tensor(key, json, limits)
        }
    })?;

    // Empty tensors can have equal offsets, and then go by name.
    header.tensors.sort_by(|(a_name, a), (b_name, b)| {
        let by_offsets = a.data_offsets.cmp(&b.data_offsets);
        by_offsets.then_with(|| a_name.cmp(b_name))
    });
    header.validate()?;
    Ok(header)
}

impl Header {
    /// `json` is `null`, or an object of strings.
    fn add_metadata(&mut self, json: &str, limits: &Limits) -> Result<()> {
        if json == "null" {
            return Ok(());
        }
        for_each_entry(json.as_bytes(), |key, value_json| {
            check_limit!(limits, max_variables, self.metadata.len() + 1)?;
            let value = serde_json::from_str(value_json).map_err(invalid)?;
            if self.metadata.contains_key(&key) {
                return Err(ErrorKind::RepeatedKey(key).into());
            }
            self.metadata.insert(key, value);
            Ok(())
        })
    }

    fn add_tensor(&mut self, name: String, json: &str, limits: &Limits) -> Result<()> {
        check_limit!(limits, max_variables, self.tensors.len() + 1)?;
        let info = parse_tensor(json, limits).map_err(|error| error.in_variable(&name))?;
        self.tensors.push((name, info));
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        self.check_names_are_distinct()?;

        let mut expected_start = 0;
        for (name, info) in &self.tensors {
            expected_start =
                check_offsets(info, expected_start).map_err(|error| error.in_variable(name))?;
        }

        // The crate's constructor validates. So what passes here also opens in other readers.
        Metadata::new(None, self.tensors.clone()).map_err(invalid)?;
        Ok(())
    }

    fn check_names_are_distinct(&self) -> Result<()> {
        let tensors = self.tensors.iter();
        let names: Vec<(Name, ())> = tensors.map(|(name, _)| (name.into(), ())).collect();
        check_distinct(&names, |_index| None)
    }
}

fn parse_tensor(json: &str, limits: &Limits) -> Result<TensorInfo> {
    let info: TensorInfo = serde_json::from_str(json).map_err(invalid)?;
    check_limit!(limits, max_rank, info.shape.len())?;
    Ok(info)
}

/// Fails unless a tensor starts at `expected_start` and has the size that its shape calls for.
/// Returns where it ends. The crate checks this too, but does not always name the tensor at fault.
fn check_offsets(info: &TensorInfo, expected_start: usize) -> Result<usize> {
    let (start, end) = info.data_offsets;
    if start != expected_start || end < start {
        return Err(invalid(format_args!(
            "it lies at {start}..{end}, but the values before it end at {expected_start}"
        )));
    }

    // Some dtypes of safetensors are smaller than a byte.
    let mut bit_count = info.dtype.bitsize();
    for &dim in &info.shape {
        bit_count = bit_count.checked_mul(dim).ok_or(ErrorKind::ShapeOverflow)?;
    }
    let expected = bit_count.div_ceil(8) as u64;
    let found = (end - start) as u64;
    if found != expected {
        return Err(invalid(ErrorKind::LengthMismatch { expected, found }));
    }
    Ok(end)
}

fn invalid(reason: impl ToString) -> Error {
    let reason = reason.to_string();
    Error::malformed(format_args!(
        "invalid safetensors header: {reason:.MAX_REASON_CHARS$}"
    ))
}

/// Gives `visit` each key of a JSON object, and the JSON text of its value.
fn for_each_entry(text: &[u8], visit: impl FnMut(String, &str) -> Result<()>) -> Result<()> {
    let mut json = serde_json::Deserializer::from_slice(text);
    let mut visitor = EntryVisitor { visit, error: None };

    let parsed = json.deserialize_map(&mut visitor);
    if let Some(error) = visitor.error {
        return Err(error);
    }
    parsed.map_err(invalid)?;
    json.end().map_err(invalid)
}

/// Adapts a closure to serde's way of walking an object.
struct EntryVisitor<F> {
    visit: F,
    /// The error that `visit` gave. It is kept here, since serde would turn it into text.
    error: Option<Error>,
}

impl<'de, F: FnMut(String, &str) -> Result<()>> Visitor<'de> for &mut EntryVisitor<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if let Err(error) = (self.visit)(key, value.get()) {
                self.error = Some(error);
                // This only stops serde. Nobody sees its text.
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}
