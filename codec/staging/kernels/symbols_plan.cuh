// Plans the levels of a symbol stream from a sample. The host samples in another way, so the two
// write different bytes for the same symbols.
#pragma once
#include "symbols.cuh"

namespace symbols {

constexpr u32 SYMBOL_COUNT = 256;

// Only so many of the most frequent symbols can start a level.
constexpr u32 PLANNED_RANK_COUNT = 32;

constexpr u32 NO_LEVEL = 0;

// A symbol's *rank* is its place in order of frequency. Each level's table takes the next ranks.
struct Plan {
    u8 rank_of[SYMBOL_COUNT];
    u8 symbol_of[SYMBOL_COUNT];
    // The width of the level that starts at each rank, or NO_LEVEL.
    u8 width_from[PLANNED_RANK_COUNT];
    // Whether the sample has only one symbol.
    bool may_be_constant;
};

// The sample is one symbol out of so many.
constexpr u32 SAMPLE_STEP = 4;

// What a level must save, in bits of the sample, for `count` of its symbols.
__device__ inline u32 level_overhead(u32 width, u32 count) {
    // A level also takes time, which is counted as so many more bytes and a bit for 16 symbols.
    constexpr u32 PENALTY_LEN = 48;
    u32 len = LEVEL_HEADER_LEN + escape_code(width) + PENALTY_LEN;
    return 8 / SAMPLE_STEP * len + count / 16;
}

// Picks the widths that code the sample shortest. `costs[rank]` becomes the bits that the symbols
// from that rank on take at best, so it works back from the last rank.
__device__ inline void choose_widths(Plan& plan, const u32* counts, u32 sample_count, u32* costs) {
    u32 left_count = sample_count;
    for (u32 rank = 0; rank < PLANNED_RANK_COUNT; ++rank) {
        left_count -= counts[plan.symbol_of[rank]];
    }
    costs[PLANNED_RANK_COUNT] = 8 * left_count;

    for (int rank = PLANNED_RANK_COUNT - 1; rank >= 0; --rank) {
        left_count += counts[plan.symbol_of[rank]];
        u32 best_cost = 8 * left_count;
        u32 best_width = NO_LEVEL;
        for (u32 width = 1; width <= MAX_WIDTH; ++width) {
            u32 next_rank = least(rank + escape_code(width), PLANNED_RANK_COUNT);
            u32 cost = width * left_count + level_overhead(width, left_count) + costs[next_rank];
            if (cost < best_cost) {
                best_cost = cost;
                best_width = width;
            }
        }
        costs[rank] = best_cost;
        plan.width_from[rank] = best_width;
    }
    plan.may_be_constant = counts[plan.symbol_of[0]] == sample_count;
}

// Has each of the first threads rank one symbol, by counting those that come before it.
__device__ inline void rank_symbols(Plan& plan, const u32* counts) {
    u32 symbol = threadIdx.x;
    if (symbol >= SYMBOL_COUNT) {
        return;
    }
    // The symbol in the low byte breaks ties.
    u32 key = (counts[symbol] << 8) | symbol;
    u32 rank = 0;
    for (u32 other = 0; other < SYMBOL_COUNT; ++other) {
        rank += ((counts[other] << 8) | other) > key;
    }
    plan.rank_of[symbol] = rank;
    plan.symbol_of[rank] = symbol;
}

// Plans for the first `count` symbols of the workspace.
__device__ inline void make_plan(Workspace& work, u32 count, Plan& plan) {
    // The planes are not in use yet.
    u32* counts = work.planes[0];
    u32* costs = work.planes[1];
    counts[threadIdx.x] = 0;
    __syncthreads();

    u32 sample_count = (count + SAMPLE_STEP - 1) / SAMPLE_STEP;
    for (u32 index = threadIdx.x; index < sample_count; index += THREAD_COUNT) {
        // The phase changes from warp to warp, so that data with a period of four is seen whole.
        u32 phase = index / LANE_COUNT % SAMPLE_STEP;
        u32 position = least(SAMPLE_STEP * index + phase, count - 1);
        atomicAdd(&counts[work.symbols[position]], 1);
    }
    __syncthreads();

    rank_symbols(plan, counts);
    __syncthreads();

    if (threadIdx.x == 0) {
        choose_widths(plan, counts, sample_count, costs);
    }
    __syncthreads();
}

}  // namespace symbols
