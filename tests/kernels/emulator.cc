// The kernels' own source as a library for the host, so that their logic can be tested without a
// GPU. It says nothing of their speed.
#include "fibers.h"

#define __device__
#define __host__
#define __global__
#define __launch_bounds__(...)
// Only one block runs at a time.
#define __shared__ static

// What follows is those of CUDA's built-in functions that the kernels use.

static int __syncthreads_or(int vote) {
    fibers::wait(fibers::State::AtBarrier, vote);
    return fibers::has_vote;
}

static void __syncthreads() {
    __syncthreads_or(0);
}

// The value that `thread`, which is in the same warp, passes to the same call.
static unsigned shuffle(unsigned value, unsigned thread) {
    fibers::wait(fibers::State::AtShuffle, value);
    return fibers::all[thread].published;
}

static unsigned __shfl_xor_sync(unsigned, unsigned value, unsigned distance) {
    return shuffle(value, threadIdx.x ^ distance);
}

static unsigned __shfl_up_sync(unsigned, unsigned value, unsigned distance) {
    bool has_source = threadIdx.x % fibers::WARP_SIZE >= distance;
    return shuffle(value, has_source ? threadIdx.x - distance : threadIdx.x);
}

static unsigned long long join(unsigned low, unsigned high) {
    return (static_cast<unsigned long long>(high) << 32) | low;
}

static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return join(low, high) >> (shift % 32);
}

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned word = 0;
    for (unsigned index = 0; index < 4; ++index) {
        unsigned source = (selector >> (4 * index)) & 7;
        unsigned byte = (join(low, high) >> (8 * source)) & 0xFF;
        word |= byte << (8 * index);
    }
    return word;
}

static int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}

static int __ffs(unsigned bits) {
    return __builtin_ffs(bits);
}

// Fibers never interrupt one another.
static void atomicAdd(unsigned* sum, unsigned value) {
    *sum += value;
}

#include "kernels.cu"
static_assert(THREAD_COUNT == fibers::COUNT);

// Runs `kernel`, which is one of this library's symbols, on `count` jobs. One launch at a time.
extern "C" void launch(void (*kernel)(void*), void* jobs, unsigned count) {
    static std::mt19937 random;
    fibers::kernel = kernel;
    fibers::jobs = jobs;
    for (blockIdx.x = 0; blockIdx.x < count; ++blockIdx.x) {
        fibers::run_block(random);
    }
}
