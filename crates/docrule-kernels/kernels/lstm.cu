// The bidirectional LSTM. A block of 4 * `hidden_size` threads runs one sequence in one direction, and its
// weights stay in the L1 cache. The order of the gates is input, forget, cell and output.
#include "common.cuh"

// Rearranges each direction's weights so that thread t finds the eight weights of loop iteration s at [s][t].
// A thread reads one row in the forward pass, and a quarter of a column in the backward pass.
KERNEL pack_lstm_weight(const float* weights, u32 hidden_size, u32 is_backward, bf16* packed) {
    u32 i = get_thread_index();
    u32 direction_elements = 4 * hidden_size * hidden_size;
    if (i >= 2 * direction_elements) return;
    u32 thread = i % direction_elements / 8 % (4 * hidden_size);
    u32 k = i % direction_elements / (32 * hidden_size) * 8 + i % 8;
    u32 source_index = is_backward
                           ? (thread / hidden_size * hidden_size + k) * hidden_size + thread % hidden_size
                           : thread * hidden_size + k;
    packed[i] = pack_bf16(weights[i / direction_elements * direction_elements + source_index], 0);
}

// Returns the dot product of `vector` and this thread's `hidden_size` weights in `packed`.
__device__ inline float compute_thread_dot(const bf16* packed, const float* vector, u32 hidden_size) {
    packed += ((size_t)blockIdx.y * hidden_size / 8 * blockDim.x + threadIdx.x) * 8;
    float sums[2] = {};
#pragma unroll 4
    for (u32 k = 0; k < hidden_size; k += 8) {
        FloatVector<8> weights = load8(packed + k * blockDim.x);
        FloatVector<4> a = load4(vector + k);
        FloatVector<4> b = load4(vector + k + 4);
        for (int j = 0; j < 4; j++) {
            sums[0] += weights.data[j] * a.data[j];
            sums[1] += weights.data[4 + j] * b.data[j];
        }
    }
    return sums[0] + sums[1];
}

// Returns the row of time step `step`, which must be within this block's sequence.
__device__ inline size_t get_step_row(const u32* sequence_offsets, u32 step) {
    return blockIdx.y == 0 ? sequence_offsets[blockIdx.x] + step
                           : sequence_offsets[blockIdx.x + 1] - 1 - step;
}

// For the backward pass, it saves the activated gates in `gates`, and the states before each step in
// `previous_cells` and `previous_hidden`.
KERNEL __launch_bounds__(1024)
    lstm(const float* __restrict__ x, const bf16* __restrict__ packed, const float* initial,
         const u32* __restrict__ sequence_offsets, u32 hidden_size, float* __restrict__ y,
         float* __restrict__ gates, float* __restrict__ previous_cells, bf16* __restrict__ previous_hidden) {
    float* hidden = get_dynamic_shared_memory();
    float* activated_gates = hidden + hidden_size;
    u32 thread = threadIdx.x;
    u32 length = sequence_offsets[blockIdx.x + 1] - sequence_offsets[blockIdx.x];
    float cell = 0;
    if (thread < hidden_size) {
        hidden[thread] = initial[2 * blockIdx.y * hidden_size + thread];
        cell = initial[(2 * blockIdx.y + 1) * hidden_size + thread];
    }
    for (u32 step = 0; step < length; step++) {
        size_t step_index = 2 * get_step_row(sequence_offsets, step) + blockIdx.y;
        float input = x[step_index * 4 * hidden_size + thread];
        __syncthreads();
        input += compute_thread_dot(packed, hidden, hidden_size);
        gates[step_index * 4 * hidden_size + thread] = activated_gates[thread] =
            thread / hidden_size == 2 ? tanhf(input) : sigmoid(input);
        __syncthreads();
        if (thread >= hidden_size) continue;
        previous_cells[step_index * hidden_size + thread] = cell;
        previous_hidden[step_index * hidden_size + thread] = pack_bf16(hidden[thread], 0);
        cell = activated_gates[hidden_size + thread] * cell +
               activated_gates[thread] * activated_gates[2 * hidden_size + thread];
        y[step_index * hidden_size + thread] = hidden[thread] =
            activated_gates[3 * hidden_size + thread] * tanhf(cell);
    }
}

// `initial_grads` has shape [sequences, 2, 2 * hidden_size].
KERNEL __launch_bounds__(1024)
    lstm_backward(const float* __restrict__ grad, const bf16* __restrict__ packed,
                  const float* __restrict__ gates, const float* __restrict__ previous_cells,
                  const u32* __restrict__ sequence_offsets, u32 hidden_size, float* __restrict__ input_grad,
                  float* initial_grads) {
    float* gate_grads = get_dynamic_shared_memory();
    float* partial_sums = gate_grads + 4 * hidden_size;
    u32 thread = threadIdx.x;
    u32 length = sequence_offsets[blockIdx.x + 1] - sequence_offsets[blockIdx.x];
    float cell_grad = 0;
    float hidden_grad = 0;
    float prefetched[6];
    // Each step's values are loaded during the preceding iteration, since nothing else hides the memory
    // latency.
    auto prefetch_step = [&](u32 step) {
        if (thread >= hidden_size) return;
        size_t step_index = 2 * get_step_row(sequence_offsets, step) + blockIdx.y;
        for (int i = 0; i < 4; i++) prefetched[i] = gates[(4 * step_index + i) * hidden_size + thread];
        prefetched[4] = previous_cells[step_index * hidden_size + thread];
        prefetched[5] = grad[step_index * hidden_size + thread];
    };
    prefetch_step(length - 1);
    for (u32 step = length; step-- > 0;) {
        if (thread < hidden_size) {
            float input_gate = prefetched[0];
            float forget_gate = prefetched[1];
            float candidate = prefetched[2];
            float output_gate = prefetched[3];
            float previous_cell = prefetched[4];
            float cell_tanh = tanhf(forget_gate * previous_cell + input_gate * candidate);
            hidden_grad += prefetched[5];
            cell_grad += hidden_grad * output_gate * (1 - cell_tanh * cell_tanh);
            gate_grads[thread] = cell_grad * candidate * input_gate * (1 - input_gate);
            gate_grads[hidden_size + thread] = cell_grad * previous_cell * forget_gate * (1 - forget_gate);
            gate_grads[2 * hidden_size + thread] = cell_grad * input_gate * (1 - candidate * candidate);
            gate_grads[3 * hidden_size + thread] = hidden_grad * cell_tanh * output_gate * (1 - output_gate);
            cell_grad *= forget_gate;
        }
        if (step > 0) prefetch_step(step - 1);
        __syncthreads();
        input_grad[(2 * get_step_row(sequence_offsets, step) + blockIdx.y) * 4 * hidden_size + thread] =
            gate_grads[thread];
        partial_sums[thread] =
            compute_thread_dot(packed, gate_grads + thread / hidden_size * hidden_size, hidden_size);
        __syncthreads();
        if (thread < hidden_size)
            hidden_grad = partial_sums[thread] + partial_sums[hidden_size + thread] +
                          partial_sums[2 * hidden_size + thread] + partial_sums[3 * hidden_size + thread];
    }
    if (thread >= hidden_size) return;
    initial_grads += (2 * blockIdx.x + blockIdx.y) * 2 * hidden_size;
    initial_grads[thread] = hidden_grad;
    initial_grads[hidden_size + thread] = cell_grad;
}
