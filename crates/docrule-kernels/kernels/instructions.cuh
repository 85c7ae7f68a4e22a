// Wrappers of the PTX instructions that the kernels use. They require compute capability 8.0.
#pragma once

// Rounds two floats to bf16, and packs them into one word with `low` in the low half.
__device__ inline unsigned pack_bf16(float low, float high) {
    unsigned packed;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

// Multiplies two packed pairs of bf16. Compute capability 8.0 has only a multiply-add for them, so -0 is
// added.
__device__ inline unsigned multiply_packed(unsigned a, unsigned b) {
    unsigned packed;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(packed) : "r"(a), "r"(b), "r"(0x80008000u));
    return packed;
}

__device__ inline float fast_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

// Starts to copy 16 bytes from `global` to `shared`, or to zero them if `is_valid` is false.
__device__ inline void start_async_copy(void* shared, const void* global, bool is_valid) {
    unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(global),
                 "r"(is_valid ? 16 : 0)
                 : "memory");
}

// Waits for this thread's asynchronous copies.
__device__ inline void wait_for_async_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Loads four 8 x 8 matrices. Lanes 8i to 8i + 7 pass the addresses of the rows of matrix i.
__device__ inline void load_matrices(unsigned (&matrices)[4], const void* row) {
    unsigned address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

__device__ inline void load_transposed_matrices(unsigned (&matrices)[4], const void* row) {
    unsigned address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

// Computes c (16 x 8) += a (16 x 16) b (16 x 8) on the tensor cores, over one warp.
__device__ inline void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Returns the shared memory whose size is set at the launch.
__device__ inline float* get_dynamic_shared_memory() {
    extern __shared__ __align__(16) float memory[];
    return memory;
}
