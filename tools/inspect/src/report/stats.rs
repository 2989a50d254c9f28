//! Statistics of a variable's values, which arrive in pieces that may be cut anywhere.

use varwire::DType;
use xsum::{Xsum, XsumSmall};

use crate::scalar::{self, Scalar};

/// 2 to the power of -64. Scaled by this, no number of doubles can overflow their sum.
const SHRINK: f64 = 1.0 / (1u128 << 64) as f64;

/// What `--stats` reports. Both parts of a complex element count as numbers.
#[derive(Default)]
pub struct Stats {
    extremes: Option<Extremes>,
    /// The mean of the finite numbers, if there are any.
    pub mean: Option<f64>,
    pub nan_count: u64,
    pub infinity_count: u64,
}

#[derive(Clone, Copy)]
struct Extremes {
    min: Scalar,
    max: Scalar,
}

impl Stats {
    /// The least of the finite numbers, if there are any.
    pub fn min(&self) -> Option<Scalar> {
        self.extremes.map(|extremes| extremes.min)
    }

    /// The greatest of the finite numbers, if there are any.
    pub fn max(&self) -> Option<Scalar> {
        self.extremes.map(|extremes| extremes.max)
    }
}

/// Works out [`Stats`]. Its sums are exact, so large values that cancel do not hide small ones.
pub struct Tally {
    dtype: DType,
    /// The first bytes of a group whose rest is in a later piece. A group is one element, or as
    /// many sub-byte elements as fill whole bytes.
    cut_group: Vec<u8>,
    stats: Stats,
    finite_count: u64,
    integer_sum: i128,
    float_sum: XsumSmall,
    /// The sum of the doubles, each times [`SHRINK`]. It is used if their sum overflows a double.
    shrunk_sum: XsumSmall,
}

impl Tally {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype,
            cut_group: Vec::new(),
            stats: Stats::default(),
            finite_count: 0,
            integer_sum: 0,
            float_sum: XsumSmall::new(),
            shrunk_sum: XsumSmall::new(),
        }
    }

    /// Takes in the next piece of the values.
    pub fn add(&mut self, mut piece: &[u8]) {
        let group_len = self.dtype.group_len();
        let mut cut_group = std::mem::take(&mut self.cut_group);

        // First complete the group that the previous piece ended in.
        if !cut_group.is_empty() {
            let missing_len = group_len - cut_group.len();
            let (continuation, rest) = piece.split_at(missing_len.min(piece.len()));
            cut_group.extend_from_slice(continuation);
            piece = rest;
            if cut_group.len() == group_len {
                self.add_elements(&cut_group);
                cut_group.clear();
            }
        }

        let whole_len = piece.len() - piece.len() % group_len;
        let (whole_groups, rest) = piece.split_at(whole_len);
        self.add_elements(whole_groups);

        cut_group.extend_from_slice(rest);
        debug_assert!(cut_group.len() < group_len);
        self.cut_group = cut_group;
    }

    pub fn finish(mut self) -> Stats {
        if self.finite_count > 0 {
            self.stats.mean = Some(self.mean());
        }
        self.stats
    }

    fn mean(&mut self) -> f64 {
        let count = self.finite_count as f64;
        // A tensor has numbers of only one kind, so one of these two is 0.
        let sum = self.integer_sum as f64 + rounded(&mut self.float_sum);
        if sum.is_finite() {
            sum / count
        } else {
            rounded(&mut self.shrunk_sum) / count / SHRINK
        }
    }

    fn add_elements(&mut self, elements: &[u8]) {
        scalar::for_each_scalar(self.dtype, elements, |scalar| {
            let value = scalar.to_f64();
            if value.is_nan() {
                self.stats.nan_count += 1;
            } else if value.is_infinite() {
                self.stats.infinity_count += 1;
            } else {
                self.add_finite(scalar);
            }
        });
    }

    #[inline]
    fn add_finite(&mut self, scalar: Scalar) {
        self.finite_count += 1;
        match scalar {
            Scalar::Integer(value) => self.integer_sum += value,
            Scalar::Single(value) => self.float_sum.add(value.into()),
            Scalar::Double(value) => {
                self.float_sum.add(value);
                self.shrunk_sum.add(value * SHRINK);
            }
        }

        let extremes = self.stats.extremes.get_or_insert(Extremes {
            min: scalar,
            max: scalar,
        });
        if scalar < extremes.min {
            extremes.min = scalar;
        } else if scalar > extremes.max {
            extremes.max = scalar;
        }
    }
}

/// The double that is nearest to `sum`, which this uses up.
fn rounded(sum: &mut XsumSmall) -> f64 {
    let estimate = sum.sum();
    if !estimate.is_finite() {
        return estimate;
    }
    // The crate can round a negative sum one step too far, even one that needs no rounding. Adding
    // what the estimate lacks mends that.
    sum.add(-estimate);
    estimate + sum.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_that_a_double_holds_is_not_rounded() {
        for sixteenths in -2000..2000 {
            let value = f64::from(sixteenths) / 16.0;
            let mut tally = Tally::new(DType::F64);
            tally.add(&[value, 0.5].map(f64::to_le_bytes).concat());

            assert_eq!(tally.finish().mean, Some((value + 0.5) / 2.0));
        }
    }

    #[test]
    fn is_the_same_however_the_values_are_cut() {
        let values = [f64::MAX, f64::NAN, f64::MAX, f64::NEG_INFINITY, -2.0, 2.0];
        let bytes = values.map(f64::to_le_bytes).concat();

        for piece_len in 1..=bytes.len() {
            let mut tally = Tally::new(DType::F64);
            for piece in bytes.chunks(piece_len) {
                tally.add(piece);
            }
            let stats = tally.finish();

            assert_eq!(stats.min(), Some(Scalar::Double(-2.0)));
            assert_eq!(stats.max(), Some(Scalar::Double(f64::MAX)));
            assert_eq!(stats.mean, Some(f64::MAX / 2.0));
            assert_eq!(stats.nan_count, 1);
            assert_eq!(stats.infinity_count, 1);
        }
    }

    #[test]
    fn takes_fp6_that_is_cut_inside_a_group() {
        // The elements are 1, -7.5, 0.125 and 2, and then 0, 0, 0 and 6.
        let groups: [u32; 2] = [0b010000_000001_111111_001000, 0b011100_000000_000000_000000];
        let bytes = groups
            .map(|group| group.to_le_bytes()[..3].to_vec())
            .concat();

        for piece_len in 1..=bytes.len() {
            let mut tally = Tally::new(DType::F6E2M3);
            for piece in bytes.chunks(piece_len) {
                tally.add(piece);
            }
            let stats = tally.finish();

            assert_eq!(stats.min(), Some(Scalar::Single(-7.5)));
            assert_eq!(stats.max(), Some(Scalar::Single(6.0)));
            assert_eq!(stats.mean, Some(1.625 / 8.0));
        }
    }
}
