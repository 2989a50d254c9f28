//! The fused broadcast over the stand-in's NCCL. A process looks for that library once, so these
//! tests run again in a process that can find it.

use std::process::Command;

use varwire::staging::{Cuda, Place, Staging};
use varwire::{Result, Scope};
use varwire_cuda_stand_in::{Settings, StandIn};
use varwire_gpu_check::broadcast::{
    a_fused_broadcast_may_go_through_nccl, fused_variables_arrive_aligned_in_one_buffer,
};
use varwire_gpu_check::fixtures::{FIRST, small_slots, tensor};

use crate::faults::fail_each_call;
use crate::on_the_stand_in;

/// Runs `test`, which is the body of the test `name`, with the stand-in as NCCL.
fn with_nccl(name: &str, test: fn()) {
    const IS_CHILD: &str = "VARWIRE_TEST_HAS_NCCL";
    if std::env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(StandIn::library_path(), folder.path().join("libnccl.so.2"))
        .unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &format!("nccl::{name}")])
        .env(IS_CHILD, "1")
        .env("LD_LIBRARY_PATH", folder.path())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

#[test]
fn nccl_is_used_only_on_request() {
    with_nccl("nccl_is_used_only_on_request", || {
        assert_eq!(
            on_the_stand_in(a_fused_broadcast_may_go_through_nccl).broadcast_count,
            3
        );
        assert_eq!(
            on_the_stand_in(fused_variables_arrive_aligned_in_one_buffer).broadcast_count,
            0
        );
    });
}

#[test]
fn an_error_at_any_call_of_a_broadcast_is_reported() {
    with_nccl("an_error_at_any_call_of_a_broadcast_is_reported", || {
        fail_each_call(Settings::default(), broadcast);
    });
}

fn broadcast() -> Result<()> {
    let options = small_slots(2).with_nccl(true);
    let staging = Staging::with_options(vec![Cuda::new(0)?, Cuda::new(1)?], options)?;
    let weights = tensor(&[100], 1)?;
    let mut scopes = [Scope::default(), Scope::default()];
    scopes[0].insert("w", staging.upload(&weights, Place::Host)?);

    let fused = staging.fuse(&scopes[0], &["w"], FIRST)?;
    staging.broadcast_fused(&mut scopes, &fused, &[(Place::Device(1), 1)])?;

    assert!(staging.download(scopes[1].get("w")?)? == weights);
    Ok(())
}
