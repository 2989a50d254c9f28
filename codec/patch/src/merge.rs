//! Joins two updates into one, without their base.

use varwire_core::{Changes, Error, ErrorKind, Message, Patch, Result, Variable};

use crate::apply::apply_to_one;
use crate::block::{Change, word_mask};
use crate::coded::{Coder, find_blocks};
use crate::marks::forget_marks;
use crate::pairing::check_fits;

/// The update that does what `first` and then `second` would, with the envelope of `second`. A word
/// that both change is listed once, and one that `second` changes back is not listed.
///
/// # Errors
/// Fails, naming the tensor, if a patch of `second` is not for what `first` gives, if a patch is
/// damaged, or if memory runs out. For one tensor in four billion, the checksums before and after are
/// equal by chance. That fails too, and the updates must then be applied one by one.
pub fn merge(first: &Message, second: &Message) -> Result<Message> {
    first.envelope().check_succeeded()?;
    second.envelope().check_succeeded()?;
    let mut merged = Message::from(second.envelope().clone());
    forget_marks(merged.envelope_mut());
    for (name, later) in second.variables() {
        let variable = match (first.get(name), later.patch()) {
            (Some(earlier), Some(Patch::Changes(changes))) => follow(earlier, later, changes),
            _ => Ok(later.clone()),
        };
        merged.push(name, variable.map_err(|error| error.in_variable(name))?)?;
    }
    for (name, earlier) in first.variables() {
        if second.get(name).is_none() {
            merged.push(name, earlier.clone())?;
        }
    }
    Ok(merged)
}

/// What `earlier` and then the patch `later` come to.
fn follow(earlier: &Variable, later: &Variable, later_changes: &Changes) -> Result<Variable> {
    let earlier_changes = match earlier.patch() {
        Some(Patch::Changes(changes)) => changes,
        Some(_) => return Err(ErrorKind::Misuse("it is patched after it has been removed").into()),
        None => return patch_whole(earlier, later, later_changes),
    };
    check_fits(earlier_changes.tensor(), later)?;
    check_follows(earlier_changes.new_crc(), later_changes)?;

    let mut earlier_blocks = find_blocks(earlier_changes, earlier.bytes())?
        .into_iter()
        .peekable();
    let mut later_blocks = find_blocks(later_changes, later.bytes())?
        .into_iter()
        .peekable();
    let mut coder = Coder::new(later_changes.tensor());
    loop {
        let next_blocks = [earlier_blocks.peek(), later_blocks.peek()];
        let Some(start) = next_blocks
            .iter()
            .flatten()
            .map(|block| block.range.start)
            .min()
        else {
            break;
        };
        let mut changes = Vec::new();
        for (blocks, patch) in [(&mut earlier_blocks, earlier), (&mut later_blocks, later)] {
            if let Some(block) = blocks.next_if(|block| block.range.start == start) {
                let mut more = Vec::new();
                block.decode_from(patch.bytes(), &mut more)?;
                changes.append(&mut more);
            }
        }
        add_up(&mut changes, later_changes.tensor().dtype().word_len());
        coder.add_block(start, &changes)?;
    }

    let merged = coder.finish(earlier_changes.base_crc(), later_changes.new_crc())?;
    merged.ok_or_else(|| {
        Error::unrepresentable("the values differ before and after, but their checksums are equal")
    })
}

/// Turns two lists of changes, one after the other, into the list of their sums.
fn add_up(changes: &mut Vec<Change>, word_len: usize) {
    changes.sort_by_key(|change| change.position);
    changes.dedup_by(|later, earlier| {
        let is_same_word = later.position == earlier.position;
        if is_same_word {
            earlier.difference =
                earlier.difference.wrapping_add(later.difference) & word_mask(word_len);
        }
        is_same_word
    });
    changes.retain(|change| change.difference != 0);
}

fn patch_whole(whole: &Variable, patch: &Variable, changes: &Changes) -> Result<Variable> {
    check_fits(whole, patch)?;
    check_follows(crc32fast::hash(whole.bytes()), changes)?;
    let mut patched = whole.clone();
    apply_to_one(&mut patched, patch)?;
    Ok(patched)
}

fn check_follows(found: u32, changes: &Changes) -> Result<()> {
    let expected = changes.base_crc();
    if found != expected {
        return Err(ErrorKind::WrongBase { expected, found }.into());
    }
    Ok(())
}
