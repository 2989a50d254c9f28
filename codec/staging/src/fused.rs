//! Many variables in one buffer.

use std::sync::Arc;

use varwire_core::format::check_distinct;
use varwire_core::{Description, Name, Result, Scope, Variable};

use crate::broadcast::check_scopes;
use crate::{Device, Place, Staging, Values};

/// As CUDA aligns an allocation, so that kernels see no difference.
const ALIGNMENT: u64 = 256;

/// Variables packed in order into one buffer, each at a multiple of 256 bytes from its start. The
/// bytes between them are unspecified.
///
/// The layout depends on the sizes alone, so ranks that fuse alike can hand
/// [`values`](Self::values) to NCCL.
#[derive(Clone, Debug)]
pub struct Fused<D: Device> {
    values: Values<D>,
    layout: Arc<[(Name, (Description, u64))]>,
}

impl<D: Device> Fused<D> {
    /// The whole buffer, with its address and length.
    pub fn values(&self) -> &Values<D> {
        &self.values
    }

    /// The variables, whose values are parts of that buffer.
    pub fn variables(&self) -> impl ExactSizeIterator<Item = (&Name, Variable<Values<D>>)> {
        self.layout.iter().map(|(name, (description, offset))| {
            let values = self.values.slice(*offset, description.byte_len());
            (
                name,
                Variable::new(description.clone(), values).expect("it was cut to that size"),
            )
        })
    }
}

impl<D: Device> Staging<D> {
    /// Starts to pack these variables, wherever they are, into one buffer at `place`. Those on the
    /// host take one copy for each pinned slot that they fill, and those on a device one each.
    pub fn fuse(
        &self,
        scope: &Scope<Values<D>>,
        names: &[impl AsRef<str>],
        place: Place,
    ) -> Result<Fused<D>> {
        let (mut layout, mut parts, mut offset) = (Vec::new(), Vec::new(), 0);
        for name in names.iter().map(AsRef::as_ref) {
            let variable = scope.get(name)?;
            self.check(variable.storage().place())
                .map_err(|error| error.in_variable(name))?;
            layout.push((name.into(), (variable.description().clone(), offset)));
            parts.push((offset, variable.storage()));
            offset = (offset + variable.byte_len()).next_multiple_of(ALIGNMENT);
        }
        check_distinct(&layout, |_| None)?;
        Ok(Fused {
            values: self.pack(&parts, place)?,
            layout: layout.into(),
        })
    }

    /// [`broadcast`](Self::broadcast) of all the fused variables, under their own names, at one
    /// transfer for each target. A target is a place and a position in `scopes`. One at the place of
    /// `fused` gets that very buffer.
    pub fn broadcast_fused(
        &self,
        scopes: &mut [Scope<Values<D>>],
        fused: &Fused<D>,
        targets: &[(Place, usize)],
    ) -> Result<Vec<Fused<D>>> {
        check_scopes(scopes.len(), targets.iter().map(|&(_, scope)| scope))?;
        let places = targets
            .iter()
            .map(|&(place, _)| Some(place).filter(|&place| place != fused.values.place()));
        let copies = self
            .spread(&fused.values, places)?
            .into_iter()
            .zip(targets)
            .map(|(values, &(_, scope))| {
                let copy = Fused {
                    values,
                    layout: fused.layout.clone(),
                };
                copy.variables()
                    .for_each(|(name, variable)| _ = scopes[scope].insert(name, variable));
                copy
            });
        Ok(copies.collect())
    }
}
