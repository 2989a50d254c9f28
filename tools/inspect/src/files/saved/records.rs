//! Looks at the records of a file of saved tensors, before the file is read in earnest.

use std::fs::File;
use std::io::{Seek, SeekFrom};

use anyhow::Result;
use varwire::io::Reader;
use varwire::paddle::DecodeOptions;
use varwire::paddle::saved::{self, Record};
use varwire::{Bytes, Decoder, Description, ErrorKind, Event, check_limit};

/// Values up to this size are read and thrown away. Longer ones are passed over with a seek.
const MAX_READ_THROUGH_LEN: u64 = 256 << 10;

/// How far reading a file's first record as one kind gets. Later variants are better, and within a
/// variant so is a later offset.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attempt {
    /// It fails in a way that is typical of the wrong kind.
    Misread {
        offset: u64,
    },
    /// It fails in some other way, as a damaged record of the right kind would.
    Failed {
        offset: u64,
    },
    /// The head ends before the record's values begin.
    Unfinished,
    /// All is well but for the LoD. That is not conclusive: selected rows with the one id 8 also
    /// get this far as a dense tensor.
    InvalidLod,
    Clean,
}

/// The kind of the records in a file that starts with `head`.
///
/// The file does not say, so both kinds are tried, and the one that gets further wins. The wrong
/// one fails within 300 bytes.
pub fn kind_of(head: &[u8], mut options: DecodeOptions) -> Record {
    // An invalid LoD is evidence here, so it must not be dropped.
    options.drop_invalid_lod = false;

    let as_rows = attempt(head, Record::SelectedRows, options);
    let as_dense = attempt(head, Record::Dense, options);
    if as_rows > as_dense {
        Record::SelectedRows
    } else {
        Record::Dense
    }
}

fn attempt(head: &[u8], kind: Record, options: DecodeOptions) -> Attempt {
    let mut decoder = saved::Decoder::with_options(kind, options);
    let mut input = Bytes::copy_from_slice(head);

    // The first event starts the message, whatever the input. The second starts the first record.
    let error = match decoder.push(&mut input).nth(1) {
        Some(Ok(_)) => return Attempt::Clean,
        Some(Err(error)) => error,
        None => return Attempt::Unfinished,
    };

    let offset = error.offset().unwrap_or(0);
    match error.kind() {
        ErrorKind::InvalidLod { .. } => Attempt::InvalidLod,
        kind if is_typical_of_misreading(kind) => Attempt::Misread { offset },
        _ => Attempt::Failed { offset },
    }
}

/// Whether this is one of the faults that come of reading a record as the wrong kind.
fn is_typical_of_misreading(fault: &ErrorKind) -> bool {
    match fault {
        ErrorKind::UnknownCode { what, .. } => *what == "record version",
        ErrorKind::OverLimit { limit, .. } => *limit == "max_lod_levels",
        ErrorKind::MissingField(_) => true,
        _ => false,
    }
}

/// Whether bytes follow the first record. A fault in it is left for the real reading to report.
pub fn has_several(file: &File, kind: Record) -> Result<bool> {
    let mut options = DecodeOptions::default();
    options.drop_invalid_lod = true;
    options.limits.max_values_len = u64::MAX;

    let mut reader = Reader::new(file, saved::Decoder::with_options(kind, options));
    while let Ok(Some(event)) = reader.read_event() {
        if let Event::VariableStart(_, first) = event {
            let first_end = reader.decoder().position() + first.byte_len();
            return Ok(first_end < file.metadata()?.len());
        }
    }
    Ok(false)
}

/// The dtype and shape of each record. It reads little of the values.
pub fn scan(mut file: &File, kind: Record, options: DecodeOptions) -> Result<Vec<Description>> {
    let mut records = Vec::new();

    // A decoder cannot seek. But a file has no header, so a new decoder can begin at any record.
    let mut decoder_start = 0;
    file.rewind()?;
    let mut reader = Reader::new(file, saved::Decoder::with_options(kind, options));

    while let Some(event) = reader.read_event()? {
        let Event::VariableStart(_, description) = event else {
            continue;
        };
        check_limit!(options.limits, max_variables, records.len() + 1)?;
        let values_len = description.byte_len();
        records.push(description.into_plain());

        if values_len <= MAX_READ_THROUGH_LEN {
            reader.skip_values();
        } else {
            decoder_start += reader.decoder().position() + values_len;
            file.seek(SeekFrom::Start(decoder_start))?;
            reader = Reader::new(file, saved::Decoder::with_options(kind, options));
        }
    }
    Ok(records)
}
