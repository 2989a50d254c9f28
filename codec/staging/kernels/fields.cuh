// The `fields` codec of format-spec/codecs.md, for its layouts 0 to 5. f64 is left to the host.
//
// A *layout* cuts each element into *fields* of up to eight bits, such as a float's exponent. The
// data is coded in *blocks* of elements, and a block has one stream of symbols for each field.
#pragma once
#include "symbols_decode.cuh"
#include "symbols_encode.cuh"

namespace fields {

struct EncodeJob {
    const u8* data;
    // It needs room for data_len + min(data_len, 16384) + 1 bytes.
    u8* payload;
    // Whole elements, from one up to 4 MiB.
    u32 data_len;
    // Out. If it is not below data_len, the payload is of no use: store the data.
    u32 payload_len;
    u32 layout;
    u32 unused;
};

constexpr u32 MAX_FIELD_COUNT = 4;

struct Layout {
    u32 element_len;
    u32 field_count;
    u32 masks[MAX_FIELD_COUNT];
};

constexpr u32 LAYOUT_COUNT = 6;
__device__ const Layout LAYOUTS[LAYOUT_COUNT] = {
    {1, 1, {0xFF}},                                  // bytes
    {1, 2, {0x78, 0x87}},                            // f8e4m3
    {1, 2, {0x7C, 0x83}},                            // f8e5m2
    {2, 3, {0x7C00, 0x807F, 0x0380}},                // f16
    {2, 2, {0x7F80, 0x807F}},                        // bf16
    {4, 4, {0x7F800000, 0x807F0000, 0xFF00, 0xFF}},  // f32
};

// Moves one field between elements and symbols, for all the elements of a word at once. Its mask
// has at most two runs of bits: a low one and a high one.
struct Field {
    u32 element_len;
    u32 low_mask;
    u32 high_mask;
    u32 low_shift;
    u32 high_shift;

    __device__ Field(u32 element_len, u32 mask) : element_len(element_len) {
        // Adding the lowest bit carries through the low run, and so clears it.
        u32 lowest_bit = mask & (0 - mask);
        u32 high_run = mask & (mask + lowest_bit);
        u32 low_run = mask ^ high_run;
        low_shift = __ffs(low_run) - 1;
        high_shift = high_run != 0 ? __ffs(high_run) - 1 - __popc(low_run) : 0;

        u32 each_element = 1;
        if (element_len == 1) {
            each_element = 0x01010101;
        } else if (element_len == 2) {
            each_element = 0x00010001;
        }
        low_mask = low_run * each_element;
        high_mask = high_run * each_element;
    }

    // Leaves each element's symbol in its lowest byte.
    __device__ u32 gather(u32 word) const {
        return ((word & low_mask) >> low_shift) | ((word & high_mask) >> high_shift);
    }

    // The reverse of `gather`.
    __device__ u32 scatter(u32 word) const {
        return ((word << low_shift) & low_mask) | ((word << high_shift) & high_mask);
    }

    // Writes a symbol for each element of a vector.
    __device__ void split(Vector elements, u32* symbols) const {
        u32 a = gather(elements.words[0]);
        u32 b = gather(elements.words[1]);
        u32 c = gather(elements.words[2]);
        u32 d = gather(elements.words[3]);
        if (element_len == 1) {
            symbols[0] = a;
            symbols[1] = b;
            symbols[2] = c;
            symbols[3] = d;
        } else if (element_len == 2) {
            // Each digit of a selector, from the last, picks one of the two words' eight bytes.
            constexpr u32 EVEN_BYTES = 0x6420;
            symbols[0] = __byte_perm(a, b, EVEN_BYTES);
            symbols[1] = __byte_perm(c, d, EVEN_BYTES);
        } else {
            symbols[0] = a | (b << 8) | (c << 16) | (d << 24);
        }
    }

    // Adds this field to each element of a vector.
    __device__ Vector join(const u32* symbols, Vector elements) const {
#pragma unroll
        for (u32 index = 0; index < 4; ++index) {
            elements.words[index] |= scatter(spread(symbols, index));
        }
        return elements;
    }

    // The symbols of word `index` of a vector, each in the lowest byte of its element.
    __device__ u32 spread(const u32* symbols, u32 index) const {
        if (element_len == 1) {
            return symbols[index];
        }
        if (element_len == 2) {
            // Byte 4 is a zero.
            constexpr u32 WIDEN_LOW_HALF = 0x4140;
            constexpr u32 WIDEN_HIGH_HALF = 0x4342;
            u32 selector = index % 2 == 0 ? WIDEN_LOW_HALF : WIDEN_HIGH_HALF;
            return __byte_perm(symbols[index / 2], 0, selector);
        }
        return byte_of(symbols[0], index);
    }

    // Where the symbols lie of the vector at byte `offset` of a block.
    __device__ u32* symbols_of(symbols::Workspace& work, u32 offset) const {
        // For the lengths 1, 2 and 4 this shift is a division by the length, and much faster.
        u32 element_index = offset >> (element_len / 2);
        return reinterpret_cast<u32*>(work.symbols + element_index);
    }
};

// The threads take neighbouring vectors, so that a warp's accesses combine.
constexpr u32 STRIDE = VECTOR_LEN * THREAD_COUNT;

// Returns the payload's length.
__device__ inline u32 encode(const EncodeJob job) {
    __shared__ symbols::Workspace work;
    __shared__ symbols::Plan plans[MAX_FIELD_COUNT];
    if (job.layout >= LAYOUT_COUNT) {
        return job.data_len;
    }
    const Layout& layout = LAYOUTS[job.layout];
    if (threadIdx.x == 0) {
        job.payload[0] = job.layout;
    }

    u8* out = job.payload + 1;
    u32 max_block_len = layout.element_len * symbols::MAX_COUNT;
    for (u32 start = 0; start < job.data_len; start += max_block_len) {
        const u8* block = job.data + start;
        u32 block_len = least(job.data_len - start, max_block_len);
        u32 count = block_len / layout.element_len;

        for (u32 index = 0; index < layout.field_count; ++index) {
            Field field(layout.element_len, layout.masks[index]);
            // Other threads may still be copying the previous stream out of the workspace.
            __syncthreads();
            for (u32 offset = VECTOR_LEN * threadIdx.x; offset < block_len; offset += STRIDE) {
                field.split(load_vector(block, block_len, offset), field.symbols_of(work, offset));
            }
            __syncthreads();

            // The first block's plan serves the whole chunk.
            if (start == 0) {
                symbols::make_plan(work, count, plans[index]);
            }
            out = symbols::encode(work, count, plans[index], out);
            if (u32(out - job.payload) >= job.data_len) {
                return job.data_len;
            }
        }
    }
    return out - job.payload;
}

// Returns whether the payload is valid. No payload makes it leave the two buffers.
__device__ inline bool decode(const u8* payload, u32 payload_len, u8* data, u32 data_len) {
    __shared__ symbols::Workspace work;
    if (payload_len == 0 || payload[0] >= LAYOUT_COUNT) {
        return false;
    }
    const Layout& layout = LAYOUTS[payload[0]];
    if (data_len % layout.element_len != 0) {
        return false;
    }

    u32 read_len = 1;
    u32 max_block_len = layout.element_len * symbols::MAX_COUNT;
    for (u32 start = 0; start < data_len; start += max_block_len) {
        u8* block = data + start;
        u32 block_len = least(data_len - start, max_block_len);
        u32 count = block_len / layout.element_len;

        for (u32 index = 0; index < layout.field_count; ++index) {
            const u8* unread = payload + read_len;
            u32 stream_len = symbols::decode(work, unread, payload_len - read_len, count);
            if (stream_len == symbols::INVALID) {
                return false;
            }
            read_len += stream_len;

            // Each field is added to the output while that is still in the cache.
            Field field(layout.element_len, layout.masks[index]);
            for (u32 offset = VECTOR_LEN * threadIdx.x; offset < block_len; offset += STRIDE) {
                Vector so_far = index == 0 ? Vector{} : load_vector(block, block_len, offset);
                Vector joined = field.join(field.symbols_of(work, offset), so_far);
                store_vector(block, block_len, offset, joined);
            }
        }
    }
    return read_len == payload_len;
}

}  // namespace fields
