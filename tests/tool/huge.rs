//! Tensors whose lengths do not fit in a signed 32-bit integer.

use std::fs::File;
use std::path::Path;

use serde_json::json;
use varwire::frame::{self, Compression};
use varwire::io::Writer;
use varwire::{Buffer, DType, Description, Envelope, Outline};
use varwire_tests::assert_includes;

use crate::harness::{Folder, Run, SilentPeer};

/// The shape of a tensor of bytes that is two bytes longer than 2 GiB.
const OVER_2_GIB: [u64; 2] = [2, (1 << 30) + 1];

/// Writes such a tensor to `path` as a compressed frame, and returns the CRC-32 of its values.
fn write_over_2_gib(path: &Path) -> u32 {
    let envelope = Envelope::default();
    let description = Description::new(DType::U8, &OVER_2_GIB).unwrap();
    let variables = [("w".into(), description)];
    let outline = Outline::new(&envelope, &variables).unwrap();

    let one_mib_of_zeros = Buffer::from(vec![0u8; 1 << 20]);
    let mut pieces = vec![one_mib_of_zeros; 2048];
    pieces.push(vec![1u8, 2].into());

    let encoder = frame::Encoder::with_compression(Compression::Auto);
    let mut writer = Writer::new(File::create(path).unwrap(), encoder);
    let mut crc = crc32fast::Hasher::new();
    writer.start(outline).unwrap();
    for piece in pieces {
        crc.update(&piece);
        writer.write_values(&piece).unwrap();
    }
    writer.finish().unwrap();
    crc.finalize()
}

#[test]
#[ignore = "takes long"]
fn a_tensor_over_2_gib_is_whole_in_a_frame_and_refused_over_brpc() {
    const REFUSAL: &str = "a brpc frame holds at most";
    let folder = Folder::new();
    let crc = write_over_2_gib(&folder.path("big.vwf"));

    let variables = folder.run("inspect big.vwf --json").variables();
    let expected = json!({"shape": OVER_2_GIB, "crc32": format!("{crc:08x}")});
    assert_includes(&variables[0], &expected, "w");

    // Both commands refuse it before they write a byte.
    let converted = folder.run("convert big.vwf - --to brpc --any-dtype");
    assert!(converted.fails(REFUSAL).stdout.is_empty());

    let peer = SilentPeer::new();
    let sent = peer.send("big.vwf --any-dtype").current_dir(&folder).run();
    sent.fails(REFUSAL);
    peer.assert_nobody_connected();
}

#[test]
#[ignore = "takes long"]
#[cfg(target_os = "linux")]
fn five_gib_stream_through_convert_and_inspect_in_little_memory() {
    use std::process::Stdio;

    use serde_json::Value;
    use varwire_tests::huge;

    use crate::harness::tool;

    let mut convert = tool("convert - - --to frame --compress auto")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let inspect = tool("inspect - --json")
        .stdin(convert.stdout.take().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let crc = huge::write(convert.stdin.as_mut().unwrap(), Compression::None);

    // Both are still waiting for the end of their input, so their memory can be looked up.
    assert!(huge::peak_memory(convert.id()) < huge::MAX_MEMORY);
    assert!(huge::peak_memory(inspect.id()) < huge::MAX_MEMORY);

    // Waiting for a process closes its input.
    assert!(convert.wait().unwrap().success());
    let output = inspect.wait_with_output().unwrap();
    assert!(output.status.success());

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let variable = &report["messages"][0]["variables"][0];
    let bf16_count = huge::LEN / 2;
    assert_eq!(variable["shape"][0], bf16_count);
    assert_eq!(variable["crc32"], format!("{crc:08x}"));
}
