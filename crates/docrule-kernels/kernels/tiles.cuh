// The tiles of attention, and tensor core matmuls of a warp's 16 rows by a tile of 64 rows.
//
// In a warp's result fragment, lane 4g + t holds columns 2t and 2t + 1 of every eight, in rows g and g + 8.
#pragma once
#include "common.cuh"

constexpr int TILE_ROWS = 64;

// Up to TILE_ROWS consecutive rows of one window.
struct Tile {
    // The window's first row and its length, and the tile's first row within the window.
    u32 window_start;
    u32 length;
    u32 first_row;
    // The index in the dropout mask of the first attention weight of the window.
    u32 mask_offset;
};

// Rows are padded, so that eight consecutive rows fall into different shared memory banks.
template <int D>
using SharedTile = bf16[TILE_ROWS][D + 8];

// Starts to copy a tile to shared memory. Rows from `valid_rows` on are set to zero.
template <int D>
__device__ void fetch_tile(SharedTile<D>& tile, const bf16* source, u32 pitch, u32 valid_rows) {
#pragma unroll
    for (u32 pass = 0; pass < D / 16; pass++) {
        u32 i = 128 * pass + threadIdx.x;
        u32 row = i / (D / 8);
        u32 column = 8 * (i % (D / 8));
        start_async_copy(&tile[row][column], source + (row < valid_rows ? row : 0) * pitch + column,
                         row < valid_rows);
    }
}

// Returns the row of a tile that holds this lane's results 0 and 1 (half 0), or 2 and 3 (half 1).
__device__ inline u32 get_fragment_row(int half) {
    return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
}
__device__ inline u32 get_fragment_column() { return 2 * (threadIdx.x % 4); }

// Loads this warp's rows of a tile as the left operand of a matmul.
template <int D>
__device__ void load_rows(u32 (&a)[D / 16][4], const bf16* source, u32 pitch, u32 valid_rows) {
#pragma unroll
    for (int k = 0; k < D / 16; k++)
#pragma unroll
        for (int i = 0; i < 4; i++) {
            u32 row = get_fragment_row(i % 2);
            u32 column = 16 * k + 8 * (i / 2) + get_fragment_column();
            a[k][i] = row < valid_rows ? *(const u32*)(source + row * pitch + column) : 0;
        }
}

template <int D>
__device__ void store_rows(bf16* destination, u32 pitch, u32 valid_rows, const float (&c)[D / 8][4],
                           float2 scale) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (get_fragment_row(half) >= valid_rows) continue;
        float factor = half ? scale.y : scale.x;
#pragma unroll
        for (int n = 0; n < D / 8; n++)
            *(u32*)(destination + get_fragment_row(half) * pitch + 8 * n + get_fragment_column()) =
                pack_bf16(c[n][2 * half] * factor, c[n][2 * half + 1] * factor);
    }
}

// Computes c += a tile^T for 8 * N rows of `tile`.
template <int D, int N>
__device__ void multiply_by_transposed_tile(float (&c)[N][4], const u32 (&a)[D / 16][4],
                                            const bf16 (*tile)[D + 8]) {
    u32 lane = threadIdx.x % 32;
    u32 b[4];
#pragma unroll
    for (int k = 0; k < D / 16; k++)
#pragma unroll
        for (int n = 0; n < N / 2; n++) {
            load_matrices(b, &tile[16 * n + lane / 16 * 8 + lane % 8][16 * k + lane / 8 % 2 * 8]);
            multiply_add(c[2 * n], a[k], b[0], b[1]);
            multiply_add(c[2 * n + 1], a[k], b[2], b[3]);
        }
}

// Computes c += scores tile for 8 * N rows of `tile`.
template <int D, int N>
__device__ void multiply_by_tile(float (&c)[D / 8][4], const float (&scores)[N][4],
                                 const bf16 (*tile)[D + 8]) {
    u32 lane = threadIdx.x % 32;
    u32 b[4];
#pragma unroll
    for (int k = 0; k < N / 2; k++) {
        const float* left = scores[2 * k];
        const float* right = scores[2 * k + 1];
        u32 a[4] = {pack_bf16(left[0], left[1]), pack_bf16(left[2], left[3]), pack_bf16(right[0], right[1]),
                    pack_bf16(right[2], right[3])};
#pragma unroll
        for (int n = 0; n < D / 16; n++) {
            load_transposed_matrices(b, &tile[16 * k + lane % 16][16 * n + lane / 16 * 8]);
            multiply_add(c[2 * n], a, b[0], b[1]);
            multiply_add(c[2 * n + 1], a, b[2], b[3]);
        }
    }
}
