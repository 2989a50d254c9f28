//! The meta of a frame: `RpcMeta` of `format-spec/proto/brpc.proto`.
//!
//! It names the method of a request or the outcome of a reply, gives the call id, and describes the
//! *payload*, which is the header and the attachment that follow it. It is read and written by
//! hand, for the reasons that [`crate::proto`] gives.

use varwire_core::format::non_negative;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::throttle::PARSED_TEXT_LEN;
use varwire_core::{CallError, Envelope, Error, ErrorKind, Limits, Result, check_limit};

use super::checksum::{Checksum, ChecksumFields};
use crate::proto::{Field, Fields, Sink, WriteFields};

const SERVICE: &str = "paddle.distributed.PsService";
/// brpc also finds a service by its name without the package.
const SHORT_SERVICE: &str = "PsService";
const METHOD: &str = "SendAndRecvVariable";

// The field numbers of `RpcMeta`.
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

// The field numbers of `RpcResponseMeta`.
const ERROR_CODE: u32 = 1;
const ERROR_TEXT: u32 = 2;

// The only values of `compress_type` and `content_type` that varwire reads.
const UNCOMPRESSED: i32 = 0;
const BINARY_PROTOBUF: i32 = 0;

/// The `error_code` of a call that did not fail.
const SUCCESS: i32 = 0;

/// The most that an error's text grows: a byte that is not UTF-8 becomes a character of three.
const TEXT_GROWTH: u64 = 3;

/// The meta of an outgoing frame.
pub(super) struct Meta<'a> {
    pub(super) envelope: &'a Envelope,
    pub(super) attachment_len: u64,
}

impl WriteFields for Meta<'_> {
    fn write_fields(&self, sink: &mut impl Sink) -> Result<()> {
        let envelope = self.envelope;
        if envelope.is_reply || envelope.error.is_some() {
            write_response(envelope.error.as_ref(), sink)?;
        } else {
            StringPair::new(SERVICE, METHOD).write(REQUEST, sink)?;
        }

        // brpc writes this field even though it has its default value.
        sink.integer(COMPRESS_TYPE, UNCOMPRESSED as u64);
        if let Some(call_id) = envelope.call_id {
            sink.integer(CORRELATION_ID, call_id);
        }
        if self.attachment_len > 0 {
            sink.integer(ATTACHMENT_SIZE, self.attachment_len);
        }
        for (key, value) in &envelope.metadata {
            StringPair::new(key, value).write(USER_FIELDS, sink)?;
        }
        Ok(())
    }
}

/// What an incoming meta says of the rest of its frame.
pub(super) struct Payload {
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
            call_id = Some(field.uint64()?);
        }
    }
    Ok(call_id)
}

/// The most memory that [`read`] takes for a meta, found without allocating.
pub(super) fn parsed_len(meta: &[u8]) -> u64 {
    let mut total_len = TEXT_GROWTH * meta.len() as u64;
    let mut fields = Fields::new(meta, 0);
    while let Ok(Some(field)) = fields.next() {
        if field.number == USER_FIELDS {
            total_len += PARSED_TEXT_LEN;
        }
    }
    total_len
}

/// Reads the meta that starts at `offset` into `envelope`, all but its call id.
pub(super) fn read(
    meta: &[u8],
    offset: u64,
    limits: &Limits,
    envelope: &mut Envelope,
) -> Result<Payload> {
    let mut request = None;
    let mut attachment_len = 0;
    let mut checksum_fields = ChecksumFields::default();
    // This error waits, since a call to another method is told that, whatever its payload is like.
    let mut unsupported_payload = None;

    let mut fields = Fields::new(meta, offset);
    while let Some(field) = fields.next()? {
        let at_field = |error: Error| error.at(field.offset);
        match field.number {
            REQUEST => request = Some(StringPair::read(&field)?),
            RESPONSE => {
                envelope.error = read_response(&field)?;
                envelope.is_reply = true;
            }
            COMPRESS_TYPE => {
                let compress_type = field.int32()?;
                if compress_type != UNCOMPRESSED {
                    unsupported_payload = Some(at_field(unsupported_compression(compress_type)));
                }
            }
            CONTENT_TYPE => {
                let content_type = field.int32()?;
                if content_type != BINARY_PROTOBUF {
                    let what = "a brpc body that is not binary protobuf";
                    unsupported_payload = Some(at_field(Error::unsupported(what)));
                }
            }
            ATTACHMENT_SIZE => {
                let signed_len = field.int32()?.into();
                attachment_len = non_negative("attachment_size", signed_len).map_err(at_field)?;
            }
            USER_FIELDS => read_metadata_entry(&field, limits, envelope)?,
            CHECKSUM_TYPE => checksum_fields.type_code = field.int32()?,
            CHECKSUM_VALUE => checksum_fields.value = field.bytes()?,
            CHECKSUM_WITH_ATTACHMENT => checksum_fields.covers_attachment = field.uint64()? != 0,
            _ => {}
        }
    }

    let at_meta = |error: Error| error.at(offset);
    check_method(request, envelope.is_reply).map_err(at_meta)?;
    if let Some(error) = unsupported_payload {
        return Err(error);
    }

    // brpc names a checksum type in an error reply too, though that has no payload to check.
    let checksum = match envelope.error {
        Some(_) => None,
        None => Checksum::new(checksum_fields, offset).map_err(at_meta)?,
    };
    Ok(Payload {
        attachment_len,
        checksum,
    })
}

/// Fails unless the frame is either a reply, or a request with Paddle's service and method.
fn check_method(request: Option<StringPair<'_>>, is_reply: bool) -> Result<()> {
    if is_reply {
        if request.is_some() {
            return Err(Error::malformed("the frame is both a request and a reply"));
        }
        return Ok(());
    }

    let Some(request) = request else {
        return Err(ErrorKind::MissingField("request or response").into());
    };
    let service = request.first;
    let method = request.second;
    if !matches!(service, SERVICE | SHORT_SERVICE) || method != METHOD {
        let service = service.to_owned();
        let method = method.to_owned();
        return Err(ErrorKind::UnknownMethod { service, method }.into());
    }
    Ok(())
}

/// Adds one entry of `user_fields` to the envelope's metadata.
fn read_metadata_entry(field: &Field<'_>, limits: &Limits, envelope: &mut Envelope) -> Result<()> {
    let entry = StringPair::read(field)?;
    let key = entry.first;
    let value = entry.second;
    check_headroom(ITEM_LEN + (key.len() + value.len()) as u64)?;

    // The count is checked afterwards, because a key that is repeated replaces its value.
    envelope.metadata.insert(key.into(), value.into());
    let entry_count = envelope.metadata.len();
    check_limit!(limits, max_variables, entry_count).map_err(|error| error.at(field.offset))
}

/// Reads the `response` field of a reply, and returns its error if the call failed.
fn read_response(response: &Field<'_>) -> Result<Option<CallError>> {
    let mut code = SUCCESS;
    let mut text: &[u8] = &[];
    let mut fields = response.message()?;
    while let Some(field) = fields.next()? {
        match field.number {
            ERROR_CODE => code = field.int32()?,
            ERROR_TEXT => text = field.bytes()?,
            _ => {}
        }
    }

    check_headroom(TEXT_GROWTH * text.len() as u64)?;
    if code == SUCCESS {
        return Ok(None);
    }
    // A C++ peer may quote any bytes in its text, and the failure must still get through.
    Ok(Some(CallError::new(code, String::from_utf8_lossy(text))))
}

/// Writes the `response` field of a reply. As in brpc, it has a code even if the call succeeded.
fn write_response(error: Option<&CallError>, sink: &mut impl Sink) -> Result<()> {
    sink.message(RESPONSE, |sink| {
        let Some(error) = error else {
            sink.integer(ERROR_CODE, SUCCESS as u64);
            return Ok(());
        };
        // Protobuf extends the sign of a negative `int32` to 64 bits.
        sink.integer(ERROR_CODE, i64::from(error.code) as u64);
        if !error.text.is_empty() {
            sink.bytes(ERROR_TEXT, error.text.as_bytes());
        }
        Ok(())
    })
}

fn unsupported_compression(compress_type: i32) -> Error {
    let codec = match compress_type {
        1 => "snappy".to_owned(),
        2 => "gzip".to_owned(),
        3 => "zlib".to_owned(),
        other => format!("compress_type {other}"),
    };
    Error::unsupported(format_args!("a compressed brpc body ({codec})"))
}

/// A nested message of two strings. In `request` they are the service and the method, and in
/// `user_fields` they are a key and its value.
#[derive(Clone, Copy, Default)]
struct StringPair<'a> {
    first: &'a str,
    second: &'a str,
}

impl<'a> StringPair<'a> {
    const FIRST: u32 = 1;
    const SECOND: u32 = 2;

    fn new(first: &'a str, second: &'a str) -> Self {
        Self { first, second }
    }

    /// Reads the pair in a field of the meta. A string that is absent is empty.
    fn read(pair_field: &Field<'a>) -> Result<Self> {
        let mut pair = Self::default();
        let mut fields = pair_field.message()?;
        while let Some(field) = fields.next()? {
            match field.number {
                Self::FIRST => pair.first = field.string()?,
                Self::SECOND => pair.second = field.string()?,
                _ => {}
            }
        }
        Ok(pair)
    }

    /// Writes the pair as the field `number` of the meta.
    fn write(self, number: u32, sink: &mut impl Sink) -> Result<()> {
        sink.message(number, |sink| {
            sink.bytes(Self::FIRST, self.first.as_bytes());
            sink.bytes(Self::SECOND, self.second.as_bytes());
            Ok(())
        })
    }
}
