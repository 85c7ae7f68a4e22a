// Activation functions and their gradients.
#include "common.cuh"

// Returns the cumulative distribution function and the density of the standard normal distribution at `x`,
// with an error of 1e-7 (Abramowitz and Stegun, 26.2.17).
__device__ inline float2 compute_normal_distribution(float x) {
    float density = 0.39894228f * fast_exp2(-0.72134752f * x * x);
    float t = __fdividef(1.0f, 1.0f + 0.2316419f * fabsf(x));
    float series = 0.31938153f + t * (-0.35656378f + t * (1.7814779f + t * (-1.8212560f + t * 1.3302744f)));
    float tail = density * t * series;
    return make_float2(x > 0 ? 1.0f - tail : tail, density);
}

// Applies GELU to bf16 values. Each of `vector_count` threads processes eight of them.
KERNEL gelu(const bf16* x, u32 vector_count, bf16* y) {
    size_t i = get_thread_index();
    if (i >= vector_count) return;
    FloatVector<8> values = load8(x + 8 * i);
    for (int j = 0; j < 8; j++) values.data[j] *= compute_normal_distribution(values.data[j]).x;
    store(y + 8 * i, values);
}

// Computes the gradient of `x`. Each block also writes the column sums of its rows of that gradient to
// `partial_sums`, whose rows start `pitch` elements apart.
KERNEL gelu_backward(const bf16* __restrict__ x, const bf16* __restrict__ grad, u32 row_count, u32 width,
                     bf16* __restrict__ input_grad, float* partial_sums, u32 pitch) {
    u32 column = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
    if (column >= width) return;
    FloatVector<4> sum = {};
    u32 first_row = blockIdx.x * ROWS_PER_PARTIAL_SUM;
    u32 count = min(ROWS_PER_PARTIAL_SUM, row_count - first_row);
#pragma unroll 4
    for (u32 i = 0; i < count; i++) {
        size_t index = (size_t)(first_row + i) * width + column;
        FloatVector<4> values = load4(x + index);
        FloatVector<4> grads = load4(grad + index);
        for (int j = 0; j < 4; j++) {
            float2 distribution = compute_normal_distribution(values.data[j]);
            grads.data[j] *= distribution.x + values.data[j] * distribution.y;
            sum.data[j] += grads.data[j];
        }
        store(input_grad + index, grads);
    }
    store(partial_sums + (size_t)blockIdx.x * pitch + column, sum);
}

// Applies GELU and then dropout, in single precision. If `grad` is not null, `result` is the gradient of `x`
// instead.
KERNEL gelu_dropout(const float* x, const float* grad, Dropout dropout, u32 count, float* result) {
    size_t i = get_thread_index();
    if (i >= count) return;
    float2 distribution = compute_normal_distribution(x[i]);
    float value = grad ? grad[i] * (distribution.x + x[i] * distribution.y) : x[i] * distribution.x;
    result[i] = dropout.is_dropped(i) ? 0.0f : value * dropout.scale;
}

// A row of `x` has `width` values followed by their gates. Each thread computes one output.
KERNEL glu(const float* x, u32 count, u32 width, float* y) {
    size_t i = get_thread_index();
    if (i >= count) return;
    size_t value_index = i + (u32)i / width * (size_t)width;
    y[i] = x[value_index] * sigmoid(x[value_index + width]);
}

KERNEL glu_backward(const float* x, const float* grad, u32 count, u32 width, float* input_grad) {
    size_t i = get_thread_index();
    if (i >= count) return;
    size_t value_index = i + (u32)i / width * (size_t)width;
    float gate = sigmoid(x[value_index + width]);
    input_grad[value_index] = grad[i] * gate;
    input_grad[value_index + width] = grad[i] * x[value_index] * gate * (1 - gate);
}
