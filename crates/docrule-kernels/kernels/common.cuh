// Definitions that all kernels share. No kernel adds floats atomically, so all results are deterministic.
#pragma once
#include "instructions.cuh"

#define KERNEL extern "C" __global__ void

typedef unsigned u32;
typedef unsigned short bf16;

// The number of rows that one block reduces to a row of partial column sums, as in src/cuda/elementwise.rs.
constexpr u32 ROWS_PER_PARTIAL_SUM = 16;

__device__ inline float unpack_low(u32 packed) { return __uint_as_float(packed << 16); }
__device__ inline float unpack_high(u32 packed) { return __uint_as_float(packed & 0xffff0000); }

// N consecutive elements, which are loaded or stored in one memory access.
template <int N>
struct FloatVector {
    float data[N];
};

__device__ inline FloatVector<4> load4(const float* source) {
    float4 loaded = *(const float4*)source;
    return {{loaded.x, loaded.y, loaded.z, loaded.w}};
}

__device__ inline FloatVector<4> load4(const bf16* source) {
    uint2 packed = *(const uint2*)source;
    return {{unpack_low(packed.x), unpack_high(packed.x), unpack_low(packed.y), unpack_high(packed.y)}};
}

__device__ inline FloatVector<8> load8(const bf16* source) {
    uint4 packed = *(const uint4*)source;
    return {{unpack_low(packed.x), unpack_high(packed.x), unpack_low(packed.y), unpack_high(packed.y),
             unpack_low(packed.z), unpack_high(packed.z), unpack_low(packed.w), unpack_high(packed.w)}};
}

__device__ inline void store(float* destination, FloatVector<4> values) {
    *(float4*)destination = make_float4(values.data[0], values.data[1], values.data[2], values.data[3]);
}

__device__ inline void store(bf16* destination, FloatVector<4> values) {
    *(uint2*)destination =
        make_uint2(pack_bf16(values.data[0], values.data[1]), pack_bf16(values.data[2], values.data[3]));
}

__device__ inline void store(bf16* destination, FloatVector<8> values) {
    *(uint4*)destination =
        make_uint4(pack_bf16(values.data[0], values.data[1]), pack_bf16(values.data[2], values.data[3]),
                   pack_bf16(values.data[4], values.data[5]), pack_bf16(values.data[6], values.data[7]));
}

// Loads N elements, for code that is generic over N = 1 and N = 4.
template <int N>
__device__ inline FloatVector<N> load(const float* source) {
    if constexpr (N == 4)
        return load4(source);
    else
        return {{*source}};
}

__device__ inline void store(float* destination, FloatVector<1> values) { *destination = values.data[0]; }

// The dropout mask of src/ops/dropout/mod.rs, so that a seed drops the same elements on every device.
struct Dropout {
    u32 start;
    u32 key;
    u32 threshold;
    float scale;

    __device__ bool is_dropped(u32 index) const {
        u32 hash = ((start + index) * 0x9e3779b1u) ^ key;
        hash = (hash ^ (hash >> 16)) * 0x85ebca6bu;
        return (hash ^ (hash >> 13)) * 0xc2b2ae35u < threshold;
    }

    __device__ void apply(FloatVector<4>& values, u32 index) const {
        if (threshold == 0) return;
        for (int i = 0; i < 4; i++) values.data[i] *= is_dropped(index + i) ? 0.0f : scale;
    }
};

// Reduces `x` over each group of `LANES` consecutive lanes. Every lane receives the result of its group.
template <int LANES = 32>
__device__ inline float warp_reduce_sum(float x) {
    for (int step = LANES / 2; step > 0; step /= 2) x += __shfl_xor_sync(~0u, x, step);
    return x;
}

template <int LANES = 32>
__device__ inline float warp_reduce_max(float x) {
    for (int step = LANES / 2; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(~0u, x, step));
    return x;
}

// Returns the sum of `x` over the block to each of its threads.
__device__ inline float block_reduce_sum(float x) {
    __shared__ float warp_sums[32];
    x = warp_reduce_sum(x);
    __syncthreads();
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = x;
    __syncthreads();
    return warp_reduce_sum(threadIdx.x % 32 < blockDim.x / 32 ? warp_sums[threadIdx.x % 32] : 0.0f);
}

__device__ inline size_t get_thread_index() { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(fminf(-x, 80.0f))); }
__device__ inline float log_sigmoid(float x) { return fminf(x, 0.0f) - log1pf(expf(-fabsf(x))); }

// A sparse matrix in CSR format. Row i has the entries from row_offsets[i] up to row_offsets[i + 1].
struct CsrMatrix {
    const u32* row_offsets;
    const u32* columns;
    // The index of each entry's value, or null if the values are in the order of the entries.
    const u32* source_entries;
    const float* values;

    __device__ float get_value(u32 entry) const {
        return values[source_entries ? source_entries[entry] : entry];
    }
};
