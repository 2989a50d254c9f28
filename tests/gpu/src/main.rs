//! Runs the staging suite on this machine's GPUs, and then prints the `gpu.*` rows. It needs only
//! the driver.
//!
//! `gpu-check TEXT` runs only the tests whose names contain that text, and times nothing. The rows
//! use the weights of the bf16 model at the path in `VARWIRE_BF16_MODEL_PATH`, if that is set.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use varwire::staging::{Cuda, Device};
use varwire_gpu_check::rows::{Workload, small_row};
use varwire_gpu_check::{cuda_cases, weights};

/// The size of the tensor that is timed.
const TIMED_LEN: u64 = 1 << 30;

/// The number of tensors in `gpu.small`.
const SMALL_COUNT: u64 = 20_000;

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
    if !devices[0].has_kernels() {
        println!("SKIPPED the kernels: this GPU or its driver cannot run them");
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
    let weights = if let Some(path) = std::env::var_os("VARWIRE_BF16_MODEL_PATH") {
        weights::of_model(path.as_ref(), TIMED_LEN)?
    } else {
        println!("The weights are made up. Set VARWIRE_BF16_MODEL_PATH to time real ones.");
        weights::made_up(TIMED_LEN)?
    };
    let workload = Workload::new(device, weights)?;
    let mut rows = workload.wire_rows()?;
    let (compressed_rows, size_ratio) = workload.compressed_rows()?;
    rows.extend(compressed_rows);
    rows.push(workload.load_row()?);
    rows.push(workload.pageable_row()?);
    rows.push(small_row(device, SMALL_COUNT)?);

    for row in rows {
        let ratio = row.peer_time.div_duration_f64(row.our_time);
        println!(
            "{:<28}{ratio:>8.3}   varwire {:.2?}, {} {:.2?}",
            row.name, row.our_time, row.peer, row.peer_time
        );
    }
    println!(
        "{:<28}{size_ratio:>8.3}   the host's size over the GPU's",
        "gpu.ratio"
    );
    Ok(())
}
