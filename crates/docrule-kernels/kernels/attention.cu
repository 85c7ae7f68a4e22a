// FlashAttention-2 (Dao, 2023), which never stores the attention weights. A block of four warps processes one
// tile of one head of size D. `log_normalizers` has shape [heads, rows], and holds the base-2 logarithm of
// each softmax's denominator.
#include "tiles.cuh"

// The tile and the head that this block processes.
template <int D>
struct WindowHead {
    Tile tile;
    u32 hidden_size;
    u32 pitch;
    u32 valid_rows;
    u32 mask_offset;
    // The offsets of the window's first row in `qkv`, in `context`, and in `log_normalizers`.
    size_t qkv_offset;
    size_t context_offset;
    size_t row_offset;
    // The factor that converts a query-key dot product to a base-2 exponent.
    float scale;

    __device__ WindowHead(const Tile* tiles, u32 row_count) : tile(tiles[blockIdx.x]) {
        hidden_size = gridDim.y * D;
        pitch = 3 * hidden_size;
        valid_rows = tile.length - tile.first_row;
        mask_offset = tile.mask_offset + blockIdx.y * tile.length * tile.length;
        qkv_offset = (size_t)tile.window_start * pitch + blockIdx.y * D;
        context_offset = (size_t)tile.window_start * hidden_size + blockIdx.y * D;
        row_offset = (size_t)blockIdx.y * row_count + tile.window_start;
        scale = rsqrtf(D) * 1.44269504f;
    }

    // Starts copying the tile of keys at `first_row` to `destination[0]`, and of values to `destination[1]`.
    __device__ void fetch_keys_and_values(SharedTile<D> (&destination)[2], const bf16* qkv,
                                          u32 first_row) const {
        if (first_row >= tile.length) return;
        for (int operand = 0; operand < 2; operand++)
            fetch_tile<D>(destination[operand],
                          qkv + qkv_offset + first_row * pitch + (operand + 1) * hidden_size, pitch,
                          tile.length - first_row);
    }
};

// Computes a tile of `context` with an online softmax, double-buffering the tiles of keys and values.
template <int D>
__device__ void compute_attention(const bf16* qkv, const Tile* tiles, u32 row_count, Dropout dropout,
                                  bf16* context, float* log_normalizers) {
    __shared__ __align__(16) SharedTile<D> buffers[2][2];
    WindowHead<D> head(tiles, row_count);
    u32 length = head.tile.length;
    u32 first_row = head.tile.first_row;
    u32 queries[D / 16][4];
    head.fetch_keys_and_values(buffers[0], qkv, 0);
    load_rows<D>(queries, qkv + head.qkv_offset + first_row * head.pitch, head.pitch, head.valid_rows);
    float output[D / 8][4] = {};
    float running_max[2] = {-INFINITY, -INFINITY};
    float sum[2] = {};
    for (u32 key = 0, buffer = 0; key < length; key += TILE_ROWS, buffer ^= 1) {
        wait_for_async_copies();
        __syncthreads();
        head.fetch_keys_and_values(buffers[buffer ^ 1], qkv, key + TILE_ROWS);
        float scores[8][4] = {};
        multiply_by_transposed_tile<D>(scores, queries, buffers[buffer][0]);
        if (key + TILE_ROWS > length)
#pragma unroll
            for (int i = 0; i < 32; i++)
                if (key + i / 4 * 8 + get_fragment_column() + i % 2 >= length)
                    scores[i / 4][i % 4] = -INFINITY;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float maximum = -INFINITY;
#pragma unroll
            for (int n = 0; n < 8; n++)
                maximum = fmaxf(maximum, fmaxf(scores[n][2 * half], scores[n][2 * half + 1]));
            maximum = fmaxf(running_max[half], warp_reduce_max<4>(maximum) * head.scale);
            float rescale = fast_exp2(running_max[half] - maximum);
            running_max[half] = maximum;
            sum[half] *= rescale;
#pragma unroll
            for (int i = 0; i < D / 4; i++) output[i / 2][2 * half + i % 2] *= rescale;
#pragma unroll
            for (int i = 0; i < 16; i++) {
                float& weight = scores[i / 2][2 * half + i % 2];
                sum[half] += weight = fast_exp2(weight * head.scale - maximum);
            }
            if (dropout.threshold == 0) continue;
            u32 index = head.mask_offset + (first_row + get_fragment_row(half)) * length + key +
                        get_fragment_column();
#pragma unroll
            for (int i = 0; i < 16; i++)
                if (dropout.is_dropped(index + i / 2 * 8 + i % 2)) scores[i / 2][2 * half + i % 2] = 0;
        }
        multiply_by_tile<D>(output, scores, buffers[buffer][1]);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
        sum[half] = warp_reduce_sum<4>(sum[half]);
        if (get_fragment_row(half) < head.valid_rows && get_fragment_column() == 0)
            log_normalizers[head.row_offset + first_row + get_fragment_row(half)] =
                running_max[half] + log2f(sum[half]);
    }
    store_rows<D>(context + head.context_offset + first_row * head.hidden_size, head.hidden_size,
                  head.valid_rows, output, make_float2(dropout.scale / sum[0], dropout.scale / sum[1]));
}

// Computes the gradients of a tile of queries. It also writes the dot product of each row of `context` and
// its gradient to `dots`.
template <int D>
__device__ void compute_query_grads(const bf16* qkv, const Tile* tiles, u32 row_count, Dropout dropout,
                                    const bf16* context, const float* log_normalizers, const bf16* grad,
                                    float* dots, bf16* qkv_grad) {
    __shared__ __align__(16) SharedTile<D> buffers[2][2];
    WindowHead<D> head(tiles, row_count);
    u32 length = head.tile.length;
    u32 first_row = head.tile.first_row;
    u32 queries[D / 16][4];
    u32 grads[D / 16][4];
    head.fetch_keys_and_values(buffers[0], qkv, 0);
    load_rows<D>(grads, grad + head.context_offset + first_row * head.hidden_size, head.hidden_size,
                 head.valid_rows);
    // To save registers, `queries` holds the rows of `context` until their dot products are computed.
    load_rows<D>(queries, context + head.context_offset + first_row * head.hidden_size, head.hidden_size,
                 head.valid_rows);
    float query_grads[D / 8][4] = {};
    float dot[2] = {};
    float log_normalizer[2] = {};
#pragma unroll
    for (int i = 0; i < D / 4; i++) {
        u32 a = queries[i / 4][i % 4];
        u32 b = grads[i / 4][i % 4];
        dot[i % 2] += unpack_low(a) * unpack_low(b) + unpack_high(a) * unpack_high(b);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
        dot[half] = warp_reduce_sum<4>(dot[half]);
        if (get_fragment_row(half) >= head.valid_rows) continue;
        log_normalizer[half] = log_normalizers[head.row_offset + first_row + get_fragment_row(half)];
        if (get_fragment_column() == 0)
            dots[head.row_offset + first_row + get_fragment_row(half)] = dot[half];
    }
    load_rows<D>(queries, qkv + head.qkv_offset + first_row * head.pitch, head.pitch, head.valid_rows);
    for (u32 key = 0, buffer = 0; key < length; key += TILE_ROWS, buffer ^= 1) {
        wait_for_async_copies();
        __syncthreads();
        head.fetch_keys_and_values(buffers[buffer ^ 1], qkv, key + TILE_ROWS);
        // Processing half a tile at a time leaves registers for more resident blocks.
        for (u32 subtile = 0; subtile < TILE_ROWS && key + subtile < length; subtile += 32) {
            float scores[4][4] = {};
            float score_grads[4][4] = {};
            multiply_by_transposed_tile<D>(scores, queries, buffers[buffer][0] + subtile);
            multiply_by_transposed_tile<D>(score_grads, grads, buffers[buffer][1] + subtile);
            if (dropout.threshold != 0) {
                u32 index = head.mask_offset + (first_row + get_fragment_row(0)) * length + key + subtile +
                            get_fragment_column();
#pragma unroll
                for (int i = 0; i < 16; i++)
                    if (dropout.is_dropped(index + i / 2 % 2 * 8 * length + i / 4 * 8 + i % 2))
                        score_grads[i / 4][i % 4] = 0;
            }
#pragma unroll
            for (int i = 0; i < 16; i++) {
                // A key past the end of the window is zero and adds nothing, provided that its weight is
                // finite.
                float weight =
                    fast_exp2(fminf(scores[i / 4][i % 4] * head.scale - log_normalizer[i / 2 % 2], 1.0f));
                scores[i / 4][i % 4] = weight * (score_grads[i / 4][i % 4] * dropout.scale - dot[i / 2 % 2]);
            }
            multiply_by_tile<D>(query_grads, scores, buffers[buffer][0] + subtile);
        }
    }
    store_rows<D>(qkv_grad + head.qkv_offset + first_row * head.pitch, head.pitch, head.valid_rows,
                  query_grads, make_float2(rsqrtf(D), rsqrtf(D)));
}

// Computes the gradients of a tile of keys and values. Here a row of `scores` is a key, and a column is a
// query.
template <int D>
__device__ void compute_key_value_grads(const bf16* qkv, const Tile* tiles, u32 row_count, Dropout dropout,
                                        const float* log_normalizers, const bf16* grad, const float* dots,
                                        bf16* qkv_grad) {
    __shared__ __align__(16) SharedTile<D> buffers[2][2];
    __shared__ __align__(16) float row_statistics[2][2][TILE_ROWS];
    WindowHead<D> head(tiles, row_count);
    u32 length = head.tile.length;
    u32 first_row = head.tile.first_row;
    u32 keys[D / 16][4];
    u32 values[D / 16][4];
    auto fetch_queries = [&](u32 buffer, u32 query) {
        if (query >= length) return;
        fetch_tile<D>(buffers[buffer][0], qkv + head.qkv_offset + query * head.pitch, head.pitch,
                      length - query);
        fetch_tile<D>(buffers[buffer][1], grad + head.context_offset + query * head.hidden_size,
                      head.hidden_size, length - query);
    };
    // Half of the threads load a query's log normalizer, and half its dot product. A query past the end of
    // the window gets a weight of 0.
    auto load_statistic = [&](u32 query) {
        u32 row = query + threadIdx.x % TILE_ROWS;
        if (row >= length) return threadIdx.x < TILE_ROWS ? INFINITY : 0.0f;
        return (threadIdx.x < TILE_ROWS ? log_normalizers : dots)[head.row_offset + row];
    };
    fetch_queries(0, 0);
    float next_statistic = load_statistic(0);
    size_t tile_offset = head.qkv_offset + first_row * head.pitch;
    load_rows<D>(keys, qkv + tile_offset + head.hidden_size, head.pitch, head.valid_rows);
    load_rows<D>(values, qkv + tile_offset + 2 * head.hidden_size, head.pitch, head.valid_rows);
    float key_grads[D / 8][4] = {};
    float value_grads[D / 8][4] = {};
    for (u32 query = 0, buffer = 0; query < length; query += TILE_ROWS, buffer ^= 1) {
        row_statistics[buffer][threadIdx.x / TILE_ROWS][threadIdx.x % TILE_ROWS] = next_statistic;
        wait_for_async_copies();
        __syncthreads();
        fetch_queries(buffer ^ 1, query + TILE_ROWS);
        next_statistic = load_statistic(query + TILE_ROWS);
        for (u32 subtile = 0; subtile < TILE_ROWS && query + subtile < length; subtile += 32) {
            float scores[4][4] = {};
            float score_grads[4][4] = {};
            multiply_by_transposed_tile<D>(scores, keys, buffers[buffer][0] + subtile);
            multiply_by_transposed_tile<D>(score_grads, values, buffers[buffer][1] + subtile);
            u32 index = head.mask_offset + (query + subtile + get_fragment_column()) * length + first_row +
                        get_fragment_row(0);
#pragma unroll
            for (int i = 0; i < 16; i++) {
                u32 column = i / 4 * 8 + i % 2;
                u32 tile_row = subtile + get_fragment_column() + column;
                // The upper bound on the exponent keeps the rows past the end of the window finite.
                float weight = fast_exp2(
                    fminf(scores[i / 4][i % 4] * head.scale - row_statistics[buffer][0][tile_row], 1.0f));
                bool is_dropped =
                    dropout.threshold != 0 && dropout.is_dropped(index + column * length + i / 2 % 2 * 8);
                float masked_weight = is_dropped ? 0.0f : weight * dropout.scale;
                scores[i / 4][i % 4] = masked_weight;
                score_grads[i / 4][i % 4] =
                    masked_weight * score_grads[i / 4][i % 4] - weight * row_statistics[buffer][1][tile_row];
            }
            multiply_by_tile<D>(value_grads, scores, buffers[buffer][1] + subtile);
            multiply_by_tile<D>(key_grads, score_grads, buffers[buffer][0] + subtile);
        }
    }
    store_rows<D>(qkv_grad + tile_offset + head.hidden_size, head.pitch, head.valid_rows, key_grads,
                  make_float2(rsqrtf(D), rsqrtf(D)));
    store_rows<D>(qkv_grad + tile_offset + 2 * head.hidden_size, head.pitch, head.valid_rows, value_grads,
                  make_float2(1, 1));
}

// `attention_backward_keys` computes the gradients of the values as well as those of the keys.
#define DEFINE_ATTENTION_KERNELS(D)                                                                          \
    KERNEL __launch_bounds__(128, 4) attention_##D(const bf16* qkv, const Tile* tiles, u32 row_count,        \
                                                   Dropout dropout, bf16* context, float* log_normalizers) { \
        compute_attention<D>(qkv, tiles, row_count, dropout, context, log_normalizers);                      \
    }                                                                                                        \
    KERNEL __launch_bounds__(128, 4) attention_backward_queries_##D(                                         \
        const bf16* qkv, const Tile* tiles, u32 row_count, Dropout dropout, const bf16* context,             \
        const float* log_normalizers, const bf16* grad, float* dots, bf16* qkv_grad) {                       \
        compute_query_grads<D>(qkv, tiles, row_count, dropout, context, log_normalizers, grad, dots,         \
                               qkv_grad);                                                                    \
    }                                                                                                        \
    KERNEL __launch_bounds__(128, 3) attention_backward_keys_##D(                                            \
        const bf16* qkv, const Tile* tiles, u32 row_count, Dropout dropout, const float* log_normalizers,    \
        const bf16* grad, const float* dots, bf16* qkv_grad) {                                               \
        compute_key_value_grads<D>(qkv, tiles, row_count, dropout, log_normalizers, grad, dots, qkv_grad);   \
    }

DEFINE_ATTENTION_KERNELS(16)
DEFINE_ATTENTION_KERNELS(32)
DEFINE_ATTENTION_KERNELS(64)
