//! Runs the staging suite on this machine's GPUs, and then prints the `gpu.*` rows. It needs only
//! the driver.
//!
//! `gpu-check TEXT` runs only the tests whose names contain that text, and times nothing.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Duration;

use varwire::staging::Cuda;
use varwire_gpu_check::cuda_cases;
use varwire_gpu_check::rows::Workload;

/// The size of the tensor that is timed.
const TIMED_LEN: u64 = 1 << 30;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpu-check: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let devices = Cuda::all()?;
    println!("{} x {}", devices.len(), devices[0].name()?);
    if devices.len() == 1 {
        println!("SKIPPED copies between GPUs: there is only one");
    }

    if let Some(filter) = std::env::args().nth(1) {
        return run_suite(&devices, &filter);
    }
    run_suite(&devices, "")?;
    print_rows(&devices[0])
}

/// Runs the tests whose names contain `filter`, and goes on after one fails.
fn run_suite(devices: &[Cuda], filter: &str) -> Result<(), Box<dyn Error>> {
    let mut cases = cuda_cases();
    cases.retain(|case| case.name.contains(filter));
    if cases.is_empty() {
        return Err(format!("no test has {filter:?} in its name").into());
    }

    let mut has_failed = false;
    for case in cases {
        match catch_unwind(AssertUnwindSafe(|| (case.run)(devices))) {
            Ok(Ok(())) => println!("ok     {}", case.name),
            failure => {
                println!("FAILED {}: {failure:?}", case.name);
                has_failed = true;
            }
        }
    }
    if has_failed {
        return Err("the suite failed, so nothing was timed".into());
    }
    Ok(())
}

fn print_rows(device: &Cuda) -> Result<(), Box<dyn Error>> {
    let workload = Workload::new(device, TIMED_LEN)?;
    let mut rows = workload.wire_rows()?;
    rows.push(workload.pageable_row()?);

    for row in rows {
        let ours = gigabytes_per_second(row.our_time);
        let theirs = gigabytes_per_second(row.peer_time);
        let ratio = ours / theirs;
        println!(
            "{:<28}{ratio:>8.3}   varwire {ours:.1} GB/s, {} {theirs:.1} GB/s",
            row.name, row.peer
        );
    }
    Ok(())
}

fn gigabytes_per_second(time: Duration) -> f64 {
    TIMED_LEN as f64 / time.as_secs_f64() / 1e9
}
