// The block bilinear layer. In inference, its outer products exist only as operands of the tensor cores. In
// training, they are stored for a matmul.
#include "tiles.cuh"

// The numbers of rows and of classes in one thread block, as in src/layers/bilinear/cuda.rs.
constexpr u32 BILINEAR_ROWS = 128, BILINEAR_CLASSES = 80;

// A block of four warps processes B columns of `a` and `b`, and writes their term to `partial_sums`, which
// has shape [width / B, rows, classes]. The first term includes the bias.
template <int B>
__device__ void compute_bilinear(const float* a, const float* b, const bf16* weight, const float* bias,
                                 u32 row_count, u32 class_count, float* partial_sums) {
    __shared__ __align__(16) bf16 weights[2][BILINEAR_CLASSES][B + 8];
    __shared__ bf16 left[BILINEAR_ROWS][B + 2];
    u32 width = gridDim.y * B;
    u32 first_row = blockIdx.x * BILINEAR_ROWS;
    u32 first_class = blockIdx.z * BILINEAR_CLASSES;
    u32 lane = threadIdx.x % 32;
    a += blockIdx.y * B;
    b += blockIdx.y * B;
    weight += blockIdx.y * B * B;
    // Starts to copy the weights that multiply one column of `a`.
    auto fetch_weights = [&](u32 left_column) {
        for (u32 i = threadIdx.x; i < BILINEAR_CLASSES * B / 8; i += 128) {
            u32 index = i / (B / 8);
            u32 column = 8 * (i % (B / 8));
            size_t class_index = min(first_class + index, class_count - 1);
            start_async_copy(&weights[left_column % 2][index][column],
                             weight + class_index * width * B + left_column * B + column, true);
        }
    };
    // A warp processes two tiles of 16 rows, 64 rows apart. Rows past the end repeat the last row.
    auto get_offset = [&](u32 row) { return (size_t)min(first_row + row, row_count - 1) * width; };
    fetch_weights(0);
    for (u32 i = threadIdx.x; i < BILINEAR_ROWS * B; i += 128)
        left[i / B][i % B] = pack_bf16(a[get_offset(i / B) + i % B], 0);
    u32 right[2][B / 16][4];
#pragma unroll
    for (int tile = 0; tile < 2; tile++)
#pragma unroll
        for (int i = 0; i < B / 4; i++) {
            u32 column = i / 4 * 16 + i % 4 / 2 * 8 + get_fragment_column();
            float2 values = *(const float2*)(b + get_offset(64 * tile + get_fragment_row(i % 2)) + column);
            right[tile][i / 4][i % 4] = pack_bf16(values.x, values.y);
        }

    float sums[2][BILINEAR_CLASSES / 8][4] = {};
    for (u32 left_column = 0; left_column < B; left_column++) {
        wait_for_async_copies();
        __syncthreads();
        if (left_column + 1 < B) fetch_weights(left_column + 1);
        u32 factors[2][2];
#pragma unroll
        for (int i = 0; i < 4; i++)
            factors[i / 2][i % 2] = 0x10001u * left[i / 2 * 64 + get_fragment_row(i % 2)][left_column];
#pragma unroll
        for (int k = 0; k < B / 16; k++) {
            u32 outer[2][4];
            u32 operand[4];
#pragma unroll
            for (int i = 0; i < 8; i++)
                outer[i / 4][i % 4] = multiply_packed(right[i / 4][k][i % 4], factors[i / 4][i % 2]);
#pragma unroll
            for (int n = 0; n < BILINEAR_CLASSES / 16; n++) {
                load_matrices(
                    operand,
                    &weights[left_column % 2][16 * n + lane / 16 * 8 + lane % 8][16 * k + lane / 8 % 2 * 8]);
#pragma unroll
                for (int tile = 0; tile < 2; tile++) {
                    multiply_add(sums[tile][2 * n], outer[tile], operand[0], operand[1]);
                    multiply_add(sums[tile][2 * n + 1], outer[tile], operand[2], operand[3]);
                }
            }
        }
    }
#pragma unroll
    for (int tile = 0; tile < 2; tile++)
#pragma unroll
        for (int i = 0; i < BILINEAR_CLASSES / 2; i++) {
            u32 row = first_row + 64 * tile + get_fragment_row(i % 4 / 2);
            u32 class_index = first_class + i / 4 * 8 + get_fragment_column() + i % 2;
            if (row < row_count && class_index < class_count)
                partial_sums[((size_t)blockIdx.y * row_count + row) * class_count + class_index] =
                    sums[tile][i / 4][i % 4] + (blockIdx.y == 0 ? bias[class_index] : 0.0f);
        }
}

#define DEFINE_BILINEAR_KERNEL(B)                                                                          \
    KERNEL __launch_bounds__(128, 3)                                                                       \
        bilinear_##B(const float* a, const float* b, const bf16* weight, const float* bias, u32 row_count, \
                     u32 class_count, float* partial_sums) {                                               \
        compute_bilinear<B>(a, b, weight, bias, row_count, class_count, partial_sums);                     \
    }

DEFINE_BILINEAR_KERNEL(32)
DEFINE_BILINEAR_KERNEL(64)

// Stores the outer products in bf16. Runs one thread block for each row and each `block_size` columns.
KERNEL outer_products(const float* __restrict__ a, const float* __restrict__ b, u32 block_size,
                      bf16* __restrict__ products) {
    u32 lane_count = block_size / 4;
    u32 rows_per_pass = blockDim.x / lane_count;
    u32 column = threadIdx.x % lane_count * 4;
    if (threadIdx.x >= rows_per_pass * lane_count) return;
    size_t block_offset = (size_t)blockIdx.x * block_size;
    FloatVector<4> right = load4(b + block_offset + column);
    for (u32 row = threadIdx.x / lane_count; row < block_size; row += rows_per_pass) {
        float left = a[block_offset + row];
        FloatVector<4> product;
        for (int j = 0; j < 4; j++) product.data[j] = left * right.data[j];
        store(products + (block_offset + row) * block_size + column, product);
    }
}

// The gradient of one outer product is staged in shared memory, where an odd pitch avoids bank conflicts
// along both rows and columns.
KERNEL outer_products_backward(const float* __restrict__ a, const float* __restrict__ b,
                               const bf16* __restrict__ grad, u32 block_size, float* a_grad, float* b_grad) {
    float* left = get_dynamic_shared_memory();
    float* right = left + block_size;
    u32* product_grad = (u32*)(right + block_size);
    u32 lane_count = block_size / 4;
    u32 rows_per_pass = blockDim.x / lane_count;
    u32 pitch = block_size / 2 + 1;
    u32 lane = threadIdx.x % lane_count;
    size_t block_offset = (size_t)blockIdx.x * block_size;
    if (threadIdx.x < rows_per_pass * lane_count)
#pragma unroll 8
        for (u32 row = threadIdx.x / lane_count; row < block_size; row += rows_per_pass) {
            uint2 packed_values = *(const uint2*)(grad + (block_offset + row) * block_size + 4 * lane);
            product_grad[row * pitch + 2 * lane] = packed_values.x;
            product_grad[row * pitch + 2 * lane + 1] = packed_values.y;
        }
    for (u32 i = threadIdx.x; i < block_size; i += blockDim.x) {
        left[i] = a[block_offset + i];
        right[i] = b[block_offset + i];
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < block_size + block_size / 2; i += blockDim.x) {
        float even = 0;
        float odd = 0;
        if (i < block_size) {
            for (u32 j = 0; j < block_size / 2; j++) {
                u32 packed = product_grad[i * pitch + j];
                float2 factors = ((const float2*)right)[j];
                even += unpack_low(packed) * factors.x;
                odd += unpack_high(packed) * factors.y;
            }
            a_grad[block_offset + i] = even + odd;
        } else {
            for (u32 row = 0; row < block_size; row++) {
                u32 packed = product_grad[row * pitch + i - block_size];
                even += unpack_low(packed) * left[row];
                odd += unpack_high(packed) * left[row];
            }
            ((float2*)(b_grad + block_offset))[i - block_size] = make_float2(even, odd);
        }
    }
}
