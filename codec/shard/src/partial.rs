//! The partial axes of a mesh: how they combine their terms, and what sharding gives each term.
//!
//! Along a partial axis every rank holds a *term*, and the tensor is the sum of the terms, or their
//! product, or another reduction. When a tensor is sharded into a sum, only the first term gets its
//! values. The others are filled with 0, which leaves a sum as it is. That element is their
//! *filler*. The filler of a product is 1. The other reductions need none, since the maximum or
//! mean of equal terms is that term.

use varwire_core::number::Component;
use varwire_core::{DType, Description, Error, Placement, Reduction, Result, Sharding};

use crate::accumulator::Accumulator;
use crate::axes::Axes;
use crate::checks::dist_of;
use crate::number::{Encoding, Job, MAX_ELEMENT_LEN, run_job};

/// The bytes of the number 0, in every dtype.
const ZERO: [u8; MAX_ELEMENT_LEN] = [0; MAX_ELEMENT_LEN];

/// The partial axes of a sharding, for tensors of one dtype.
#[derive(Clone, Debug)]
pub(crate) struct Partials {
    pub(crate) dtype: DType,
    /// The outermost axis comes first. The list is empty if there is only one term.
    pub(crate) axes: Vec<PartialAxis>,
    /// Starts with the bytes of the number 1 in this dtype, if there are any axes.
    one: [u8; MAX_ELEMENT_LEN],
}

/// A partial axis of the mesh, or several in a row that have the same reduction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PartialAxis {
    /// What the sharding asks for.
    reduction: Reduction,
    /// What that comes to for the dtype.
    pub(crate) operation: Operation,
    /// How many terms it combines.
    pub(crate) size: usize,
}

/// The arithmetic that combines the terms along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Sum,
    Product,
    Mean,
    Max,
    Min,
}

impl Partials {
    /// Fails if the dtype lacks one of the sharding's reductions.
    pub(crate) fn new(sharding: &Sharding, dtype: DType) -> Result<Self> {
        let mut axes: Vec<PartialAxis> = Vec::new();
        for (&size, placement) in sharding.mesh().shape().iter().zip(sharding.placements()) {
            let &Placement::Partial(reduction) = placement else {
                continue;
            };
            let size = size as usize;
            if let Some(previous) = axes.last_mut()
                && previous.reduction == reduction
            {
                previous.size *= size;
            } else if size > 1 {
                axes.push(PartialAxis {
                    reduction,
                    operation: Operation::new(reduction, dtype)?,
                    size,
                });
            }
        }

        // Without partial axes elements are only copied, so the dtype needs no arithmetic.
        let mut one = ZERO;
        if !axes.is_empty() {
            run_job(dtype, StoreOne(&mut one))?;
        }
        Ok(Self { dtype, axes, one })
    }

    /// The element that sharding fills the term with the index `term` with, or `None` if that term
    /// gets the tensor's values.
    pub(crate) fn filler(&self, term: u64) -> Option<&[u8]> {
        let element_len = self.dtype.element_len();
        let mut outer_index = term as usize;

        // The innermost axis is reduced first, so its filler takes precedence.
        for axis in self.axes.iter().rev() {
            let is_first_on_axis = outer_index.is_multiple_of(axis.size);
            outer_index /= axis.size;
            if is_first_on_axis {
                continue;
            }
            match axis.reduction {
                Reduction::Sum => return Some(&ZERO[..element_len]),
                Reduction::Prod => return Some(&self.one[..element_len]),
                _ => {}
            }
        }
        None
    }
}

impl Operation {
    /// Fails if `reduction` has no meaning for `dtype`.
    fn new(reduction: Reduction, dtype: DType) -> Result<Self> {
        // A bool is 0 or 1, so "any" is the maximum and "all" is the minimum.
        let is_bool = dtype.component() == Component::Bool;
        match reduction {
            Reduction::Sum | Reduction::Any if is_bool => Ok(Self::Max),
            Reduction::Prod | Reduction::Avg | Reduction::All if is_bool => Ok(Self::Min),
            Reduction::Sum => Ok(Self::Sum),
            Reduction::Prod => Ok(Self::Product),
            Reduction::Avg => Ok(Self::Mean),
            Reduction::Max => Ok(Self::Max),
            Reduction::Min => Ok(Self::Min),
            _ => Err(Error::unsupported(format_args!(
                "the reduction {reduction} of {dtype} values"
            ))),
        }
    }
}

/// Writes the number 1 to the start of some bytes.
struct StoreOne<'a>(&'a mut [u8]);

impl Job for StoreOne<'_> {
    fn run<E: Encoding>(self, encoding: E) {
        encoding.store(E::Wide::one(), &mut self.0[..E::LEN]);
    }
}

/// The element that sharding fills `shard` with, or `None` if it gets values of the tensor.
pub(crate) fn filler_of(shard: &Description) -> Result<Option<Vec<u8>>> {
    let dist = dist_of(shard)?;
    let term = Axes::terms(dist.sharding()).index(dist.position());
    let partials = Partials::new(dist.sharding(), shard.dtype())?;
    Ok(partials.filler(term).map(<[u8]>::to_vec))
}

/// Sets every element of `values` to `filler`. The last element can be cut short.
pub(crate) fn fill(values: &mut [u8], filler: &[u8]) {
    // Setting every byte to one value is much faster than copying element by element.
    let first_byte = filler[0];
    if filler.iter().all(|&byte| byte == first_byte) {
        values.fill(first_byte);
        return;
    }
    let mut elements = values.chunks_exact_mut(filler.len());
    for element in &mut elements {
        element.copy_from_slice(filler);
    }
    let rest = elements.into_remainder();
    rest.copy_from_slice(&filler[..rest.len()]);
}
