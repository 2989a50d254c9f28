//! Calls that load and launch kernels. A launch checks every range that its jobs name, and runs late
//! in the emulator, on the real addresses of the stand-in's memory.

use std::ffi::{CStr, c_char};

use super::call;
use super::copy::{DELAY, resolve};
use crate::driver::{self, Driver};
use crate::emulator;
use crate::memory::{Location, Pointer};
use crate::status::{NO_BINARY_FOR_GPU, NOT_FOUND, Outcome, Status};

const THREAD_COUNT: u32 = 512;

/// What the stand-in knows of a kernel. A job is some words of 64 bits, and starts with addresses.
struct Kernel {
    name: &'static str,
    word_count: usize,
    /// For each address of a job, how many bytes the kernel may touch there.
    range_lens: fn(&[u64]) -> Vec<usize>,
}

/// The handle of a function is its index here.
const KERNELS: [Kernel; 7] = [
    Kernel {
        name: "crc32",
        word_count: 2,
        range_lens: |job| vec![low_half(job[1])],
    },
    Kernel {
        name: "copy_ranges",
        word_count: 3,
        range_lens: |job| vec![job[2] as usize; 2],
    },
    Kernel {
        name: "encode_fields",
        word_count: 4,
        range_lens: |job| {
            let data_len = low_half(job[2]);
            vec![data_len, data_len + data_len.min(16384) + 1]
        },
    },
    Kernel {
        name: "unpack_blocks",
        word_count: 5,
        range_lens: |job| vec![low_half(job[2]), low_half(job[2] >> 32)],
    },
    Kernel {
        name: "find_changes",
        word_count: 5,
        range_lens: |job| vec![low_half(job[3]), low_half(job[3]), 8 * low_half(job[4])],
    },
    Kernel {
        name: "resolve_changes",
        word_count: 5,
        range_lens: |job| vec![low_half(job[3]), 0, 8 * low_half(job[4])],
    },
    Kernel {
        name: "store_changes",
        word_count: 5,
        range_lens: |job| vec![low_half(job[3]), 0, 8 * low_half(job[4])],
    },
];

fn low_half(word: u64) -> usize {
    word as u32 as usize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: &mut usize, image: *const c_char) -> Status {
    // SAFETY: the caller passes PTX, which is a C string.
    let ptx = unsafe { CStr::from_ptr(image) }.to_string_lossy();
    call("cuModuleLoadData", |driver| {
        let device = driver.current_device()?;
        driver.forbid_during_capture()?;
        if !driver.settings.has_kernels {
            return Err(NO_BINARY_FOR_GPU);
        }
        for kernel in &KERNELS {
            let entry = format!(".entry {}(", kernel.name);
            driver.require(ptx.contains(&entry), "the PTX lacks a kernel")?;
        }
        emulator::prepare();
        *module = driver.new_handle();
        driver.modules.insert(*module, device);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: usize) -> Status {
    call("cuModuleUnload", |driver| {
        check_module(driver, module)?;
        driver.modules.remove(&module);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: &mut usize,
    module: usize,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    call("cuModuleGetFunction", |driver| {
        check_module(driver, module)?;
        let index = KERNELS.iter().position(|kernel| kernel.name == name);
        *function = module + index.ok_or(NOT_FOUND)?;
        Ok(())
    })
}

fn check_module(driver: &mut Driver, module: usize) -> Outcome {
    let device = driver.current_device()?;
    let is_loaded = driver.modules.get(&module) == Some(&device);
    driver.require(is_loaded, "the module is unloaded, or of another context")
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    _dynamic_shared_len: u32,
    stream: usize,
    arguments: &[&usize; 1],
    _extra: usize,
) -> Status {
    call("cuLaunchKernel", |driver| {
        // The handle of a module is a multiple of a large power of two.
        let index = function % 16;
        check_module(driver, function - index)?;
        let has_shape = [grid_y, grid_z, block_x, block_y, block_z] == [1, 1, THREAD_COUNT, 1, 1];
        driver.require(has_shape, "the kernels take another shape of launch")?;

        let launch = Launch::check(driver, &KERNELS[index], *arguments[0], grid_x)?;
        driver.report.launch_count += 1;
        driver.stream_for_work(stream)?.run(move || launch.run());
        Ok(())
    })
}

/// A launch whose ranges all lie in allocations of the current device.
struct Launch {
    kernel: &'static Kernel,
    job_count: u32,
    /// The jobs in pinned memory, and what they were when they were queued.
    table: Pointer,
    queued: Vec<u64>,
    /// Each address of the jobs, by the index of its word.
    addresses: Vec<(usize, Pointer)>,
}

impl Launch {
    fn check(
        driver: &mut Driver,
        kernel: &'static Kernel,
        jobs: usize,
        job_count: u32,
    ) -> Outcome<Self> {
        let word_count = job_count as usize * kernel.word_count;
        driver.require(jobs.is_multiple_of(8), "the jobs are misaligned")?;
        let table = resolve(driver, jobs, 8 * word_count, Location::Pinned)?;
        let queued = read_words(&table, word_count);

        let device = Location::Device(driver.current_device()?);
        let mut addresses = Vec::new();
        for start in (0..word_count).step_by(kernel.word_count) {
            for (index, len) in (start..).zip((kernel.range_lens)(&queued[start..])) {
                // A kernel that touched an empty range would fault on its untranslated address.
                if len > 0 {
                    addresses.push((index, resolve(driver, queued[index] as usize, len, device)?));
                }
            }
        }
        Ok(Self {
            kernel,
            job_count,
            table,
            queued,
            addresses,
        })
    }

    fn run(self) {
        std::thread::sleep(DELAY);
        let mut jobs = read_words(&self.table, self.queued.len());
        if jobs != self.queued {
            driver::lock().violation("jobs were changed while their kernel was in flight");
            return;
        }

        for (index, pointer) in &self.addresses {
            jobs[*index] = pointer.get().expose_provenance() as u64;
        }
        // SAFETY: `check` has found each range in an allocation, which its pointer keeps alive.
        unsafe { emulator::launch(self.kernel.name, &mut jobs, self.job_count) };
        for (index, _) in &self.addresses {
            jobs[*index] = self.queued[*index];
        }
        // SAFETY: as in `read_words`.
        unsafe {
            self.table
                .get()
                .cast::<u64>()
                .copy_from(jobs.as_ptr(), jobs.len())
        };
    }
}

fn read_words(table: &Pointer, count: usize) -> Vec<u64> {
    // SAFETY: `Launch::check` has found the words aligned and within their allocation.
    unsafe { std::slice::from_raw_parts(table.get().cast(), count) }.to_vec()
}
