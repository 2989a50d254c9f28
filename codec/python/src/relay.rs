//! Takes the variables of a stream to targets of which some are on GPUs.

use std::collections::HashSet;

use varwire::files::{Checkpoint, Tensor};
use varwire::{Bytes, Collector, Decoder, Envelope, Item, Name, Result};

use crate::targets::Targets;

/// Variables wait on the host until they add up to this.
const BATCH_LEN: u64 = 64 << 20;

pub struct Relay {
    tied_names: HashSet<Name>,
    batch: Checkpoint,
    batch_len: u64,
    /// These wait for the end of the message, so that they can be compared.
    tied: Checkpoint,
}

impl Relay {
    pub fn new(targets: &Targets) -> Result<Self> {
        Ok(Self {
            tied_names: targets.tied_names()?,
            batch: empty(),
            batch_len: 0,
            tied: empty(),
        })
    }

    /// As `Collector::next_into`, for a message that has been announced.
    pub fn next_into(
        &mut self,
        collector: &mut Collector<impl Decoder>,
        input: &mut Bytes,
        targets: &mut Targets,
    ) -> Result<Option<Envelope>> {
        while let Some(item) = collector.next_item(input)? {
            let Item::Variable(name, variable) = item else {
                self.write_batch(targets)?;
                targets.fill_from(&self.tied)?;
                return collector.take_envelope().map(Some);
            };
            if self.tied_names.contains(&name) {
                self.tied.push(Tensor::new(name, variable))?;
                continue;
            }
            self.batch_len += variable.byte_len();
            self.batch.push(Tensor::new(name, variable))?;
            if self.batch_len >= BATCH_LEN {
                self.write_batch(targets)?;
            }
        }
        Ok(None)
    }

    fn write_batch(&mut self, targets: &mut Targets) -> Result<()> {
        self.batch_len = 0;
        targets.fill_from(&std::mem::replace(&mut self.batch, empty()))
    }
}

fn empty() -> Checkpoint {
    Checkpoint::new(Envelope::default())
}
