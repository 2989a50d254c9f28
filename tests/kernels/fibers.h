// Runs a block of GPU threads on one host thread. Each is a *fiber*: it has its own stack, and runs
// until it has to wait for others.
//
// The fibers run in a shuffled order, so a missing barrier tends to give a wrong result. x86-64 only.
#pragma once
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

// Saves the registers that a call must keep, stores the stack pointer in `from`, and goes on with
// the stack `to`. The C library's `swapcontext` would make a system call each time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
    .text
    .type switch_stack, @function
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

// These have CUDA's names.
struct Index {
    unsigned x;
};
static Index threadIdx;
static Index blockIdx;

namespace fibers {

constexpr unsigned COUNT = 512;
constexpr unsigned WARP_SIZE = 32;
constexpr unsigned STACK_WORD_COUNT = 8192;
constexpr unsigned SAVED_REGISTER_COUNT = 6;

enum class State { Ready, AtBarrier, AtShuffle, Done };

struct Fiber {
    void* stack;
    State state;
    // Its vote at a barrier, or its value for a shuffle.
    unsigned offered;
    // Its value in the last shuffle. Slower lanes read this while it offers the next.
    unsigned published;
};

static Fiber all[COUNT];
static void* scheduler_stack;
static void (*kernel)(void*);
static void* jobs;
// Whether any fiber voted yes at the last barrier.
static bool has_vote;

// Hands control from the current fiber to the scheduler.
static void wait(State state, unsigned offered) {
    Fiber& fiber = all[threadIdx.x];
    fiber.state = state;
    fiber.offered = offered;
    switch_stack(&fiber.stack, scheduler_stack);
}

static void start() {
    kernel(jobs);
    wait(State::Done, 0);
}

[[noreturn]] static void fail(const char* reason) {
    std::fprintf(stderr, "block %u: %s\n", blockIdx.x, reason);
    std::abort();
}

static unsigned count_in(State state, unsigned first, unsigned count) {
    auto is_in_state = [state](const Fiber& fiber) { return fiber.state == state; };
    return std::count_if(all + first, all + first + count, is_in_state);
}

// Runs one warp until all of it is at a barrier or done.
static void run_warp(unsigned warp, std::mt19937& random) {
    unsigned first = warp * WARP_SIZE;
    for (;;) {
        unsigned scramble = random() % WARP_SIZE;
        for (unsigned turn = 0; turn < WARP_SIZE; ++turn) {
            threadIdx.x = first + (turn ^ scramble);
            if (all[threadIdx.x].state == State::Ready) {
                switch_stack(&scheduler_stack, all[threadIdx.x].stack);
            }
        }

        unsigned shuffling_count = count_in(State::AtShuffle, first, WARP_SIZE);
        if (shuffling_count == 0) {
            return;
        }
        if (shuffling_count < WARP_SIZE) {
            fail("only part of a warp reached a shuffle");
        }
        for (unsigned thread = first; thread < first + WARP_SIZE; ++thread) {
            all[thread].published = all[thread].offered;
            all[thread].state = State::Ready;
        }
    }
}

// Lays out each stack as if its fiber had called `switch_stack` just before `start`.
static void reset() {
    static std::vector<void*> stacks(COUNT * STACK_WORD_COUNT);
    for (unsigned thread = 0; thread < COUNT; ++thread) {
        void** top = stacks.data() + (thread + 1) * STACK_WORD_COUNT;
        // The word above is left free, since a function expects the alignment that a call gives.
        void** return_address = top - 2;
        *return_address = reinterpret_cast<void*>(start);
        all[thread] = {return_address - SAVED_REGISTER_COUNT, State::Ready, 0, 0};
    }
}

static void run_block(std::mt19937& random) {
    reset();
    std::vector<unsigned> warps(COUNT / WARP_SIZE);
    std::iota(warps.begin(), warps.end(), 0);
    for (;;) {
        std::shuffle(warps.begin(), warps.end(), random);
        for (unsigned warp : warps) {
            run_warp(warp, random);
        }

        unsigned done_count = count_in(State::Done, 0, COUNT);
        if (done_count == COUNT) {
            return;
        }
        if (done_count > 0) {
            fail("only part of a block reached a barrier");
        }
        has_vote = false;
        for (Fiber& fiber : all) {
            has_vote |= fiber.offered != 0;
            fiber.state = State::Ready;
        }
    }
}

}  // namespace fibers
