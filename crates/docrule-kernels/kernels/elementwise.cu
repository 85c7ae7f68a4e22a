// Element-wise kernels and column sums.
#include "common.cuh"

// Rounds `x` to bf16 rows that start `pitch` elements apart. Unless `partial_sums` is null, each block also
// writes the column sums of its rows there.
KERNEL convert_to_bf16(const float* __restrict__ x, u32 row_count, u32 width, bf16* __restrict__ y, u32 pitch,
                       float* partial_sums) {
    u32 column = blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= pitch) return;
    float sum = 0;
#pragma unroll
    for (u32 i = 0; i < ROWS_PER_PARTIAL_SUM; i++) {
        size_t row = blockIdx.x * ROWS_PER_PARTIAL_SUM + i;
        if (row >= row_count) continue;
        float value = column < width ? x[row * width + column] : 0.0f;
        y[row * pitch + column] = pack_bf16(value, 0);
        sum += value;
    }
    if (partial_sums && column < width) partial_sums[(size_t)blockIdx.x * width + column] = sum;
}

// Writes the column sums of each block's rows to `partial_sums`, whose rows start `pitch` elements apart.
KERNEL compute_partial_column_sums(const bf16* x, u32 row_count, u32 width, float* partial_sums, u32 pitch) {
    u32 column = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
    if (column >= width) return;
    FloatVector<4> sum = {};
#pragma unroll
    for (u32 i = 0; i < ROWS_PER_PARTIAL_SUM; i++) {
        size_t row = blockIdx.x * ROWS_PER_PARTIAL_SUM + i;
        if (row >= row_count) continue;
        FloatVector<4> values = load4(x + row * width + column);
        for (int j = 0; j < 4; j++) sum.data[j] += values.data[j];
    }
    store(partial_sums + (size_t)blockIdx.x * pitch + column, sum);
}

// A block sums 32 columns, and its warps divide the rows among them.
KERNEL sum_columns(const float* x, u32 row_count, u32 width, float* sums) {
    __shared__ float warp_sums[32][32];
    u32 lane = threadIdx.x % 32;
    u32 warp = threadIdx.x / 32;
    u32 warp_count = blockDim.x / 32;
    u32 column = blockIdx.x * 32 + lane;
    float sum = 0;
    if (column < width)
        for (size_t row = warp; row < row_count; row += warp_count) sum += x[row * width + column];
    warp_sums[warp][lane] = sum;
    __syncthreads();
    if (warp > 0 || column >= width) return;
    for (u32 other = 1; other < warp_count; other++) sum += warp_sums[other][lane];
    sums[column] = sum;
}

// Runs as a single block.
KERNEL sum_all(const float* x, u32 count, float* result) {
    float sum = 0;
    for (u32 i = threadIdx.x; i < count; i += blockDim.x) sum += x[i];
    sum = block_reduce_sum(sum);
    if (threadIdx.x == 0) *result = sum;
}

// Adds `bias` to the rows of `x`, which start `pitch` elements apart, and writes them to the contiguous `y`.
KERNEL add_bias(const float* x, u32 pitch, const float* bias, u32 count, u32 width, float* y) {
    size_t i = get_thread_index();
    if (i >= count) return;
    u32 row = (u32)i / width;
    u32 column = (u32)i % width;
    y[i] = x[(size_t)row * pitch + column] + bias[column];
}

// Computes y = base + factor * device_factor * x. `device_factor` and `base` may be null.
KERNEL scale_add(const float* x, float factor, const float* device_factor, const float* base, u32 count,
                 float* y) {
    size_t i = get_thread_index();
    if (i < count) y[i] = (base ? base[i] : 0.0f) + x[i] * factor * (device_factor ? *device_factor : 1.0f);
}

KERNEL apply_dropout(const float* x, Dropout dropout, u32 count, float* y) {
    size_t i = get_thread_index();
    if (i < count) y[i] = x[i] * (dropout.is_dropped(i) ? 0.0f : dropout.scale);
}
