//! Regular tensors, as models really have them. LZ4 does well on these.

use varwire::{Bytes, DType, Description, Variable, bf16, f16};

const FLOATS: [DType; 4] = [DType::BF16, DType::F16, DType::F32, DType::F64];
const INTEGERS: [DType; 4] = [DType::U8, DType::I16, DType::I32, DType::I64];

/// The element at each position.
type Pattern = Box<dyn Fn(u64) -> f64>;

/// Calls `visit` with the name and the values of each tensor, which has about `len` bytes.
pub fn for_each(len: u64, mut visit: impl FnMut(&str, &Variable)) {
    for (dtypes, patterns) in [(FLOATS, float_patterns()), (INTEGERS, integer_patterns())] {
        for (name, pattern) in patterns {
            let values: Vec<f64> = (0..len / u64::from(dtypes[0].bits() / 8))
                .map(pattern)
                .collect();
            for dtype in dtypes {
                let count = len as usize / (dtype.bits() as usize / 8);
                visit(&format!("{name} {dtype}"), &tensor(dtype, &values[..count]));
            }
        }
    }
}

fn tensor(dtype: DType, values: &[f64]) -> Variable {
    let mut bytes = Vec::new();
    for &value in values {
        match dtype {
            DType::BF16 => bytes.extend(bf16::from_f64(value).to_le_bytes()),
            DType::F16 => bytes.extend(f16::from_f64(value).to_le_bytes()),
            DType::F32 => bytes.extend((value as f32).to_le_bytes()),
            DType::F64 => bytes.extend(value.to_le_bytes()),
            _ => bytes.extend(&(value as i64).to_le_bytes()[..dtype.bits() as usize / 8]),
        }
    }
    let description = Description::new(dtype, &[values.len() as u64]).unwrap();
    Variable::new(description, Bytes::from(bytes).into()).unwrap()
}

/// A number from 0 to 1 that looks random, and depends only on `key`.
fn uniform(key: u64) -> f64 {
    let mut bits = key.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    for shift in [30, 27] {
        bits = (bits ^ bits >> shift).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    }
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// A trained weight, more or less.
fn weight(key: u64) -> f64 {
    0.02 * ((0..4).map(|draw| uniform(4 * key + draw)).sum::<f64>() - 2.0)
}

fn pick(key: u64, count: u64) -> u64 {
    (uniform(!key) * count as f64) as u64
}

/// The angle at a position of a table with `dim` columns, whose frequencies are `pair_of` a column.
fn angle(at: u64, dim: u64, base: f64, pair_of: fn(u64, u64) -> u64) -> f64 {
    (at / dim) as f64 * base.powf(-2.0 * pair_of(at % dim, dim) as f64 / dim as f64)
}

fn float_patterns() -> Vec<(String, Pattern)> {
    let mut all = shared_patterns(weight);
    let mut add = |name: String, pattern: Pattern| all.push((name, pattern));
    for dim in [32, 64, 80, 128, 256] {
        for base in [1e4, 1e6] {
            let halves = move |at| angle(at, dim, base, |column, dim| column % (dim / 2));
            let pairs = move |at| angle(at, dim, base, |column, _| column / 2);
            let single = move |at| angle(at, dim, base, |column, _| column);
            add(
                format!("rotary cos {dim} {base}"),
                Box::new(move |at| halves(at).cos()),
            );
            add(
                format!("rotary sin {dim} {base}"),
                Box::new(move |at| halves(at).sin()),
            );
            add(
                format!("rotary pairs {dim} {base}"),
                Box::new(move |at| pairs(at).cos()),
            );
            add(
                format!("rotary half {dim} {base}"),
                Box::new(move |at| single(at).cos()),
            );
            add(format!("rotary angles {dim} {base}"), Box::new(halves));
        }
    }
    for dim in [64, 512, 768, 1024] {
        let phase = |at| (at % 2) as f64 * std::f64::consts::FRAC_PI_2;
        let pattern = move |at| (angle(at, dim, 1e4, |column, _| column / 2) + phase(at)).sin();
        add(format!("sinusoids {dim}"), Box::new(pattern));
    }
    for step in [1e-6, 1e-3, 0.1] {
        add(
            format!("linspace {step}"),
            Box::new(move |at| at as f64 * step),
        );
        add(
            format!("wave {step}"),
            Box::new(move |at| (at as f64 * step).sin()),
        );
    }
    for width in [48, 333, 1024] {
        let coordinate = move |at: u64| {
            if at.is_multiple_of(2) {
                at / 2 % width
            } else {
                at / 2 / width
            }
        };
        add(
            format!("unit grid {width}"),
            Box::new(move |at| coordinate(at) as f64 / (width - 1) as f64),
        );
        let distance = move |at: u64| (at % width).abs_diff(at / width % width);
        add(
            format!("alibi {width}"),
            Box::new(move |at| -0.707 * distance(at) as f64),
        );
        let is_masked = move |at: u64| at % width > at / width % width;
        add(
            format!("causal {width}"),
            Box::new(move |at| if is_masked(at) { -1e9 } else { 0.0 }),
        );
    }
    all
}

fn integer_patterns() -> Vec<(String, Pattern)> {
    let mut all = shared_patterns(|key| pick(key, 50_000) as f64);
    for stride in [3u64, 1000, 4097] {
        all.push((
            format!("strided {stride}"),
            Box::new(move |at| (at * stride) as f64),
        ));
        let window = move |at: u64| (at / 16 * stride + at % 16) as f64;
        all.push((format!("windows {stride}"), Box::new(window)));
    }
    for width in [7u64, 14, 100] {
        let index = move |at: u64| {
            (at / width % width + width - at % width) + at / width / width % width * 2 * width
        };
        all.push((
            format!("relative {width}"),
            Box::new(move |at| index(at) as f64),
        ));
    }
    all
}

/// Patterns for any dtype, whose irregular elements are `value` of some key.
fn shared_patterns(value: fn(u64) -> f64) -> Vec<(String, Pattern)> {
    let mut all = Vec::<(String, Pattern)>::new();
    let mut add = |name: String, pattern: Pattern| all.push((name, pattern));
    add("constant".into(), Box::new(move |_| value(1)));
    add("arange".into(), Box::new(|at| at as f64));
    for run in [2, 3, 4, 7, 16, 50, 300, 1000, 5000, 40_000] {
        add(format!("runs {run}"), Box::new(move |at| value(at / run)));
        add(
            format!("steps {run}"),
            Box::new(move |at| (at / run) as f64),
        );
    }
    for row in [
        3, 17, 100, 576, 768, 1000, 2048, 3001, 4096, 7168, 11_008, 16_384, 30_011,
    ] {
        add(format!("tiled {row}"), Box::new(move |at| value(at % row)));
        add(
            format!("positions {row}"),
            Box::new(move |at| (at % row) as f64),
        );
        let is_kept = move |at: u64| pick(at % row + (1 << 40), 20) == 0;
        add(
            format!("tiled sparse {row}"),
            Box::new(move |at| if is_kept(at) { value(at % row) } else { 0.0 }),
        );
    }
    for row in [16, 100, 768, 3001] {
        for copies in [2, 4] {
            add(
                format!("rows {row} x{copies}"),
                Box::new(move |at| value(at / row / copies * row + at % row)),
            );
        }
        for count in [2, 10] {
            add(
                format!("lookup {row} of {count}"),
                Box::new(move |at| value(pick(at / row, count) * row + at % row)),
            );
        }
        let is_padding = move |at: u64| at % row >= pick(at / row, row);
        add(
            format!("padded {row}"),
            Box::new(move |at| value(if is_padding(at) { 0 } else { at })),
        );
        add(
            format!("ragged positions {row}"),
            Box::new(move |at| {
                if is_padding(at) {
                    1.0
                } else {
                    (at % row) as f64
                }
            }),
        );
    }
    for width in [20, 333, 1024] {
        let coordinates = move |at: u64| {
            [
                at / 3 % width,
                at / 3 / width % width,
                at / 3 / width / width,
            ]
        };
        add(
            format!("grid {width}"),
            Box::new(move |at| coordinates(at)[at as usize % 3] as f64),
        );
        add(
            format!("identity {width}"),
            Box::new(move |at| f64::from(at.is_multiple_of(width + 1))),
        );
        add(
            format!("triangle {width}"),
            Box::new(move |at| f64::from(at % width <= at / width % width)),
        );
    }
    for count in [4, 16, 256] {
        add(
            format!("codebook {count}"),
            Box::new(move |at| value(pick(at, count))),
        );
    }
    for start in [3000, 20_000] {
        add(
            format!("tiled after {start}"),
            Box::new(move |at| value(if at < start { at } else { at % 500 })),
        );
    }
    all
}
