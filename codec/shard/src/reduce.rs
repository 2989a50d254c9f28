//! Reduces the terms of a partial sum, or of another reduction, to the values that they stand for.
//!
//! The terms are combined element by element, and always in the order of their ranks in the mesh.
//! Floating-point addition depends on the order, so this makes the result the same on every run.

use varwire_core::{Buffer, Result};

use crate::accumulator::Accumulator;
use crate::number::{Encoding, Job, run_job};
use crate::partial::{Operation, PartialAxis, Partials};

/// Elements are reduced in blocks of this many, so that their running results stay in the cache.
const BLOCK_ELEMENT_COUNT: usize = 1024;

/// Reduces `terms`, which has an equally long buffer for each term, in the order of the mesh.
pub(crate) fn reduce(partials: &Partials, terms: &[&Buffer]) -> Result<Buffer> {
    debug_assert!(terms.iter().all(|term| term.len() == terms[0].len()));
    if let &[only_term] = terms {
        return Ok(only_term.clone());
    }

    let mut result = Buffer::zeroed(terms[0].len() as u64)?;
    let job = Reduce {
        partials,
        terms,
        result: result.make_mut()?,
    };
    run_job(partials.dtype, job)?;
    Ok(result)
}

/// The part of [`reduce`] that is compiled for each type of element.
struct Reduce<'a> {
    partials: &'a Partials,
    terms: &'a [&'a Buffer],
    result: &'a mut [u8],
}

impl Job for Reduce<'_> {
    fn run<E: Encoding>(self, encoding: E) {
        let axes = &self.partials.axes;
        let block_len = BLOCK_ELEMENT_COUNT * E::LEN;
        let mut levels = vec![Vec::new(); axes.len() + 1];

        for (block_index, result) in self.result.chunks_mut(block_len).enumerate() {
            let start = block_index * block_len;
            let range = start..start + result.len();
            let blocks: Vec<&[u8]> = self.terms.iter().map(|term| &term[range.clone()]).collect();

            reduce_axes(encoding, axes, &blocks, &mut levels);
            let is_as_sharded = find_as_sharded::<E>(self.partials, &blocks);

            // Arithmetic would change some bits: -0.0 + 0.0 is 0.0, and a NaN can lose its payload.
            // So an element that is still as sharding left it is copied from the first term.
            let first_term = blocks[0].chunks_exact(E::LEN);
            let choices = first_term.zip(&levels[0]).zip(is_as_sharded);
            let elements = result.chunks_exact_mut(E::LEN);
            for (element, ((first, &reduced), is_as_sharded)) in elements.zip(choices) {
                if is_as_sharded {
                    element.copy_from_slice(first);
                } else {
                    encoding.store(reduced, element);
                }
            }
        }
    }
}

/// For each element of a block, whether its terms are exactly what sharding would make of the first
/// term: its filler for each term that has one, and a copy of the first for every other.
#[inline]
fn find_as_sharded<E: Encoding>(
    partials: &Partials,
    blocks: &[&[u8]],
) -> [bool; BLOCK_ELEMENT_COUNT] {
    let mut flags = [true; BLOCK_ELEMENT_COUNT];
    for (term, block) in blocks.iter().enumerate().skip(1) {
        let filler = partials.filler(term as u64);
        let first_term = blocks[0].chunks_exact(E::LEN);
        let pairs = block.chunks_exact(E::LEN).zip(first_term);
        for (flag, (element, first)) in flags.iter_mut().zip(pairs) {
            // Slicing to a constant length lets the compiler compare without a call.
            let expected = &filler.unwrap_or(first)[..E::LEN];
            *flag &= element == expected;
        }
    }
    flags
}

/// Reduces one block of each term over `axes`, and leaves the results in `levels[0]`. The other
/// levels are scratch memory, one for each axis.
///
/// The innermost axis is reduced first. With a `max` axis of size 2 around a `sum` axis of size 3,
/// the six terms `a` to `f` give `max(a + b + c, d + e + f)`.
fn reduce_axes<E: Encoding>(
    encoding: E,
    axes: &[PartialAxis],
    blocks: &[&[u8]],
    levels: &mut [Vec<E::Wide>],
) {
    let [results, inner_levels @ ..] = levels else {
        unreachable!("there is one more level than there are axes");
    };
    let [axis, inner_axes @ ..] = axes else {
        debug_assert_eq!(blocks.len(), 1, "without axes there is a single term");
        let elements = blocks[0].chunks_exact(E::LEN);
        results.clear();
        results.extend(elements.map(|element| encoding.load(element)));
        return;
    };

    // Each coordinate on this axis has a group of terms, which the inner axes reduce to one.
    let groups = blocks.chunks(blocks.len() / axis.size);
    for (coordinate, group) in groups.enumerate() {
        reduce_axes(encoding, inner_axes, group, inner_levels);
        let operands = &mut inner_levels[0];
        if coordinate == 0 {
            std::mem::swap(results, operands);
            continue;
        }
        match axis.operation {
            Operation::Sum | Operation::Mean => combine(results, operands, Accumulator::plus),
            Operation::Product => combine(results, operands, Accumulator::times),
            Operation::Max => combine(results, operands, Accumulator::maximum),
            Operation::Min => combine(results, operands, Accumulator::minimum),
        }
    }

    if axis.operation == Operation::Mean {
        for result in results {
            *result = result.divided_by(axis.size);
        }
    }
}

/// Combines each result with its operand. Every operation gets a loop of its own from this, which
/// the compiler can vectorise.
#[inline]
fn combine<T: Copy>(results: &mut [T], operands: &[T], operation: impl Fn(T, T) -> T) {
    for (result, &operand) in results.iter_mut().zip(operands) {
        *result = operation(*result, operand);
    }
}
