// AdamW for all parameters in one launch. Each block of 256 threads processes a chunk of one gradient.
#include "common.cuh"

// The number of gradient elements in one block, as in src/adamw/update/cuda.rs.
constexpr u32 BLOCK_ELEMENTS = 4096;

struct ParameterUpdate {
    float* value;
    float* first_moment;
    float* second_moment;
    const float* grad;
    // The rows of the parameter that the gradient covers, or null if it covers all.
    const u32* row_indices;
    // The bf16 copy of the value that matmuls read, or null.
    bf16* value_bf16;
    u32 count;
    u32 width;
    u32 first_block;
    float step_size;
    float decay_factor;
    u32 padding;
};

// Returns the update that this block belongs to, by binary search.
__device__ inline ParameterUpdate find_update(const ParameterUpdate* updates, u32 count) {
    u32 index = 0;
    for (u32 step = 1 << (31 - __clz(count)); step > 0; step /= 2)
        if (index + step < count && updates[index + step].first_block <= blockIdx.x) index += step;
    return updates[index];
}

KERNEL sum_gradient_squares(const ParameterUpdate* updates, u32 count, float* partial_sums) {
    ParameterUpdate update = find_update(updates, count);
    u32 start = (blockIdx.x - update.first_block) * BLOCK_ELEMENTS + threadIdx.x;
    float sum = 0;
#pragma unroll
    for (u32 i = 0; i < BLOCK_ELEMENTS; i += 256) {
        float grad = start + i < update.count ? update.grad[start + i] : 0.0f;
        sum += grad * grad;
    }
    sum = block_reduce_sum(sum);
    if (threadIdx.x == 0) partial_sums[blockIdx.x] = sum;
}

// Updates the values and the moments, unless `squared_norm` is not finite.
KERNEL apply_adamw(const ParameterUpdate* updates, u32 count, const float* squared_norm,
                   float max_gradient_norm, float rms_correction, float epsilon, float one_minus_beta1,
                   float one_minus_beta2) {
    if (!isfinite(*squared_norm)) return;
    float clip_scale = fminf(max_gradient_norm / sqrtf(*squared_norm), 1.0f);
    ParameterUpdate update = find_update(updates, count);
    for (u32 pass = 0; pass < BLOCK_ELEMENTS; pass += 1024) {
        u32 start = (blockIdx.x - update.first_block) * BLOCK_ELEMENTS + pass + threadIdx.x;
        u32 indices[4];
        // All loads precede the stores, so that their latencies overlap.
        float grads[4];
        float first[4];
        float second[4];
        float values[4];
#pragma unroll
        for (u32 j = 0, i = start; j < 4; j++, i += 256) {
            if (i >= update.count) continue;
            indices[j] = update.row_indices
                             ? update.row_indices[i / update.width] * update.width + i % update.width
                             : i;
            grads[j] = update.grad[i] * clip_scale;
            first[j] = update.first_moment[indices[j]];
            second[j] = update.second_moment[indices[j]];
            values[j] = update.value[indices[j]];
        }
#pragma unroll
        for (u32 j = 0, i = start; j < 4; j++, i += 256) {
            if (i >= update.count) continue;
            update.first_moment[indices[j]] = first[j] += one_minus_beta1 * (grads[j] - first[j]);
            update.second_moment[indices[j]] = second[j] +=
                one_minus_beta2 * (grads[j] * grads[j] - second[j]);
            update.value[indices[j]] = values[j] =
                values[j] * update.decay_factor -
                update.step_size * first[j] / (sqrtf(second[j]) * rms_correction + epsilon);
            if (update.value_bf16) update.value_bf16[indices[j]] = pack_bf16(values[j], 0);
        }
    }
}
