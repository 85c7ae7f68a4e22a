//! A whole transformer encoder on a GPU, as one graph node. Activations stay in bf16 between the
//! kernels, and candle neither zeroes nor adds their gradients.

use std::sync::{Arc, Mutex};

use candle_core::{DType, Result, Tensor, bail};

use super::{EncoderOptions, EncoderOutput, TransformerEncoder, TransformerLayer};
use crate::{
    cuda::{
        Address, Addressable, Bf16, Buffer, DeviceMatrix, DeviceTensor, Epilogue, Gpu, Grid,
        KernelArg, ROWS_PER_PARTIAL_SUM, create_node,
    },
    layers::{
        layer_norm::cuda::{self as norm, Addend, HiddenStates, SavedNorm},
        linear::{Linear, cuda::backpropagate_matmul},
    },
    ops::{
        attention::cuda::{AttentionOutput, AttentionTiles, HEAD_SIZES},
        dropout::Dropout,
        pooled_attention::cuda::DevicePooling,
    },
    parameter::Parameter,
};

/// Returns whether there are kernels for the sizes of `encoder`.
pub fn supports_encoder(
    encoder: &TransformerEncoder,
    hidden_size: usize,
    head_count: usize,
) -> bool {
    let get_intermediate_size =
        |layer: &TransformerLayer| layer.intermediate.bias.value().elem_count();
    hidden_size <= norm::MAX_WIDTH
        && HEAD_SIZES.contains(&(hidden_size / head_count))
        && encoder
            .layers
            .iter()
            .all(|layer| get_intermediate_size(layer).is_multiple_of(8))
}

/// The state that all layers share in one application of the encoder.
struct EncoderOp {
    gpu: &'static Gpu,
    tiles: AttentionTiles,
    pooling: Option<DevicePooling>,
    row_count: usize,
    hidden_size: usize,
    /// Whether the current layer saves its activations.
    requires_grad: bool,
}

/// The activations that the backward pass of one layer requires.
struct SavedLayer {
    input: Buffer<Bf16>,
    qkv: Buffer<Bf16>,
    attention: AttentionOutput,
    /// The attention weights of the pooled rows, if this layer is one of the averaged layers.
    selected_weights: Option<Buffer<f32>>,
    attention_norm: SavedNorm,
    feed_forward_input: Buffer<Bf16>,
    /// It is `None` in inference, which fuses the GELU into the matmul.
    gelu_input: Option<Buffer<Bf16>>,
    gelu_output: Buffer<Bf16>,
    output_norm: SavedNorm,
}

pub fn encode(
    encoder: &TransformerEncoder,
    embeddings: [&Tensor; 2],
    options: &EncoderOptions,
    next_dropout: &mut dyn FnMut() -> Dropout,
) -> Result<EncoderOutput> {
    let gpu = Gpu::for_device(embeddings[0].device())?;
    let (row_count, hidden_size) = embeddings[0].dims2()?;
    let element_count = row_count * hidden_size;
    let tiles = AttentionTiles::new(gpu, options.windows, hidden_size)?;
    let layer_weight = 1.0 / options.averaged_layer_count as f32;
    let pooling = options
        .pooling
        .map(|pooling| DevicePooling::new(&tiles, options.windows, pooling, layer_weight))
        .transpose()?;
    let pooled_shape = pooling.as_ref().map(|pooling| {
        [
            tiles.head_count,
            pooling.group_count,
            pooling.position_count,
        ]
    });
    let pooled_attention = pooled_shape
        .map(|shape| gpu.allocate_zeros::<f32>(shape.iter().product()))
        .transpose()?;
    let requires_grad = embeddings.iter().any(|embedding| embedding.track_op());
    let frozen_layer_count = options.frozen_layer_count;
    let mut op = EncoderOp {
        gpu,
        tiles,
        pooling,
        row_count,
        hidden_size,
        requires_grad,
    };

    let first_embedding = DeviceTensor::new_aligned(embeddings[0])?;
    let second_embedding = DeviceTensor::new_aligned(embeddings[1])?;
    let addend = Addend::Embedding(&second_embedding, next_dropout());
    let (mut hidden, saved_embedding_norm) = norm::launch_forward(
        gpu,
        &encoder.embedding_norm,
        &first_embedding,
        [row_count, hidden_size],
        addend,
        requires_grad && frozen_layer_count == 0,
    )?;
    let first_averaged_layer = encoder.layers.len() - options.averaged_layer_count;
    let mut saved_layers = Vec::new();
    let mut mean = None;
    for (index, layer) in encoder.layers.iter().enumerate() {
        let is_averaged = index >= first_averaged_layer;
        let pooled_output = pooled_attention.as_ref().filter(|_| is_averaged);
        op.requires_grad = requires_grad && index >= frozen_layer_count;
        let (output, saved) = op.forward(layer, hidden, pooled_output, next_dropout)?;
        hidden = output;
        saved_layers.extend(op.requires_grad.then_some(saved));
        if is_averaged && options.averaged_layer_count > 1 {
            mean = Some(gpu.scale_add(&hidden.f32, layer_weight, mean.as_ref(), element_count)?);
        }
    }

    // A node has one output, so the pooled attention is a second node whose input is the hidden
    // states. Its backward function runs first, and passes its gradient through this slot.
    let pooled_grad_writer = Arc::new(Mutex::new(None::<Buffer<f32>>));
    let pooled_grad_reader = pooled_grad_writer.clone();
    let encoder = encoder.clone();
    let saved_layers = Mutex::new(saved_layers);
    let output = mean.unwrap_or(hidden.f32);
    let shape = (row_count, hidden_size);
    let hidden_states = create_node(embeddings, output, shape, move |_, grad| {
        let pooled_grad = pooled_grad_reader
            .lock()
            .ok()
            .and_then(|mut slot| slot.take());
        let mut hidden_grad: Option<Buffer<f32>> = None;
        for (index, layer) in encoder
            .layers
            .iter()
            .enumerate()
            .skip(frozen_layer_count)
            .rev()
        {
            let Some(saved) = saved_layers.lock().ok().and_then(|mut layers| layers.pop()) else {
                bail!("an encoder can be differentiated only once");
            };
            if index >= first_averaged_layer && layer_weight < 1.0 {
                hidden_grad =
                    Some(gpu.scale_add(grad, layer_weight, hidden_grad.as_ref(), element_count)?);
            }
            let output_grad = hidden_grad
                .as_ref()
                .map_or(grad.get_address(0), |sum| sum.get_address(0));
            hidden_grad = Some(op.backward(layer, &saved, output_grad, pooled_grad.as_ref())?);
        }
        if frozen_layer_count > 0 {
            let zeros = gpu.wrap_tensor(gpu.allocate_zeros::<f32>(element_count)?, shape);
            return Ok([zeros.clone(), zeros]);
        }
        let embedding_norm = &encoder.embedding_norm;
        let pitch = 3 * hidden_size;
        let partial_sums = op.allocate_partial_sums(pitch)?;
        let grads = norm::launch_backward(
            gpu,
            embedding_norm,
            &saved_embedding_norm,
            &hidden_grad,
            partial_sums.get_address(0),
            pitch,
        )?;
        op.add_vector_grads(
            &partial_sums,
            &[&embedding_norm.weight, &embedding_norm.bias],
        )?;
        let embedding_grad = gpu.wrap_tensor(grads.sum, shape);
        Ok([embedding_grad.clone(), embedding_grad])
    })?;
    let device = hidden_states.device().clone();
    let pooled_attention = pooled_attention
        .zip(pooled_shape)
        .map(|(values, pooled_shape)| {
            create_node([&hidden_states], values, &pooled_shape, move |_, grad| {
                let copy = gpu.scale_add(grad, 1.0, None, pooled_shape.iter().product())?;
                *pooled_grad_writer
                    .lock()
                    .expect("the lock guards only a swap") = Some(copy);
                Ok([Tensor::zeros(shape, DType::F32, &device)?])
            })
        });
    Ok(EncoderOutput {
        pooled_attention: pooled_attention.transpose()?,
        hidden_states,
    })
}

impl EncoderOp {
    /// Views `values` as a matrix with one row for each row of the input.
    fn view_rows<T>(&self, values: &Buffer<T>) -> DeviceMatrix {
        DeviceMatrix::new(values, self.row_count, values.len() / self.row_count)
    }

    fn apply_linear(&self, input: &Buffer<Bf16>, layer: &Linear) -> Result<Buffer<Bf16>> {
        self.apply_linear_with_epilogue(input, layer, Epilogue::Bias)
    }

    /// Applies `layer`, with the epilogue that `create_epilogue` returns for the address of the bias.
    fn apply_linear_with_epilogue(
        &self,
        input: &Buffer<Bf16>,
        layer: &Linear,
        create_epilogue: fn(Address) -> Epilogue,
    ) -> Result<Buffer<Bf16>> {
        let gpu = self.gpu;
        let (output_size, input_size) = layer.weight.value().dims2()?;
        let weight = layer.weight.get_or_create_bf16(gpu)?;
        let bias = layer.bias.get_or_create_bf16(gpu)?;
        let output = gpu.allocate(self.row_count * output_size)?;
        let weight_view = DeviceMatrix::new(&weight, output_size, input_size);
        gpu.matmul(
            self.view_rows(input),
            weight_view.transpose(),
            self.view_rows(&output),
            create_epilogue(bias.get_address(0)),
        )?;
        Ok(output)
    }

    /// Adds the gradient of the weight of `layer`, and writes that of its `input` to `input_grad`
    /// with `epilogue`.
    fn backpropagate_linear<T>(
        &self,
        layer: &Linear,
        input: &Buffer<Bf16>,
        grad: &Buffer<Bf16>,
        input_grad: &Buffer<T>,
        epilogue: Epilogue,
    ) -> Result<()> {
        backpropagate_matmul(
            self.gpu,
            &layer.weight,
            self.view_rows(input),
            self.view_rows(grad),
            self.view_rows(input_grad),
            epilogue,
        )
    }

    /// Runs one `layer`. If `pooled_output` is given, the layer's pooled attention is added to it.
    fn forward(
        &self,
        layer: &TransformerLayer,
        input: HiddenStates,
        pooled_output: Option<&Buffer<f32>>,
        next_dropout: &mut dyn FnMut() -> Dropout,
    ) -> Result<(HiddenStates, SavedLayer)> {
        let Self {
            gpu, requires_grad, ..
        } = *self;
        let shape = [self.row_count, self.hidden_size];
        let qkv = self.apply_linear(&input.bf16, &layer.qkv)?;
        let attention = self.tiles.forward(&qkv, next_dropout())?;
        let selected_weights = self
            .pooling
            .as_ref()
            .zip(pooled_output)
            .map(|(pooling, output)| {
                pooling.accumulate_layer(&self.tiles, &qkv, &attention.log_normalizers, output)
            })
            .transpose()?;
        let branch = self.apply_linear(&attention.context, &layer.attention_output)?;
        let addend = Addend::Branch(&branch, next_dropout());
        let (attended, attention_norm) = norm::launch_forward(
            gpu,
            &layer.attention_norm,
            &input.f32,
            shape,
            addend,
            requires_grad,
        )?;

        let gelu_input = requires_grad
            .then(|| self.apply_linear(&attended.bf16, &layer.intermediate))
            .transpose()?;
        let gelu_output = match &gelu_input {
            Some(gelu_input) => {
                let gelu_output = gpu.allocate(gelu_input.len())?;
                let vector_count = gelu_input.len() / 8;
                gpu.launch(
                    "gelu",
                    Grid::from_thread_count(vector_count),
                    &[gelu_input, &vector_count, &gelu_output],
                )?;
                gelu_output
            }
            None => self.apply_linear_with_epilogue(
                &attended.bf16,
                &layer.intermediate,
                Epilogue::BiasGelu,
            )?,
        };
        let branch = self.apply_linear(&gelu_output, &layer.output)?;
        let addend = Addend::Branch(&branch, next_dropout());
        let (output, output_norm) = norm::launch_forward(
            gpu,
            &layer.output_norm,
            &attended.f32,
            shape,
            addend,
            requires_grad,
        )?;
        let saved = SavedLayer {
            input: input.bf16,
            qkv,
            attention,
            selected_weights,
            attention_norm,
            feed_forward_input: attended.bf16,
            gelu_input,
            gelu_output,
            output_norm,
        };
        Ok((output, saved))
    }

    /// Backpropagates through one `layer`, given the `f32` gradient `grad` of its output and the
    /// gradient `pooled_grad` of the pooled attention. Returns the gradient of the layer's input.
    fn backward(
        &self,
        layer: &TransformerLayer,
        saved: &SavedLayer,
        grad: Address,
        pooled_grad: Option<&Buffer<f32>>,
    ) -> Result<Buffer<f32>> {
        let Self {
            gpu,
            row_count,
            hidden_size,
            ..
        } = *self;
        let intermediate_size = saved.gelu_output.len() / row_count;
        // The gradients of these vectors are summed at the end, in one launch. A row of
        // `partial_sums` has their columns in this order.
        let vectors = [
            &layer.output_norm.weight,
            &layer.output_norm.bias,
            &layer.output.bias,
            &layer.attention_norm.weight,
            &layer.attention_norm.bias,
            &layer.attention_output.bias,
            &layer.qkv.bias,
            &layer.intermediate.bias,
        ];
        let pitch = 9 * hidden_size + intermediate_size;
        let partial_sums = self.allocate_partial_sums(pitch)?;
        let create_column_grid = |width: usize| {
            Grid::new(
                [
                    row_count.div_ceil(ROWS_PER_PARTIAL_SUM),
                    width.div_ceil(512),
                ],
                128,
            )
        };

        let feed_forward_grads = norm::launch_backward(
            gpu,
            &layer.output_norm,
            &saved.output_norm,
            &grad,
            partial_sums.get_address(0),
            pitch,
        )?;
        let gelu_output_grad = gpu.allocate::<Bf16>(row_count * intermediate_size)?;
        let gelu_input_grad = gpu.allocate(row_count * intermediate_size)?;
        self.backpropagate_linear(
            &layer.output,
            &saved.gelu_output,
            &feed_forward_grads.branch,
            &gelu_output_grad,
            Epilogue::Overwrite,
        )?;
        let args: [&dyn KernelArg; 7] = [
            &saved.gelu_input,
            &gelu_output_grad,
            &row_count,
            &intermediate_size,
            &gelu_input_grad,
            &partial_sums.get_address(9 * hidden_size),
            &pitch,
        ];
        gpu.launch(
            "gelu_backward",
            create_column_grid(intermediate_size),
            &args,
        )?;
        self.backpropagate_linear(
            &layer.intermediate,
            &saved.feed_forward_input,
            &gelu_input_grad,
            &feed_forward_grads.sum,
            Epilogue::Accumulate,
        )?;

        let attention_grads = norm::launch_backward(
            gpu,
            &layer.attention_norm,
            &saved.attention_norm,
            &feed_forward_grads.sum,
            partial_sums.get_address(3 * hidden_size),
            pitch,
        )?;
        let context_grad = gpu.allocate(row_count * hidden_size)?;
        self.backpropagate_linear(
            &layer.attention_output,
            &saved.attention.context,
            &attention_grads.branch,
            &context_grad,
            Epilogue::Overwrite,
        )?;
        let qkv_grad = self
            .tiles
            .backward(&saved.qkv, &saved.attention, &context_grad)?;
        if let Some(pooling) = &self.pooling
            && let Some(weights) = &saved.selected_weights
            && let Some(pooled_grad) = pooled_grad
        {
            pooling.backward(&self.tiles, &saved.qkv, weights, pooled_grad, &qkv_grad)?;
        }
        let args: [&dyn KernelArg; 5] = [
            &qkv_grad,
            &row_count,
            &(3 * hidden_size),
            &partial_sums.get_address(6 * hidden_size),
            &pitch,
        ];
        gpu.launch(
            "compute_partial_column_sums",
            create_column_grid(3 * hidden_size),
            &args,
        )?;
        self.backpropagate_linear(
            &layer.qkv,
            &saved.input,
            &qkv_grad,
            &attention_grads.sum,
            Epilogue::Accumulate,
        )?;

        self.add_vector_grads(&partial_sums, &vectors)?;
        Ok(attention_grads.sum)
    }

    /// Allocates one row of `width` partial column sums for every [`ROWS_PER_PARTIAL_SUM`] rows.
    fn allocate_partial_sums(&self, width: usize) -> Result<Buffer<f32>> {
        self.gpu
            .allocate(self.row_count.div_ceil(ROWS_PER_PARTIAL_SUM) * width)
    }

    /// Sums the columns of `partial_sums`, and adds consecutive ranges of them, from column 0 on, to
    /// the gradients of `vectors`.
    fn add_vector_grads(&self, partial_sums: &Buffer<f32>, vectors: &[&Parameter]) -> Result<()> {
        let partial_sum_count = self.row_count.div_ceil(ROWS_PER_PARTIAL_SUM);
        let width = partial_sums.len() / partial_sum_count;
        let sums = self
            .gpu
            .sum_columns(partial_sums, partial_sum_count, width)?;
        let mut start = 0;
        for vector in vectors {
            let length = vector.value().elem_count();
            vector.add_gradient(sums.narrow(0, start, length)?)?;
            start += length;
        }
        Ok(())
    }
}
