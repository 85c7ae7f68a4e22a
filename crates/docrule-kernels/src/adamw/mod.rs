//! The AdamW optimizer, with a learning rate for each parameter, linear warm-up and decay, and
//! gradient clipping.

pub mod update;

use candle_core::{Result, Tensor};

use self::update::{AdamMoments, AdamWStep, ParameterUpdate};
use crate::{engine::Engine, parameter::Parameter};

/// The term that is added to the square root of the second moment. It is the value that ATLOP uses.
const EPSILON: f64 = 1e-6;

/// The learning rate schedule and the regularization of [`AdamW`].
#[derive(Clone, Copy, Debug)]
pub struct AdamWConfig {
    /// The number of optimizer steps in the training run.
    pub step_count: usize,
    /// The fraction of the steps over which the learning rates rise linearly from 0 to their peaks.
    /// They fall linearly to 0 over the remaining steps.
    pub warmup_fraction: f64,
    /// The maximum Euclidean norm of all gradients of one step. Larger gradients are scaled down.
    pub max_gradient_norm: f64,
    /// The decoupled weight decay. It applies to matrices, but not to vectors such as biases.
    pub weight_decay: f64,
}

/// Updates parameters from the gradients that they have accumulated.
pub struct AdamW {
    states: Vec<ParameterState>,
    config: AdamWConfig,
    engine: Engine,
}

struct ParameterState {
    parameter: Parameter,
    moments: AdamMoments,
    peak_learning_rate: f64,
}

impl AdamW {
    /// Creates an optimizer for `parameters`, each of which is paired with its peak learning rate.
    ///
    /// # Errors
    ///
    /// Fails if the device cannot allocate the moments.
    pub fn new<'a>(
        parameters: impl IntoIterator<Item = (&'a Parameter, f64)>,
        config: AdamWConfig,
        engine: Engine,
    ) -> Result<Self> {
        let mut states = Vec::new();
        for (parameter, peak_learning_rate) in parameters {
            let value = parameter.value();
            let moments = AdamMoments {
                first: value.zeros_like()?,
                second: value.zeros_like()?,
            };
            states.push(ParameterState {
                parameter: parameter.clone(),
                moments,
                peak_learning_rate,
            });
        }
        Ok(Self {
            states,
            config,
            engine,
        })
    }

    /// Takes the accumulated gradients, and applies them as step `step_number`, which counts from 1.
    ///
    /// Returns the squared norm of the gradients before clipping, as a scalar on their device. If it
    /// is not finite, the parameters and the moments are unchanged.
    ///
    /// # Errors
    ///
    /// Fails if no parameter has a gradient, or if a tensor operation fails.
    pub fn step(&self, step_number: usize) -> Result<Tensor> {
        let config = &self.config;
        let schedule_factor =
            compute_schedule_factor(step_number, config.step_count, config.warmup_fraction);
        let mut updates = Vec::new();
        for state in &self.states {
            let Some(gradient) = state.parameter.take_gradient()? else {
                continue;
            };
            let is_matrix = state.parameter.value().rank() > 1;
            updates.push(ParameterUpdate {
                parameter: &state.parameter,
                moments: &state.moments,
                gradient,
                learning_rate: state.peak_learning_rate * schedule_factor,
                weight_decay: if is_matrix { config.weight_decay } else { 0.0 },
            });
        }
        let step = AdamWStep {
            step_number,
            epsilon: EPSILON,
            max_gradient_norm: config.max_gradient_norm,
        };
        self.engine.apply_adamw(&updates, step)
    }

    /// Returns the moments under their checkpoint names, `adam.first.{parameter}` and
    /// `adam.second.{parameter}`. The tensors share memory with the optimizer.
    pub fn named_moments(&self) -> impl Iterator<Item = (String, Tensor)> {
        self.states.iter().flat_map(|state| {
            let name = state.parameter.name();
            [
                (format!("adam.first.{name}"), state.moments.first.clone()),
                (format!("adam.second.{name}"), state.moments.second.clone()),
            ]
        })
    }
}

/// Returns the fraction of the peak learning rate at `step_number`, which counts from 1. It is
/// positive at both the first and the last step.
fn compute_schedule_factor(step_number: usize, step_count: usize, warmup_fraction: f64) -> f64 {
    let step_number = step_number as f64;
    let step_count = step_count as f64;
    let peak_step = (warmup_fraction * step_count).max(1.0);
    let warmup_factor = step_number / peak_step;
    let decay_factor = (step_count + 1.0 - step_number) / (step_count + 1.0 - peak_step);
    warmup_factor.min(decay_factor)
}

#[cfg(test)]
mod tests {
    use super::compute_schedule_factor;

    #[test]
    fn learning_rate_warms_up_and_then_decays() {
        let factors: Vec<_> = (1..=5)
            .map(|step_number| compute_schedule_factor(step_number, 5, 0.4))
            .collect();
        assert_eq!(factors, [0.5, 1.0, 0.75, 0.5, 0.25]);
        assert_eq!(compute_schedule_factor(1, 1, 0.0), 1.0);
    }
}
