//! Runs the staging suite on this machine's GPUs, then prints the `gpu.*` rows. It needs only the driver.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use varwire::staging::Cuda;
use varwire_gpu_check::{cuda_cases, rows};

const ROW_LEN: u64 = 1 << 30;

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let devices = Cuda::all()?;
    println!("{} x {}", devices.len(), devices[0].name()?);
    if devices.len() == 1 {
        println!("SKIPPED copies between GPUs: there is only one");
    }
    let mut has_failed = false;
    for (name, case) in cuda_cases() {
        match catch_unwind(AssertUnwindSafe(|| case(&devices))) {
            Ok(Ok(())) => println!("ok     {name}"),
            failure => {
                println!("FAILED {name}: {failure:?}");
                has_failed = true;
            }
        }
    }
    if has_failed {
        return Err("the suite failed, so nothing was timed".into());
    }
    for (row, peer, times) in rows::measure(&devices[0], ROW_LEN, true)? {
        let [ours, theirs] = times.map(|seconds| ROW_LEN as f64 / seconds / 1e9);
        println!(
            "{row:<28}{:>8.3}   varwire {ours:.1} GB/s, {peer} {theirs:.1} GB/s",
            ours / theirs
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("gpu-check: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
