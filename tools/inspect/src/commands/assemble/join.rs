//! Joins one message of each rank into the whole message.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use varwire::files::internal::{abridged, escape};
use varwire::files::{Checkpoint, Tensor};
use varwire::{Envelope, Name};

use crate::notice::notice;
use crate::origin;
use crate::pairs::have_same_values;

/// One rank's part of a message.
pub struct Shard<'a> {
    /// What to call its file in errors.
    pub label: &'a str,
    pub message: &'a Checkpoint,
}

/// A value that a shard holds, with the label of that shard's file.
#[derive(Clone, Copy)]
struct Held<'a, T> {
    label: &'a str,
    value: T,
}

/// The whole message. It has each variable that any shard has, in the order of first appearance.
pub fn join(shards: &[Shard<'_>]) -> Result<Checkpoint> {
    debug_assert!(!shards.is_empty());
    let mut whole = Checkpoint::new(join_envelopes(shards)?);
    for shard in shards {
        for tensor in shard.message.tensors() {
            if !whole.contains(tensor.name()) {
                whole.push(join_variable(tensor.name(), shards)?)?;
            }
        }
    }
    Ok(whole)
}

/// The first shard's envelope, with the metadata of all of them.
fn join_envelopes(shards: &[Shard<'_>]) -> Result<Envelope> {
    let mut envelope = shards[0].message.envelope().clone();
    let mut differing_keys = BTreeSet::new();
    for (key, first) in first_metadata(shards)? {
        envelope.metadata.insert(key.clone(), first.value.clone());

        let agrees = |shard: &Shard<'_>| shard.metadata().get(key) == Some(first.value);
        if !shards.iter().all(agrees) {
            differing_keys.insert(escape(key));
        }
    }

    if !differing_keys.is_empty() {
        notice(format_args!(
            "the metadata {} differs between the inputs; each key keeps its first value",
            abridged(differing_keys.iter())
        ));
    }
    Ok(envelope)
}

/// The first value of each key in the shards' metadata. Fails if they differ in a checksum, since
/// they were then cut from different messages.
fn first_metadata<'a>(shards: &[Shard<'a>]) -> Result<BTreeMap<&'a String, Held<'a, &'a String>>> {
    let mut firsts = BTreeMap::new();
    for shard in shards {
        let label = shard.label;
        for (key, value) in shard.metadata() {
            let first = firsts.entry(key).or_insert(Held { label, value });
            if origin::is_checksum_key(key) {
                ensure!(
                    value == first.value,
                    "{} and {label} hold pieces of different tensors: they differ in {key}",
                    first.label
                );
            }
        }
    }
    Ok(firsts)
}

/// The whole of the variable `name`, which at least one shard has.
fn join_variable(name: &Name, shards: &[Shard<'_>]) -> Result<Tensor> {
    let mut parts = Vec::new();
    let mut is_sharded = false;
    for shard in shards {
        if let Ok(value) = shard.message.get(name) {
            is_sharded |= value.description()?.dist().is_some();
            parts.push(Held {
                label: shard.label,
                value,
            });
        }
    }

    if is_sharded {
        let tensors: Vec<Tensor> = parts.iter().map(|part| part.value.clone()).collect();
        return Ok(Tensor::assemble(&tensors)?);
    }

    // Each rank that has it has all of it, so the copies must agree.
    let first = parts[0];
    for other in &parts[1..] {
        let is_alike = other.value.description()? == first.value.description()?;
        ensure!(
            is_alike && have_same_values(other.value, first.value)?,
            "variable {name:?} is not sharded, and differs between {} and {}",
            first.label,
            other.label
        );
    }
    Ok(first.value.clone())
}

impl<'a> Shard<'a> {
    fn metadata(&self) -> &'a BTreeMap<String, String> {
        &self.message.envelope().metadata
    }
}
