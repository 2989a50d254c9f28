//! How the tool writes a file: whole or not at all, through links, and over an existing one.
#![cfg(target_os = "linux")]

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Stdio;

use varwire_tests::{message, ramp, skipped};

use crate::harness::{ALL_FORMATS, Folder, Run, Server, confined, frame_bytes, tool};

/// A folder whose `in.vwf` is a frame of `element_count` floats.
fn folder_with_input(element_count: u64) -> Folder {
    let folder = Folder::new();
    let input = message("m", [("w", ramp(&[element_count]))]);
    folder.write("in.vwf", &frame_bytes(&input));
    folder
}

#[test]
fn runs_that_write_through_a_link_to_standard_output_add_up() {
    // The log is opened as a shell does for `run >> log`, and for `{ run; run; run; } > log`.
    for appends in [true, false] {
        let folder = folder_with_input(3);
        folder.link("first", "/proc/self/fd/1");
        folder.link("out.vwf", "first");
        let log = File::options()
            .create(true)
            .write(true)
            .append(appends)
            .open(folder.path("log"))
            .unwrap();

        for _ in 0..3 {
            let status = tool("convert")
                .args([folder.path("in.vwf"), folder.path("out.vwf")])
                .stdout(log.try_clone().unwrap())
                .status()
                .unwrap();
            assert!(status.success());
        }

        assert_eq!(folder.read("log"), folder.read("in.vwf").repeat(3));
        let link_target = fs::read_link(folder.path("out.vwf")).unwrap();
        assert_eq!(link_target, Path::new("first"));
        assert_eq!(folder.names(), ["first", "in.vwf", "log", "out.vwf"]);
    }
}

#[test]
fn dangling_links_stay_and_lead_to_the_new_file() {
    let folder = folder_with_input(3);
    fs::create_dir(folder.path("links")).unwrap();
    folder.link("out.vwf", "links/second");
    folder.link("links/second", "../new.vwf");

    folder.run("convert in.vwf out.vwf --unsealed").succeeds();

    assert_eq!(folder.read("new.vwf"), folder.read("in.vwf"));
    assert!(folder.path("out.vwf").is_symlink());
    assert!(folder.path("links/second").is_symlink());
}

#[test]
fn a_link_to_itself_is_an_error() {
    let folder = folder_with_input(3);
    folder.link("loop.vwf", "loop.vwf");

    folder.run("convert in.vwf loop.vwf").fails("loop");
}

#[test]
fn a_link_into_an_absent_folder_is_an_error() {
    let folder = folder_with_input(3);
    folder.link("nowhere.vwf", "absent/new.vwf");

    let outcome = folder.run("convert in.vwf nowhere.vwf");

    outcome.fails("No such file");
}

#[test]
fn a_replaced_file_keeps_its_owner_and_permissions() {
    const USER: u32 = 4321;
    const GROUP: u32 = 8765;
    let folder = folder_with_input(3);
    folder.write("out.vwf", b"old");
    let output = folder.path("out.vwf");
    fs::set_permissions(&output, Permissions::from_mode(0o640)).unwrap();
    if chown(&output, Some(USER), Some(GROUP)).is_err() {
        return skipped("only root can give a file away");
    }

    let mut convert = folder.tool("convert in.vwf --unsealed");
    convert.arg(&output).run().succeeds();

    let metadata = fs::metadata(&output).unwrap();
    assert_eq!(metadata.uid(), USER);
    assert_eq!(metadata.gid(), GROUP);
    assert_eq!(metadata.mode() & 0o777, 0o640);
    assert_eq!(folder.read("out.vwf"), folder.read("in.vwf"));
}

#[test]
fn the_input_is_never_overwritten() {
    let folder = folder_with_input(100_000);
    let original = folder.read("in.vwf");

    for format in ALL_FORMATS {
        let outcome = folder.run(&format!("convert in.vwf in.vwf --to {format}"));
        outcome.fails("both the input and the output");
    }

    assert_eq!(folder.read("in.vwf"), original);
}

#[test]
fn a_full_disk_leaves_no_partial_file_and_the_old_one_intact() {
    // A cap on the size of files fails a write as a full disk does, once its signal is ignored.
    const FULL_DISK: &str = "trap '' XFSZ; ulimit -f 100";
    let server = Server::start("");
    let folder = folder_with_input(100_000);
    folder.write("out", b"old");

    let mut lines = vec![
        "assemble out in.vwf --to frame".to_owned(),
        "shard in.vwf . --mesh 2 --place shard:0".to_owned(),
        "convert in.vwf model/ --max-file-size 1KB".to_owned(),
        "shard in.vwf shards --mesh 2 --place shard:0".to_owned(),
        format!("send {} in.vwf --ask w --output out", server.endpoint()),
    ];
    for format in ALL_FORMATS {
        lines.push(format!("convert in.vwf out --to {format}"));
    }

    for line in lines {
        let outcome = confined(FULL_DISK, &line).current_dir(&folder).run();

        outcome.fails("cannot write");
        assert_eq!(folder.names(), ["in.vwf", "out"], "{line}");
        assert_eq!(folder.read("out"), b"old", "{line}");
    }
}

#[test]
fn a_kill_in_the_middle_of_writing_leaves_no_file() {
    let folder = Folder::new();
    let input = frame_bytes(&message("m", [("w", ramp(&[2_000_000]))]));
    let most_of_the_input = &input[..7_000_000];

    for format in ALL_FORMATS {
        let mut child = tool(&format!("convert - --to {format}"))
            .arg(folder.path("out"))
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();

        // A pipe holds far less than this, so most of it has been converted when the write returns.
        let stdin = child.stdin.as_mut().unwrap();
        stdin.write_all(most_of_the_input).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();

        let names = folder.names();
        assert!(names.is_empty(), "{format} left {names:?}");
    }
}
