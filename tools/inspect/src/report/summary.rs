//! What a report knows of each message and variable, however it is printed.

use std::ops::Range;

use varwire::files::Format;
use varwire::frame::{Codec, StoredChunk};
use varwire::{Description, Dist, Envelope, Kind, Name, Patch, Stored};

use super::stats::Stats;

pub struct MessageSummary {
    /// Its place among the messages of the report, from 0.
    pub index: usize,
    /// The format that it came in.
    pub format: Format,
    pub envelope: Envelope,
    pub variables: Vec<VariableSummary>,
}

/// The optional parts are boxed, since a message may have a million variables.
pub struct VariableSummary {
    pub name: Name,
    pub description: Description,
    /// The checksum of the values so far.
    crc: crc32fast::Hasher,
    /// Only with `--stats`.
    pub stats: Option<Box<Stats>>,
    /// Only if `--values` names this variable.
    pub values: Option<Vec<u8>>,
    /// The codecs and the compressed size of the values. Only a frame has them.
    pub stored: Option<Box<Stored>>,
}

impl VariableSummary {
    pub fn new(name: Name, description: Description) -> Self {
        Self {
            name,
            description,
            crc: crc32fast::Hasher::new(),
            stats: None,
            values: None,
            stored: None,
        }
    }

    /// Takes in the next piece of the values.
    pub fn add_values(&mut self, piece: &[u8]) {
        self.crc.update(piece);
        if let Some(values) = &mut self.values {
            values.extend_from_slice(piece);
        }
    }

    /// The CRC-32 of the values, in hex.
    pub fn crc32(&self) -> String {
        format!("{:08x}", self.crc.clone().finalize())
    }
}

/// Works out how a frame stores a variable, from the chunks that it was read with.
#[derive(Default)]
pub struct ChunkTally {
    len: u64,
    codecs: Vec<Codec>,
}

impl ChunkTally {
    pub fn add(&mut self, chunks: &[StoredChunk]) {
        for chunk in chunks {
            self.len += chunk.encoded_len() as u64;
            if !self.codecs.contains(&chunk.codec()) {
                self.codecs.push(chunk.codec());
            }
        }
    }

    /// Without any chunks, the `values_len` bytes were raw.
    pub fn into_stored(mut self, values_len: u64) -> Stored {
        if self.codecs.is_empty() {
            return Stored::new(values_len, vec![Codec::None.name()]);
        }
        self.codecs.sort_by_key(|codec| codec.id());
        Stored::new(self.len, self.codecs.into_iter().map(Codec::name).collect())
    }
}

/// A variable's kind, by its JSON name.
pub fn kind_name(description: &Description) -> &'static str {
    match description.kind() {
        Kind::SelectedRows(_) => "selected_rows",
        Kind::Dist(_) => "dist",
        Kind::Patch(_) => "patch",
        _ => "dense",
    }
}

pub fn action_name(patch: &Patch) -> &'static str {
    match patch {
        Patch::Changes(_) => "changes",
        _ => "removal",
    }
}

/// For each dim of a dist tensor, the ranges of global indices that its shard holds.
pub fn held_ranges(
    description: &Description,
    dist: &Dist,
) -> impl Iterator<Item = impl Iterator<Item = Range<u64>> + Clone> + Clone {
    // An empty shard is said to hold none. It has no values to bound its other dims, which could
    // claim any number of ranges.
    let is_empty = description.byte_len() == 0;
    let max_count = if is_empty { 0 } else { usize::MAX };
    dist.ranges().map(move |ranges| ranges.take(max_count))
}
