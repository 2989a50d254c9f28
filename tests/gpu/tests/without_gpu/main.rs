//! The suite on host memory and on the stand-in driver, and what only the stand-in can show.
#![cfg(target_os = "linux")]

mod costs;
mod emulated;
mod faults;
mod loading;
mod nccl;
mod producers;
mod stalls;
mod strictness;

use varwire::Result;
use varwire::staging::{Cuda, Host};
use varwire_cuda_stand_in::{Report, Settings, StandIn};
use varwire_gpu_check::rows::{Workload, small_row};
use varwire_gpu_check::{cases, cuda_cases, weights};

/// Runs `work` on the stand-in's devices, and fails on any misuse or leak.
fn on_the_stand_in(work: impl FnOnce(&[Cuda]) -> Result<()>) -> Report {
    let stand_in = StandIn::start(Settings::default());
    work(&Cuda::all().unwrap()).unwrap();
    stand_in.finish()
}

#[test]
fn the_suite_passes_on_host_memory() {
    for case in cases() {
        (case.run)(&[Host::new(0), Host::new(1)]).expect(case.name);
    }
}

#[test]
fn the_suite_passes_on_the_stand_in() {
    for case in cuda_cases() {
        // This case misuses the driver on purpose, so `strictness` runs it.
        if case.name != "a_careless_allocation_breaks_a_capture" {
            println!("{}", case.name);
            on_the_stand_in(case.run);
        }
    }
}

#[test]
fn the_suite_passes_on_devices_without_memory_pools() {
    for case in cases() {
        let stand_in = StandIn::start(Settings {
            lacks_memory_pools: true,
            ..Settings::default()
        });
        (case.run)(&Cuda::all().unwrap()).expect(case.name);
        stand_in.finish();
    }
}

/// The times are not looked at, since they are not a GPU's.
#[test]
fn the_code_of_the_gpu_rows_runs() {
    on_the_stand_in(run_the_rows);
}

fn run_the_rows(devices: &[Cuda]) -> Result<()> {
    let workload = Workload::new(&devices[0], weights::made_up(5 << 20)?)?;
    assert_eq!(workload.wire_rows()?.len(), 4);
    workload.compressed_rows()?;
    workload.load_row()?;
    small_row(&devices[0], 10)?;
    Ok(())
}
