//! Trainable tensors that accumulate their gradients.
//!
//! candle allocates, zeroes and adds a full-size tensor for every gradient that it stores, and its
//! gradient of an embedding table is dense. The kernels add gradients directly to the parameter
//! instead.

#[cfg(feature = "cuda")]
mod cuda;

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use candle_core::{Device, Result, Tensor, Var};
use rayon::prelude::*;

use crate::{
    cpu::{self, TASK_ELEMENTS, simd},
    engine::Engine,
    matmul::{PackingKey, QuantizedRhs},
    ops::sparse::{Reduction, csr::CsrMatrix},
};

/// A named, trainable tensor. Clones share the value and the accumulated gradient.
#[derive(Clone, Debug)]
pub struct Parameter(Arc<SharedState>);

#[derive(Debug)]
struct SharedState {
    name: String,
    value: Var,
    accumulator: Mutex<GradientAccumulator>,
    cache: Mutex<ConversionCache>,
}

#[derive(Debug, Default)]
struct GradientAccumulator {
    dense: Option<Tensor>,
    /// The row indices and the graph leaf of each [`Parameter::gather_rows`] call whose gradient has
    /// not been computed yet.
    pending_gathers: Vec<(Vec<u32>, Var)>,
    /// The row indices and the gradient of each completed gather.
    sparse: Vec<(Vec<u32>, Tensor)>,
}

/// Copies of the current value in the formats that matmuls read.
#[derive(Debug, Default)]
struct ConversionCache {
    quantized: Vec<(PackingKey, Arc<QuantizedRhs>)>,
    #[cfg(feature = "cuda")]
    bf16: Option<cuda::SharedBf16Buffer>,
}

/// The gradient of one parameter, which is dense or covers only some rows.
#[derive(Clone, Debug)]
pub struct Gradient {
    /// The distinct `u32` indices of the parameter's rows that `values` covers, or `None` if it
    /// covers the whole parameter.
    pub row_indices: Option<Tensor>,
    /// The partial derivatives.
    pub values: Tensor,
}

/// Backpropagates `loss`, and adds its gradient to the accumulated gradient of each of `parameters`.
///
/// # Errors
///
/// Fails if a backward op fails, or if a residual block or an encoder is differentiated twice.
pub fn accumulate_gradients(loss: &Tensor, parameters: &[Parameter]) -> Result<()> {
    let mut store = loss.backward()?;
    for parameter in parameters {
        if let Some(gradient) = store.remove(&parameter.0.value) {
            parameter.add_gradient(gradient.detach())?;
        }
        let mut accumulator = parameter.lock_accumulator();
        for (indices, leaf) in mem::take(&mut accumulator.pending_gathers) {
            match store.remove(&leaf) {
                Some(gradient) => accumulator.sparse.push((indices, gradient.detach())),
                // A later loss of the same optimizer step may depend on this leaf.
                None => accumulator.pending_gathers.push((indices, leaf)),
            }
        }
    }
    Ok(())
}

/// Returns `tensor` as a new graph leaf, so that the ops that follow record the gradients of their
/// parameters. Backpropagation ends at the leaf.
///
/// # Errors
///
/// Fails if the device cannot allocate a copy of `tensor`.
pub fn start_tracking(tensor: &Tensor) -> Result<Tensor> {
    Ok(Var::from_tensor(&tensor.detach())?.into_inner())
}

impl Parameter {
    /// Creates a parameter whose initial value is a copy of `value`.
    ///
    /// # Errors
    ///
    /// Fails if the copy cannot be allocated on the device of `value`.
    pub fn new(name: impl Into<String>, value: &Tensor) -> Result<Self> {
        Ok(Self(Arc::new(SharedState {
            name: name.into(),
            value: Var::from_tensor(&value.detach())?,
            accumulator: Mutex::default(),
            cache: Mutex::default(),
        })))
    }

    /// Returns the tensor name under which the parameter is stored.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns the current value, detached from any graph. It shares memory with the parameter, and
    /// must be changed only through [`Parameter::set_value`].
    pub fn value(&self) -> Tensor {
        self.0.value.as_detached_tensor()
    }

    /// Overwrites the value.
    ///
    /// # Errors
    ///
    /// Fails if `value` has a different shape, data type or device, or shares the parameter's memory.
    pub fn set_value(&self, value: &Tensor) -> Result<()> {
        self.clear_cache();
        self.0.value.set(value)
    }

    /// Returns the rows of a matrix at `indices`, as an embedding lookup does. If `requires_grad` is
    /// set, those rows get a sparse gradient.
    ///
    /// # Errors
    ///
    /// Fails if the parameter is not a matrix, or if `indices` is empty or out of bounds.
    pub fn gather_rows(&self, indices: &[u32], requires_grad: bool) -> Result<Tensor> {
        let selection = CsrMatrix::from_indices(indices.iter().copied());
        let rows = Engine::F32.sparse_matmul(&self.value(), &selection, Reduction::Sum)?;
        if !requires_grad {
            return Ok(rows);
        }
        let leaf = Var::from_tensor(&rows)?;
        self.lock_accumulator()
            .pending_gathers
            .push((indices.to_vec(), leaf.clone()));
        Ok(leaf.into_inner())
    }

    /// Returns the whole value as the input of an op. If `requires_grad` is set, it gets a dense
    /// gradient.
    pub fn to_tensor(&self, requires_grad: bool) -> Tensor {
        if requires_grad {
            self.0.value.as_tensor().clone()
        } else {
            self.value()
        }
    }

    /// Removes and returns the gradient that [`accumulate_gradients`] has accumulated, if any.
    ///
    /// # Errors
    ///
    /// Fails if the device cannot sum the sparse gradients.
    pub fn take_gradient(&self) -> Result<Option<Gradient>> {
        let GradientAccumulator { dense, sparse, .. } = mem::take(&mut *self.lock_accumulator());
        if sparse.is_empty() {
            return Ok(dense.map(|values| Gradient {
                row_indices: None,
                values,
            }));
        }
        let (indices, values): (Vec<_>, Vec<_>) = sparse.into_iter().unzip();
        let indices = indices.concat();
        let values = Tensor::cat(&values, 0)?;

        // Sum the gradients of repeated rows.
        let mut positions = Vec::from_iter(0..indices.len() as u32);
        positions.sort_by_key(|&position| indices[position as usize]);
        let groups = positions.chunk_by(|&a, &b| indices[a as usize] == indices[b as usize]);
        let distinct_indices = groups.clone().map(|group| indices[group[0] as usize]);
        let row_indices = Tensor::from_iter(distinct_indices, values.device())?;
        let grouping: CsrMatrix = groups.map(|group| group.iter().copied()).collect();
        let values = Engine::F32.sparse_matmul(&values, &grouping, Reduction::Sum)?;
        Ok(Some(match dense {
            Some(dense) => Gradient {
                row_indices: None,
                values: dense.index_add(&row_indices, &values, 0)?,
            },
            None => Gradient {
                row_indices: Some(row_indices),
                values,
            },
        }))
    }

    /// Returns the value for a reference op on `input`. It is tracked if and only if `input` is.
    pub(crate) fn to_tensor_tracked_like(&self, input: &Tensor) -> Tensor {
        self.to_tensor(input.track_op())
    }

    pub(crate) fn get_cached_quantized(&self, key: &PackingKey) -> Option<Arc<QuantizedRhs>> {
        let cache = self.lock_cache();
        let (_, quantized) = cache
            .quantized
            .iter()
            .find(|(cached_key, _)| cached_key == key)?;
        Some(quantized.clone())
    }

    /// Caches `quantized`, unless another thread has already cached a copy for `key`.
    pub(crate) fn cache_quantized(&self, key: &PackingKey, quantized: &Arc<QuantizedRhs>) {
        let entries = &mut self.lock_cache().quantized;
        if entries.iter().all(|(cached_key, _)| cached_key != key) {
            entries.push((key.clone(), quantized.clone()));
        }
    }

    /// Drops the converted copies of the value. Every change of the value must call it.
    pub(crate) fn clear_cache(&self) {
        *self.lock_cache() = ConversionCache::default();
    }

    /// Adds a dense gradient that a CPU kernel computed, in row-major order.
    pub(crate) fn add_gradient_values(&self, values: Vec<f32>) -> Result<()> {
        let Some(sum) = self.lock_accumulator().dense.clone() else {
            return self.add_gradient(Tensor::from_vec(
                values,
                self.0.value.shape(),
                &Device::Cpu,
            )?);
        };
        cpu::with_slice_mut(&sum, |sum| {
            sum.par_chunks_mut(TASK_ELEMENTS)
                .zip(values.par_chunks(TASK_ELEMENTS))
                .for_each(|(sum, values)| simd::add_assign(sum, values));
            Ok(())
        })
    }

    /// Adds a dense `gradient` on any device.
    pub(crate) fn add_gradient(&self, gradient: Tensor) -> Result<()> {
        let dense = &mut self.lock_accumulator().dense;
        *dense = Some(match dense.take() {
            Some(sum) => (sum + gradient)?,
            None => gradient,
        });
        Ok(())
    }

    fn lock_cache(&self) -> MutexGuard<'_, ConversionCache> {
        self.0
            .cache
            .lock()
            .expect("no code panics while it holds the lock")
    }

    fn lock_accumulator(&self) -> MutexGuard<'_, GradientAccumulator> {
        self.0
            .accumulator
            .lock()
            .expect("no code panics while it holds the lock")
    }
}

impl Gradient {
    /// Returns the sum of the squares of `values`, which must be on the CPU.
    pub(crate) fn compute_squared_norm(&self) -> Result<f32> {
        // Fixed-size chunks are summed in order, so the result does not depend on thread scheduling.
        let partial_sums: Vec<f32> = cpu::with_slices([&self.values], |[values]| {
            values
                .par_chunks(TASK_ELEMENTS)
                .map(|chunk| simd::dot(chunk, chunk))
                .collect()
        })?;
        Ok(partial_sums.iter().sum())
    }
}
