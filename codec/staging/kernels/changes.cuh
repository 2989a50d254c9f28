// The changes of a patch: finds them, works out their new words, and stores those. A job is one
// block of format-spec/patch.md.
#pragma once
#include "block.cuh"

namespace changes {

struct Change {
    u32 position;  // In words.
    // The new bits less the old, modulo the size of a word. `resolve` turns it into the new bits.
    u32 value;
};

struct Job {
    u8* base;
    const u8* updated;  // Only `find` reads it.
    Change* list;       // By rising position.
    u32 len;            // Whole words, up to 1 MiB.
    u32 word_len;       // 1, 2 or 4.
    u32 list_count;     // `find` counts the changes that the list has no room for, too.
    u32 found_count;    // Out from `find`.
};

__device__ inline u32 mask_of(u32 word_len) {
    return 0xFFFFFFFF >> (32 - 8 * word_len);
}

// A tensor may lie at any address, so a word is read and written byte by byte.
__device__ inline u32 read_word(const u8* bytes, u32 word_len) {
    u32 word = 0;
    for (u32 index = 0; index < word_len; ++index) {
        word |= u32(bytes[index]) << (8 * index);
    }
    return word;
}

// A bit for the first byte of each word in which two vectors differ.
__device__ inline u32 differing_words(Vector a, Vector b, u32 word_len) {
    u32 bits = 0;
#pragma unroll
    for (u32 offset = 0; offset < VECTOR_LEN; ++offset) {
        bool differs = byte_of(a.words[offset / 4] ^ b.words[offset / 4], offset % 4) != 0;
        bits |= u32(differs) << (offset & ~(word_len - 1));
    }
    return bits;
}

// Returns the number of changes. The threads take neighbouring vectors, a row of them at a time.
__device__ inline u32 find(const Job job) {
    __shared__ u32 warp_counts[WARP_COUNT];
    u32 total = 0;
    for (u32 row = 0; row < job.len; row += VECTOR_LEN * THREAD_COUNT) {
        u32 start = row + VECTOR_LEN * threadIdx.x;
        Vector old_vector = load_vector(job.base, job.len, start);
        u32 bits = differing_words(old_vector, load_vector(job.updated, job.len, start), job.word_len);

        // This barrier also keeps the counts of the last row until every thread has read them.
        if (!__syncthreads_or(bits != 0)) {
            continue;
        }
        u32 count_so_far = running_sum(__popc(bits));
        if (this_lane() == LANE_COUNT - 1) {
            warp_counts[this_warp()] = count_so_far;
        }
        __syncthreads();

        u32 index = total + count_so_far - __popc(bits);
        for (u32 warp = 0; warp < WARP_COUNT; ++warp) {
            index += warp < this_warp() ? warp_counts[warp] : 0;
            total += warp_counts[warp];
        }
        for (; bits != 0 && index < job.list_count; bits &= bits - 1) {
            u32 offset = start + __ffs(bits) - 1;
            u32 old_word = read_word(job.base + offset, job.word_len);
            u32 difference = read_word(job.updated + offset, job.word_len) - old_word;
            job.list[index++] = {offset / job.word_len, difference & mask_of(job.word_len)};
        }
    }
    return total;
}

// Reads the base, and writes only to the list. Here and below, a position past the end is left out.
__device__ inline void resolve(const Job job) {
    for (u32 index = threadIdx.x; index < job.list_count; index += THREAD_COUNT) {
        Change change = job.list[index];
        if (change.position < job.len / job.word_len) {
            u32 old_word = read_word(job.base + change.position * job.word_len, job.word_len);
            job.list[index].value = (old_word + change.value) & mask_of(job.word_len);
        }
    }
}

__device__ inline void store(const Job job) {
    for (u32 index = threadIdx.x; index < job.list_count; index += THREAD_COUNT) {
        Change change = job.list[index];
        if (change.position < job.len / job.word_len) {
            for (u32 byte = 0; byte < job.word_len; ++byte) {
                job.base[change.position * job.word_len + byte] = byte_of(change.value, byte);
            }
        }
    }
}

}  // namespace changes
