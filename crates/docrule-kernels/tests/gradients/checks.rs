//! Random tensors, and the checks that all ops share.

use candle_core::{Device, Result, Tensor};
use docrule_kernels::{Dropout, Engine, Linear, Parameter, accumulate_gradients};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Disabled dropout, and dropout whose seed has bits in both halves.
pub const DROPOUTS: [Dropout; 2] = [
    Dropout { rate: 0.0, seed: 0 },
    Dropout {
        rate: 0.3,
        seed: 7 << 40 | 5,
    },
];

/// The seed of the weights that reduce an op's output to a scalar loss.
const LOSS_SEED: u64 = 99;

/// Returns a tensor of uniform samples between -1 and 1.
pub fn generate_tensor(shape: &[usize], seed: u64) -> Tensor {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product::<usize>()).map(|_| rng.random_range(-1f32..1.0));
    Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

pub fn to_values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

pub fn compute_dot(a: &Tensor, b: &Tensor) -> f64 {
    let pairs = to_values(a).into_iter().zip(to_values(b));
    pairs.map(|(a, b)| f64::from(a) * f64::from(b)).sum()
}

/// Builds a linear layer from a weight and a bias.
pub fn build_linear(parameters: &[Parameter]) -> Linear {
    Linear {
        weight: parameters[0].clone(),
        bias: parameters[1].clone(),
    }
}

/// Asserts that no error exceeds `tolerance` times the largest magnitude in `expected`, or times 0.1
/// if that is larger.
#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, tolerance: f32, label: &str) {
    assert_eq!(actual.dims(), expected.dims(), "{label}");
    let expected = to_values(expected);
    assert!(!expected.is_empty(), "{label}");
    let magnitude = expected.iter().fold(0.1f32, |max, x| max.max(x.abs()));
    for (actual, expected) in to_values(actual).into_iter().zip(expected) {
        assert!(
            (actual - expected).abs() <= tolerance * magnitude,
            "{label}: got {actual}, expected {expected}"
        );
    }
}

/// Checks `op` on random arguments of `shapes`. It receives the first `input_count` of them as
/// tensors, and the others as parameters.
///
/// The output and the gradients of each CPU engine must match the reference implementation, and the
/// single-precision gradients must match finite differences.
pub fn check_op(
    shapes: &[&[usize]],
    input_count: usize,
    op: impl Fn(Engine, &[Tensor], &[Parameter]) -> Result<Tensor>,
) {
    let arguments = shapes
        .iter()
        .zip(0..)
        .map(|(shape, seed)| generate_tensor(shape, seed))
        .collect();
    let case = OpCase {
        op,
        arguments,
        input_count,
    };
    case.compare_with_reference().unwrap();
    case.compare_with_finite_differences().unwrap();
}

struct OpCase<F> {
    op: F,
    arguments: Vec<Tensor>,
    input_count: usize,
}

impl<F: Fn(Engine, &[Tensor], &[Parameter]) -> Result<Tensor>> OpCase<F> {
    /// Returns the op's output for `arguments`, and the parameter that holds each argument.
    fn run_forward(
        &self,
        engine: Engine,
        arguments: &[Tensor],
        requires_grad: bool,
    ) -> Result<(Tensor, Vec<Parameter>)> {
        let parameters = arguments
            .iter()
            .map(|value| Parameter::new("argument", value))
            .collect::<Result<Vec<_>>>()?;
        let (input_parameters, op_parameters) = parameters.split_at(self.input_count);
        let mut inputs = Vec::new();
        for parameter in input_parameters {
            let all_rows = Vec::from_iter(0..parameter.value().dim(0)? as u32);
            inputs.push(parameter.gather_rows(&all_rows, requires_grad)?);
        }
        let output = (self.op)(engine, &inputs, op_parameters)?;
        Ok((output, parameters))
    }

    /// Returns the op's output, and the gradient of a weighted sum of it for each argument.
    fn run_backward(&self, engine: Engine) -> Result<(Tensor, Vec<Tensor>)> {
        let (output, parameters) = self.run_forward(engine, &self.arguments, true)?;
        let loss = (&output * generate_tensor(output.dims(), LOSS_SEED))?.sum_all()?;
        accumulate_gradients(&loss, &parameters)?;
        let mut gradients = Vec::new();
        for parameter in &parameters {
            let gradient = parameter
                .take_gradient()?
                .expect("every argument has a gradient");
            gradients.push(gradient.values);
        }
        Ok((output, gradients))
    }

    fn compare_with_reference(&self) -> Result<()> {
        let (expected_output, expected_gradients) = self.run_backward(Engine::Reference)?;
        for (engine, tolerance) in [
            (Engine::F32, 1e-5),
            (Engine::Int16, 1e-3),
            (Engine::Int8, 5e-2),
        ] {
            let (output, gradients) = self.run_backward(engine)?;
            assert_close(
                &output,
                &expected_output,
                tolerance,
                &format!("{engine:?} output"),
            );
            for (index, (actual, expected)) in gradients.iter().zip(&expected_gradients).enumerate()
            {
                let label = format!("{engine:?} gradient {index}");
                assert_close(actual, expected, 3.0 * tolerance, &label);
            }
            let (untracked_output, _) = self.run_forward(engine, &self.arguments, false)?;
            assert!(!untracked_output.track_op());
            assert_eq!(to_values(&untracked_output), to_values(&output));
        }
        Ok(())
    }

    /// Compares each gradient with a central difference along one random direction.
    fn compare_with_finite_differences(&self) -> Result<()> {
        const STEP: f64 = 2e-3;
        let (output, gradients) = self.run_backward(Engine::F32)?;
        let loss_weights = generate_tensor(output.dims(), LOSS_SEED);
        for (index, gradient) in gradients.iter().enumerate() {
            let direction = generate_tensor(self.arguments[index].dims(), 50);
            let compute_loss = |step: f64| -> Result<f64> {
                let mut arguments = self.arguments.clone();
                arguments[index] = (&arguments[index] + (&direction * step)?)?;
                let (output, _) = self.run_forward(Engine::F32, &arguments, false)?;
                Ok(compute_dot(&output, &loss_weights))
            };
            let numeric = (compute_loss(STEP)? - compute_loss(-STEP)?) / (2.0 * STEP);
            let analytic = compute_dot(gradient, &direction);
            let tolerance = 5e-3 * compute_dot(gradient, gradient).sqrt() + 1e-3;
            assert!(
                (numeric - analytic).abs() < tolerance,
                "gradient {index}: got {analytic}, expected {numeric}"
            );
        }
        Ok(())
    }
}
