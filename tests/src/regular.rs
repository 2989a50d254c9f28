//! Regular tensors, as models really have them: tables, masks, grids and repeated rows. LZ4 does
//! well on these, so they test that choosing a codec is never much worse than LZ4.

use std::f64::consts::FRAC_PI_2;

use varwire::{Bytes, DType, Description, Variable, bf16, f16};

// One dtype of each size stands for its kind, the narrowest first.
const FLOATS: [DType; 4] = [DType::BF16, DType::F16, DType::F32, DType::F64];
const INTEGERS: [DType; 4] = [DType::U8, DType::I16, DType::I32, DType::I64];

/// Calls `visit` with the name and the values of each tensor, which has about `len` bytes.
pub fn for_each(len: u64, mut visit: impl FnMut(&str, &Variable)) {
    for (dtypes, patterns) in [(FLOATS, float_patterns()), (INTEGERS, integer_patterns())] {
        let element_count = |dtype: DType| len as usize / dtype.element_len();
        for pattern in patterns.0 {
            // The narrowest dtype needs the most elements. The others take the first of them.
            let max_count = element_count(dtypes[0]) as u64;
            let values: Vec<f64> = (0..max_count).map(pattern.element_at).collect();
            for dtype in dtypes {
                let name = format!("{} {dtype}", pattern.name);
                visit(&name, &tensor(dtype, &values[..element_count(dtype)]));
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
            _ => bytes.extend(&(value as i64).to_le_bytes()[..dtype.element_len()]),
        }
    }
    let description = Description::new(dtype, &[values.len() as u64]).unwrap();
    Variable::new(description, Bytes::from(bytes).into()).unwrap()
}

/// A rule that gives the element at each index of a flattened tensor.
struct Pattern {
    name: String,
    element_at: Box<dyn Fn(u64) -> f64>,
}

#[derive(Default)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    fn add(&mut self, name: String, element_at: impl Fn(u64) -> f64 + 'static) {
        let element_at = Box::new(element_at);
        self.0.push(Pattern { name, element_at });
    }
}

/// Gives a value that looks random, and depends only on the key.
type Draw = fn(key: u64) -> f64;

fn float_patterns() -> Patterns {
    let mut patterns = patterns_of_any_dtype(weight);
    add_position_tables(&mut patterns);
    add_float_grids(&mut patterns);
    for step in [1e-6, 1e-3, 0.1] {
        let position = move |index| index as f64 * step;
        patterns.add(format!("linspace {step}"), position);
        patterns.add(format!("wave {step}"), move |index| position(index).sin());
    }
    patterns
}

/// The tables of sines and cosines with which transformers encode the position of a token.
fn add_position_tables(patterns: &mut Patterns) {
    // Each row is a position, and each column turns at one of `width / 2` falling frequencies.
    let angle = |row: u64, frequency_number: u64, width: u64, base: f64| {
        row as f64 * base.powf(-2.0 * frequency_number as f64 / width as f64)
    };

    for width in [32, 64, 80, 128, 256] {
        for base in [1e4, 1e6] {
            // The two columns of a frequency lie half a row apart, or side by side, or there is
            // only one.
            let halves = move |index| angle(index / width, index % (width / 2), width, base);
            let pairs = move |index| angle(index / width, index % width / 2, width, base);
            let single = move |index| angle(index / width, index % width, width, base);

            let name = |kind| format!("rotary {kind} {width} {base}");
            patterns.add(name("cos"), move |index| halves(index).cos());
            patterns.add(name("sin"), move |index| halves(index).sin());
            patterns.add(name("pairs"), move |index| pairs(index).cos());
            patterns.add(name("half"), move |index| single(index).cos());
            patterns.add(name("angles"), halves);
        }
    }

    for width in [64, 512, 768, 1024] {
        patterns.add(format!("sinusoids {width}"), move |index| {
            // Sines and cosines alternate.
            let phase = (index % 2) as f64 * FRAC_PI_2;
            (angle(index / width, index % width / 2, width, 1e4) + phase).sin()
        });
    }
}

/// Image coordinates, and the square biases and masks of attention.
fn add_float_grids(patterns: &mut Patterns) {
    for width in [48, 333, 1024] {
        patterns.add(format!("unit grid {width}"), move |index| {
            let point = index / 2;
            let coordinates = [point % width, point / width];
            coordinates[index as usize % 2] as f64 / (width - 1) as f64
        });
        patterns.add(format!("alibi {width}"), move |index| {
            let cell = Cell::new(index, width);
            -0.707 * cell.column.abs_diff(cell.row) as f64
        });
        patterns.add(format!("causal {width}"), move |index| {
            let cell = Cell::new(index, width);
            if cell.column > cell.row { -1e9 } else { 0.0 }
        });
    }
}

fn integer_patterns() -> Patterns {
    let token_id = |key| pick(key, 50_000) as f64;
    let mut patterns = patterns_of_any_dtype(token_id);
    for stride in [3, 1000, 4097] {
        patterns.add(format!("strided {stride}"), move |index| {
            (index * stride) as f64
        });
        patterns.add(format!("windows {stride}"), move |index| {
            (index / 16 * stride + index % 16) as f64
        });
    }
    // The indices into a table of relative positions, as windowed attention has them.
    for width in [7, 14, 100] {
        patterns.add(format!("relative {width}"), move |index| {
            let cell = Cell::new(index, width);
            let distance = cell.row + width - cell.column;
            (distance + cell.square % width * 2 * width) as f64
        });
    }
    patterns
}

/// Patterns whose irregular elements come from `draw`.
fn patterns_of_any_dtype(draw: Draw) -> Patterns {
    let mut patterns = Patterns::default();
    patterns.add("constant".into(), move |_| draw(1));
    patterns.add("arange".into(), |index| index as f64);

    for run in [2, 3, 4, 7, 16, 50, 300, 1000, 5000, 40_000] {
        patterns.add(format!("runs {run}"), move |index| draw(index / run));
        patterns.add(format!("steps {run}"), move |index| (index / run) as f64);
    }
    for count in [4, 16, 256] {
        patterns.add(format!("codebook {count}"), move |index| {
            draw(pick(index, count))
        });
    }
    add_tiles(&mut patterns, draw);
    add_batches(&mut patterns, draw);
    add_squares(&mut patterns);
    patterns
}

/// One row, over and over.
fn add_tiles(patterns: &mut Patterns, draw: Draw) {
    let widths = [
        3, 17, 100, 576, 768, 1000, 2048, 3001, 4096, 7168, 11_008, 16_384, 30_011,
    ];
    for width in widths {
        patterns.add(format!("tiled {width}"), move |index| draw(index % width));
        patterns.add(format!("positions {width}"), move |index| {
            (index % width) as f64
        });
        patterns.add(format!("tiled sparse {width}"), move |index| {
            let column = index % width;
            // The key is offset, so that which columns are kept says nothing about their values.
            let is_kept = pick(column + (1 << 40), 20) == 0;
            if is_kept { draw(column) } else { 0.0 }
        });
    }
    for start in [3000, 20_000] {
        patterns.add(format!("tiled after {start}"), move |index| {
            draw(if index < start { index } else { index % 500 })
        });
    }
}

/// Rows that are repeated, looked up in a small table, or padded to one width.
fn add_batches(patterns: &mut Patterns, draw: Draw) {
    for width in [16, 100, 768, 3001] {
        for copy_count in [2, 4] {
            patterns.add(format!("rows {width} x{copy_count}"), move |index| {
                let original_row = index / width / copy_count;
                draw(original_row * width + index % width)
            });
        }
        for row_count in [2, 10] {
            patterns.add(format!("lookup {width} of {row_count}"), move |index| {
                let table_row = pick(index / width, row_count);
                draw(table_row * width + index % width)
            });
        }

        // Each row has a random number of real elements, and padding after them.
        let is_padding = move |index| index % width >= pick(index / width, width);
        patterns.add(format!("padded {width}"), move |index| {
            draw(if is_padding(index) { 0 } else { index })
        });
        patterns.add(format!("ragged positions {width}"), move |index| {
            let position = if is_padding(index) { 1 } else { index % width };
            position as f64
        });
    }
}

/// The coordinates of the points of a cube, and square matrices of zeros and ones.
fn add_squares(patterns: &mut Patterns) {
    for width in [20, 333, 1024] {
        patterns.add(format!("grid {width}"), move |index| {
            let point = Cell::new(index / 3, width);
            let coordinates = [point.column, point.row, point.square];
            coordinates[index as usize % 3] as f64
        });
        patterns.add(format!("identity {width}"), move |index| {
            f64::from(index.is_multiple_of(width + 1))
        });
        patterns.add(format!("triangle {width}"), move |index| {
            let cell = Cell::new(index, width);
            f64::from(cell.column <= cell.row)
        });
    }
}

/// Where an index lies in a stack of square matrices.
struct Cell {
    square: u64,
    row: u64,
    column: u64,
}

impl Cell {
    fn new(index: u64, width: u64) -> Self {
        Self {
            square: index / width / width,
            row: index / width % width,
            column: index % width,
        }
    }
}

/// A trained weight, more or less: the sum of four uniform numbers is close to normal.
fn weight(key: u64) -> f64 {
    let sum: f64 = (0..4).map(|term| uniform(4 * key + term)).sum();
    0.02 * (sum - 2.0)
}

/// A number below `count` that looks random, and depends only on `key`.
fn pick(key: u64, count: u64) -> u64 {
    (uniform(!key) * count as f64) as u64
}

/// A number from 0 to 1 that looks random, and depends only on `key`.
fn uniform(key: u64) -> f64 {
    let mut bits = key.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    for shift in [30, 27] {
        bits = (bits ^ (bits >> shift)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    }
    // The top 53 bits are as many as an `f64` holds exactly.
    (bits >> 11) as f64 / (1u64 << 53) as f64
}
