//! The checksums that tie shards to the message that they were cut from.
//!
//! `shard` stamps two checksums of the whole message into the metadata of every rank's file, and
//! `assemble` checks its result against them. `format-spec/dist.md` lists the bytes that they
//! cover, under "A set of shard files".

use anyhow::{Result, ensure};
use crc32fast::Hasher;
use varwire::Envelope;
use varwire::files::Checkpoint;

use crate::terminal::progress;

/// A checksum of a whole message, and its place in the metadata.
struct Checksum {
    key: &'static str,
    /// What it covers, in the words of an error message.
    subject: &'static str,
    compute: fn(&Checkpoint) -> Result<u32>,
}

const VALUES: Checksum = Checksum {
    key: "varwire.sharded_crc32",
    subject: "values",
    compute: values_crc,
};

const OUTLINE: Checksum = Checksum {
    key: "varwire.sharded_outline_crc32",
    subject: "names and shapes",
    compute: outline_crc,
};

const CHECKSUMS: [Checksum; 2] = [VALUES, OUTLINE];

impl Checksum {
    /// The checksum of `message`, as the metadata holds it.
    fn text(&self, message: &Checkpoint) -> Result<String> {
        Ok(format!("{:08x}", (self.compute)(message)?))
    }
}

/// Adds the checksums of `message` to its metadata, for each of its shards to carry.
pub fn stamp(message: &mut Checkpoint) -> Result<()> {
    for checksum in CHECKSUMS {
        let text = checksum.text(message)?;
        let metadata = &mut message.envelope_mut().metadata;
        metadata.insert(checksum.key.into(), text);
    }
    Ok(())
}

/// Takes the checksums out of the metadata again.
pub fn remove_stamp(message: &mut Checkpoint) {
    for checksum in CHECKSUMS {
        message.envelope_mut().metadata.remove(checksum.key);
    }
}

/// Whether this is the envelope of a message that `shard` wrote.
pub fn is_stamped(envelope: &Envelope) -> bool {
    envelope.metadata.contains_key(VALUES.key)
}

/// Whether this key of the metadata holds one of the checksums.
pub fn is_checksum_key(key: &str) -> bool {
    CHECKSUMS.iter().any(|checksum| checksum.key == key)
}

/// Fails unless `whole` matches the checksums in its metadata, where it has any.
pub fn verify(whole: &Checkpoint) -> Result<()> {
    for checksum in CHECKSUMS {
        let Checksum { key, subject, .. } = checksum;
        let Some(stamped) = whole.envelope().metadata.get(key) else {
            continue;
        };
        ensure!(
            *stamped == checksum.text(whole)?,
            "the assembled {subject} do not match their checksum {key}, so a shard is damaged; \
             pass --ignore-checksum if it was changed on purpose"
        );
    }
    Ok(())
}

/// The CRC-32 of the values of all variables, in order.
fn values_crc(message: &Checkpoint) -> Result<u32> {
    let progress = progress(message.byte_len());
    let mut crc = Hasher::new();
    for tensor in message.tensors() {
        for window in tensor.windows() {
            let values = window?.values;
            crc.update(&values);
            progress(values.len() as u64)?;
        }
    }
    Ok(crc.finalize())
}

/// The CRC-32 of all else about the variables, such as their names.
fn outline_crc(message: &Checkpoint) -> Result<u32> {
    let mut crc = Hasher::new();
    for (name, variable) in &message.descriptions()? {
        add_text(&mut crc, name);
        add_text(&mut crc, variable.dtype().name());
        add_numbers(&mut crc, variable.shape());
        for level in variable.lod().levels() {
            add_numbers(&mut crc, level);
        }
        if let Some(rows) = variable.rows() {
            crc.update(&rows.height().to_le_bytes());
            crc.update(rows.id_bytes());
        }
    }
    Ok(crc.finalize())
}

fn add_text(crc: &mut Hasher, text: &str) {
    crc.update(&(text.len() as u64).to_le_bytes());
    crc.update(text.as_bytes());
}

fn add_numbers(crc: &mut Hasher, numbers: &[u64]) {
    crc.update(&(numbers.len() as u64).to_le_bytes());
    for number in numbers {
        crc.update(&number.to_le_bytes());
    }
}
