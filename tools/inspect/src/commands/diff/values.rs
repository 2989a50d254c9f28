//! Compares the values of two tensors a window at a time, bit for bit or within a tolerance.

use varwire::DType;
use varwire::files::internal::counted;

use crate::scalar::{Element, Scalar, for_each_scalar, unravel};

/// Values are looked at one by one only in runs of this many groups that are not equal as a whole.
const RUN_GROUP_COUNT: usize = 1024;

/// As in NumPy's `isclose`, `a` may be `absolute + relative * |b|` away from `b`.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

pub struct Comparison {
    dtype: DType,
    tolerance: Option<Tolerance>,
    /// How many elements have other bits, or are beyond the tolerance if there is one.
    failed_count: u64,
    /// The first that fails, or with a tolerance the one whose difference is largest.
    shown: Option<Pair>,
}

/// The elements of both tensors at one position.
struct Pair {
    position: u64,
    a: Element,
    b: Element,
    distance: f64,
}

impl Comparison {
    pub fn new(dtype: DType, tolerance: Option<Tolerance>) -> Self {
        Self {
            dtype,
            tolerance,
            failed_count: 0,
            shown: None,
        }
    }

    /// Takes the bytes of both tensors from the offset `start`. They are whole elements.
    pub fn add(&mut self, start: u64, a: &[u8], b: &[u8]) {
        let run_len = RUN_GROUP_COUNT * self.dtype.group_len();
        let mut first_position =
            start / self.dtype.group_len() as u64 * self.dtype.group_count() as u64;
        for (a_run, b_run) in a.chunks(run_len).zip(b.chunks(run_len)) {
            if a_run != b_run {
                match self.tolerance {
                    Some(tolerance) => {
                        self.compare_numbers(first_position, a_run, b_run, tolerance)
                    }
                    None => self.compare_bits(first_position, a_run, b_run),
                }
            }
            first_position += (RUN_GROUP_COUNT * self.dtype.group_count()) as u64;
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed_count > 0
    }

    /// What there is to say, if anything, about tensors of this shape.
    pub fn describe(&self, shape: &[u64]) -> Option<String> {
        let Pair {
            position,
            a,
            b,
            distance,
        } = self.shown.as_ref()?;
        let place = format!("at {:?}: {a} vs {b}", unravel(*position, shape));
        let all = counted(shape.iter().product::<u64>() as usize, "value");
        let failed_count = self.failed_count;

        Some(match self.tolerance {
            None => format!("{failed_count} of {all} differ, first {place}"),
            Some(_) if failed_count == 0 => {
                format!("within the tolerance; the largest difference is {distance:?}, {place}")
            }
            Some(_) => format!(
                "{failed_count} of {all} differ beyond the tolerance; the largest difference is {distance:?}, {place}"
            ),
        })
    }

    fn compare_bits(&mut self, first_position: u64, a: &[u8], b: &[u8]) {
        let group_len = self.dtype.group_len();
        let group_count = self.dtype.group_count();
        let element_bits = self.dtype.bits();
        let mask = u128::MAX >> (u128::BITS - element_bits);

        for (group, (a_group, b_group)) in a.chunks(group_len).zip(b.chunks(group_len)).enumerate()
        {
            // The bits that differ, with the first element's lowest.
            let mut changed = 0u128;
            for (a_byte, b_byte) in a_group.iter().zip(b_group).rev() {
                changed = changed << 8 | u128::from(a_byte ^ b_byte);
            }
            for within in 0..group_count {
                if changed >> (within as u32 * element_bits) & mask == 0 {
                    continue;
                }
                self.failed_count += 1;
                if self.shown.is_none() {
                    self.show(first_position, group * group_count + within, a, b, 0.0);
                }
            }
        }
    }

    /// Each part of a complex element must be within the tolerance.
    fn compare_numbers(&mut self, first_position: u64, a: &[u8], b: &[u8], tolerance: Tolerance) {
        let part_count = (self.dtype.bits() / self.dtype.component().bits()) as usize;
        let a_numbers = numbers(self.dtype, a);
        let b_numbers = numbers(self.dtype, b);

        let elements = a_numbers
            .chunks(part_count)
            .zip(b_numbers.chunks(part_count));
        for (index, (a_parts, b_parts)) in elements.enumerate() {
            let mut largest = 0f64;
            let mut is_close = true;
            for (&a_part, &b_part) in a_parts.iter().zip(b_parts) {
                let distance = distance(a_part, b_part);
                largest = largest.max(distance);
                is_close &= tolerance.allows(distance, b_part);
            }

            self.failed_count += u64::from(!is_close);
            if largest > self.shown.as_ref().map_or(0.0, |pair| pair.distance) {
                self.show(first_position, index, a, b, largest);
            }
        }
    }

    /// Keeps the elements at `index` of two runs, which begin at `first_position`.
    fn show(&mut self, first_position: u64, index: usize, a: &[u8], b: &[u8], distance: f64) {
        self.shown = Some(Pair {
            position: first_position + index as u64,
            a: Element::at(self.dtype, a, index),
            b: Element::at(self.dtype, b, index),
            distance,
        });
    }
}

impl Tolerance {
    fn allows(self, distance: f64, b: Scalar) -> bool {
        // An infinity must not make room for any value at all.
        distance == 0.0
            || (distance.is_finite()
                && distance <= self.absolute + self.relative * b.to_f64().abs())
    }
}

fn numbers(dtype: DType, bytes: &[u8]) -> Vec<Scalar> {
    let mut numbers = Vec::new();
    for_each_scalar(dtype, bytes, |number| numbers.push(number));
    numbers
}

/// How far apart two numbers are. A NaN equals any other NaN, and is infinitely far from all else.
fn distance(a: Scalar, b: Scalar) -> f64 {
    // A double cannot hold every integer, so those are subtracted first.
    if let (Scalar::Integer(a), Scalar::Integer(b)) = (a, b) {
        return a.abs_diff(b) as f64;
    }
    let a = a.to_f64();
    let b = b.to_f64();
    if a == b || (a.is_nan() && b.is_nan()) {
        0.0
    } else if a.is_nan() || b.is_nan() {
        f64::INFINITY
    } else {
        (a - b).abs()
    }
}
