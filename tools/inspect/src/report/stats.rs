//! Statistics of values that arrive in pieces.

use varwire::DType;
use xsum::{Xsum, XsumSmall};

use crate::scalar::{self, Scalar};

/// Scaled by this, no number of doubles can overflow their sum.
const SHRINK: f64 = 1.0 / (1u128 << 64) as f64;

/// Min, max and mean are of the finite numbers. Both parts of a complex element count.
#[derive(Default)]
pub struct Stats {
    pub range: Option<(Scalar, Scalar)>,
    pub mean: Option<f64>,
    pub nan_count: u64,
    pub infinity_count: u64,
}

/// Works out [`Stats`]. Its sums are exact, so large values that cancel do not hide small ones.
pub struct Tally {
    dtype: DType,
    /// The start of an element that was cut.
    partial: Vec<u8>,
    stats: Stats,
    finite_count: u64,
    integer_sum: i128,
    float_sum: XsumSmall,
    /// For doubles whose sum is too large for one.
    shrunk_sum: XsumSmall,
}

impl Tally {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype,
            partial: Vec::new(),
            stats: Stats::default(),
            finite_count: 0,
            integer_sum: 0,
            float_sum: XsumSmall::new(),
            shrunk_sum: XsumSmall::new(),
        }
    }

    pub fn add(&mut self, mut data: &[u8]) {
        let element_len = self.dtype.element_len();
        let mut partial = std::mem::take(&mut self.partial);
        if !partial.is_empty() {
            let end;
            (end, data) = data.split_at(data.len().min(element_len - partial.len()));
            partial.extend_from_slice(end);
            if partial.len() == element_len {
                self.add_elements(&partial);
                partial.clear();
            }
        }
        let (whole, rest) = data.split_at(data.len() - data.len() % element_len);
        self.add_elements(whole);
        partial.extend_from_slice(rest);
        self.partial = partial;
    }

    pub fn finish(mut self) -> Stats {
        let count = self.finite_count as f64;
        // A tensor has numbers of only one kind, so one of these is 0.
        let sum = self.integer_sum as f64 + self.float_sum.sum();
        let mean = if sum.is_finite() {
            sum / count
        } else {
            self.shrunk_sum.sum() / count / SHRINK
        };
        Stats {
            mean: self.stats.range.map(|_| mean),
            ..self.stats
        }
    }

    fn add_elements(&mut self, elements: &[u8]) {
        scalar::for_each(self.dtype, elements, |scalar| match scalar.to_f64() {
            value if value.is_nan() => self.stats.nan_count += 1,
            value if value.is_infinite() => self.stats.infinity_count += 1,
            _ => self.add_finite(scalar),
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
        let (min, max) = self.stats.range.get_or_insert((scalar, scalar));
        if scalar < *min {
            *min = scalar;
        } else if scalar > *max {
            *max = scalar;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_the_same_however_the_values_are_cut() {
        let values = [f64::MAX, f64::NAN, f64::MAX, f64::NEG_INFINITY, -2.0, 2.0];
        let bytes: Vec<u8> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        for piece_len in 1..=bytes.len() {
            let mut tally = Tally::new(DType::F64);
            bytes.chunks(piece_len).for_each(|piece| tally.add(piece));
            let stats = tally.finish();
            assert_eq!(
                stats.range,
                Some((Scalar::Double(-2.0), Scalar::Double(f64::MAX)))
            );
            assert_eq!(stats.mean, Some(f64::MAX / 2.0));
            assert_eq!((stats.nan_count, stats.infinity_count), (1, 1));
        }
    }
}
