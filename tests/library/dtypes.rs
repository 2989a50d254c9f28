//! The floats of a byte or less: their values, their sizes, and what would split a byte.

use varwire::DType::{F4E2M1, F6E2M3, F6E3M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E8M0};
use varwire::frame::{self, Compression};
use varwire::number::{Component, Float, power_of_two};
use varwire::paddle::{EncodeOptions, brpc};
use varwire::{DType, Decoder, Description, Encoder, Lod, Placement, Variable};
use varwire_tests::floats::{is_same, pack, tables};
use varwire_tests::strategies::{filled, noise};
use varwire_tests::{assert_fails, encode, message, sharding};

fn float_of(dtype: DType) -> Float {
    match dtype.component() {
        Component::Float(float) => float,
        _ => panic!("{dtype} is no float"),
    }
}

fn noisy(dtype: DType, shape: &[u64]) -> Variable {
    filled(Description::new(dtype, shape).unwrap(), 0)
}

#[test]
fn every_bit_pattern_has_the_value_that_ml_dtypes_gives_it() {
    for table in tables() {
        let dtype = table.dtype;
        assert_eq!(table.values.len(), 1 << dtype.bits());
        for (pattern, expected) in (0..=u8::MAX).zip(table.values) {
            let value = match dtype {
                F8E8M0 => power_of_two(pattern),
                _ => float_of(dtype).widen(pattern),
            };
            assert!(is_same(value, expected), "{dtype} {pattern:#x}: {value}");
        }
    }
}

#[test]
fn numbers_round_as_in_ml_dtypes() {
    for table in tables() {
        let dtype = table.dtype;
        if dtype == F8E8M0 {
            continue;
        }
        let round = |number| table.values[usize::from(float_of(dtype).narrow(number))];

        for &value in &table.values {
            assert!(is_same(round(value), value), "{dtype} {value}");
        }
        for case in &table.roundings {
            let number = case.number;
            assert!(is_same(round(number), case.rounded), "{dtype} {number}");
        }
    }
}

/// This is what a program that knows nothing of sub-byte dtypes does.
#[test]
fn the_size_of_each_of_all_dtypes_is_an_eighth_of_its_bits() {
    for &dtype in DType::ALL {
        let values = vec![0u8; 3 * (dtype.bits() / 8) as usize];
        let description = Description::new(dtype, &[3]).unwrap();
        Variable::new(description, varwire::Buffer::from(values)).unwrap();
    }

    let mut others = DType::ALL_WITH_SUB_BYTE.to_vec();
    others.retain(|dtype| !DType::ALL.contains(dtype));
    assert_eq!(others, [F4E2M1, F6E2M3, F6E3M2]);
}

#[test]
fn a_sub_byte_shape_counts_elements() {
    let cases: [(DType, &[u64], u64); 6] = [
        (F4E2M1, &[2], 1),
        (F4E2M1, &[2, 3], 3),
        (F4E2M1, &[3, 0], 0),
        (F6E2M3, &[4], 3),
        (F6E3M2, &[2, 5, 2], 15),
        (F6E3M2, &[1 << 60], 3 << 58),
    ];
    for (dtype, shape, expected_len) in cases {
        let description = Description::new(dtype, shape).unwrap();
        assert_eq!(description.byte_len(), expected_len, "{dtype} {shape:?}");
        assert_eq!(dtype.len_of(shape.iter().product()).unwrap(), expected_len);
    }

    assert_fails!(Description::new(F4E2M1, &[1 << 61]), ShapeOverflow);
    assert_fails!(DType::U16.len_of(1 << 63), ShapeOverflow);
}

#[test]
fn a_shape_that_splits_a_byte_is_refused() {
    let cases: [(DType, &[u64]); 4] = [
        (F4E2M1, &[]),
        (F4E2M1, &[3, 5]),
        (F6E2M3, &[2]),
        (F6E3M2, &[3, 2]),
    ];
    for (sub_byte, shape) in cases {
        let result = Description::new(sub_byte, shape);
        assert_fails!(result, SplitsByte { dtype } if *dtype == sub_byte);
    }

    let halves = sharding(&[2], &[Placement::shard(0)]);
    let global = Description::new(F4E2M1, &[6]).unwrap();
    assert_fails!(global.piece(&halves, 0), SplitsByte { .. });

    let text = F6E2M3.len_of(5).unwrap_err().to_string();
    assert!(text.contains("split a byte of f6e2m3"), "{text}");
    assert!(text.contains("4 at a time"), "{text}");
}

#[test]
fn sequences_are_cut_only_between_bytes() {
    // A row is 18 bits, so four rows are nine bytes.
    let with_lengths = |lengths: [u64; 3]| {
        let lod = Lod::from_lengths([lengths]).unwrap();
        noisy(F6E2M3, &[12, 3]).with_lod(lod).unwrap()
    };

    let tensor = with_lengths([4, 0, 8]);
    let sequences: Vec<Variable> = tensor.sequences(0).unwrap().collect();
    assert_eq!(sequences[0].bytes(), &tensor.bytes()[..9]);
    assert_eq!(sequences[1].byte_len(), 0);
    assert_eq!(sequences[2].bytes(), &tensor.bytes()[9..]);
    assert_eq!(sequences[2].shape(), [8, 3]);
    assert_eq!(sequences[2].byte_len(), 18);

    assert_fails!(with_lengths([4, 2, 6]).sequences(0), SplitsByte { .. });
}

#[test]
fn small_floats_are_not_added() {
    for table in tables() {
        let mut dense = noisy(table.dtype, &[4, 1]);
        // One merged row of a sub-byte dtype would not fill a byte.
        let rows = dense.clone().with_rows(4, vec![0; 4]).unwrap();

        assert_fails!(dense.add(&rows), Unsupported(_));
        assert_fails!(dense.add_scaled(&rows, 2.0), Unsupported(_));
        assert_fails!(rows.merge_rows(), Unsupported(_));
    }
}

#[test]
fn a_dtype_that_paddle_lacks_is_not_blamed_on_an_option() {
    let sent = message("m", [("q", noisy(F4E2M1, &[2]))]);
    for any_dtype in [false, true] {
        let options = EncodeOptions::default().with_any_dtype(any_dtype);

        let error = brpc::Encoder::with_options(options).encode(&sent).err();

        let text = error.unwrap().to_string();
        assert!(text.contains("no code for dtype f4e2m1"), "{text}");
    }
}

/// Numbers of about normal distribution, with a deviation of 1.
fn weights(count: usize) -> Vec<f32> {
    let mut weights = Vec::new();
    for twelve in noise(12 * count as u64, 1).chunks(12) {
        let sum: f32 = twelve.iter().map(|&byte| f32::from(byte) - 127.5).sum();
        weights.push(sum / 256.0);
    }
    weights
}

fn largest_size(weights: &[f32]) -> f32 {
    weights
        .iter()
        .map(|weight| weight.abs())
        .fold(0.0, f32::max)
}

/// The weights as `dtype`, with each row of 4,096 scaled so that its largest becomes `largest`.
fn quantise(weights: &[f32], dtype: DType, largest: f32) -> Vec<u8> {
    let mut patterns = Vec::new();
    for row in weights.chunks(4096) {
        let scale = largest / largest_size(row);
        for weight in row {
            patterns.push(float_of(dtype).narrow(weight * scale));
        }
    }
    patterns
}

/// The exponent of the largest of each 32 weights. An MX format's scales are these, less a constant.
fn block_scales(weights: &[f32]) -> Vec<u8> {
    let exponent = |block| (largest_size(block).to_bits() >> 23) as u8;
    weights.chunks(32).map(exponent).collect()
}

/// The fewest bits for each element that any code could take which looks at one at a time.
fn entropy(patterns: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    for &pattern in patterns {
        counts[usize::from(pattern)] += 1;
    }
    let mut bits = 0.0;
    for count in counts.into_iter().filter(|&count| count > 0) {
        let share = f64::from(count) / patterns.len() as f64;
        bits -= share * share.log2();
    }
    bits
}

#[test]
fn auto_shrinks_quantised_weights_and_scales_nearly_to_their_entropy() {
    let weights = weights(1 << 18);
    let cases = [
        (F8E8M0, block_scales(&weights)),
        (F8E4M3FNUZ, quantise(&weights, F8E4M3FNUZ, 240.0)),
        (F8E5M2FNUZ, quantise(&weights, F8E5M2FNUZ, 57344.0)),
        // Weights that use all of its range leave nothing to gain. These leave room for outliers.
        (F4E2M1, quantise(&weights, F4E2M1, 2.0)),
    ];
    for (dtype, patterns) in cases {
        let description = Description::new(dtype, &[patterns.len() as u64]).unwrap();
        let variable = Variable::new(description, pack(dtype, &patterns).into()).unwrap();
        let sent = message("m", [("w", variable)]);

        let bytes = encode(frame::Encoder::with_compression(Compression::Auto), &sent);

        let bits = 8.0 * bytes.len() as f64 / patterns.len() as f64;
        assert!(bits < entropy(&patterns) + 0.9, "{dtype} took {bits} bits");
        assert!(bits < 0.99 * f64::from(dtype.bits()), "{dtype}: {bits}");
        assert_eq!(frame::Decoder::new().decode(bytes).unwrap(), sent);
    }
}
