// Takes one stored block of a frame to its place in a tensor: checks it, and copies or decodes it.
#pragma once
#include "crc.cuh"
#include "fields.cuh"

namespace unpack {

// The bits of `Job::steps`.
constexpr u32 CHECK_PAYLOAD = 1;
constexpr u32 DECODE_FIELDS = 2;
constexpr u32 CHECK_DATA = 4;

// None is 0, so that a job that has not run does not pass as done.
enum Verdict : u32 {
    DONE = 1,
    // Nothing has been written.
    WRONG_PAYLOAD_CRC = 2,
    // After these two, the data holds unspecified bytes.
    INVALID_PAYLOAD = 3,
    WRONG_DATA_CRC = 4,
};

struct Job {
    u8* data;
    const u8* payload;
    // Up to 4 MiB. Without DECODE_FIELDS, the two are equal.
    u32 data_len;
    u32 payload_len;
    u32 data_crc;
    u32 payload_crc;
    u32 steps;
    u32 verdict;  // Out.
};

__device__ inline Verdict run(const Job job) {
    if ((job.steps & CHECK_PAYLOAD) && crc::of(job.payload, job.payload_len) != job.payload_crc) {
        return WRONG_PAYLOAD_CRC;
    }

    if (!(job.steps & DECODE_FIELDS)) {
        block_copy(job.data, job.payload, job.data_len);
    } else if (!fields::decode(job.payload, job.payload_len, job.data, job.data_len)) {
        return INVALID_PAYLOAD;
    }

    // Each thread is about to read what others have written.
    __syncthreads();
    if ((job.steps & CHECK_DATA) && crc::of(job.data, job.data_len) != job.data_crc) {
        return WRONG_DATA_CRC;
    }
    return DONE;
}

}  // namespace unpack
