// The hinge losses of src/ops/chain_hinge, for chains of up to three links.
//
// `margins` and `margin_grads` have shape [columns, cells], where a document of n entities has n * n cells.
// Gradients are accumulated in fixed point, so the result does not depend on the order of the atomic
// additions.
#include "entity_pairs.cuh"

typedef unsigned long long FixedPoint;
constexpr float FIXED_POINT_ONE = 1 << 30;
enum HingeKind : u32 { FORWARD, REVERSE, PRODUCT };

struct Chain {
    // Each link is twice its column, plus 1 if it is inverse.
    u32 links[3];
    u32 link_count;
    u32 target;
    HingeKind hinge;
    u32 has_entity_types;
    u32 entity_types[2];
    float log_offset;
};

// Runs one thread for each logit. If `stores_log_sigmoids` is set, each margin is stored as the logarithm of
// its sigmoid.
KERNEL compute_chain_margins(const float* logits, const Document* documents, u32 row_count, u32 column_count,
                             u32 cell_count, u32 uses_first_column, float threshold, u32 stores_log_sigmoids,
                             float* margins) {
    size_t i = get_thread_index();
    if (i >= row_count * column_count) return;
    u32 row = (u32)i % row_count;
    u32 column = (u32)i / row_count;
    Pair pair(documents, row);
    float margin =
        logits[row * column_count + column] - (uses_first_column ? logits[row * column_count] : threshold);
    margins[column * cell_count + pair.get_cell(pair.head, pair.tail)] =
        stores_log_sigmoids ? log_sigmoid(margin) : margin;
}

// Runs one thread for each pair and chain. The last element of `margin_grads` accumulates the loss.
KERNEL compute_chain_hinge(const float* margins, const Document* documents, const u32* entity_types,
                           const Chain* chains, u32 row_count, u32 column_count, u32 cell_count,
                           FixedPoint* margin_grads) {
    u32 row = min((u32)get_thread_index(), row_count - 1);
    Pair pair(documents, row);
    const Chain& chain = chains[blockIdx.y];
    u32 head = pair.head;
    u32 tail = pair.tail;
    u32 entity_count = pair.document.entity_count;
    entity_types += pair.document.first_entity;
    bool is_covered = get_thread_index() < row_count &&
                      (!chain.has_entity_types || (entity_types[head] == chain.entity_types[0] &&
                                                   entity_types[tail] == chain.entity_types[1]));
    auto get_margin_index = [&](int link, u32 from, u32 to) {
        u32 code = chain.links[link];
        return code / 2 * cell_count + (code % 2 ? pair.get_cell(to, from) : pair.get_cell(from, to));
    };

    // Find the score of the best path, and the indices of the margins that receive its gradient.
    bool is_product = chain.hinge == PRODUCT;
    float lower_bound = chain.hinge == FORWARD ? 0 : -INFINITY;
    float best = lower_bound;
    u32 best_indices[2] = {};
    auto select_smaller = [&](u32 a, u32 b) { return margins[b] < margins[a] ? b : a; };
    auto update_best = [&](u32 index) {
        if (margins[index] > best) {
            best = margins[index];
            best_indices[0] = index;
        }
    };
    if (is_covered && chain.link_count == 1) update_best(get_margin_index(0, head, tail));
    for (u32 middle = 0; is_covered && chain.link_count > 1 && middle < entity_count; middle++) {
        u32 first = get_margin_index(0, head, middle);
        if (middle == head || middle == tail || margins[first] <= best) continue;
        if (is_product) {
            u32 second = get_margin_index(1, middle, tail);
            float sum = margins[first] + margins[second];
            if (sum > best) {
                best = sum;
                best_indices[0] = first;
                best_indices[1] = second;
            }
        } else if (chain.link_count == 2) {
            update_best(select_smaller(first, get_margin_index(1, middle, tail)));
        } else {
            for (u32 second_middle = 0; second_middle < entity_count; second_middle++)
                if (second_middle != head && second_middle != tail && second_middle != middle)
                    update_best(
                        select_smaller(select_smaller(first, get_margin_index(1, middle, second_middle)),
                                       get_margin_index(2, second_middle, tail)));
        }
    }

    float violation = 0;
    if (best > lower_bound && (chain.hinge != REVERSE || best < 0)) {
        u32 target = chain.target * cell_count + pair.get_cell(head, tail);
        float sign = chain.hinge == REVERSE ? -1 : 1;
        auto to_log_probability = [&](float value) { return is_product ? value : log_sigmoid(value); };
        auto add_grad = [&](u32 index, float factor) {
            atomicAdd(
                margin_grads + index,
                (FixedPoint)llrintf(-factor * expm1f(to_log_probability(margins[index])) * FIXED_POINT_ONE));
        };
        violation = fmaxf(
            sign * (chain.log_offset + to_log_probability(best) - to_log_probability(margins[target])), 0);
        if (violation > 0) {
            add_grad(best_indices[0], sign);
            add_grad(target, -sign);
            if (is_product && chain.link_count == 2) add_grad(best_indices[1], sign);
        }
    }
    violation = warp_reduce_sum(violation);
    if (threadIdx.x % 32 == 0 && violation > 0)
        atomicAdd(margin_grads + column_count * cell_count, (FixedPoint)llrintf(violation * FIXED_POINT_ONE));
}

// Converts the fixed-point gradients and loss to floats. Runs one warp for each row of the logits.
KERNEL compute_chain_gradient(const FixedPoint* margin_grads, const Document* documents, u32 row_count,
                              u32 column_count, u32 cell_count, u32 uses_first_column, float* logit_grads,
                              float* loss) {
    u32 row = get_thread_index() / 32;
    u32 lane = threadIdx.x % 32;
    if (row >= row_count) return;
    if (get_thread_index() == 0) *loss = (long long)margin_grads[column_count * cell_count] / FIXED_POINT_ONE;
    Pair pair(documents, row);
    float sum = 0;
    for (u32 column = lane; column < column_count; column += 32)
        sum += logit_grads[row * column_count + column] =
            (long long)margin_grads[column * cell_count + pair.get_cell(pair.head, pair.tail)] /
            FIXED_POINT_ONE;
    sum = warp_reduce_sum(sum);
    if (uses_first_column && lane == 0) logit_grads[row * column_count] -= sum;
}
