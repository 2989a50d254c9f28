//! Copies a region from one row-major tensor to another.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use varwire_core::support::{Stream, element_len, is_streamed, slice, try_reserve};
use varwire_core::{Buffer, Description, Dist, Result};

/// Indices of one dim that are consecutive in both tensors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) len: u64,
}

/// The runs of one dim, in rising order. Many are shared by the regions that have them.
#[derive(Clone, Debug)]
pub(crate) enum Runs {
    One([Run; 1]),
    Many(Arc<Vec<Run>>),
}

impl Runs {
    pub(crate) fn push(&mut self, run: Run) -> Result<()> {
        match self {
            Self::One([first]) => *self = Self::Many(Arc::new(vec![*first, run])),
            Self::Many(runs) => {
                let runs = Arc::make_mut(runs);
                try_reserve(runs, 1)?;
                runs.push(run);
            }
        }
        Ok(())
    }

    pub(crate) fn all(&self) -> &[Run] {
        match self {
            Self::One(run) => run,
            Self::Many(runs) => runs,
        }
    }
}

/// The elements at some indices of every dim. It is never empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Region(pub(crate) SmallVec<[Runs; 2]>);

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
    /// From a global tensor to a piece of it that is not empty.
    pub(crate) fn of_piece(dist: &Dist) -> Result<Self> {
        let runs = |ranges: &mut dyn Iterator<Item = Range<u64>>| {
            let first = ranges.next().unwrap_or_default();
            let (mut runs, mut to) = (
                Runs::One([Run { from: first.start, to: 0, len: first.end - first.start }]),
                first.end - first.start,
            );
            for range in ranges {
                runs.push(Run { from: range.start, to, len: range.end - range.start })?;
                to += range.end - range.start;
            }
            Ok(runs)
        };
        dist.ranges().map(|mut ranges| runs(&mut ranges)).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn shape(&self) -> Vec<u64> {
        self.0.iter().map(|runs| runs.all().iter().map(|run| run.len).sum()).collect()
    }

    /// The region's elements of `values`, which `packed` describes. They are a slice of those if
    /// they are contiguous there.
    pub(crate) fn pack(
        &self,
        values: &Buffer,
        place: Place<'_>,
        packed: &Description,
    ) -> Result<Buffer> {
        let (element_len, len) = (element_len(packed.dtype()), packed.byte_len() as usize);
        let corner = |pick: fn(&[Run]) -> (Run, u64)| {
            self.0.iter().zip(place.0).fold(0, |index, (runs, dim)| {
                let (run, within) = pick(runs.all());
                index * dim + run.start(place.1, 0) + within
            }) as usize
        };
        let (first, last) = (
            corner(|runs| (runs[0], 0)),
            corner(|runs| (runs[runs.len() - 1], runs[runs.len() - 1].len - 1)),
        );
        if (last + 1 - first) * element_len == len {
            return Ok(slice(values, first * element_len..(last + 1) * element_len));
        }
        let mut out = Buffer::zeroed(len as u64)?;
        self.copy(element_len, values, place, out.make_mut()?, (packed.shape(), Side::Packed));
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
            let (runs, lens) = (runs.all(), [from_place.0[dim], to_place.0[dim]]);
            // Inner dims that are whole on both sides are one element to the dims around them.
            if !dims.is_empty() || lens != [runs[0].len; 2] {
                dims.insert(0, Dim { runs, strides });
            }
            strides = [0, 1].map(|side| strides[side] * lens[side] as usize);
        }
        if dims.is_empty() {
            return Stream::new(to, is_streamed(from.len() as u64)).write(0, from);
        }
        let streamed = is_streamed(to.len() as u64);
        let mut copier = Copier {
            from,
            to: Stream::new(to, streamed),
            sides: [from_place.1, to_place.1],
            due: ([0; 2], 0),
        };
        copier.walk(&dims, [0; 2]);
        copier.replace([0; 2], 0);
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

struct Copier<'a> {
    from: &'a [u8],
    to: Stream<'a>,
    sides: [Side; 2],
    /// A copy waits until the next is known, so that it can fetch that one's source meanwhile.
    due: ([usize; 2], usize),
}

impl Copier<'_> {
    fn walk(&mut self, dims: &[Dim<'_>], origin: [usize; 2]) {
        let ([Dim { runs, strides }, inner @ ..], mut packed) = (dims, 0) else { return };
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
        self.to.write_fetching(to, &self.from[from..][..due_len], distance);
    }
}
