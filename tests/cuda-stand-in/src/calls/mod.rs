//! The driver's functions, under their C names. Those whose only purpose is to wait for a whole
//! device are left out, so that the back end cannot come to depend on them.
#![allow(non_snake_case)]

mod capture;
mod context;
mod copy;
mod event;
mod kernel;
mod mapping;
mod memory;
pub mod nccl;
mod stream;

use crate::driver::{self, Driver};
use crate::status::{Outcome, SUCCESS, Status};
use crate::stream::Mark;

/// Counts a call, and runs its body under the driver's lock.
fn call(function: &'static str, body: impl FnOnce(&mut Driver) -> Outcome) -> Status {
    blocking_call(function, |driver| {
        body(driver)?;
        Ok(Vec::new())
    })
}

/// Like [`call`], but then waits for the marks that the body returns, with the lock released.
fn blocking_call(
    function: &'static str,
    body: impl FnOnce(&mut Driver) -> Outcome<Vec<Mark>>,
) -> Status {
    let mut driver = driver::lock();
    let outcome = driver.begin_call(function).and_then(|()| body(&mut driver));
    drop(driver);

    match outcome {
        Ok(marks) => {
            for mark in marks {
                mark.wait();
            }
            SUCCESS
        }
        Err(status) => status,
    }
}
