//! One AdamW step with gradient clipping, in a single pass over the weights.

#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{Result, Tensor, bail};
use multiversion::multiversion;
use rayon::prelude::*;

use crate::{
    cpu::{self, TASK_ELEMENTS},
    engine::Engine,
    parameter::{Gradient, Parameter},
};

/// The decay rate of the first moment.
const BETA1: f64 = 0.9;

/// The decay rate of the second moment.
const BETA2: f64 = 0.999;

/// The settings of one AdamW step that all parameters share.
#[derive(Clone, Copy, Debug)]
pub struct AdamWStep {
    /// The number of this step, which counts from 1.
    pub step_number: usize,
    /// The term that is added to the square root of the second moment.
    pub epsilon: f64,
    /// The maximum Euclidean norm of all gradients together. Larger gradients are scaled down to it.
    pub max_gradient_norm: f64,
}

/// The inputs of one AdamW step for one parameter.
pub struct ParameterUpdate<'a> {
    /// The parameter to update.
    pub parameter: &'a Parameter,
    /// The parameter's moments, which are updated in place.
    pub moments: &'a AdamMoments,
    /// The parameter's gradient. If it covers only some rows, the other rows are unchanged.
    pub gradient: Gradient,
    /// The learning rate at this step.
    pub learning_rate: f64,
    /// The decoupled weight decay.
    pub weight_decay: f64,
}

/// Adam's exponential moving averages for one parameter. Both have the parameter's shape.
#[derive(Debug)]
pub struct AdamMoments {
    /// The moving average of the gradient.
    pub first: Tensor,
    /// The moving average of the squared gradient.
    pub second: Tensor,
}

/// The scalar factors in the update of one parameter.
#[derive(Clone, Copy)]
struct Coefficients {
    /// The factor by which clipping scales the gradient.
    clip_scale: f64,
    /// The learning rate, with the bias correction of the first moment.
    step_size: f64,
    /// The bias correction of the square root of the second moment.
    rms_correction: f64,
    epsilon: f64,
    /// The factor by which weight decay scales the value.
    decay_factor: f64,
}

impl AdamWStep {
    /// Returns the bias correction of a moment whose decay rate is `beta`.
    fn compute_bias_correction(self, beta: f64) -> f64 {
        1.0 / (1.0 - beta.powf(self.step_number as f64))
    }
}

impl ParameterUpdate<'_> {
    fn check_shapes(&self) -> Result<()> {
        let value = self.parameter.value();
        let mut gradient_shape = value.dims().to_vec();
        if let Some(row_indices) = &self.gradient.row_indices
            && let Some(row_count) = gradient_shape.first_mut()
        {
            *row_count = row_indices.dims1()?;
        }
        let moments = [&self.moments.first, &self.moments.second];
        if self.gradient.values.dims() != gradient_shape
            || moments.iter().any(|moment| moment.dims() != value.dims())
        {
            bail!(
                "the gradient or the moments of {} do not match its shape {:?}",
                self.parameter.name(),
                value.shape()
            );
        }
        Ok(())
    }
}

impl Engine {
    /// Applies one AdamW `step` to the parameters and the moments in `updates`.
    ///
    /// Returns the squared norm of the gradients before clipping, as a scalar on their device. If it
    /// is not finite, the parameters and the moments are unchanged.
    ///
    /// # Errors
    ///
    /// Fails if `updates` is empty, or if a gradient or a moment does not match its parameter's shape.
    pub fn apply_adamw(self, updates: &[ParameterUpdate], step: AdamWStep) -> Result<Tensor> {
        let Some(first_update) = updates.first() else {
            bail!("no parameter has a gradient")
        };
        let device = first_update.gradient.values.device();
        updates.iter().try_for_each(ParameterUpdate::check_shapes)?;
        dispatch_to_cuda!(device.is_cuda(), cuda::apply_adamw(updates, step));
        let squared_norm = updates
            .iter()
            .map(|update| update.gradient.compute_squared_norm())
            .sum::<Result<f32>>()?;
        if squared_norm.is_finite() {
            let clip_scale = (step.max_gradient_norm / f64::from(squared_norm).sqrt()).min(1.0);
            let mean_correction = step.compute_bias_correction(BETA1);
            let rms_correction = step.compute_bias_correction(BETA2).sqrt();
            for update in updates {
                let coefficients = Coefficients {
                    clip_scale,
                    step_size: update.learning_rate * mean_correction,
                    rms_correction,
                    epsilon: step.epsilon,
                    decay_factor: 1.0 - update.learning_rate * update.weight_decay,
                };
                self.update_parameter(update, coefficients)?;
            }
        }
        Tensor::new(squared_norm, device)
    }

    /// Updates the whole parameter, or the rows that a sparse gradient covers.
    fn update_parameter(self, update: &ParameterUpdate, coefficients: Coefficients) -> Result<()> {
        let ParameterUpdate {
            parameter,
            moments,
            gradient,
            ..
        } = update;
        parameter.clear_cache();
        let value = parameter.value();
        let Some(row_indices) = &gradient.row_indices else {
            return self.update_tensors(&value, moments, &gradient.values, coefficients);
        };
        let value_rows = value.index_select(row_indices, 0)?;
        let moment_rows = AdamMoments {
            first: moments.first.index_select(row_indices, 0)?,
            second: moments.second.index_select(row_indices, 0)?,
        };
        self.update_tensors(&value_rows, &moment_rows, &gradient.values, coefficients)?;
        let scatter_indices = row_indices
            .unsqueeze(1)?
            .broadcast_as(gradient.values.shape())?
            .contiguous()?;
        value.scatter_set(&scatter_indices, &value_rows, 0)?;
        moments
            .first
            .scatter_set(&scatter_indices, &moment_rows.first, 0)?;
        moments
            .second
            .scatter_set(&scatter_indices, &moment_rows.second, 0)
    }

    /// Updates `value` and `moments` in place. They have the same shape as `grad`.
    fn update_tensors(
        self,
        value: &Tensor,
        moments: &AdamMoments,
        grad: &Tensor,
        coefficients: Coefficients,
    ) -> Result<()> {
        if self.uses_reference_ops() {
            return update_tensors_reference(value, moments, grad, coefficients);
        }
        cpu::with_slice_mut(value, |value| {
            cpu::with_slice_mut(&moments.first, |first| {
                cpu::with_slice_mut(&moments.second, |second| {
                    cpu::with_slices([grad], |[grad]| {
                        let moment_chunks = first
                            .par_chunks_mut(TASK_ELEMENTS)
                            .zip(second.par_chunks_mut(TASK_ELEMENTS));
                        value
                            .par_chunks_mut(TASK_ELEMENTS)
                            .zip(moment_chunks)
                            .zip(grad.par_chunks(TASK_ELEMENTS))
                            .for_each(|((value, (first, second)), grad)| {
                                update_slices(value, first, second, grad, coefficients)
                            });
                    })
                })
            })
        })
    }
}

fn update_tensors_reference(
    value: &Tensor,
    moments: &AdamMoments,
    grad: &Tensor,
    coefficients: Coefficients,
) -> Result<()> {
    let AdamMoments { first, second } = moments;
    let grad = (grad * coefficients.clip_scale)?;
    let new_first = ((first * BETA1)? + (&grad * (1.0 - BETA1))?)?;
    first.slice_set(&new_first, 0, 0)?;
    let new_second = ((second * BETA2)? + (grad.sqr()? * (1.0 - BETA2))?)?;
    second.slice_set(&new_second, 0, 0)?;
    let denominator = second
        .sqrt()?
        .affine(coefficients.rms_correction, coefficients.epsilon)?;
    let change = ((first * coefficients.step_size)? / denominator)?;
    let new_value = ((value * coefficients.decay_factor)? - change)?;
    value.slice_set(&new_value, 0, 0)
}

#[multiversion(targets = "simd")]
fn update_slices(
    values: &mut [f32],
    first_moments: &mut [f32],
    second_moments: &mut [f32],
    grads: &[f32],
    coefficients: Coefficients,
) {
    let step_size = coefficients.step_size as f32;
    let rms_correction = coefficients.rms_correction as f32;
    let epsilon = coefficients.epsilon as f32;
    let clip_scale = coefficients.clip_scale as f32;
    let decay_factor = coefficients.decay_factor as f32;
    let one_minus_beta1 = (1.0 - BETA1) as f32;
    let one_minus_beta2 = (1.0 - BETA2) as f32;
    let elements = values
        .iter_mut()
        .zip(first_moments)
        .zip(second_moments)
        .zip(grads);
    for (((value, first), second), grad) in elements {
        let grad = grad * clip_scale;
        *first += one_minus_beta1 * (grad - *first);
        *second += one_minus_beta2 * (grad * grad - *second);
        *value =
            *value * decay_factor - step_size * *first / (second.sqrt() * rms_correction + epsilon);
    }
}
