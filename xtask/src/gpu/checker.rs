//! Compares tensors computed on a device with the CPU's in f32, and reports the outcomes.

use anyhow::ensure;
use candle_core::{Device, Tensor};

/// One output of a check.
pub struct NamedTensor {
    name: String,
    tensor: Tensor,
}

impl NamedTensor {
    pub fn new(name: impl Into<String>, tensor: Tensor) -> Self {
        Self {
            name: name.into(),
            tensor,
        }
    }

    fn read_values(&self) -> candle_core::Result<Vec<f32>> {
        self.tensor.flatten_all()?.to_vec1()
    }
}

/// Where a check computes its outputs.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub device: &'a Device,
    /// True for the expected values, which use f32. The device under test uses reduced precision.
    pub is_reference: bool,
}

pub struct Checker {
    /// The device under test.
    pub device: Device,
    pub check_count: usize,
    pub failure_count: usize,
    /// One line for each check.
    pub report: String,
}

impl Checker {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            check_count: 0,
            failure_count: 0,
            report: String::new(),
        }
    }

    /// Checks that `compute` gives the CPU's tensors on the device, and the same bits when it is repeated there.
    ///
    /// `tolerance` bounds the norm of each difference, relative to the norm of the CPU's tensor.
    pub fn compare_with_cpu(
        &mut self,
        name: &str,
        tolerance: f64,
        compute: impl Fn(Target) -> anyhow::Result<Vec<NamedTensor>>,
    ) {
        let reference = Target {
            device: &Device::Cpu,
            is_reference: true,
        };
        let target = Target {
            device: &self.device,
            is_reference: false,
        };
        let run_check = || {
            compare_outputs(
                &compute(reference)?,
                &compute(target)?,
                &compute(target)?,
                tolerance,
            )
        };
        self.record_outcome(name, run_check());
    }

    /// Adds the line of the check `name`, whose `outcome` is a description or the cause of its failure.
    pub fn record_outcome(&mut self, name: &str, outcome: anyhow::Result<String>) {
        self.check_count += 1;
        self.failure_count += usize::from(outcome.is_err());
        self.print_line(&match outcome {
            Ok(description) => format!("ok      {name}: {description}"),
            Err(error) => format!("FAILED  {name}: {error:#}"),
        });
    }

    pub fn print_summary(&mut self) {
        let passed_count = self.check_count - self.failure_count;
        self.print_line(&format!(
            "{passed_count} passed, {} failed",
            self.failure_count
        ));
    }

    /// Prints `line` immediately, so that a crash in a later check does not hide it, and adds it to the report.
    fn print_line(&mut self, line: &str) {
        println!("{line}");
        self.report.extend([line, "\n"]);
    }
}

/// Describes the largest relative error of `actual`, or fails if that exceeds `tolerance` or `repeated` differs from `actual`.
fn compare_outputs(
    expected: &[NamedTensor],
    actual: &[NamedTensor],
    repeated: &[NamedTensor],
    tolerance: f64,
) -> anyhow::Result<String> {
    ensure!(
        !actual.is_empty() && actual.len() == expected.len(),
        "it gives {} tensors, expected {}",
        actual.len(),
        expected.len()
    );
    let mut max_error = 0.0;
    let mut worst_name = "";
    for ((expected, actual), repeated) in expected.iter().zip(actual).zip(repeated) {
        let name = &expected.name;
        ensure!(
            expected.tensor.dims() == actual.tensor.dims(),
            "{name} has another shape"
        );
        let actual_values = actual.read_values()?;
        let error = compute_relative_error(&expected.read_values()?, &actual_values);
        ensure!(error.is_finite(), "{name} is not finite");
        ensure!(
            actual_values == repeated.read_values()?,
            "{name} changes between runs"
        );
        if error >= max_error {
            max_error = error;
            worst_name = name;
        }
    }
    ensure!(
        max_error <= tolerance,
        "{worst_name} is off by {max_error:.1e}, more than {tolerance:.0e}"
    );
    Ok(format!("at most {max_error:.1e}, in {worst_name}"))
}

/// Returns `‖expected − actual‖ / ‖expected‖`.
fn compute_relative_error(expected: &[f32], actual: &[f32]) -> f64 {
    let mut squared_difference = 0.0;
    let mut squared_norm = 0.0;
    for (&expected, &actual) in expected.iter().zip(actual) {
        squared_difference += f64::from(expected - actual).powi(2);
        squared_norm += f64::from(expected).powi(2);
    }
    (squared_difference / squared_norm.max(1e-30)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_outside_the_tolerance_fail() {
        for (value, expected_failure_count) in [(1.005, 0), (1.02, 1), (f32::NAN, 1)] {
            let mut checker = Checker::new(Device::Cpu);
            checker.compare_with_cpu("scalar", 1e-2, |target| {
                let output =
                    Tensor::new(if target.is_reference { 1.0 } else { value }, target.device)?;
                Ok(vec![NamedTensor::new("output", output)])
            });
            assert_eq!(
                checker.failure_count, expected_failure_count,
                "{}",
                checker.report
            );
        }
    }
}
