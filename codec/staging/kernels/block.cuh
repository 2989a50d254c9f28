// What the kernels share: the shape of a block of threads, and memory access at any alignment.
//
// A *block* is the threads that do one job together. It consists of *warps*, whose 32 *lanes* can
// exchange registers with a *shuffle*.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 THREAD_COUNT = 512;
constexpr u32 LANE_COUNT = 32;
constexpr u32 WARP_COUNT = THREAD_COUNT / LANE_COUNT;
constexpr u32 ALL_LANES = 0xFFFFFFFF;

// The most that one instruction loads or stores.
constexpr u32 VECTOR_LEN = 16;
struct alignas(VECTOR_LEN) Vector {
    u32 words[4];
};

__device__ inline u32 this_lane() {
    return threadIdx.x % LANE_COUNT;
}

__device__ inline u32 this_warp() {
    return threadIdx.x / LANE_COUNT;
}

__device__ inline u32 least(u32 a, u32 b) {
    return a < b ? a : b;
}

__device__ inline u32 byte_of(u32 word, u32 index) {
    return (word >> (8 * index)) & 0xFF;
}

__device__ inline u32 misalignment(const u8* address, u32 alignment) {
    return reinterpret_cast<u64>(address) % alignment;
}

// The vector at `offset` in `data`, with zeros for any part that lies outside its `len` bytes.
__device__ inline Vector load_vector(const u8* data, u32 len, int offset) {
    bool is_inside = offset >= 0 && u32(offset) + VECTOR_LEN <= len;
    if (is_inside && misalignment(data + offset, VECTOR_LEN) == 0) {
        return *reinterpret_cast<const Vector*>(data + offset);
    }

    // The bytes are shifted in from the last, since an indexed array could not stay in registers.
    u64 low = 0;
    u64 high = 0;
#pragma unroll 1
    for (int position = offset + int(VECTOR_LEN) - 1; position >= offset; --position) {
        // A negative position becomes a huge one here.
        u8 byte = u32(position) < len ? data[position] : 0;
        high = (high << 8) | (low >> 56);
        low = (low << 8) | byte;
    }
    return {{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}};
}

// Stores the part of a vector that lies within the `len` bytes of `data`.
__device__ inline void store_vector(u8* data, u32 len, u32 offset, Vector vector) {
    if (offset + VECTOR_LEN <= len && misalignment(data + offset, VECTOR_LEN) == 0) {
        *reinterpret_cast<Vector*>(data + offset) = vector;
        return;
    }

    u64 low = (u64(vector.words[1]) << 32) | vector.words[0];
    u64 high = (u64(vector.words[3]) << 32) | vector.words[2];
#pragma unroll 1
    for (u32 position = offset; position < least(offset + VECTOR_LEN, len); ++position) {
        data[position] = u8(low);
        low = (low >> 8) | (high << 56);
        high >>= 8;
    }
}

// Four bytes at any alignment. It reads two aligned words, and so up to 3 bytes before them and
// 4 after them.
__device__ inline u32 load_word(const u8* address) {
    u32 skipped_len = misalignment(address, 4);
    const u32* aligned = reinterpret_cast<const u32*>(address - skipped_len);
    return __funnelshift_r(aligned[0], aligned[1], 8 * skipped_len);
}

// The whole block copies `len` bytes at any alignment, and touches none outside either range.
__device__ inline void block_copy(u8* to, const u8* from, u32 len) {
    // The middle is copied in words that are aligned in `to`. The edges around it have at least
    // four bytes each, which keeps `load_word` within the range.
    u32 head_len = least(len, 8 - misalignment(to, 4));
    u32 rest_len = len - head_len;
    u32 word_count = rest_len < 8 ? 0 : rest_len / 4 - 1;

    u32* words = reinterpret_cast<u32*>(to + head_len);
    for (u32 index = threadIdx.x; index < word_count; index += THREAD_COUNT) {
        words[index] = load_word(from + head_len + 4 * index);
    }

    // The first few threads each copy one byte of an edge.
    u32 position = threadIdx.x < head_len ? threadIdx.x : threadIdx.x + 4 * word_count;
    if (position < len) {
        to[position] = from[position];
    }
}

// The sum of `value` over this lane and the lanes before it.
__device__ inline u32 running_sum(u32 value) {
#pragma unroll
    for (u32 distance = 1; distance < LANE_COUNT; distance *= 2) {
        u32 earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (this_lane() >= distance) {
            value += earlier;
        }
    }
    return value;
}
