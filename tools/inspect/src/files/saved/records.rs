//! Looks at the records of a file before it is read.

use std::fs::File;
use std::io::{Seek, SeekFrom};

use anyhow::Result;
use varwire::io::Reader;
use varwire::paddle::DecodeOptions;
use varwire::paddle::saved::{self, Record};
use varwire::{Bytes, Decoder, Description, ErrorKind, Event, check_limit};

/// Longer values are passed over with a seek.
const MAX_READ_THROUGH_LEN: u64 = 256 << 10;

/// How far reading a file's first record as one kind gets. Later variants are better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attempt {
    /// It fails at this offset, in a way that the wrong kind does.
    Misread(u64),
    Failed(u64),
    /// Its front is longer than the head.
    Unfinished,
    /// Selected rows with the one id 8 also get this far as a dense tensor.
    InvalidLod,
    Clean,
}

/// The kind of record that gets further into `head`. The wrong one fails within 300 bytes.
pub fn kind_of(head: &[u8], mut options: DecodeOptions) -> Record {
    options.drop_invalid_lod = false;
    if attempt(head, Record::SelectedRows, options) > attempt(head, Record::Dense, options) {
        Record::SelectedRows
    } else {
        Record::Dense
    }
}

fn attempt(head: &[u8], record: Record, options: DecodeOptions) -> Attempt {
    let mut decoder = saved::Decoder::with_options(record, options);
    let error = match decoder.push(&mut Bytes::copy_from_slice(head)).nth(1) {
        Some(Ok(_)) => return Attempt::Clean,
        Some(Err(error)) => error,
        None => return Attempt::Unfinished,
    };
    let offset = error.offset().unwrap_or(0);
    match error.kind() {
        ErrorKind::InvalidLod { .. } => Attempt::InvalidLod,
        ErrorKind::UnknownCode {
            what: "record version",
            ..
        }
        | ErrorKind::MissingField(_)
        | ErrorKind::OverLimit {
            limit: "max_lod_levels",
            ..
        } => Attempt::Misread(offset),
        _ => Attempt::Failed(offset),
    }
}

/// Whether bytes follow the first record. A fault in it is left for the real reading to report.
pub fn has_several(file: &File, record: Record) -> Result<bool> {
    let mut options = DecodeOptions::default();
    options.drop_invalid_lod = true;
    options.limits.max_values_len = u64::MAX;
    let mut reader = Reader::new(file, saved::Decoder::with_options(record, options));
    while let Ok(Some(event)) = reader.read_event() {
        if let Event::VariableStart(_, first) = event {
            return Ok(reader.decoder().position() + first.byte_len() < file.metadata()?.len());
        }
    }
    Ok(false)
}

/// The dtype and shape of each record. It reads little of the values.
pub fn scan(mut file: &File, record: Record, options: DecodeOptions) -> Result<Vec<Description>> {
    let mut records = Vec::new();
    let mut start = 0;
    'file: loop {
        file.seek(SeekFrom::Start(start))?;
        let mut reader = Reader::new(file, saved::Decoder::with_options(record, options));
        while let Some(event) = reader.read_event()? {
            let Event::VariableStart(_, description) = event else {
                continue;
            };
            check_limit!(options.limits, max_variables, records.len() + 1)?;
            let len = description.byte_len();
            records.push(description.into_plain());
            if len > MAX_READ_THROUGH_LEN {
                start += reader.decoder().position() + len;
                continue 'file;
            }
            reader.skip_values();
        }
        return Ok(records);
    }
}
