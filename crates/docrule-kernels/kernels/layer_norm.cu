// Computes output_dropout(layer_norm(x + embedding + branch_dropout(branch))), for rows whose width is a
// multiple of 4 and at most 1,024.
#include "common.cuh"

// Runs one warp for each row. `embedding`, `branch` and `standardized` may be null.
KERNEL layer_norm(const float* __restrict__ x, const float* __restrict__ embedding,
                  const bf16* __restrict__ branch, Dropout branch_dropout, Dropout output_dropout,
                  const float* __restrict__ weight, const float* __restrict__ bias, float epsilon,
                  u32 row_count, u32 width, float* __restrict__ y, bf16* __restrict__ y_bf16,
                  bf16* __restrict__ standardized, float* inverse_stds) {
    size_t row = get_thread_index() / 32;
    if (row >= row_count) return;
    u32 lane = threadIdx.x % 32;
    FloatVector<4> values[8];
    FloatVector<4> addend[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        u32 column = 4 * (32 * i + lane);
        if (column >= width) continue;
        values[i] = load4(x + row * width + column);
        addend[i] = branch      ? load4(branch + row * width + column)
                    : embedding ? load4(embedding + row * width + column)
                                : FloatVector<4>{};
    }
    float sum = 0;
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        u32 column = 4 * (32 * i + lane);
        if (column >= width) continue;
        branch_dropout.apply(addend[i], row * width + column);
        for (int j = 0; j < 4; j++) sum += values[i].data[j] += addend[i].data[j];
    }
    float mean = warp_reduce_sum(sum) / width;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (4 * (32 * i + lane) >= width) continue;
        for (int j = 0; j < 4; j++) {
            values[i].data[j] -= mean;
            squares += values[i].data[j] * values[i].data[j];
        }
    }
    float inverse_std = rsqrtf(warp_reduce_sum(squares) / width + epsilon);
    if (standardized && lane == 0) inverse_stds[row] = inverse_std;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        u32 column = 4 * (32 * i + lane);
        if (column >= width) continue;
        size_t index = row * width + column;
        FloatVector<4> weights = load4(weight + column);
        FloatVector<4> biases = load4(bias + column);
        for (int j = 0; j < 4; j++) values[i].data[j] *= inverse_std;
        if (standardized) store(standardized + index, values[i]);
        for (int j = 0; j < 4; j++) values[i].data[j] = values[i].data[j] * weights.data[j] + biases.data[j];
        output_dropout.apply(values[i], index);
        store(y + index, values[i]);
        store(y_bf16 + index, values[i]);
    }
}

// A block processes ROWS_PER_PARTIAL_SUM rows: first with one warp for each row's two means, and then with
// one thread for every four columns. Its row of `partial_sums` concatenates its parts of the gradients of the
// weight, the bias and the branch's bias.
KERNEL layer_norm_backward(const float* __restrict__ grad, const bf16* __restrict__ standardized,
                           const float* __restrict__ inverse_stds, const float* __restrict__ weight,
                           Dropout branch_dropout, Dropout output_dropout, u32 row_count, u32 width,
                           float* __restrict__ sum_grad, bf16* __restrict__ branch_grad, float* partial_sums,
                           u32 pitch) {
    __shared__ float means[ROWS_PER_PARTIAL_SUM];
    __shared__ float projections[ROWS_PER_PARTIAL_SUM];
    u32 first_row = blockIdx.x * ROWS_PER_PARTIAL_SUM;
    u32 count = min(ROWS_PER_PARTIAL_SUM, row_count - first_row);
    u32 lane = threadIdx.x % 32;
    for (u32 i = threadIdx.x / 32; i < count; i += blockDim.x / 32) {
        float mean = 0;
        float projection = 0;
#pragma unroll 4
        for (u32 column = 4 * lane; column < width; column += 128) {
            size_t index = (size_t)(first_row + i) * width + column;
            FloatVector<4> grads = load4(grad + index);
            FloatVector<4> inputs = load4(standardized + index);
            FloatVector<4> weights = load4(weight + column);
            output_dropout.apply(grads, index);
            for (int j = 0; j < 4; j++) {
                mean += grads.data[j] * weights.data[j];
                projection += grads.data[j] * weights.data[j] * inputs.data[j];
            }
        }
        mean = warp_reduce_sum(mean);
        projection = warp_reduce_sum(projection);
        if (lane == 0) {
            means[i] = mean / width;
            projections[i] = projection / width;
        }
    }
    __syncthreads();
    u32 column = 4 * threadIdx.x;
    if (column >= width) return;
    FloatVector<4> weights = load4(weight + column);
    FloatVector<4> sums[3] = {};
#pragma unroll 4
    for (u32 i = 0; i < count; i++) {
        size_t index = (size_t)(first_row + i) * width + column;
        FloatVector<4> grads = load4(grad + index);
        FloatVector<4> inputs = load4(standardized + index);
        output_dropout.apply(grads, index);
        for (int j = 0; j < 4; j++) {
            sums[0].data[j] += grads.data[j] * inputs.data[j];
            sums[1].data[j] += grads.data[j];
            grads.data[j] = (grads.data[j] * weights.data[j] - means[i] - inputs.data[j] * projections[i]) *
                            inverse_stds[first_row + i];
        }
        store(sum_grad + index, grads);
        branch_dropout.apply(grads, index);
        store(branch_grad + index, grads);
        for (int j = 0; j < 4; j++) sums[2].data[j] += grads.data[j];
    }
    for (int part = 0; part < 3; part++)
        store(partial_sums + (size_t)blockIdx.x * pitch + part * width + column, sums[part]);
}
