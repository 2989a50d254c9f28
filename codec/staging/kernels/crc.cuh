// The CRC-32 of a range of bytes, as zlib computes it.
//
// A CRC is the remainder of the data, read as a polynomial, so the parts of the data can be summed
// in any order if each is first *moved* to its place. Moving by n bits is a multiplication by x^n.
//
// The data is read as *rows* of one aligned vector for each thread. Each thread sums its own column
// by Horner's rule, and the block then adds the columns up.
#pragma once
#include "block.cuh"

namespace crc {

struct Job {
    const u8* data;
    u32 len;  // Under 512 MiB.
    u32 crc;  // Out. It has no seed, so the host combines it with one or with its neighbours.
};

// Polynomials are reflected: bit 31 is the coefficient of x^0.
constexpr u32 POLYNOMIAL = 0xEDB88320;
constexpr u32 ONE = 0x80000000;
constexpr u32 X = ONE >> 1;

// The polynomial is primitive, so x to this power is 1.
constexpr u32 PERIOD = 0xFFFFFFFF;

constexpr u32 INITIAL_VALUE = 0xFFFFFFFF;
constexpr u32 ROW_LEN = VECTOR_LEN * THREAD_COUNT;

// `value` if the lowest bit of `bits` is set, and otherwise 0, without a branch.
__host__ __device__ constexpr u32 if_odd(u32 bits, u32 value) {
    return value & (0 - (bits & 1));
}

__host__ __device__ constexpr u32 multiply(u32 a, u32 b) {
    u32 product = 0;
    for (int bit = 31; bit >= 0; --bit) {
        product ^= if_odd(a >> bit, b);
        // This multiplies `b` by x.
        b = (b >> 1) ^ if_odd(b, POLYNOMIAL);
    }
    return product;
}

__host__ __device__ constexpr u32 power_of_x(u32 exponent) {
    u32 power = ONE;
    u32 square = X;
    for (; exponent != 0; exponent /= 2) {
        if (exponent % 2 == 1) {
            power = multiply(power, square);
        }
        square = multiply(square, square);
    }
    return power;
}

struct Tables {
    // Each bit of a word, moved by one row.
    u32 next_row[32];
    // Moves from the end of each thread's vector to the end of its row.
    u32 to_row_end[THREAD_COUNT];
    // Entry k is x^(2^k).
    u32 squares[32];
    // Entry k moves back by k bytes.
    u32 back[VECTOR_LEN];
};

__host__ __device__ constexpr Tables make_tables() {
    Tables tables = {};

    u32 one_row = power_of_x(8 * ROW_LEN);
    for (u32 bit = 0; bit < 32; ++bit) {
        tables.next_row[bit] = multiply(1u << bit, one_row);
    }

    u32 one_vector = power_of_x(8 * VECTOR_LEN);
    tables.to_row_end[THREAD_COUNT - 1] = ONE;
    for (u32 thread = THREAD_COUNT - 1; thread > 0; --thread) {
        tables.to_row_end[thread - 1] = multiply(tables.to_row_end[thread], one_vector);
    }

    tables.squares[0] = X;
    for (u32 k = 1; k < 32; ++k) {
        tables.squares[k] = multiply(tables.squares[k - 1], tables.squares[k - 1]);
    }

    u32 one_byte_back = power_of_x(PERIOD - 8);
    tables.back[0] = ONE;
    for (u32 k = 1; k < VECTOR_LEN; ++k) {
        tables.back[k] = multiply(tables.back[k - 1], one_byte_back);
    }
    return tables;
}

__device__ const Tables TABLES = make_tables();

// Moves a word by one row with four look-ups, one for each of its bytes. It is in shared memory.
struct RowMover {
    u32 moved[4][256];

    // The whole block does this. A barrier must follow.
    __device__ void fill() {
        for (u32 entry = threadIdx.x; entry < 4 * 256; entry += THREAD_COUNT) {
            u32 index = entry / 256;
            u32 byte = entry % 256;
            u32 sum = 0;
            for (u32 bit = 0; bit < 8; ++bit) {
                sum ^= if_odd(byte >> bit, TABLES.next_row[8 * index + bit]);
            }
            moved[index][byte] = sum;
        }
    }

    __device__ u32 move(u32 word) const {
        return moved[0][byte_of(word, 0)] ^ moved[1][byte_of(word, 1)] ^
               moved[2][byte_of(word, 2)] ^ moved[3][byte_of(word, 3)];
    }
};

// This thread's share of the remainder of `len` bytes, which zeros pad to `padded_len`.
__device__ inline u32 sum_column(const RowMover& mover, const u8* data, u32 len, int padded_len) {
    // The first row starts before the data, so that the last one is full. Zeros in front change no
    // remainder.
    int row_count = (padded_len + ROW_LEN - 1) / ROW_LEN;
    int first_offset = padded_len - row_count * ROW_LEN + VECTOR_LEN * threadIdx.x;

    u32 sums[4] = {};
    for (int offset = first_offset; offset < padded_len; offset += ROW_LEN) {
        Vector vector = load_vector(data, len, offset);
#pragma unroll
        for (u32 index = 0; index < 4; ++index) {
            sums[index] = mover.move(sums[index]) ^ vector.words[index];
        }
    }

    constexpr u32 ONE_WORD = power_of_x(32);
    u32 sum = 0;
#pragma unroll
    for (u32 index = 0; index < 4; ++index) {
        sum = multiply(sum ^ sums[index], ONE_WORD);
    }
    return multiply(sum, TABLES.to_row_end[threadIdx.x]);
}

__device__ inline u32 sum_over_warp(u32 value) {
    for (u32 distance = LANE_COUNT / 2; distance > 0; distance /= 2) {
        value ^= __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

// x^exponent. A whole warp computes it, with one lane for each bit of the exponent.
__device__ inline u32 power_over_warp(u32 exponent) {
    bool has_bit = (exponent >> this_lane()) & 1;
    u32 power = has_bit ? TABLES.squares[this_lane()] : ONE;
    for (u32 distance = LANE_COUNT / 2; distance > 0; distance /= 2) {
        power = multiply(power, __shfl_xor_sync(ALL_LANES, power, distance));
    }
    return power;
}

// The whole block computes the CRC, and every thread gets it.
__device__ inline u32 of(const u8* data, u32 len) {
    __shared__ RowMover mover;
    __shared__ u32 warp_sums[WARP_COUNT];
    __shared__ u32 result;
    mover.fill();
    __syncthreads();

    // Padding the end to a whole vector aligns every vector before it.
    u32 padding_len = (VECTOR_LEN - misalignment(data + len, VECTOR_LEN)) % VECTOR_LEN;
    u32 warp_sum = sum_over_warp(sum_column(mover, data, len, len + padding_len));
    if (this_lane() == 0) {
        warp_sums[this_warp()] = warp_sum;
    }
    __syncthreads();

    if (this_warp() == 0) {
        u32 padded_sum = sum_over_warp(this_lane() < WARP_COUNT ? warp_sums[this_lane()] : 0);
        u32 past_the_data = power_over_warp(8 * len);
        if (this_lane() == 0) {
            u32 sum = multiply(padded_sum, TABLES.back[padding_len]);
            result = ~(sum ^ multiply(past_the_data, INITIAL_VALUE));
        }
    }
    __syncthreads();
    return result;
}

}  // namespace crc
