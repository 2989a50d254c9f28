// Reads an untrusted symbol stream into the workspace.
//
// One thread first lists the levels and checks that they lie within the input. The block then works
// back from the last level, whose symbols are the escapes of the one before.
#pragma once
#include "symbols.cuh"

namespace symbols {

// In place of a stream's length, which is never 0.
constexpr u32 INVALID = 0;

// Lists the levels, the last of which is constant or raw. Returns the stream's length, or INVALID.
__device__ inline u32 list_levels(Workspace& work, const u8* input, u32 input_len, u32 count) {
    u32 position = 0;
    for (work.last_level = 0; count > 0; ++work.last_level) {
        if (position >= input_len) {
            return INVALID;
        }
        u32 mode = input[position];
        position += 1;
        Level& level = work.levels[work.last_level];
        level = {mode, count, 0, input + position};

        if (mode == CONSTANT || mode == RAW) {
            position += mode == RAW ? count : 1;
            return position <= input_len ? position : INVALID;
        }
        if (mode > MAX_WIDTH || work.last_level == MAX_LEVEL_COUNT) {
            return INVALID;
        }

        u32 table_len = escape_code(mode);
        position += table_len + 2 + mode * column_count_of(count);
        if (position > input_len) {
            return INVALID;
        }
        level.escape_count = level.body[table_len] | (level.body[table_len + 1] << 8);
        if (level.escape_count > count) {
            return INVALID;
        }
        count = level.escape_count;
    }

    // Nothing escapes from the last level that is stored, which is as if an empty one followed.
    work.levels[work.last_level] = {RAW, 0, 0, input};
    return position;
}

// Copies a level's table and planes into the workspace. A barrier must follow.
__device__ inline void fetch_level(Workspace& work, const Level& level, u32 column_count) {
    u32 width = level.mode;
    u32 table_len = escape_code(width);
    if (threadIdx.x < table_len) {
        work.table[threadIdx.x] = level.body[threadIdx.x];
    }
    const u8* planes = level.body + table_len + 2;
    for (u32 plane = 0; plane < width; ++plane) {
        u8* to = reinterpret_cast<u8*>(work.planes[plane]);
        block_copy(to, planes + plane * column_count, column_count);
    }
}

// The symbols for the four codes in a word, whose escapes lie in the workspace from `position` on.
__device__ inline u32 symbols_of(u32 codes, const Workspace& work, u32 width, u32 position) {
    u32 symbols = 0;
#pragma unroll
    for (u32 column = 0; column < COLUMNS_PER_THREAD; ++column) {
        u32 code = byte_of(codes, column);
        bool is_escape = code == escape_code(width);
        u32 symbol = is_escape ? work.symbols[position] : work.table[code];
        position += is_escape;
        symbols |= symbol << (8 * column);
    }
    return symbols;
}

__device__ inline void store_symbols(Workspace& work, const Cells& cells, const Rows& symbols) {
    // Then every row is whole words, which is so for the first level of every full block.
    bool is_in_words = cells.count % (ROW_COUNT * COLUMNS_PER_THREAD) == 0;
#pragma unroll
    for (u32 row = 0; row < ROW_COUNT; ++row) {
        u8* first = work.symbols + cells.first(row);
        if (is_in_words) {
            *reinterpret_cast<u32*>(first) = symbols[row];
        } else {
#pragma unroll 1
            for (u32 column = 0; column < cells.count_in(row); ++column) {
                first[column] = byte_of(symbols[row], column);
            }
        }
    }
}

// Replaces the next level's symbols in the workspace with this one's. Returns whether it is valid.
__device__ inline bool expand(Workspace& work, Level level) {
    u32 width = level.mode;
    Cells cells(level.count);
    fetch_level(work, level, cells.column_count);
    __syncthreads();

    Rows codes = {};
    if (cells.has_any()) {
#pragma unroll
        for (u32 row = 0; row < ROW_COUNT; ++row) {
            codes[row] = load_codes(work, row, width) & cells.mask(row);
        }
    }
    Rows starts;
    if (place_escapes(work, codes, width, starts) != level.escape_count) {
        return false;
    }

    Rows symbols = {};
    if (cells.has_any()) {
#pragma unroll
        for (u32 row = 0; row < ROW_COUNT; ++row) {
            symbols[row] = symbols_of(codes[row], work, width, starts[row]);
        }
    }
    // Every thread must have its escapes before they are overwritten.
    __syncthreads();
    if (cells.has_any()) {
        store_symbols(work, cells, symbols);
    }
    return true;
}

// Reads a stream of `count` symbols. Returns its length, or INVALID.
__device__ inline u32 decode(Workspace& work, const u8* input, u32 input_len, u32 count) {
    // Other threads may still be reading the previous stream's symbols and length.
    __syncthreads();
    if (threadIdx.x == 0) {
        work.stream_len = list_levels(work, input, input_len, count);
    }
    __syncthreads();
    if (work.stream_len == INVALID) {
        return INVALID;
    }

    Level last = work.levels[work.last_level];
    if (last.mode == RAW) {
        block_copy(work.symbols, last.body, last.count);
    } else {
        for (u32 index = threadIdx.x; index < last.count; index += THREAD_COUNT) {
            work.symbols[index] = last.body[0];
        }
    }

    for (int index = int(work.last_level) - 1; index >= 0; --index) {
        if (!expand(work, work.levels[index])) {
            return INVALID;
        }
    }
    __syncthreads();
    return work.stream_len;
}

}  // namespace symbols
