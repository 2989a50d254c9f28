// The entry points. Each takes an array of jobs in device memory, and must be launched with one
// block of THREAD_COUNT threads for each job. No block waits for another.
#include "changes.cuh"
#include "crc.cuh"
#include "fields.cuh"
#include "unpack.cuh"

// The bounds keep a kernel to so few registers that two blocks fit on one multiprocessor.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREAD_COUNT, 2)

KERNEL crc32(crc::Job* jobs) {
    crc::Job& job = jobs[blockIdx.x];
    u32 crc = crc::of(job.data, job.len);
    if (threadIdx.x == 0) {
        job.crc = crc;
    }
}

KERNEL encode_fields(fields::EncodeJob* jobs) {
    u32 payload_len = fields::encode(jobs[blockIdx.x]);
    // Every thread must have read the job before one writes to it.
    __syncthreads();
    if (threadIdx.x == 0) {
        jobs[blockIdx.x].payload_len = payload_len;
    }
}

KERNEL unpack_blocks(unpack::Job* jobs) {
    u32 verdict = unpack::run(jobs[blockIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) {
        jobs[blockIdx.x].verdict = verdict;
    }
}

KERNEL find_changes(changes::Job* jobs) {
    u32 found_count = changes::find(jobs[blockIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) {
        jobs[blockIdx.x].found_count = found_count;
    }
}

KERNEL resolve_changes(changes::Job* jobs) {
    changes::resolve(jobs[blockIdx.x]);
}

KERNEL store_changes(changes::Job* jobs) {
    changes::store(jobs[blockIdx.x]);
}

struct CopyJob {
    u8* to;
    const u8* from;
    u64 len;  // Under 4 GiB.
};

// Gathers many ranges in one launch, where the driver would take a call for each.
KERNEL copy_ranges(CopyJob* jobs) {
    const CopyJob job = jobs[blockIdx.x];
    block_copy(job.to, job.from, job.len);
}
