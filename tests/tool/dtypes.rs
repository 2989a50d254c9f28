//! The tool and the floats of quantised models, some of which are smaller than a byte.

use serde_json::{Value, json};
use varwire::{DType, Description, Variable};
use varwire_tests::floats::{is_same, number, pack, tables};
use varwire_tests::message;

use crate::harness::{convert_bytes, decode_frame, frame_bytes, inspect_bytes, safetensors_header};

/// A tensor as safetensors stores it, and what it stands for.
struct Case {
    code: &'static str,
    dtype_name: &'static str,
    bytes: &'static [u8],
    values: &'static [f32],
}

/// The fp6 bytes are the patterns 1, 2, 3 and 4 as ONNX packs them.
const CASES: &[Case] = &[
    Case {
        code: "F8_E8M0",
        dtype_name: "f8e8m0",
        bytes: &[0x7F, 0x80],
        values: &[1.0, 2.0],
    },
    Case {
        code: "F8_E4M3FNUZ",
        dtype_name: "f8e4m3fnuz",
        bytes: &[0x40, 0x48],
        values: &[1.0, 2.0],
    },
    Case {
        code: "F8_E5M2FNUZ",
        dtype_name: "f8e5m2fnuz",
        bytes: &[0x40, 0x44],
        values: &[1.0, 2.0],
    },
    Case {
        code: "F4",
        dtype_name: "f4e2m1",
        bytes: &[0x21, 0x43],
        values: &[0.5, 1.0, 1.5, 2.0],
    },
    Case {
        code: "F6_E2M3",
        dtype_name: "f6e2m3",
        bytes: &[0x81, 0x30, 0x10],
        values: &[0.125, 0.25, 0.375, 0.5],
    },
    Case {
        code: "F6_E3M2",
        dtype_name: "f6e3m2",
        bytes: &[0x81, 0x30, 0x10],
        values: &[0.0625, 0.125, 0.1875, 0.25],
    },
];

/// A safetensors file of `w`, which is one `f32` of the value 1, and then `q`.
fn safetensors_with(code: &str, element_count: usize, bytes: &[u8]) -> Vec<u8> {
    let header = json!({
        "w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
        "q": {"dtype": code, "shape": [element_count], "data_offsets": [4, 4 + bytes.len()]},
    });
    let mut file = safetensors_header(&header.to_string());
    file.extend(1f32.to_le_bytes());
    file.extend(bytes);
    file
}

fn frame_of(dtype: DType, shape: &[u64], patterns: &[u8]) -> Vec<u8> {
    let description = Description::new(dtype, shape).unwrap();
    let variable = Variable::new(description, pack(dtype, patterns).into()).unwrap();
    frame_bytes(&message("m", [("q", variable)])).to_vec()
}

fn numbers(array: &Value) -> Vec<f32> {
    array.as_array().unwrap().iter().map(number).collect()
}

#[test]
fn safetensors_of_each_open_with_both_tensors() {
    for case in CASES {
        let file = safetensors_with(case.code, case.values.len(), case.bytes);

        let variables = inspect_bytes(&file, "--json --values w --values q").variables();

        assert_eq!(variables[0]["values"], json!([1.0]));
        assert_eq!(variables[1]["dtype"], case.dtype_name);
        assert_eq!(variables[1]["shape"], json!([case.values.len()]));
        assert_eq!(numbers(&variables[1]["values"]), case.values);
    }
}

#[test]
fn safetensors_of_each_have_the_same_bytes_after_a_frame() {
    for case in CASES {
        let file = safetensors_with(case.code, case.values.len(), case.bytes);

        let frame = convert_bytes(&file, "--to frame --compress auto").succeeds();
        let back = convert_bytes(&frame.stdout, "--to safetensors").succeeds();

        let framed = decode_frame(frame.stdout);
        assert_eq!(framed.get("q").unwrap().bytes(), case.bytes);
        let tensors = safetensors::SafeTensors::deserialize(&back.stdout).unwrap();
        assert_eq!(tensors.tensor("w").unwrap().data(), 1f32.to_le_bytes());
        let q = tensors.tensor("q").unwrap();
        assert_eq!(q.dtype().to_string(), case.code);
        assert_eq!(q.shape(), [case.values.len()]);
        assert_eq!(q.data(), case.bytes);
    }
}

#[test]
fn safetensors_whose_elements_do_not_fill_their_bytes_are_refused() {
    let file = safetensors_with("F4", 3, &[0x21, 0x03]);

    inspect_bytes(&file, "").fails("byte");
}

#[test]
fn values_and_stats_of_every_bit_pattern_are_those_of_ml_dtypes() {
    for table in tables() {
        let dtype = table.dtype;
        let patterns: Vec<u8> = (0..=u8::MAX).take(table.values.len()).collect();
        let frame = frame_of(dtype, &[patterns.len() as u64], &patterns);

        let variables = inspect_bytes(&frame, "--json --stats --values q").variables();

        let shown = numbers(&variables[0]["values"]);
        assert_eq!(shown.len(), table.values.len());
        for (&value, &expected) in shown.iter().zip(&table.values) {
            assert!(is_same(value, expected), "{dtype}: {value} for {expected}");
        }

        let values = table.values.iter().copied();
        let finite = values.clone().filter(|value| value.is_finite());
        let nan_count = values.clone().filter(|value| value.is_nan()).count();
        let infinity_count = values.filter(|value| value.is_infinite()).count();
        let sum: f64 = finite.clone().map(f64::from).sum();
        let mean = sum / finite.clone().count() as f64;
        let stats = &variables[0]["stats"];
        assert_eq!(Some(number(&stats["min"])), finite.clone().reduce(f32::min));
        assert_eq!(Some(number(&stats["max"])), finite.reduce(f32::max));
        assert_eq!(number(&stats["mean"]), mean as f32, "{dtype}");
        assert_eq!(stats["nan"], nan_count, "{dtype}");
        assert_eq!(stats["inf"], infinity_count, "{dtype}");
    }
}

#[test]
fn the_table_shows_rows_that_end_inside_a_byte() {
    let frame = frame_of(DType::F4E2M1, &[2, 3], &[1, 2, 3, 7, 8, 15]);

    let outcome = inspect_bytes(&frame, "--values q").succeeds();

    let expected = "values of q:\n  [0, 0] 0.5 1.0 1.5\n  [1, 0] 6.0 -0.0 -6.0\n";
    assert!(outcome.text().ends_with(expected), "{}", outcome.text());
}
