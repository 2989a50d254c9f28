//! Encodes a message as a safetensors file.

use safetensors::tensor::TensorInfo;
use serde::ser::{SerializeMap, Serializer};
use varwire_core::format::{Schedule, check_outline};
use varwire_core::{Buffer, Description, Error, Limits, Outline, Pieces, Result, check_limit};

use super::dtypes;
use super::header::METADATA_KEY;

/// The longest header that the `safetensors` crate reads.
const MAX_HEADER_LEN: usize = 100_000_000;

/// The header is padded with spaces, so that the values start at a multiple of this.
const VALUES_ALIGNMENT: usize = 8;

/// Writes the metadata, and each variable's name, dtype, shape and values. It drops all else.
pub struct Encoder {
    limits: Limits,
    /// Checks that the values which come are as long as the header says.
    schedule: Schedule,
}

impl Encoder {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            schedule: Schedule::default(),
        }
    }

    /// Moves on to the next variable that lacks values. Nothing is written between two variables.
    fn pass_complete_variables(&mut self) {
        while self.schedule.open_next().is_some() {}
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        check_outline(outline, &self.limits)?;
        let header = encode_header(outline)?;
        check_limit!(self.limits, max_header_len, header.len())?;
        if header.len() > MAX_HEADER_LEN {
            return Err(Error::unrepresentable(
                "a safetensors header holds at most 100 MB",
            ));
        }

        out.push_copy(&(header.len() as u64).to_le_bytes());
        out.push(&header.into());

        let entries = outline
            .variables()
            .map(|(name, description)| (name.clone(), description.byte_len(), ()));
        self.schedule.start(entries);
        self.pass_complete_variables();
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        out.push(values);
        self.pass_complete_variables();
        Ok(())
    }

    fn finish(&mut self, _out: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }
}

/// The JSON header, with its padding. The `safetensors` crate's own writer is not used, since it
/// would reorder the metadata from run to run.
fn encode_header(outline: Outline<'_>) -> Result<Vec<u8>> {
    let mut json = serde_json::Serializer::new(Vec::new());
    let mut object = json.serialize_map(None).map_err(Error::malformed)?;

    let metadata = &outline.envelope().metadata;
    if !metadata.is_empty() {
        object
            .serialize_entry(METADATA_KEY, metadata)
            .map_err(Error::malformed)?;
    }

    let mut start = 0;
    for (name, description) in outline.variables() {
        let info =
            tensor_info(name, description, start).map_err(|error| error.in_variable(name))?;
        object
            .serialize_entry(name.as_str(), &info)
            .map_err(Error::malformed)?;
        start += description.byte_len() as usize;
    }
    object.end().map_err(Error::malformed)?;

    let mut header = json.into_inner();
    header.resize(header.len().next_multiple_of(VALUES_ALIGNMENT), b' ');
    Ok(header)
}

/// The header's entry for a variable whose values begin `start` bytes after the header.
fn tensor_info(name: &str, description: &Description, start: usize) -> Result<TensorInfo> {
    let dtype = dtypes::code_of(description.dtype())?;
    if name == METADATA_KEY {
        return Err(Error::unrepresentable("safetensors reserves that name"));
    }

    let dims = description.shape().iter();
    let end = start + description.byte_len() as usize;
    Ok(TensorInfo {
        dtype,
        shape: dims.map(|&dim| dim as usize).collect(),
        data_offsets: (start, end),
    })
}
