//! The metadata that ties shards to the message that they were cut from.

use anyhow::{Result, ensure};
use crc32fast::Hasher;
use varwire::{Envelope, Message};

/// The CRC-32 of the values of all variables, in order.
const VALUES_KEY: &str = "varwire.sharded_crc32";

/// The CRC-32 of all else about the variables, such as their names.
const OUTLINE_KEY: &str = "varwire.sharded_outline_crc32";

pub const KEYS: [&str; 2] = [VALUES_KEY, OUTLINE_KEY];

/// Adds the checksums of `message` to its metadata, for each of its shards to carry.
pub fn stamp(message: &mut Message) {
    let checksums = [values_crc(message), outline_crc(message)];
    for (key, checksum) in KEYS.into_iter().zip(checksums) {
        message.envelope_mut().metadata.insert(key.into(), checksum);
    }
}

pub fn is_stamped(envelope: &Envelope) -> bool {
    envelope.metadata.contains_key(VALUES_KEY)
}

/// Fails unless `whole` matches the checksums in its metadata, where it has any.
pub fn verify(whole: &Message) -> Result<()> {
    let check = |key: &str, what: &str, crc_of: fn(&Message) -> String| {
        ensure!(
            whole
                .envelope()
                .metadata
                .get(key)
                .is_none_or(|stamped| *stamped == crc_of(whole)),
            "the assembled {what} do not match their checksum {key}, so a shard is damaged; \
             pass --ignore-checksum if it was changed on purpose"
        );
        Ok(())
    };
    check(VALUES_KEY, "values", values_crc)?;
    check(OUTLINE_KEY, "names and shapes", outline_crc)
}

fn values_crc(message: &Message) -> String {
    let mut crc = Hasher::new();
    for (_, variable) in message.variables() {
        crc.update(variable.bytes());
    }
    format!("{:08x}", crc.finalize())
}

/// `format-spec/dist.md` lists the bytes that it covers.
fn outline_crc(message: &Message) -> String {
    let mut crc = Hasher::new();
    for (name, variable) in message.variables() {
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
    format!("{:08x}", crc.finalize())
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
