//! Looks at the records of a file of saved tensors, before the file is read in earnest.

use std::sync::Arc;

use varwire_core::{Bytes, Decoder, Description, ErrorKind, Event, Result};
use varwire_io::Reader;
use varwire_paddle::DecodeOptions;
use varwire_paddle::saved::{self, Record};

use crate::Format;
use crate::read::scanner::Scanner;
use crate::read::source::Source;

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
pub fn has_several(file: &Arc<Source>, kind: Record) -> bool {
    let mut options = DecodeOptions::default();
    options.drop_invalid_lod = true;
    options.limits.max_values_len = u64::MAX;

    let mut reader = Reader::new(file.reader(), saved::Decoder::with_options(kind, options));
    while let Ok(Some(event)) = reader.read_event() {
        if let Event::VariableStart(_, first) = event {
            let first_end = reader.decoder().position() + first.byte_len();
            return first_end < file.len();
        }
    }
    false
}

/// The dtype and shape of each record. It reads little of the values.
pub fn scan(file: &Arc<Source>, kind: Record, options: DecodeOptions) -> Result<Vec<Description>> {
    let decoder = Box::new(saved::Decoder::with_options(kind, options));
    let listing = Scanner::new(file.clone(), Format::Pdiparams, decoder).next_listing()?;

    let mut records = Vec::new();
    for entry in listing.entries {
        records.push(entry.description.into_plain());
    }
    Ok(records)
}
