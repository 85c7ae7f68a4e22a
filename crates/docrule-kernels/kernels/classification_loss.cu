// The classification losses, computed together with their gradients.
#include "common.cuh"

// The values match those in src/ops/classification_loss/cuda.rs.
enum LossKind : u32 { ADAPTIVE_THRESHOLD, ATGL, BINARY_CROSS_ENTROPY };

// Returns the log-sum-exp of the columns of `logits` for which `is_included` holds, over one warp.
template <typename F>
__device__ float compute_log_sum_exp(const float* logits, u32 class_count, F is_included) {
    float maximum = -INFINITY;
    float sum = 0;
    for (u32 column = threadIdx.x % 32; column < class_count; column += 32)
        if (is_included(column)) maximum = fmaxf(maximum, logits[column]);
    maximum = warp_reduce_max(maximum);
    for (u32 column = threadIdx.x % 32; column < class_count; column += 32)
        if (is_included(column)) sum += expf(logits[column] - maximum);
    return maximum + logf(warp_reduce_sum(sum));
}

// Runs one warp for each row.
KERNEL compute_classification_loss(const float* logits, const float* labels, LossKind kind, float alpha,
                                   u32 row_count, u32 class_count, float* row_losses, float* logit_grads) {
    size_t row = get_thread_index() / 32;
    if (row >= row_count) return;
    logits += row * class_count;
    labels += row * class_count;
    logit_grads += row * class_count;
    float positive_count = 0;
    float loss = 0;
    for (u32 column = threadIdx.x % 32; column < class_count; column += 32) positive_count += labels[column];
    positive_count = warp_reduce_sum(positive_count);
    bool is_adaptive = kind == ADAPTIVE_THRESHOLD;
    float positive_normalizer = compute_log_sum_exp(
        logits, class_count, [&](u32 column) { return !is_adaptive || column == 0 || labels[column] > 0; });
    float negative_normalizer =
        compute_log_sum_exp(logits, class_count, [&](u32 column) { return labels[column] == 0; });
    for (u32 column = threadIdx.x % 32; column < class_count; column += 32) {
        float x = logits[column];
        float label = labels[column];
        float is_threshold = column == 0;
        if (is_adaptive) {
            loss += label * (positive_normalizer - x) + is_threshold * (negative_normalizer - x);
            logit_grads[column] =
                (column == 0 || label > 0 ? positive_count * expf(x - positive_normalizer) : 0.0f) - label +
                (label == 0 ? expf(x - negative_normalizer) : 0.0f) - is_threshold;
        } else if (kind == ATGL) {
            loss += (alpha * label + is_threshold) * (positive_normalizer - x);
            logit_grads[column] =
                (alpha * positive_count + 1) * expf(x - positive_normalizer) - alpha * label - is_threshold;
        } else {
            if (column == 0) label = positive_count == 0;
            loss -= log_sigmoid(label > 0 ? x : -x);
            logit_grads[column] = 1 / (1 + expf(-x)) - label;
        }
    }
    loss = warp_reduce_sum(loss);
    if (threadIdx.x % 32 == 0) row_losses[row] = loss;
}
