//! Makes an update from two versions of a model that are on a device.

use varwire_core::{ErrorKind, Message, Result, Scope, Variable};
use varwire_patch::internal::{BLOCK_LEN, Coder, diff_with, make_patch};

use super::{blocks_to_compare, cut_list};
use crate::device::BLOCK;
use crate::values::Repr;
use crate::workbench::{CHANGE_LEN, ChangeTask};
use crate::{Device, Staging, Values};

impl<D: Device> Staging<D> {
    /// `varwire::patch::diff` for tensors on devices. Send the update with [`encode`](Self::encode).
    ///
    /// If both versions of a tensor are on one GPU, only its changes come to the host. It goes whole
    /// if listing them would take more bytes than it has, and then shares the memory of `new`.
    ///
    /// # Errors
    /// Fails if a tensor is a patch itself, if a device is missing, out of memory or fails, or if no
    /// slot comes free in time.
    pub fn diff(
        &self,
        base: &Scope<Values<D>>,
        new: &Scope<Values<D>>,
    ) -> Result<Message<Values<D>>> {
        diff_with(base, new, |base, new| {
            if let Some(base) = base
                && let Some(patch) = self.make_patch(base, new)?
            {
                let (description, coded) = patch.into_parts();
                return Variable::new(description, coded.into());
            }
            Ok(new.clone())
        })
    }

    /// It is `None` if the tensor should go whole.
    fn make_patch(
        &self,
        base: &Variable<Values<D>>,
        new: &Variable<Values<D>>,
    ) -> Result<Option<Variable>> {
        let on_host = || make_patch(&self.download(base)?, &self.download(new)?);
        let (
            Repr::Device {
                ordinal,
                span: base_span,
            },
            Repr::Device { span: new_span, .. },
        ) = (&base.storage().0, &new.storage().0)
        else {
            return on_host();
        };
        let is_in_one_place = base.storage().place() == new.storage().place();
        let Some(mut lease) = self.workbench_of(*ordinal)?.filter(|_| is_in_one_place) else {
            return on_host();
        };
        base_span.is_ready(BLOCK)?;
        new_span.is_ready(BLOCK)?;

        // The changes are counted first, so that their list can have exactly their size.
        let workbench = lease.workbench();
        let mut blocks = blocks_to_compare(base_span, new_span, new.dtype().word_len());
        let counts = workbench.work_on(ChangeTask::Find, &blocks)?;
        let wide_counts = || counts.iter().map(|&count| u64::from(count));
        let list_len = wide_counts().sum::<u64>() * CHANGE_LEN;
        if list_len > new.byte_len() {
            return Ok(None);
        }
        let list = self.allocate(self.device(*ordinal)?, list_len)?;
        for (block, part) in blocks.iter_mut().zip(cut_list(&list, wide_counts())) {
            block.list = part;
        }
        if workbench.work_on(ChangeTask::Find, &blocks)? != counts {
            return Err(ErrorKind::Misuse("it was written while its patch was being made").into());
        }
        let crcs = workbench.checksums(&[base_span.clone(), new_span.clone()])?;

        let mut coder = Coder::new(new);
        let changes = self.download_list(*ordinal, &list)?;
        let mut rest = &changes[..];
        for (index, count) in (0..).zip(counts) {
            let of_block;
            (of_block, rest) = rest.split_at(count as usize);
            coder.add_block(index * BLOCK_LEN, of_block)?;
        }
        if !coder.pays() {
            return Ok(None);
        }
        coder.finish(crcs[0], crcs[1])
    }
}
