//! The tool and safetensors files, with the `safetensors` crate as the other side.
//!
//! Such a file is the length of its header, a JSON header that says where each tensor lies, and
//! then the values.

use std::collections::HashMap;

use safetensors::SafeTensors;
use serde_json::json;
use varwire::{DType, Message};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{message, ramp};

use crate::harness::{
    Folder, convert_bytes, decode_frame, frame_bytes, inspect_bytes, safetensors_header,
};

/// The dtypes that safetensors has no code for.
const UNSUPPORTED_DTYPES: &[DType] = &[DType::C128];

/// A tensor of each other dtype, a scalar, an empty tensor, and one entry of metadata.
fn model() -> Message {
    let mut model = Message::new("");
    for &dtype in DType::ALL_WITH_SUB_BYTE {
        if !UNSUPPORTED_DTYPES.contains(&dtype) {
            let values = tensor(Texture::Noise, dtype, 3 * dtype.group_count(), 1);
            model.push(dtype.name(), values).unwrap();
        }
    }
    model.push("scalar", ramp(&[])).unwrap();
    model.push("none", ramp(&[0, 4])).unwrap();

    let metadata = &mut model.envelope_mut().metadata;
    metadata.insert("format".into(), "pt".into());
    model
}

/// The model as the tool writes it, which it must do without dropping anything.
fn written_by_the_tool() -> Vec<u8> {
    let converted = convert_bytes(&frame_bytes(&model()), "--to safetensors").succeeds();
    assert_eq!(converted.stderr, "");
    converted.stdout
}

/// The model as the `safetensors` crate writes it.
fn written_by_the_crate() -> Vec<u8> {
    let file = written_by_the_tool();
    let tensors = SafeTensors::deserialize(&file).unwrap();
    let metadata = HashMap::from([("format".into(), "pt".into())]);
    safetensors::serialize(tensors.iter(), Some(metadata)).unwrap()
}

#[test]
fn the_crate_reads_what_the_tool_writes_and_finds_it_aligned() {
    let file = written_by_the_tool();

    let tensors = SafeTensors::deserialize(&file).unwrap();

    for (name, variable) in model().variables() {
        let view = tensors.tensor(name).unwrap();
        assert_eq!(view.data(), variable.bytes(), "{name}");

        // safetensors spells `f8e4m3` as `F8_E4M3`, and has only one float of 4 bits.
        let dtype_name = match view.dtype().to_string().as_str() {
            "F4" => "f4e2m1".into(),
            code => code.replace('_', "").to_lowercase(),
        };
        assert_eq!(dtype_name, variable.dtype().name());

        let offset = view.data().as_ptr().addr() - file.as_ptr().addr();
        let element_len = view.dtype().bitsize().div_ceil(8);
        assert_eq!(offset % element_len, 0, "{name} is not aligned");
    }
}

#[test]
fn the_tool_reads_what_the_crate_writes() {
    let original = model();

    let converted = convert_bytes(&written_by_the_crate(), "--to frame").succeeds();

    // The crate chooses the order of the tensors, so they are compared by name.
    let read_back = decode_frame(converted.stdout);
    assert_eq!(read_back.envelope(), original.envelope());
    for (name, variable) in original.variables() {
        assert_eq!(read_back.get(name), Some(variable), "{name}");
    }
}

#[test]
fn a_dtype_that_safetensors_lacks_is_refused_even_with_lossy() {
    let complex = tensor(Texture::Noise, UNSUPPORTED_DTYPES[0], 1, 0);
    let input = frame_bytes(&message("", [("z", complex)]));

    convert_bytes(&input, "--to safetensors --lossy").fails("no dtype c128");
}

#[test]
fn a_byte_too_few_or_too_many_is_an_error() {
    let file = written_by_the_crate();
    let too_short = &file[..file.len() - 1];
    let too_long = [&file[..], b"x"].concat();

    convert_bytes(too_short, "--to frame").fails("input ends at least 1 bytes early");
    convert_bytes(&too_long, "--to frame").fails("1 bytes are left over");
}

#[test]
fn bytes_after_the_last_tensor_are_dropped_only_on_request() {
    let folder = Folder::of_fault("trailing-bytes");

    let inspected = folder.run("inspect m.safetensors");
    inspected.fails("4 bytes are left over").says("--lossy");
    folder.run("convert m.safetensors out.vwf").fails("--lossy");

    let lossy = folder.run("convert m.safetensors out.vwf --lossy");
    lossy.succeeds().says("dropped 4 bytes");
    let variables = folder.run("inspect out.vwf --json --values w").variables();
    assert_eq!(variables[0]["values"], json!([1.0]));
}

#[test]
fn a_header_may_start_with_whitespace() {
    let folder = Folder::of_fault("header-leading-space");

    folder.run("inspect m.safetensors").succeeds();
    inspect_bytes(&safetensors_header("\n\t {}"), "").succeeds();
}

#[test]
fn a_tensor_with_wrong_offsets_is_named() {
    let folder = Folder::of_fault("bad-tensor-unnamed");
    let too_few_bytes = folder.run("inspect m.safetensors");
    too_few_bytes.fails(r#"variable "short""#);

    let after_a_gap = r#"{"late": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]}}"#;
    inspect_bytes(&safetensors_header(after_a_gap), "").fails(r#"variable "late""#);
}

#[test]
fn a_repeated_name_or_metadata_key_is_refused() {
    let entry = r#""w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}"#;
    let repeated_name = format!("{{{entry},{entry}}}");
    let repeated_key = r#"{"__metadata__":{"k":"1","k":"2"}}"#;

    for json in [&repeated_name, repeated_key] {
        inspect_bytes(&safetensors_header(json), "").fails("used twice");
    }
}
