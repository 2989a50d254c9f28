//! Runs the kernels' own source on the host, through the library that `tests/kernels` builds.

use std::ffi::c_void;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use libloading::Library;

/// The emulator runs one launch at a time.
static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("emulator.so");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/build-emulator");
    let status = Command::new(script).arg(&path).status().unwrap();
    assert!(status.success(), "the emulator needs g++");
    // SAFETY: it is our own library, which runs nothing when it is loaded.
    Mutex::new(unsafe { Library::new(path) }.unwrap())
});

/// Builds the emulator, unless that has been done.
pub fn prepare() {
    LazyLock::force(&LIBRARY);
}

/// Runs a block of the kernel `name` for each of `count` jobs.
///
/// # Safety
/// The jobs must be that kernel's, and the ranges that they name must be valid on the host.
pub unsafe fn launch(name: &str, jobs: &mut [u64], count: u32) {
    type Kernel = unsafe extern "C" fn(*mut c_void);
    type Launch = unsafe extern "C" fn(Kernel, *mut c_void, u32);

    let library = LIBRARY.lock().unwrap();
    // SAFETY: these are the functions' types, and the caller vouches for the jobs.
    unsafe {
        let kernel = *library.get::<Kernel>(name).unwrap();
        library.get::<Launch>("launch").unwrap()(kernel, jobs.as_mut_ptr().cast(), count);
    }
}
