//! Fuses many variables into one buffer, so that a broadcast moves them all with one copy.

use std::sync::Arc;

use varwire_core::format::check_distinct;
use varwire_core::{Description, Name, Result, Scope, Variable};

use crate::broadcast::{Wanted, check_scope};
use crate::pack::Part;
use crate::{Device, Place, Staging, Values};

/// CUDA aligns every allocation to this many bytes. A fused variable is aligned likewise, so that
/// GPU kernels see no difference.
const ALIGNMENT: u64 = 256;

/// Variables packed in order into one buffer, each at a multiple of 256 bytes from its start. The
/// bytes between them are unspecified.
///
/// The layout depends on the sizes alone. Processes that fuse the same list of variables can
/// therefore hand [`values`](Self::values) to NCCL, NVIDIA's library for copies between GPUs.
#[derive(Clone, Debug)]
pub struct Fused<D: Device> {
    values: Values<D>,
    layout: Arc<[(Name, Member)]>,
}

/// One variable of a fused buffer.
#[derive(Debug)]
struct Member {
    description: Description,
    /// Where its values start in the buffer.
    offset: u64,
}

impl<D: Device> Fused<D> {
    /// The whole buffer, with its address and length.
    pub fn values(&self) -> &Values<D> {
        &self.values
    }

    /// The variables, whose values are parts of that buffer.
    pub fn variables(&self) -> impl ExactSizeIterator<Item = (&Name, Variable<Values<D>>)> {
        self.layout
            .iter()
            .map(|(name, member)| (name, self.variable(member)))
    }

    fn variable(&self, member: &Member) -> Variable<Values<D>> {
        let description = member.description.clone();
        let values = self.values.slice(member.offset, description.byte_len());
        Variable::new(description, values).expect("it was cut to that size")
    }
}

impl<D: Device> Staging<D> {
    /// Starts to pack the variables of `scope` that have these names, wherever they are, into one
    /// buffer at `place`.
    ///
    /// Variables on the host take one copy for each pinned slot that they fill. Variables on a
    /// device take one copy each.
    ///
    /// # Errors
    /// Fails before anything is copied if a name is unknown or repeated, or if a device is missing.
    /// It also fails if memory runs out, if a device fails, or if no slot comes free in time.
    pub fn fuse(
        &self,
        scope: &Scope<Values<D>>,
        names: &[impl AsRef<str>],
        place: Place,
    ) -> Result<Fused<D>> {
        let mut layout = Vec::new();
        let mut parts = Vec::new();
        let mut offset = 0;
        for name in names {
            let name = name.as_ref();
            let variable = scope.get(name)?;
            let values = variable.storage();
            self.check_place(values.place())
                .map_err(|error| error.in_variable(name))?;

            let member = Member {
                description: variable.description().clone(),
                offset,
            };
            layout.push((Name::from(name), member));
            parts.push(Part { offset, values });
            offset = (offset + variable.byte_len()).next_multiple_of(ALIGNMENT);
        }
        // The names come from no input, so an error has no byte offset to give.
        check_distinct(&layout, |_index| None)?;

        Ok(Fused {
            values: self.pack(&parts, place)?,
            layout: layout.into(),
        })
    }

    /// Like [`broadcast`](Self::broadcast), but for all the fused variables, under their own names,
    /// and with one transfer for each target.
    ///
    /// A target is a place and an index into `scopes`. A target at the place of `fused` gets that
    /// very buffer, and not a copy. With [`Options::nccl`](crate::Options::nccl), one call to
    /// NCCL fills all the other GPUs.
    ///
    /// # Errors
    /// Fails as `broadcast` does. An error changes no scope.
    pub fn broadcast_fused(
        &self,
        scopes: &mut [Scope<Values<D>>],
        fused: &Fused<D>,
        targets: &[(Place, usize)],
    ) -> Result<Vec<Fused<D>>> {
        let mut wanted = Vec::with_capacity(targets.len());
        for &(place, scope) in targets {
            check_scope(scope, scopes.len())?;
            if place == fused.values.place() {
                wanted.push(Wanted::Source);
            } else {
                wanted.push(Wanted::CopyAt(place));
            }
        }
        let places: Vec<Place> = targets.iter().map(|(place, _)| *place).collect();
        let by_ring = self.copy_by_ring(&fused.values, &places)?;
        // Each of those copies serves the first target at its place, and `spread` serves the rest.
        let first_at = |copy: &Values<D>| places.iter().position(|&place| place == copy.place());
        for index in by_ring.iter().filter_map(first_at) {
            wanted[index] = Wanted::Source;
        }
        let mut buffers = self.spread(&fused.values, &wanted)?;
        for copy in by_ring {
            if let Some(index) = first_at(&copy) {
                buffers[index] = copy;
            }
        }

        let mut copies = Vec::with_capacity(targets.len());
        for (values, &(_, scope)) in buffers.into_iter().zip(targets) {
            let copy = Fused {
                values,
                layout: fused.layout.clone(),
            };
            for (name, variable) in copy.variables() {
                scopes[scope].insert(name, variable);
            }
            copies.push(copy);
        }
        Ok(copies)
    }
}
