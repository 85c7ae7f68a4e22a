// The positions that both entities of a pair attend to.
#include "common.cuh"

// Runs one block for each pair. `weights` has shape [heads, rows, positions].
KERNEL pair_attention(const float* __restrict__ weights, const uint2* pairs, u32 head_count, u32 row_count,
                      u32 position_count, float epsilon, float* __restrict__ output, float* normalizers) {
    uint2 pair = pairs[blockIdx.x];
    output += (size_t)blockIdx.x * position_count;
    float total = 0;
    for (u32 position = threadIdx.x; position < position_count; position += blockDim.x) {
        float sum = 0;
#pragma unroll 4
        for (size_t head = 0; head < head_count; head++)
            sum += weights[(head * row_count + pair.x) * position_count + position] *
                   weights[(head * row_count + pair.y) * position_count + position];
        total += output[position] = sum;
    }
    float normalizer = 1.0f / (block_reduce_sum(total) + epsilon * head_count);
    for (u32 position = threadIdx.x; position < position_count; position += blockDim.x)
        output[position] *= normalizer;
    if (threadIdx.x == 0) normalizers[blockIdx.x] = normalizer;
}

// Computes the gradient of the products before their normalization. Runs one block for each pair.
KERNEL pair_normalization_backward(const float* output, const float* normalizers, const float* grad,
                                   u32 position_count, float* product_grads) {
    size_t offset = (size_t)blockIdx.x * position_count;
    float mean = 0;
    for (u32 position = threadIdx.x; position < position_count; position += blockDim.x)
        mean += grad[offset + position] * output[offset + position];
    mean = block_reduce_sum(mean);
    for (u32 position = threadIdx.x; position < position_count; position += blockDim.x)
        product_grads[offset + position] = (grad[offset + position] - mean) * normalizers[blockIdx.x];
}

// Runs one thread for each row, position and four heads. `occurrences` lists each row's indices in `pairs`.
KERNEL pair_attention_backward(const float* weights, const u32* pairs, CsrMatrix occurrences, u32 head_count,
                               u32 position_count, const float* product_grads, float* weight_grads) {
    u32 row = blockIdx.x;
    u32 row_count = gridDim.x;
    u32 position = blockIdx.y * blockDim.x + threadIdx.x;
    if (position >= position_count) return;
    size_t first_head = 4 * blockIdx.z;
    float sums[4] = {};
#pragma unroll 2
    for (u32 entry = occurrences.row_offsets[row]; entry < occurrences.row_offsets[row + 1]; entry++) {
        u32 occurrence = occurrences.columns[entry];
        u32 other_row = pairs[occurrence ^ 1];
        float product_grad = product_grads[(size_t)(occurrence / 2) * position_count + position];
        for (int i = 0; i < 4; i++)
            if (first_head + i < head_count)
                sums[i] += product_grad *
                           weights[((first_head + i) * row_count + other_row) * position_count + position];
    }
    for (int i = 0; i < 4; i++)
        if (first_head + i < head_count)
            weight_grads[((first_head + i) * row_count + row) * position_count + position] = sums[i];
}
