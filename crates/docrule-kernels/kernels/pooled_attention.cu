// The attention weights of selected rows, summed by group. `weights` has shape [heads, selected rows,
// max_window_length].
#include "tiles.cuh"

struct SelectedRow {
    u32 row;
    u32 window_start;
    u32 length;
};

// Runs one block for each selected row and head. Consecutive lanes share a key, with eight elements each.
KERNEL compute_selected_weights(const bf16* qkv, const float* log_normalizers,
                                const SelectedRow* selected_rows, u32 row_count, u32 head_size,
                                u32 max_window_length, float* weights) {
    SelectedRow selected = selected_rows[blockIdx.x];
    u32 hidden_size = gridDim.y * head_size;
    u32 lane_count = head_size / 8;
    u32 column = blockIdx.y * head_size + threadIdx.x % lane_count * 8;
    FloatVector<8> query = load8(qkv + (size_t)selected.row * 3 * hidden_size + column);
    float log_normalizer = log_normalizers[(size_t)blockIdx.y * row_count + selected.row];
    float scale = rsqrtf(head_size) * 1.44269504f;
    weights += ((size_t)blockIdx.y * gridDim.x + blockIdx.x) * max_window_length;
#pragma unroll 4
    for (u32 first_row = 0; first_row < selected.length; first_row += blockDim.x / lane_count) {
        u32 key_index = first_row + threadIdx.x / lane_count;
        FloatVector<8> key = load8(
            qkv +
            ((size_t)(selected.window_start + min(key_index, selected.length - 1)) * 3 + 1) * hidden_size +
            column);
        float dot = 0;
        for (int j = 0; j < 8; j++) dot += query.data[j] * key.data[j];
        for (u32 step = 1; step < lane_count; step *= 2) dot += __shfl_xor_sync(~0u, dot, step);
        if (key_index < selected.length && threadIdx.x % lane_count == 0)
            weights[key_index] = fast_exp2(dot * scale - log_normalizer);
    }
}

// Adds the weights of the members of each group to `sums`. Runs one block for each group and head.
KERNEL accumulate_pooled_attention(const float* weights, const SelectedRow* selected_rows, u32 selected_count,
                                   u32 max_window_length, CsrMatrix group_members, const u32* row_positions,
                                   u32 position_count, float* sums) {
    sums += ((size_t)blockIdx.y * gridDim.x + blockIdx.x) * position_count;
    for (u32 entry = group_members.row_offsets[blockIdx.x]; entry < group_members.row_offsets[blockIdx.x + 1];
         entry++) {
        u32 index = group_members.columns[entry];
        SelectedRow selected = selected_rows[index];
        const float* row_weights =
            weights + ((size_t)blockIdx.y * selected_count + index) * max_window_length;
        for (u32 key_index = threadIdx.x; key_index < selected.length; key_index += blockDim.x)
            sums[row_positions[selected.window_start + key_index]] +=
                group_members.get_value(entry) * row_weights[key_index];
        __syncthreads();
    }
}

// Computes the gradients of a selected row's scores, and adds that of its query to `qkv_grad`. Runs one block
// of 128 threads for each selected row and head.
KERNEL pooled_attention_backward_queries(const bf16* qkv, const float* weights,
                                         const SelectedRow* selected_rows, u32 head_size,
                                         u32 max_window_length, CsrMatrix row_groups,
                                         const u32* row_positions, u32 group_count, u32 position_count,
                                         const float* grad, float* score_grads, bf16* qkv_grad) {
    __shared__ float partial_sums[128][8 + 1];
    SelectedRow selected = selected_rows[blockIdx.x];
    size_t offset = ((size_t)blockIdx.y * gridDim.x + blockIdx.x) * max_window_length;
    weights += offset;
    score_grads += offset;
    grad += (size_t)blockIdx.y * group_count * position_count;
    float mean = 0;
    for (u32 key_index = threadIdx.x; key_index < selected.length; key_index += blockDim.x) {
        float weight_grad = 0;
        for (u32 entry = row_groups.row_offsets[blockIdx.x]; entry < row_groups.row_offsets[blockIdx.x + 1];
             entry++)
            weight_grad +=
                row_groups.get_value(entry) * grad[(size_t)row_groups.columns[entry] * position_count +
                                                   row_positions[selected.window_start + key_index]];
        score_grads[key_index] = weight_grad;
        mean += weight_grad * weights[key_index];
    }
    mean = block_reduce_sum(mean);
    for (u32 key_index = threadIdx.x; key_index < selected.length; key_index += blockDim.x)
        score_grads[key_index] = weights[key_index] * (score_grads[key_index] - mean) * rsqrtf(head_size);
    __syncthreads();

    u32 hidden_size = gridDim.y * head_size;
    u32 lane_count = head_size / 8;
    u32 column = blockIdx.y * head_size + threadIdx.x % lane_count * 8;
    FloatVector<8> sum = {};
#pragma unroll 4
    for (u32 key_index = threadIdx.x / lane_count; key_index < selected.length;
         key_index += blockDim.x / lane_count) {
        FloatVector<8> key =
            load8(qkv + ((size_t)(selected.window_start + key_index) * 3 + 1) * hidden_size + column);
        for (int j = 0; j < 8; j++) sum.data[j] += score_grads[key_index] * key.data[j];
    }
    for (int j = 0; j < 8; j++) partial_sums[threadIdx.x][j] = sum.data[j];
    __syncthreads();
    if (threadIdx.x >= head_size) return;
    bf16* destination =
        qkv_grad + (size_t)selected.row * 3 * hidden_size + blockIdx.y * head_size + threadIdx.x;
    float total = unpack_low(*destination);
    for (u32 other = threadIdx.x / 8; other < blockDim.x; other += lane_count)
        total += partial_sums[other][threadIdx.x % 8];
    *destination = pack_bf16(total, 0);
}

// Adds the gradients of the keys to `qkv_grad`. Runs one block for each tile and head, and one thread for
// every eight elements of a key. `tile_ranges` has the range of the selected rows in each tile's window.
KERNEL pooled_attention_backward_keys(const bf16* qkv, const float* score_grads, const Tile* tiles,
                                      const uint2* tile_ranges, const SelectedRow* selected_rows,
                                      u32 selected_count, u32 head_size, u32 max_window_length,
                                      bf16* qkv_grad) {
    Tile tile = tiles[blockIdx.x];
    u32 hidden_size = gridDim.y * head_size;
    u32 lane_count = head_size / 8;
    u32 column = blockIdx.y * head_size + threadIdx.x % lane_count * 8;
    u32 key_index = tile.first_row + threadIdx.x / lane_count;
    if (key_index >= tile.length) return;
    bf16* destination = qkv_grad + ((size_t)(tile.window_start + key_index) * 3 + 1) * hidden_size + column;
    FloatVector<8> sum = load8(destination);
    uint2 range = tile_ranges[blockIdx.x];
#pragma unroll 4
    for (u32 index = range.x; index < range.y; index++) {
        FloatVector<8> query = load8(qkv + (size_t)selected_rows[index].row * 3 * hidden_size + column);
        float score_grad =
            score_grads[((size_t)blockIdx.y * selected_count + index) * max_window_length + key_index];
        for (int j = 0; j < 8; j++) sum.data[j] += score_grad * query.data[j];
    }
    store(destination, sum);
}
