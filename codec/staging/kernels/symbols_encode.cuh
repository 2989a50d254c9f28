// Writes a symbol stream, one level after another, from the symbols in the workspace.
#pragma once
#include "symbols_plan.cuh"

namespace symbols {

// Whether all of the first `count` symbols are `symbol`. It includes a barrier.
__device__ inline bool is_constant(const Workspace& work, u32 count, u8 symbol) {
    bool has_other = false;
    for (u32 index = threadIdx.x; index < count; index += THREAD_COUNT) {
        has_other |= work.symbols[index] != symbol;
    }
    return !__syncthreads_or(has_other);
}

// The codes of the four symbols in a word, in a level whose table starts at `first_rank`.
__device__ inline u32 codes_of(u32 symbols, const Plan& plan, u32 first_rank, u32 width) {
    u32 codes = 0;
#pragma unroll
    for (u32 column = 0; column < COLUMNS_PER_THREAD; ++column) {
        u32 table_index = plan.rank_of[byte_of(symbols, column)] - first_rank;
        codes |= least(table_index, escape_code(width)) << (8 * column);
    }
    return codes;
}

// Puts the symbols that escape at the start of the workspace, where they are the next level.
__device__ inline void keep_escapes(
    Workspace& work, const Rows& symbols, const Rows& codes, u32 width, const Rows& starts
) {
#pragma unroll
    for (u32 row = 0; row < ROW_COUNT; ++row) {
        u32 flags = escape_flags(codes[row], width);
        u32 position = starts[row];
#pragma unroll
        for (u32 column = 0; column < COLUMNS_PER_THREAD; ++column) {
            if (byte_of(flags, column) != 0) {
                work.symbols[position] = byte_of(symbols[row], column);
                position += 1;
            }
        }
    }
}

// Writes all of a level but its planes, and returns where those go.
__device__ inline u8* write_level_header(u32 width, const u8* table, u32 escape_count, u8* out) {
    u32 table_len = escape_code(width);
    if (threadIdx.x < table_len) {
        out[1 + threadIdx.x] = table[threadIdx.x];
    }
    if (threadIdx.x == 0) {
        out[0] = width;
        out[1 + table_len] = byte_of(escape_count, 0);
        out[2 + table_len] = byte_of(escape_count, 1);
    }
    return out + LEVEL_HEADER_LEN + table_len;
}

// Writes the first `count` symbols as a stream of at most `count + 1` bytes, and returns its end.
__device__ inline u8* encode(Workspace& work, u32 count, const Plan& plan, u8* out) {
    if (plan.may_be_constant && is_constant(work, count, plan.symbol_of[0])) {
        if (threadIdx.x == 0) {
            out[0] = CONSTANT;
            out[1] = plan.symbol_of[0];
        }
        return out + 2;
    }

    u32 first_rank = 0;
    for (u32 level = 0; level < MAX_LEVEL_COUNT && first_rank < PLANNED_RANK_COUNT; ++level) {
        u32 width = plan.width_from[first_rank];
        if (width == NO_LEVEL) {
            break;
        }

        Cells cells(count);
        Rows symbols = {};
        Rows codes = {};
        if (cells.has_any()) {
#pragma unroll
            for (u32 row = 0; row < ROW_COUNT; ++row) {
                symbols[row] = load_word(work.symbols + cells.first(row));
                codes[row] = codes_of(symbols[row], plan, first_rank, width) & cells.mask(row);
            }
        }
        Rows starts;
        u32 escape_count = place_escapes(work, codes, width, starts);

        // The plan comes from a sample, so the level may turn out not to pay.
        u32 level_len = LEVEL_HEADER_LEN + escape_code(width) + width * cells.column_count;
        if (level_len + escape_count > count) {
            break;
        }

        // Every thread holds its symbols by now, so the escapes can take their place.
        if (cells.has_any()) {
            keep_escapes(work, symbols, codes, width, starts);
            store_codes(work, codes, width);
        }
        out = write_level_header(width, plan.symbol_of + first_rank, escape_count, out);
        __syncthreads();
        for (u32 plane = 0; plane < width; ++plane) {
            block_copy(out, reinterpret_cast<const u8*>(work.planes[plane]), cells.column_count);
            out += cells.column_count;
        }

        if (escape_count == 0) {
            return out;
        }
        count = escape_count;
        first_rank += escape_code(width);
    }

    if (threadIdx.x == 0) {
        out[0] = RAW;
    }
    block_copy(out + 1, work.symbols, count);
    return out + 1 + count;
}

}  // namespace symbols
