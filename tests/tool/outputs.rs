//! Where output goes: through links, into descriptors, and over existing files.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use varwire_tests::{message, ramp, skipped};

use crate::harness::{Folder, frame_bytes, run, tool};

/// A folder with the frame `in.vwf`, and that frame.
fn folder_with_input() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    let frame = frame_bytes(&message("m", [("w", ramp(&[3]))])).to_vec();
    folder.write("in.vwf", &frame);
    (folder, frame)
}

#[test]
fn runs_that_write_through_a_link_to_standard_output_add_up() {
    for appends in [true, false] {
        let (folder, frame) = folder_with_input();
        symlink("/proc/self/fd/1", folder.path("first")).unwrap();
        symlink("first", folder.path("out.vwf")).unwrap();
        // As with `run >> log`, or with `{ run; run; run; } > log`.
        let mut options = File::options();
        let log = options
            .create(true)
            .write(true)
            .append(appends)
            .open(folder.path("log"))
            .unwrap();
        for _ in 0..3 {
            let mut convert = tool(&["convert", &folder.path("in.vwf"), &folder.path("out.vwf")]);
            assert!(
                convert
                    .stdout(log.try_clone().unwrap())
                    .status()
                    .unwrap()
                    .success()
            );
        }
        assert_eq!(folder.read("log"), frame.repeat(3));
        assert_eq!(
            fs::read_link(folder.path("out.vwf")).unwrap().to_str(),
            Some("first")
        );
        assert_eq!(folder.names(), ["first", "in.vwf", "log", "out.vwf"]);
    }
}

#[test]
fn a_dangling_link_points_to_the_new_file() {
    let (folder, frame) = folder_with_input();
    fs::create_dir(folder.path("links")).unwrap();
    symlink("../new.vwf", folder.path("links/second")).unwrap();
    symlink("links/second", folder.path("out.vwf")).unwrap();
    folder.run(&["convert", "in.vwf", "out.vwf"]).ok();
    assert_eq!(folder.read("new.vwf"), frame);
    assert!(
        fs::symlink_metadata(folder.path("out.vwf"))
            .unwrap()
            .is_symlink()
    );
    assert!(
        fs::symlink_metadata(folder.path("links/second"))
            .unwrap()
            .is_symlink()
    );

    symlink("loop.vwf", folder.path("loop.vwf")).unwrap();
    folder.run(&["convert", "in.vwf", "loop.vwf"]).fails("loop");
    symlink("absent/new.vwf", folder.path("nowhere.vwf")).unwrap();
    folder
        .run(&["convert", "in.vwf", "nowhere.vwf"])
        .fails("No such file");
}

#[test]
fn a_replaced_file_keeps_its_owner_and_permissions() {
    let (folder, frame) = folder_with_input();
    let out = folder.write("out.vwf", b"old");
    fs::set_permissions(&out, fs::Permissions::from_mode(0o640)).unwrap();
    if chown(&out, Some(4321), Some(8765)).is_err() {
        return skipped("only root can give a file away");
    }
    run(&["convert", &folder.path("in.vwf"), &out]).ok();
    let meta = fs::metadata(&out).unwrap();
    assert_eq!(
        (meta.uid(), meta.gid(), meta.mode() & 0o777),
        (4321, 8765, 0o640)
    );
    assert_eq!(folder.read("out.vwf"), frame);
}
