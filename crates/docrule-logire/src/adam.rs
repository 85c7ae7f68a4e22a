//! Adam over plain slices, for the generator and the extractor.
//!
//! Neither keeps its parameters in tensors, which `docrule-kernels`' AdamW requires. The
//! generator's `tape` module gives the reason.

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// A moment of smaller magnitude is flushed to 0. It would otherwise decay to a subnormal number,
/// on which arithmetic is very slow.
const MIN_MOMENT_MAGNITUDE: f32 = 1e-30;

/// The state of Adam for one slice of parameters.
pub(crate) struct Adam {
    first_moments: Vec<f32>,
    second_moments: Vec<f32>,
    step_count: i32,
}

impl Adam {
    pub fn new(parameter_count: usize) -> Self {
        Self {
            first_moments: vec![0.0; parameter_count],
            second_moments: vec![0.0; parameter_count],
            step_count: 0,
        }
    }

    /// Updates `parameters` from their `gradients`.
    pub fn step(&mut self, parameters: &mut [f32], gradients: &[f32], learning_rate: f32) {
        self.step_count = self.step_count.saturating_add(1);
        let step_size = learning_rate / (1.0 - BETA_1.powi(self.step_count));
        let second_correction = 1.0 / (1.0 - BETA_2.powi(self.step_count));
        let moments = self.first_moments.iter_mut().zip(&mut self.second_moments);
        for ((parameter, &gradient), (first, second)) in
            parameters.iter_mut().zip(gradients).zip(moments)
        {
            *first = flush_to_zero(BETA_1 * *first + (1.0 - BETA_1) * gradient);
            *second = flush_to_zero(BETA_2 * *second + (1.0 - BETA_2) * gradient * gradient);
            *parameter -= step_size * *first / ((*second * second_correction).sqrt() + EPSILON);
        }
    }
}

fn flush_to_zero(moment: f32) -> f32 {
    if moment.abs() < MIN_MOMENT_MAGNITUDE {
        0.0
    } else {
        moment
    }
}
