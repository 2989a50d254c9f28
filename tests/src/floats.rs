//! The floats of a byte or less, as `ml_dtypes` has them in `format-spec/vectors/floats.json`.

use serde_json::Value;
use varwire::DType;

use crate::vector_json;

/// What `ml_dtypes` says of one dtype.
pub struct Table {
    /// The float.
    pub dtype: DType,
    /// The value of each bit pattern.
    pub values: Vec<f32>,
    /// Numbers that it does not hold exactly.
    pub roundings: Vec<Rounding>,
}

/// A number, and what it becomes in the dtype.
pub struct Rounding {
    /// The number.
    pub number: f32,
    /// What the float makes of it.
    pub rounded: f32,
}

/// A table for each float of a byte or less.
pub fn tables() -> Vec<Table> {
    let json = vector_json("floats.json");
    let mut tables = Vec::new();
    for (name, table) in json.as_object().unwrap() {
        let mut dtypes = DType::ALL_WITH_SUB_BYTE.iter();
        let &dtype = dtypes.find(|dtype| dtype.name() == name).unwrap();

        let mut roundings = Vec::new();
        for pair in table["rounding"].as_array().unwrap() {
            roundings.push(Rounding {
                number: number(&pair[0]),
                rounded: number(&pair[1]),
            });
        }
        let values = table["values"].as_array().unwrap();
        tables.push(Table {
            dtype,
            values: values.iter().map(number).collect(),
            roundings,
        });
    }
    assert!(!tables.is_empty());
    tables
}

/// A JSON number, or one of the strings `"NaN"`, `"inf"` and `"-inf"`.
pub fn number(json: &Value) -> f32 {
    match json {
        Value::String(text) => text.parse().unwrap(),
        _ => json.as_f64().unwrap() as f32,
    }
}

/// Whether both are NaN, or they are equal and have the same sign.
pub fn is_same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The values of a tensor whose elements have these bit patterns, packed one bit at a time as
/// `format-spec/frame.md` says.
pub fn pack(dtype: DType, patterns: &[u8]) -> Vec<u8> {
    let element_bits = dtype.bits() as usize;
    let bit_count = patterns.len() * element_bits;
    assert!(bit_count.is_multiple_of(8));

    let mut bytes = vec![0; bit_count / 8];
    for position in 0..bit_count {
        let bit = patterns[position / element_bits] >> (position % element_bits) & 1;
        bytes[position / 8] |= bit << (position % 8);
    }
    bytes
}
