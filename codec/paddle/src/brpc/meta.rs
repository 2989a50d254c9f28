//! `RpcMeta`, the first part of a frame's body.

use varwire_core::format::non_negative;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::throttle::PARSED_TEXT_LEN;
use varwire_core::{CallError, Envelope, Error, ErrorKind, Limits, Result, check_limit};

use super::checksum::{Checksum, ChecksumFields};
use crate::proto::{Field, Fields, Proto, Sink};

const SERVICE: &str = "paddle.distributed.PsService";
/// brpc also finds a service by its name without the package.
const SHORT_SERVICE: &str = "PsService";
const METHOD: &str = "SendAndRecvVariable";

const REQUEST: u32 = 1;
const RESPONSE: u32 = 2;
const COMPRESS_TYPE: u32 = 3;
const CORRELATION_ID: u32 = 4;
const ATTACHMENT_SIZE: u32 = 5;
const USER_FIELDS: u32 = 9;
const CONTENT_TYPE: u32 = 10;
const CHECKSUM_TYPE: u32 = 11;
const CHECKSUM_VALUE: u32 = 12;
const CHECKSUM_WITH_ATTACHMENT: u32 = 13;

/// The meta of an outgoing frame.
pub(super) struct Meta<'a> {
    pub(super) envelope: &'a Envelope,
    pub(super) attachment_len: u64,
}

impl Proto for Meta<'_> {
    fn fields(&self, sink: &mut impl Sink) -> Result<()> {
        let Envelope {
            is_reply,
            error,
            call_id,
            metadata,
            ..
        } = self.envelope;
        if *is_reply || error.is_some() {
            sink.message(RESPONSE, |sink| {
                sink.integer(
                    1,
                    error
                        .as_ref()
                        .map_or(0, |error| i64::from(error.code) as u64),
                );
                if let Some(error) = error.as_ref().filter(|error| !error.text.is_empty()) {
                    sink.bytes(2, error.text.as_bytes());
                }
                Ok(())
            })?;
        } else {
            write_pair(sink, REQUEST, SERVICE, METHOD)?;
        }
        sink.integer(COMPRESS_TYPE, 0);
        if let Some(call_id) = call_id {
            sink.integer(CORRELATION_ID, *call_id);
        }
        if self.attachment_len > 0 {
            sink.integer(ATTACHMENT_SIZE, self.attachment_len);
        }
        metadata
            .iter()
            .try_for_each(|(key, value)| write_pair(sink, USER_FIELDS, key, value))
    }
}

/// What a meta says of the rest of its frame.
pub(super) struct Body {
    pub(super) attachment_len: u64,
    pub(super) checksum: Option<Checksum>,
}

/// The call id in the meta that starts at `offset`. Fails only if that is not protobuf, so that a
/// call can be refused by its id whatever else is wrong with it.
pub(super) fn read_call_id(meta: &[u8], offset: u64) -> Result<Option<u64>> {
    let mut call_id = None;
    let mut fields = Fields::new(meta, offset);
    while let Some(field) = fields.next()? {
        if field.number == CORRELATION_ID {
            call_id = Some(field.int64()? as u64);
        }
    }
    Ok(call_id)
}

/// The most memory that [`read`] takes for a meta, found without allocating.
pub(super) fn parsed_len(meta: &[u8]) -> u64 {
    // An error's text can triple, where it is not UTF-8.
    let mut len = 3 * meta.len() as u64;
    let mut fields = Fields::new(meta, 0);
    while let Ok(Some(field)) = fields.next() {
        if field.number == USER_FIELDS {
            len += PARSED_TEXT_LEN;
        }
    }
    len
}

/// Reads the meta that starts at `offset` into `envelope`, all but its call id.
pub(super) fn read(
    meta: &[u8],
    offset: u64,
    limits: &Limits,
    envelope: &mut Envelope,
) -> Result<Body> {
    let mut request = None;
    let mut attachment_len = 0;
    let mut checksum = ChecksumFields::default();
    // A call to another method is told so, whatever its body is like.
    let mut refusal = None;
    let mut fields = Fields::new(meta, offset);
    while let Some(field) = fields.next()? {
        let at_field = |error: Error| error.at(field.offset);
        match field.number {
            REQUEST => request = Some(read_pair(&field)?),
            RESPONSE => (envelope.is_reply, envelope.error) = (true, read_error(&field)?),
            COMPRESS_TYPE if field.int32()? != 0 => {
                refusal = Some(compressed(field.int32()?).at(field.offset))
            }
            ATTACHMENT_SIZE => {
                attachment_len =
                    non_negative("attachment_size", field.int32()?.into()).map_err(at_field)?;
            }
            USER_FIELDS => {
                let (key, value) = read_pair(&field)?;
                check_headroom(ITEM_LEN + (key.len() + value.len()) as u64)?;
                envelope.metadata.insert(key.into(), value.into());
                check_limit!(limits, max_variables, envelope.metadata.len()).map_err(at_field)?;
            }
            CONTENT_TYPE if field.int32()? != 0 => {
                refusal = Some(at_field(Error::unsupported(
                    "a brpc body that is not binary protobuf",
                )));
            }
            CHECKSUM_TYPE => checksum.kind = field.int32()?,
            CHECKSUM_VALUE => checksum.value = field.bytes()?,
            CHECKSUM_WITH_ATTACHMENT => checksum.covers_attachment = field.int64()? != 0,
            _ => {}
        }
    }
    check_method(request, envelope.is_reply).map_err(|error| error.at(offset))?;
    if let Some(refusal) = refusal {
        return Err(refusal);
    }
    // brpc names a checksum type in an error reply too, though there is nothing to sum.
    let checksum = match envelope.error {
        Some(_) => None,
        None => Checksum::new(checksum, offset).map_err(|error| error.at(offset))?,
    };
    Ok(Body {
        attachment_len,
        checksum,
    })
}

/// Fails unless the frame is either a reply, or a request with Paddle's service and method.
fn check_method(request: Option<(&str, &str)>, is_reply: bool) -> Result<()> {
    match (request, is_reply) {
        (Some((SERVICE | SHORT_SERVICE, METHOD)), false) | (None, true) => Ok(()),
        (Some((service, method)), false) => Err(ErrorKind::UnknownMethod {
            service: service.into(),
            method: method.into(),
        }
        .into()),
        (Some(_), true) => Err(Error::malformed("the frame is both a request and a reply")),
        (None, false) => Err(ErrorKind::MissingField("request or response").into()),
    }
}

/// A message of two strings: a service and a method, or a key and a value.
fn write_pair(sink: &mut impl Sink, number: u32, first: &str, second: &str) -> Result<()> {
    sink.message(number, |sink| {
        sink.bytes(1, first.as_bytes());
        sink.bytes(2, second.as_bytes());
        Ok(())
    })
}

fn read_pair<'a>(message: &Field<'a>) -> Result<(&'a str, &'a str)> {
    let (mut fields, mut pair) = (message.message()?, ("", ""));
    while let Some(field) = fields.next()? {
        match field.number {
            1 => pair.0 = field.string()?,
            2 => pair.1 = field.string()?,
            _ => {}
        }
    }
    Ok(pair)
}

fn read_error(response: &Field<'_>) -> Result<Option<CallError>> {
    let (mut fields, mut code, mut text) = (response.message()?, 0, &[][..]);
    while let Some(field) = fields.next()? {
        match field.number {
            1 => code = field.int32()?,
            2 => text = field.bytes()?,
            _ => {}
        }
    }
    check_headroom(3 * text.len() as u64)?;
    // A C++ peer may quote any bytes in its text, and the failure must still get through.
    Ok((code != 0).then(|| CallError::new(code, String::from_utf8_lossy(text))))
}

fn compressed(compress_type: i32) -> Error {
    let codec = match compress_type {
        1 => "snappy".into(),
        2 => "gzip".into(),
        3 => "zlib".into(),
        other => format!("compress_type {other}"),
    };
    Error::unsupported(format_args!("a compressed brpc body ({codec})"))
}
