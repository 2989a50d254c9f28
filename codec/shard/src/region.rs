//! Copies a region from one row-major tensor to another.

use std::ops::Range;

use varwire_core::copy::{Stream, copy_values, is_streamed};
use varwire_core::memory::try_reserve;
use varwire_core::{Buffer, Description, Dist, Result};

/// Indices of one dim that are consecutive in both tensors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) len: u64,
}

/// The elements at some indices of every dim, which rise. It is never empty.
pub(crate) struct Region(Vec<Vec<Run>>);

/// Which indices of a region's runs a tensor goes by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    From,
    To,
    /// It holds the region and nothing else.
    Packed,
}

/// A tensor's shape, and where a region lies in it.
pub(crate) type Place<'a> = (&'a [u64], Side);

impl Region {
    pub(crate) fn new(dims: impl Iterator<Item = impl Iterator<Item = Run>>) -> Result<Self> {
        let lists = dims.map(|mut runs| {
            runs.try_fold(Vec::new(), |mut list, run| {
                try_reserve(&mut list, 1)?;
                list.push(run);
                Ok(list)
            })
        });
        lists.collect::<Result<_>>().map(Self)
    }

    /// From a global tensor to a piece of it that is not empty.
    pub(crate) fn of_piece(dist: &Dist) -> Result<Self> {
        Self::new(dist.ranges().map(|ranges| {
            ranges.scan(0, |held, Range { start, end }| {
                Some(Run {
                    from: start,
                    to: std::mem::replace(held, *held + end - start),
                    len: end - start,
                })
            })
        }))
    }

    /// The region's elements of `values`, which `packed` describes. They are a slice of those if
    /// they are contiguous there.
    pub(crate) fn pack(
        &self,
        values: &Buffer,
        place: Place<'_>,
        packed: &Description,
    ) -> Result<Buffer> {
        let (element_len, len) = (packed.dtype().element_len(), packed.byte_len() as usize);
        let corner = |pick: fn(&[Run]) -> (Run, u64)| {
            self.0.iter().zip(place.0).fold(0, |index, (runs, dim)| {
                let (run, within) = pick(runs);
                index * dim + run.start(place.1, 0) + within
            }) as usize
        };
        let (first, last) = (
            corner(|runs| (runs[0], 0)),
            corner(|runs| (runs[runs.len() - 1], runs[runs.len() - 1].len - 1)),
        );
        if (last + 1 - first) * element_len == len {
            return Ok(values.slice(first * element_len..(last + 1) * element_len));
        }
        let mut out = Buffer::zeroed(len as u64)?;
        self.copy(
            element_len,
            values,
            place,
            out.make_mut()?,
            (packed.shape(), Side::Packed),
        );
        Ok(out)
    }

    pub(crate) fn copy(
        &self,
        element_len: usize,
        from: &[u8],
        from_place: Place<'_>,
        to: &mut [u8],
        to_place: Place<'_>,
    ) {
        let (mut dims, mut strides) = (Vec::new(), [element_len; 2]);
        for (dim, runs) in self.0.iter().enumerate().rev() {
            let (runs, lens) = (&runs[..], [from_place.0[dim], to_place.0[dim]]);
            // Inner dims that are whole on both sides are one element to the dims around them.
            if !dims.is_empty() || lens != [runs[0].len; 2] {
                dims.insert(0, Dim { runs, strides });
            }
            strides = [0, 1].map(|side| strides[side] * lens[side] as usize);
        }
        if dims.is_empty() {
            return copy_values(&mut to[..from.len()], from, from.len() as u64);
        }
        let streamed = is_streamed(to.len() as u64);
        Stream::scope(to, streamed, |to| {
            let sides = [from_place.1, to_place.1];
            let mut copier = Copier {
                from,
                to,
                sides,
                due: ([0; 2], 0),
            };
            copier.walk(&dims, [0; 2]);
            copier.replace([0; 2], 0);
        });
    }
}

impl Run {
    fn start(&self, side: Side, packed: u64) -> u64 {
        match side {
            Side::From => self.from,
            Side::To => self.to,
            Side::Packed => packed,
        }
    }
}

struct Dim<'a> {
    runs: &'a [Run],
    /// In bytes, in the source and in the destination.
    strides: [usize; 2],
}

struct Copier<'a, 'to> {
    from: &'a [u8],
    to: &'a mut Stream<'to>,
    sides: [Side; 2],
    /// A copy waits until the next is known, so that it can fetch that one's source meanwhile.
    due: ([usize; 2], usize),
}

impl Copier<'_, '_> {
    fn walk(&mut self, dims: &[Dim<'_>], origin: [usize; 2]) {
        let ([Dim { runs, strides }, inner @ ..], mut packed) = (dims, 0) else {
            return;
        };
        for run in *runs {
            let starts = self.sides.map(|side| run.start(side, packed) as usize);
            let at = |step: usize| {
                [0, 1].map(|side| origin[side] + (starts[side] + step) * strides[side])
            };
            if inner.is_empty() {
                self.replace(at(0), run.len as usize * strides[0]);
            } else {
                (0..run.len as usize).for_each(|step| self.walk(inner, at(step)));
            }
            packed += run.len;
        }
    }

    #[inline]
    fn replace(&mut self, starts: [usize; 2], len: usize) {
        const PAGE_LEN: usize = 4096;
        let ([from, to], due_len) = std::mem::replace(&mut self.due, (starts, len));
        let distance = if due_len <= 4 * PAGE_LEN && starts[0] > from + PAGE_LEN {
            starts[0] - from
        } else {
            PAGE_LEN
        };
        self.to
            .write_fetching(to, &self.from[from..][..due_len], distance);
    }
}
