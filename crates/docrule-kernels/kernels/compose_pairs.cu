// Composition of pair vectors: output[h, t] is the sum over k of left[h, k] * right[k, t].
#include "entity_pairs.cuh"

// A vector for each ordered pair, in rows that start `pitch` elements apart.
struct PairMatrix {
    float* values;
    u32 pitch;
    u32 is_transposed;

    __device__ float* get_row(const Document& document, u32 head, u32 tail) const {
        u32 from = is_transposed ? tail : head;
        u32 to = is_transposed ? head : tail;
        return values +
               (size_t)(document.first_row + from * (document.entity_count - 1) + to - (to > from)) * pitch;
    }
};

// Each of `thread_count` threads computes N adjacent elements of one pair.
template <int N>
__device__ void compose_pairs(PairMatrix left, PairMatrix right, const Document* documents, u32 thread_count,
                              u32 width, PairMatrix output) {
    size_t thread = get_thread_index();
    if (thread >= thread_count) return;
    Pair pair(documents, (u32)thread / (width / N));
    u32 column = (u32)thread % (width / N) * N;
    u32 lower = min(pair.head, pair.tail);
    u32 upper = max(pair.head, pair.tail);
    FloatVector<N> sum = {};
#pragma unroll 4
    for (u32 index = 0; index < pair.document.entity_count - 2; index++) {
        u32 middle = index + (index >= lower);
        middle += middle >= upper;
        FloatVector<N> a = load<N>(left.get_row(pair.document, pair.head, middle) + column);
        FloatVector<N> b = load<N>(right.get_row(pair.document, middle, pair.tail) + column);
        for (int j = 0; j < N; j++) sum.data[j] += a.data[j] * b.data[j];
    }
    store(output.get_row(pair.document, pair.head, pair.tail) + column, sum);
}

KERNEL compose_pairs_1(PairMatrix left, PairMatrix right, const Document* documents, u32 thread_count,
                       u32 width, PairMatrix output) {
    compose_pairs<1>(left, right, documents, thread_count, width, output);
}

KERNEL compose_pairs_4(PairMatrix left, PairMatrix right, const Document* documents, u32 thread_count,
                       u32 width, PairMatrix output) {
    compose_pairs<4>(left, right, documents, thread_count, width, output);
}
