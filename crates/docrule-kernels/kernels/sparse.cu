// Sparse-dense matmuls. The values of `RowFunction` match those in src/ops/sparse/mod.rs.
#include "common.cuh"

enum RowFunction : u32 { SUM, TANH, RELU, LOG_SUM_EXP, MAX };

// Each of `thread_count` threads computes N adjacent elements of the result.
template <int N>
__device__ void reduce_rows(const float* __restrict__ x, CsrMatrix matrix, RowFunction function,
                            u32 thread_count, u32 width, float* __restrict__ y) {
    size_t thread = get_thread_index();
    if (thread >= thread_count) return;
    u32 row = (u32)thread / (width / N);
    u32 first = matrix.row_offsets[row];
    u32 end = matrix.row_offsets[row + 1];
    x += (u32)thread % (width / N) * N;
    FloatVector<N> maximum = {};
    FloatVector<N> sum = {};
    if (function >= LOG_SUM_EXP)
#pragma unroll 4
        for (u32 entry = first; entry < end; entry++) {
            FloatVector<N> term = load<N>(x + (size_t)matrix.columns[entry] * width);
            for (int j = 0; j < N; j++)
                maximum.data[j] = entry == first ? term.data[j] : fmaxf(maximum.data[j], term.data[j]);
        }
    if (function == MAX) return store(y + thread * N, maximum);
#pragma unroll 4
    for (u32 entry = first; entry < end; entry++) {
        FloatVector<N> term = load<N>(x + (size_t)matrix.columns[entry] * width);
        float weight = matrix.get_value(entry);
        for (int j = 0; j < N; j++)
            sum.data[j] +=
                weight * (function == LOG_SUM_EXP ? expf(term.data[j] - maximum.data[j]) : term.data[j]);
    }
    for (int j = 0; j < N; j++) {
        float& value = sum.data[j];
        if (function == LOG_SUM_EXP) value = maximum.data[j] + logf(value);
        if (function == TANH) value = tanhf(value);
        if (function == RELU && value < 0) value = 0;
    }
    store(y + thread * N, sum);
}

// If the rows of `transposed` are segments of longer rows, `original_rows` has each segment's row of `x`. It
// is null otherwise.
template <int N>
__device__ void reduce_rows_backward(const float* __restrict__ x, const float* __restrict__ y,
                                     const float* __restrict__ grad, CsrMatrix transposed,
                                     const u32* original_rows, RowFunction function, u32 thread_count,
                                     u32 width, float* __restrict__ input_grad) {
    size_t thread = get_thread_index();
    if (thread >= thread_count) return;
    u32 row = (u32)thread / (width / N);
    u32 column = (u32)thread % (width / N) * N;
    FloatVector<N> input = {};
    FloatVector<N> sum = {};
    if (function >= LOG_SUM_EXP)
        input = load<N>(x + (size_t)(original_rows ? original_rows[row] : row) * width + column);
#pragma unroll 4
    for (u32 entry = transposed.row_offsets[row]; entry < transposed.row_offsets[row + 1]; entry++) {
        size_t index = (size_t)transposed.columns[entry] * width + column;
        FloatVector<N> output = {};
        FloatVector<N> output_grad = load<N>(grad + index);
        if (function != SUM) output = load<N>(y + index);
        float weight = function == MAX ? 1.0f : transposed.get_value(entry);
        for (int j = 0; j < N; j++) {
            float out = output.data[j];
            float derivative = function == SUM    ? 1.0f
                               : function == TANH ? 1 - out * out
                               : function == RELU ? out > 0
                               : function == MAX  ? input.data[j] == out
                                                  : expf(input.data[j] - out);
            sum.data[j] += weight * derivative * output_grad.data[j];
        }
    }
    store(input_grad + thread * N, sum);
}

#define DEFINE_SPARSE_KERNELS(N)                                                                            \
    KERNEL sparse_matmul_##N(const float* x, CsrMatrix matrix, RowFunction function, u32 thread_count,      \
                             u32 width, float* y) {                                                         \
        reduce_rows<N>(x, matrix, function, thread_count, width, y);                                        \
    }                                                                                                       \
    KERNEL sparse_matmul_backward_##N(const float* x, const float* y, const float* grad,                    \
                                      CsrMatrix transposed, const u32* original_rows, RowFunction function, \
                                      u32 thread_count, u32 width, float* input_grad) {                     \
        reduce_rows_backward<N>(x, y, grad, transposed, original_rows, function, thread_count, width,       \
                                input_grad);                                                                \
    }

DEFINE_SPARSE_KERNELS(1)
DEFINE_SPARSE_KERNELS(4)

// Divides the gradient of each of `count` maxima by the number of input rows that attain it.
KERNEL divide_among_ties(const float* x, const float* y, const float* grad, CsrMatrix matrix, u32 count,
                         u32 width, float* result) {
    size_t i = get_thread_index();
    if (i >= count) return;
    u32 row = (u32)i / width;
    u32 column = (u32)i % width;
    u32 tie_count = 0;
    float maximum = y[i];
#pragma unroll 8
    for (u32 entry = matrix.row_offsets[row]; entry < matrix.row_offsets[row + 1]; entry++)
        tie_count += x[(size_t)matrix.columns[entry] * width + column] == maximum;
    result[i] = grad[i] / max(tie_count, 1u);
}

// Computes the dot product of a[i] and b[j] for each entry (i, j) of `matrix`. Runs one block for each row of
// `a`, and one warp for each of its entries.
KERNEL sampled_matmul(const float* a, const float* b, CsrMatrix matrix, u32 width, float* dots) {
    a += (size_t)blockIdx.x * width;
    u32 end = matrix.row_offsets[blockIdx.x + 1];
    for (u32 entry = matrix.row_offsets[blockIdx.x] + threadIdx.x / 32; entry < end;
         entry += blockDim.x / 32) {
        const float* b_row = b + (size_t)matrix.columns[entry] * width;
        float dot = 0;
        for (u32 column = threadIdx.x % 32; column < width; column += 32) dot += a[column] * b_row[column];
        dot = warp_reduce_sum(dot);
        if (threadIdx.x % 32 == 0) dots[entry] = dot;
    }
}
