//! The safetensors format as an encoder and a decoder, so that it streams like the others.

mod header;

use safetensors::tensor::{Dtype, TensorInfo};
use serde::ser::{SerializeMap, Serializer};
use varwire::format::{Cursor, Framing, Gather, RawDecoder, Schedule, check_outline};
use varwire::{
    Buffer, DType, Description, Envelope, Error, ErrorKind, Event, Limits, Name, Outline, Pieces,
    Result, check_limit,
};

use crate::text::notice;

const METADATA_KEY: &str = "__metadata__";
const PREFIX_LEN: usize = 8;
/// What the `safetensors` crate reads at most.
const MAX_HEADER_LEN: usize = 100_000_000;

const DTYPES: [(DType, Dtype); 16] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
];

/// What to do with bytes after the last tensor.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Trailing {
    #[default]
    Refuse,
    Drop,
}

pub fn decoder(limits: Limits, trailing: Trailing) -> impl varwire::Decoder {
    RawDecoder::new(
        Tensors {
            limits,
            trailing,
            ..Tensors::default()
        },
        0,
    )
}

#[derive(Default)]
struct Tensors {
    trailing: Trailing,
    dropped_len: u64,
    limits: Limits,
    gather: Gather,
    header_len: Option<usize>,
    upcoming: Option<std::vec::IntoIter<(Name, Description)>>,
    ended: bool,
}

impl Tensors {
    fn read_header(&mut self, header: &[u8]) -> Result<Envelope> {
        let header::Header { metadata, tensors } = header::parse(header, &self.limits)?;
        let variables = tensors.iter().map(|(name, info)| {
            Ok((
                name.into(),
                describe(info).map_err(|e| e.in_variable(name))?,
            ))
        });
        let (variables, mut envelope) =
            (variables.collect::<Result<Vec<_>>>()?, Envelope::default());
        envelope.metadata = metadata;
        check_outline(Outline::new(&envelope, &variables)?, &self.limits)?;
        self.upcoming = Some(variables.into_iter());
        Ok(envelope)
    }
}

fn describe(info: &TensorInfo) -> Result<Description> {
    let known = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype);
    let &(dtype, _) =
        known.ok_or_else(|| Error::unsupported(format_args!("dtype {}", info.dtype)))?;
    Description::new(
        dtype,
        &info.shape.iter().map(|&dim| dim as u64).collect::<Vec<_>>(),
    )
}

impl Framing for Tensors {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        if let Some(upcoming) = &mut self.upcoming {
            return match upcoming.next() {
                None if self.trailing == Trailing::Drop => {
                    self.dropped_len += input.len() as u64;
                    input.clear();
                    Ok(None)
                }
                None if !input.is_empty() => Err(Error::malformed(format_args!(
                    "{}; `convert --lossy` drops them and keeps the tensors",
                    ErrorKind::TrailingBytes {
                        len: input.len() as u64
                    }
                ))),
                next => Ok(next.map(|(name, description)| Event::VariableStart(name, description))),
            };
        }
        if self.header_len.is_none()
            && let Some(prefix) = self.gather.take_array(input)?
        {
            check_limit!(self.limits, max_header_len, u64::from_le_bytes(prefix))
                .map_err(|e| e.at(0))?;
            self.header_len = Some(u64::from_le_bytes(prefix) as usize);
        }
        let Some(len) = self.header_len else {
            return Ok(None);
        };
        let Some(header) = self.gather.take(input, len)? else {
            return Ok(None);
        };
        let envelope = self
            .read_header(&header)
            .map_err(|error| error.at(PREFIX_LEN as u64))?;
        Ok(Some(Event::MessageStart(envelope)))
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if self.upcoming.is_none() {
            let missing = self.header_len.unwrap_or(PREFIX_LEN) - self.gather.held().len();
            return Err(Error::from(ErrorKind::Truncated {
                missing: missing as u64,
            }));
        }
        if let len @ 1.. = std::mem::take(&mut self.dropped_len) {
            notice(format_args!("dropped {len} bytes after the last tensor"));
        }
        Ok((!std::mem::replace(&mut self.ended, true)).then_some(Event::MessageEnd))
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        self.upcoming.as_ref().map(|upcoming| upcoming.as_slice())
    }

    fn is_idle(&self) -> bool {
        self.ended
    }
}

/// Writes the metadata, and each variable's name, dtype, shape and values. It drops all else.
pub struct Encoder {
    limits: Limits,
    schedule: Schedule,
}

impl Encoder {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            schedule: Schedule::default(),
        }
    }
}

fn tensor_info(name: &str, description: &Description, start: usize) -> Result<TensorInfo> {
    let dtype = description.dtype();
    match DTYPES.iter().find(|(ours, _)| *ours == dtype) {
        None => Err(Error::unrepresentable(format_args!(
            "safetensors has no dtype {dtype}"
        ))),
        Some(_) if name == METADATA_KEY => {
            Err(Error::unrepresentable("safetensors reserves that name"))
        }
        Some(&(_, dtype)) => {
            let shape = description
                .shape()
                .iter()
                .map(|&dim| dim as usize)
                .collect();
            Ok(TensorInfo {
                dtype,
                shape,
                data_offsets: (start, start + description.byte_len() as usize),
            })
        }
    }
}

/// The crate's own writer would reorder the metadata from run to run.
fn header(outline: Outline<'_>) -> Result<Vec<u8>> {
    let (mut json, mut end) = (serde_json::Serializer::new(Vec::new()), 0);
    let mut map = json.serialize_map(None).map_err(Error::malformed)?;
    if !outline.envelope().metadata.is_empty() {
        map.serialize_entry(METADATA_KEY, &outline.envelope().metadata)
            .map_err(Error::malformed)?;
    }
    for (name, description) in outline.variables() {
        let info = tensor_info(name, description, end).map_err(|error| error.in_variable(name))?;
        map.serialize_entry(name.as_str(), &info)
            .map_err(Error::malformed)?;
        end = info.data_offsets.1;
    }
    map.end().map_err(Error::malformed)?;
    let mut header = json.into_inner();
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(header)
}

impl varwire::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        check_outline(outline, &self.limits)?;
        let header = header(outline)?;
        check_limit!(self.limits, max_header_len, header.len())?;
        if header.len() > MAX_HEADER_LEN {
            return Err(Error::unrepresentable(
                "a safetensors header holds at most 100 MB",
            ));
        }
        out.push_copy(&(header.len() as u64).to_le_bytes());
        out.push(&header.into());
        self.schedule.start(
            outline
                .variables()
                .map(|(name, found)| (name.clone(), found.byte_len(), ())),
        );
        self.write(&Buffer::default(), out)
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        out.push(values);
        while self.schedule.open_next().is_some() {}
        Ok(())
    }

    fn finish(&mut self, _: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }
}
