//! A tensor of 5 GiB through the tool.

use std::process::Stdio;

use varwire::frame::Compression;
use varwire_tests::huge;

use crate::harness::tool;

#[test]
#[ignore = "takes long"]
#[cfg(target_os = "linux")]
fn five_gib_stream_through_convert_and_inspect_in_little_memory() {
    let mut convert = tool(&["convert", "-", "-", "--to", "frame", "--compress", "auto"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut inspect = tool(&["inspect", "-", "--json"])
        .stdin(convert.stdout.take().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let crc = huge::write(convert.stdin.as_mut().unwrap(), Compression::None);
    // Both are still waiting for the end of their input.
    for child in [&convert, &inspect] {
        assert!(huge::peak_memory(child.id()) < huge::MAX_MEMORY);
    }
    assert!(convert.wait().unwrap().success());
    let mut report = Vec::new();
    std::io::copy(inspect.stdout.as_mut().unwrap(), &mut report).unwrap();
    assert!(inspect.wait().unwrap().success());
    let variable = &serde_json::from_slice::<serde_json::Value>(&report).unwrap()["messages"][0]["variables"]
        [0];
    assert_eq!(
        (&variable["shape"][0], &variable["crc32"]),
        (&(huge::LEN / 2).into(), &format!("{crc:08x}").into())
    );
}
