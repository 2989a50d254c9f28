// What the encoder and the decoder of a symbol stream share. format-spec/codecs.md has the format.
//
// A stream is a series of *levels*. A level gives each symbol a *code* of 1 to 4 bits: an index
// into its table of frequent symbols, or else the highest code, which is an *escape*. The symbols
// that escape make up the next level.
//
// A level's symbols form a *grid* of eight rows, and its codes are stored in *planes* of one byte
// for each column. A thread holds four neighbouring columns, as one word for each row.
#pragma once
#include "block.cuh"

namespace symbols {

constexpr u32 MAX_COUNT = 16384;
constexpr u32 ROW_COUNT = 8;
constexpr u32 COLUMNS_PER_THREAD = 4;
static_assert(MAX_COUNT == ROW_COUNT * COLUMNS_PER_THREAD * THREAD_COUNT, "threads cover the grid");

constexpr u32 MAX_LEVEL_COUNT = 6;
constexpr u32 MAX_WIDTH = 4;

// A level's first byte is the width of its codes, or one of these modes, which end the stream.
constexpr u32 CONSTANT = 0;
constexpr u32 RAW = 8;

// Beside its table and its planes, a level has its width and a count of escapes in two bytes.
constexpr u32 LEVEL_HEADER_LEN = 3;

constexpr u32 EACH_BYTE = 0x01010101;

// A thread's part of the grid: for each row, a word with a byte for each of its columns.
using Rows = u32[ROW_COUNT];

// A level of a stream that is being decoded.
struct Level {
    u32 mode;
    u32 count;
    u32 escape_count;
    const u8* body;  // What follows the mode.
};

// It is in shared memory.
struct Workspace {
    // The extra vector lets a load or a store run past the last symbol.
    alignas(VECTOR_LEN) u8 symbols[MAX_COUNT + VECTOR_LEN];
    u32 planes[MAX_WIDTH][THREAD_COUNT];
    // Where each warp's escapes start among those of the level, row by row, and then their total.
    u32 escape_starts[ROW_COUNT * WARP_COUNT + 1];

    // Only the decoder uses the rest.
    u8 table[1 << MAX_WIDTH];
    Level levels[MAX_LEVEL_COUNT + 1];
    u32 last_level;
    u32 stream_len;
};

// It is also the number of symbols in the level's table.
__device__ inline u32 escape_code(u32 width) {
    return (1 << width) - 1;
}

__device__ inline u32 column_count_of(u32 count) {
    return (count + ROW_COUNT - 1) / ROW_COUNT;
}

// Which symbols of a level this thread holds.
struct Cells {
    u32 count;
    u32 column_count;

    __device__ explicit Cells(u32 count) : count(count), column_count(column_count_of(count)) {}

    __device__ u32 first_column() const {
        return COLUMNS_PER_THREAD * threadIdx.x;
    }

    __device__ bool has_any() const {
        return first_column() < column_count;
    }

    // The index in the level of its first symbol in `row`.
    __device__ u32 first(u32 row) const {
        return row * column_count + first_column();
    }

    // How many symbols it has in `row`. The row or the level may end within its columns.
    __device__ u32 count_in(u32 row) const {
        if (first(row) >= count) {
            return 0;
        }
        u32 left_count = least(column_count - first_column(), count - first(row));
        return least(COLUMNS_PER_THREAD, left_count);
    }

    // Keeps the bytes of a row's word that stand for symbols.
    __device__ u32 mask(u32 row) const {
        return u32((1ull << (8 * count_in(row))) - 1);
    }
};

// A 1 in each byte that is an escape. Only the highest code carries out of its width.
__device__ inline u32 escape_flags(u32 codes, u32 width) {
    return ((codes + EACH_BYTE) >> width) & EACH_BYTE;
}

// Replaces each count in `work.escape_starts` with the sum of those before it. One warp does this.
__device__ inline void sum_escape_counts(Workspace& work) {
    constexpr u32 COUNTS_PER_LANE = ROW_COUNT * WARP_COUNT / LANE_COUNT;
    u32* counts = work.escape_starts + COUNTS_PER_LANE * this_lane();
    u32 own_sum = 0;
    for (u32 index = 0; index < COUNTS_PER_LANE; ++index) {
        own_sum += counts[index];
    }

    u32 start = running_sum(own_sum) - own_sum;
    for (u32 index = 0; index < COUNTS_PER_LANE; ++index) {
        u32 count = counts[index];
        counts[index] = start;
        start += count;
    }
    if (this_lane() == LANE_COUNT - 1) {
        work.escape_starts[ROW_COUNT * WARP_COUNT] = start;
    }
}

// Finds where this thread's escapes of each row start in the next level, and returns the number of
// escapes of the whole block. It includes a barrier.
__device__ inline u32 place_escapes(Workspace& work, const Rows& codes, u32 width, Rows& starts) {
    // A warp has at most 128 escapes in a row. That fits in a byte, so one sum serves four rows.
    u32 own[2] = {};
#pragma unroll
    for (u32 row = 0; row < ROW_COUNT; ++row) {
        own[row / 4] |= __popc(escape_flags(codes[row], width)) << (8 * (row % 4));
    }
    u32 running[2] = {running_sum(own[0]), running_sum(own[1])};

    if (this_lane() == LANE_COUNT - 1) {
#pragma unroll
        for (u32 row = 0; row < ROW_COUNT; ++row) {
            work.escape_starts[row * WARP_COUNT + this_warp()] = byte_of(running[row / 4], row % 4);
        }
    }
    __syncthreads();
    if (this_warp() == 0) {
        sum_escape_counts(work);
    }
    __syncthreads();

#pragma unroll
    for (u32 row = 0; row < ROW_COUNT; ++row) {
        u32 in_earlier_lanes = byte_of(running[row / 4] - own[row / 4], row % 4);
        starts[row] = work.escape_starts[row * WARP_COUNT + this_warp()] + in_earlier_lanes;
    }
    return work.escape_starts[ROW_COUNT * WARP_COUNT];
}

// Packs this thread's codes into the planes. A code of three bits is stored as two and one.
__device__ inline void store_codes(Workspace& work, const Rows& codes, u32 width) {
    u32 planes[MAX_WIDTH] = {};
#pragma unroll
    for (u32 row = 0; row < ROW_COUNT; ++row) {
        if (width == 1) {
            planes[0] |= codes[row] << row;
        }
        if (width == 2 || width == 3) {
            planes[row / 4] |= (codes[row] & (3 * EACH_BYTE)) << (2 * (row % 4));
        }
        if (width == 3) {
            planes[2] |= ((codes[row] >> 2) & EACH_BYTE) << row;
        }
        if (width == 4) {
            planes[row / 2] |= codes[row] << (4 * (row % 2));
        }
    }
#pragma unroll
    for (u32 plane = 0; plane < MAX_WIDTH; ++plane) {
        work.planes[plane][threadIdx.x] = planes[plane];
    }
}

// The reverse of `store_codes`, for one row.
__device__ inline u32 load_codes(const Workspace& work, u32 row, u32 width) {
    if (width == 1) {
        return (work.planes[0][threadIdx.x] >> row) & EACH_BYTE;
    }
    if (width == 4) {
        return (work.planes[row / 2][threadIdx.x] >> (4 * (row % 2))) & (15 * EACH_BYTE);
    }
    u32 low_bits = (work.planes[row / 4][threadIdx.x] >> (2 * (row % 4))) & (3 * EACH_BYTE);
    if (width == 2) {
        return low_bits;
    }
    u32 third_bits = (work.planes[2][threadIdx.x] >> row) & EACH_BYTE;
    return low_bits | (third_bits << 2);
}

}  // namespace symbols
