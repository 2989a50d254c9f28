//! Statistics of values that arrive in pieces.

use varwire::DType;
use varwire::support::element_len;

use crate::scalar::{self, Scalar};

/// Scaled by this, no number of doubles can overflow their sum.
const SHRINK: f64 = 1.0 / (1u128 << 64) as f64;

/// Min, max and mean are of the finite numbers. Both parts of a complex element count.
pub struct Stats {
    dtype: DType,
    /// The start of an element that was cut.
    partial: Vec<u8>,
    pub range: Option<(Scalar, Scalar)>,
    pub nan_count: u64,
    pub infinity_count: u64,
    finite_count: u64,
    sum: f64,
    shrunk_sum: f64,
}

impl Stats {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype,
            partial: Vec::new(),
            range: None,
            nan_count: 0,
            infinity_count: 0,
            finite_count: 0,
            sum: 0.0,
            shrunk_sum: 0.0,
        }
    }

    pub fn add(&mut self, mut data: &[u8]) {
        let element_len = element_len(self.dtype);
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

    pub fn mean(&self) -> Option<f64> {
        let count = self.finite_count as f64;
        let mean =
            if self.sum.is_finite() { self.sum / count } else { self.shrunk_sum / count / SHRINK };
        self.range.map(|_| mean)
    }

    fn add_elements(&mut self, elements: &[u8]) {
        scalar::for_each(self.dtype, elements, |scalar| match scalar.to_f64() {
            value if value.is_nan() => self.nan_count += 1,
            value if value.is_infinite() => self.infinity_count += 1,
            value => {
                self.finite_count += 1;
                self.sum += value;
                self.shrunk_sum += value * SHRINK;
                let (min, max) = self.range.get_or_insert((scalar, scalar));
                if scalar < *min {
                    *min = scalar;
                } else if scalar > *max {
                    *max = scalar;
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_the_same_however_the_values_are_cut() {
        let values = [f64::MAX, f64::NAN, f64::MAX, f64::NEG_INFINITY, -2.0, 2.0];
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        for piece_len in 1..=bytes.len() {
            let mut stats = Stats::new(DType::F64);
            bytes.chunks(piece_len).for_each(|piece| stats.add(piece));
            assert_eq!(stats.range, Some((Scalar::Double(-2.0), Scalar::Double(f64::MAX))));
            assert_eq!(stats.mean(), Some(f64::MAX / 2.0));
            assert_eq!((stats.nan_count, stats.infinity_count), (1, 1));
        }
    }
}
