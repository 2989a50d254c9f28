//! The terms of partial placements: what sharding gives each, and how they are reduced.

use std::cmp::Ordering;

use varwire_core::{Buffer, DType, Reduction, Result, Sharding};

use crate::axes::reductions;
use crate::term::{ForTerm, Term, Wide, arithmetic, for_dtype};

/// Elements are reduced this many at a time, so that the sums stay in the cache.
const BLOCK_COUNT: usize = 1024;

/// The partial axes of a sharding, for one dtype.
#[derive(Clone, Debug)]
pub(crate) struct Reducer {
    dtype: DType,
    /// Each axis's reduction, the arithmetic of that, and its size.
    axes: Vec<(Reduction, Reduction, usize)>,
    one: [u8; 16],
}

impl Reducer {
    /// Fails if the dtype lacks one of the reductions.
    pub(crate) fn new(sharding: &Sharding, dtype: DType) -> Result<Self> {
        struct One;
        impl ForTerm for One {
            type Output = [u8; 16];

            fn run<T: Term>(self) -> [u8; 16] {
                let mut one = [0; 16];
                T::store(Wide::ONE, &mut one[..T::LEN]);
                one
            }
        }
        let axes = reductions(sharding)
            .into_iter()
            .map(|(reduction, size)| Ok((reduction, arithmetic(reduction, dtype)?, size)));
        Ok(Self {
            dtype,
            axes: axes.collect::<Result<_>>()?,
            one: for_dtype(dtype, One)?,
        })
    }

    /// The element that sharding fills a term with, if it does not get the values.
    pub(crate) fn filler(&self, term: u64) -> Option<&[u8]> {
        let mut rest = term as usize;
        let element = self.axes.iter().rev().find_map(|&(reduction, _, size)| {
            let coordinate = rest % size;
            rest /= size;
            match reduction {
                Reduction::Sum if coordinate > 0 => Some(&[0; 16]),
                Reduction::Prod if coordinate > 0 => Some(&self.one),
                _ => None,
            }
        });
        element.map(|element| &element[..self.dtype.element_len()])
    }

    /// Reduces a buffer for each term, in mesh order.
    pub(crate) fn reduce(&self, terms: &[&Buffer]) -> Result<Buffer> {
        if let [only] = terms {
            return Ok((*only).clone());
        }
        let mut out = Buffer::zeroed(terms[0].len() as u64)?;
        for_dtype(
            self.dtype,
            Job {
                reducer: self,
                terms,
                out: out.make_mut()?,
            },
        )?;
        Ok(out)
    }
}

pub(crate) fn fill(values: &mut [u8], element: &[u8]) {
    match element {
        [first, rest @ ..] if rest.iter().all(|byte| byte == first) => values.fill(*first),
        _ => values
            .chunks_exact_mut(element.len())
            .for_each(|each| each.copy_from_slice(element)),
    }
}

struct Job<'a> {
    reducer: &'a Reducer,
    terms: &'a [&'a Buffer],
    out: &'a mut [u8],
}

impl ForTerm for Job<'_> {
    type Output = ();

    fn run<T: Term>(self) {
        let Self {
            reducer,
            terms,
            out,
        } = self;
        let mut levels = vec![Vec::new(); reducer.axes.len() + 1];
        for (out, start) in out
            .chunks_mut(BLOCK_COUNT * T::LEN)
            .zip((0..).step_by(BLOCK_COUNT * T::LEN))
        {
            let blocks: Vec<_> = terms
                .iter()
                .map(|term| &term[start..][..out.len()])
                .collect();
            fold::<T>(&reducer.axes, &blocks, &mut levels);
            let mut is_untouched = [true; BLOCK_COUNT];
            for (term, block) in (1..).zip(&blocks[1..]) {
                let (filler, pairs) = (
                    reducer.filler(term),
                    block
                        .chunks_exact(T::LEN)
                        .zip(blocks[0].chunks_exact(T::LEN)),
                );
                for (is_untouched, (element, first)) in is_untouched.iter_mut().zip(pairs) {
                    *is_untouched &= *element == filler.unwrap_or(first)[..T::LEN];
                }
            }
            let results = blocks[0]
                .chunks_exact(T::LEN)
                .zip(&levels[0])
                .zip(is_untouched);
            for (out, ((first, &reduced), is_untouched)) in
                out.chunks_exact_mut(T::LEN).zip(results)
            {
                if is_untouched {
                    out.copy_from_slice(first)
                } else {
                    T::store(reduced, out)
                }
            }
        }
    }
}

/// Leaves the reduction of `terms` in `levels[0]`, and uses the other levels for inner axes.
fn fold<T: Term>(
    axes: &[(Reduction, Reduction, usize)],
    terms: &[&[u8]],
    levels: &mut [Vec<T::Wide>],
) {
    let [sums, inner_levels @ ..] = levels else {
        return;
    };
    let [(_, arithmetic, size), inner_axes @ ..] = axes else {
        sums.clear();
        return sums.extend(terms[0].chunks_exact(T::LEN).map(T::load));
    };
    for (coordinate, group) in terms.chunks(terms.len() / size).enumerate() {
        fold::<T>(inner_axes, group, inner_levels);
        if coordinate == 0 {
            std::mem::swap(sums, &mut inner_levels[0]);
            continue;
        }
        let pairs = sums.iter_mut().zip(&inner_levels[0]);
        match arithmetic {
            Reduction::Max => {
                pairs.for_each(|(sum, &term)| *sum = sum.pick(term, Ordering::Greater))
            }
            Reduction::Min => pairs.for_each(|(sum, &term)| *sum = sum.pick(term, Ordering::Less)),
            Reduction::Prod => pairs.for_each(|(sum, &term)| *sum = sum.times(term)),
            _ => pairs.for_each(|(sum, &term)| *sum = sum.plus(term)),
        }
    }
    if *arithmetic == Reduction::Avg {
        sums.iter_mut().for_each(|sum| *sum = sum.over(*size));
    }
}
