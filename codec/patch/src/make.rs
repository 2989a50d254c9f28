//! Makes an update from two versions of a model.

use std::ops::Range;

use varwire_core::{
    Buffer, Description, Envelope, Message, Patch, Readable, Result, Scope, Storage, Variable,
};

use crate::block::BLOCK_LEN;
use crate::coded::Coder;
use crate::pairing::check_is_no_patch;
use crate::scan::Scanner;

/// The update that turns the tensors of `base` into those of `new`. Send it as a frame.
///
/// Each tensor of `new` gets a patch, even one that has not changed, so that the receiver checks it
/// too. It goes whole instead if it is new, has another description, has LoD or row ids, or if its
/// patch would take more than half its size. A tensor that `new` lacks gets a removal.
///
/// A whole tensor shares the memory of `new` if that is a buffer. Encode with `Compression::Auto` to
/// compress those.
///
/// # Errors
/// Fails if a tensor is a patch itself, or if memory runs out.
pub fn diff(base: &Scope<impl Readable>, new: &Scope<impl Readable>) -> Result<Message> {
    diff_with(base, new, diff_one)
}

/// A patch against `base` if there is one and that pays, and otherwise `new` whole.
///
/// # Errors
/// Fails if memory runs out.
pub fn diff_one(
    base: Option<&Variable<impl Readable>>,
    new: &Variable<impl Readable>,
) -> Result<Variable> {
    if let Some(base) = base
        && let Some(patch) = make_patch(base, new)?
    {
        return Ok(patch);
    }
    Variable::new(new.description().clone(), new.storage().packed()?)
}

/// [`diff`] for values in any storage. `entry` gives what is sent for one tensor. It is given the
/// base only if a patch is possible.
///
/// # Errors
/// Fails as `diff` and `entry` do.
pub fn diff_with<Base, New, Sent: Storage + From<Buffer>>(
    base: &Scope<Base>,
    new: &Scope<New>,
    mut entry: impl FnMut(Option<&Variable<Base>>, &Variable<New>) -> Result<Variable<Sent>>,
) -> Result<Message<Sent>> {
    let mut update = Message::from(Envelope::default());
    for (name, tensor) in new.iter() {
        check_is_no_patch(tensor).map_err(|error| error.in_variable(name))?;
        let earlier = base.get(name).ok();
        let earlier = earlier.filter(|earlier| {
            tensor.can_be_patched() && earlier.description() == tensor.description()
        });
        update.push(
            name,
            entry(earlier, tensor).map_err(|error| error.in_variable(name))?,
        )?;
    }
    for (name, _) in base.iter() {
        if new.get(name).is_err() {
            let (description, values) = removal().into_parts();
            update.push(name, Variable::new(description, values.into())?)?;
        }
    }
    Ok(update)
}

/// The patch that removes a tensor.
#[expect(clippy::missing_panics_doc, reason = "a removal has no values")]
pub fn removal() -> Variable {
    let description = Description::of_patch(Patch::Removal, 0);
    description
        .and_then(Variable::zeroed)
        .expect("it is valid, and empty")
}

/// The patch between two tensors of one description, or `None` if the new one should go whole.
///
/// # Errors
/// Fails if memory runs out.
pub fn make_patch(
    base: &Variable<impl Readable>,
    new: &Variable<impl Readable>,
) -> Result<Option<Variable>> {
    let mut maker = Maker::new(new);
    let mut base_scratch = Vec::new();
    let mut new_scratch = Vec::new();
    while let Some(range) = maker.next_block() {
        let base_block = base.storage().view(range.clone(), &mut base_scratch)?;
        maker.add_block(base_block, new.storage().view(range, &mut new_scratch)?)?;
        if !maker.coder.pays() {
            return Ok(None);
        }
    }
    let [base_crc, new_crc] = maker.crcs();
    maker.coder.finish(base_crc, new_crc)
}

/// Makes the patch of one tensor, from one block of each version at a time.
pub struct Maker {
    /// The patch so far.
    pub coder: Coder,
    tensor_len: u64,
    scanner: Scanner,
}

impl Maker {
    /// Starts on this tensor.
    pub fn new(tensor: &Description) -> Self {
        Self {
            coder: Coder::new(tensor),
            tensor_len: tensor.byte_len(),
            scanner: Scanner::new(tensor),
        }
    }

    /// The bytes that are due, if any are.
    pub fn next_block(&self) -> Option<Range<u64>> {
        let start = self.scanner.block_start;
        (start < self.tensor_len).then(|| start..self.tensor_len.min(start + BLOCK_LEN))
    }

    /// Takes those bytes of both versions.
    ///
    /// # Errors
    /// Fails if memory runs out.
    pub fn add_block(&mut self, base: &[u8], new: &[u8]) -> Result<()> {
        let start = self.scanner.block_start;
        self.coder.add_block(start, self.scanner.scan(base, new)?)
    }

    /// After the last block, the checksums of the base and of the new values.
    pub fn crcs(&self) -> [u32; 2] {
        self.scanner.crcs()
    }
}
