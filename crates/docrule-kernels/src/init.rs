//! Creates parameters from stored tensors or from a seeded random number generator.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::{
    layers::{layer_norm::LayerNorm, linear::Linear},
    parameter::Parameter,
};

/// The initial values of a parameter that is not loaded from a stored tensor.
#[derive(Clone, Copy, Debug)]
pub enum Init<'a> {
    /// The given values, in row-major order.
    Values(&'a [f32]),
    /// The same value for every element.
    Constant(f32),
    /// Samples of a normal distribution with mean 0 and the given standard deviation.
    Normal(f32),
    /// Uniform samples within `±1 / √fan_in` for the given `fan_in`, as in PyTorch's linear layers.
    FanInUniform(usize),
}

/// The reason why a [`ParameterBuilder`] cannot create a parameter.
#[derive(Debug, thiserror::Error)]
pub enum ParameterError {
    /// No stored tensor has the parameter's name.
    #[error("{name} is missing")]
    Missing {
        /// The name of the parameter.
        name: String,
    },
    /// The stored tensor has a different shape than the parameter.
    #[error("{name} has shape {actual:?}, expected {expected:?}")]
    ShapeMismatch {
        /// The name of the parameter.
        name: String,
        /// The shape of the stored tensor.
        actual: Vec<usize>,
        /// The shape of the parameter.
        expected: Vec<usize>,
    },
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
}

/// Where a [`ParameterBuilder`] gets initial values.
enum ValueSource {
    Stored(HashMap<String, Tensor>),
    Random(Box<ChaCha8Rng>),
}

/// Creates `f32` parameters on one device, and lists them in order of creation.
pub struct ParameterBuilder {
    source: ValueSource,
    device: Device,
    /// The trainable parameters created so far.
    pub parameters: Vec<Parameter>,
    /// The parameters created by [`ParameterBuilder::create_frozen_parameter`] so far.
    pub frozen_parameters: Vec<Parameter>,
}

impl ParameterBuilder {
    /// Returns a builder that takes the value of each parameter from `tensors`, by name.
    pub fn from_tensors(tensors: HashMap<String, Tensor>, device: &Device) -> Self {
        Self::new(ValueSource::Stored(tensors), device)
    }

    /// Returns a builder that generates the value of each parameter from its [`Init`]. The values
    /// depend on `seed` and on the order of creation, but not on `device`.
    pub fn from_seed(seed: u64, device: &Device) -> Self {
        Self::new(
            ValueSource::Random(Box::new(ChaCha8Rng::seed_from_u64(seed))),
            device,
        )
    }

    fn new(source: ValueSource, device: &Device) -> Self {
        Self {
            source,
            device: device.clone(),
            parameters: Vec::new(),
            frozen_parameters: Vec::new(),
        }
    }

    /// Creates a trainable parameter of `shape`. A builder of stored tensors ignores `init`.
    ///
    /// # Errors
    ///
    /// Fails if the stored tensor `name` is missing or has a different shape, or if the device cannot
    /// allocate the parameter.
    ///
    /// # Panics
    ///
    /// Panics if it uses an [`Init::Values`] with fewer elements than `shape` has.
    pub fn create_parameter(
        &mut self,
        name: &str,
        shape: &[usize],
        init: Init,
    ) -> Result<Parameter, ParameterError> {
        let parameter = self.initialize_parameter(name, shape, init)?;
        self.parameters.push(parameter.clone());
        Ok(parameter)
    }

    /// Creates a parameter of `shape` that training does not update. Without stored tensors, it is zero.
    ///
    /// # Errors
    ///
    /// Fails as [`ParameterBuilder::create_parameter`] does.
    pub fn create_frozen_parameter(
        &mut self,
        name: &str,
        shape: &[usize],
    ) -> Result<Parameter, ParameterError> {
        let parameter = self.initialize_parameter(name, shape, Init::Constant(0.0))?;
        self.frozen_parameters.push(parameter.clone());
        Ok(parameter)
    }

    /// Creates a linear layer with the parameters `{name}.weight` and `{name}.bias`.
    ///
    /// # Errors
    ///
    /// Fails as [`ParameterBuilder::create_parameter`] does.
    pub fn create_linear(
        &mut self,
        name: &str,
        input_size: usize,
        output_size: usize,
    ) -> Result<Linear, ParameterError> {
        let weight = self.create_linear_weight(name, input_size, output_size)?;
        let bias =
            self.create_parameter(&format!("{name}.bias"), &[output_size], Init::Constant(0.0))?;
        Ok(Linear { weight, bias })
    }

    /// Creates a layer normalization of rows of `width` elements, with the parameters
    /// `{name}.weight` and `{name}.bias`.
    ///
    /// # Errors
    ///
    /// Fails as [`ParameterBuilder::create_parameter`] does.
    pub fn create_layer_norm(
        &mut self,
        name: &str,
        width: usize,
        epsilon: f32,
    ) -> Result<LayerNorm, ParameterError> {
        let weight =
            self.create_parameter(&format!("{name}.weight"), &[width], Init::Constant(1.0))?;
        let bias = self.create_parameter(&format!("{name}.bias"), &[width], Init::Constant(0.0))?;
        Ok(LayerNorm {
            weight,
            bias,
            epsilon,
        })
    }

    /// Creates a linear layer whose only parameter is `{name}.weight`. Its bias stays zero.
    ///
    /// # Errors
    ///
    /// Fails as [`ParameterBuilder::create_parameter`] does.
    pub fn create_linear_without_bias(
        &mut self,
        name: &str,
        input_size: usize,
        output_size: usize,
    ) -> Result<Linear, ParameterError> {
        Ok(Linear {
            weight: self.create_linear_weight(name, input_size, output_size)?,
            bias: self.create_zero_bias(name, output_size)?,
        })
    }

    /// Creates a layer normalization whose only parameter is `{name}.weight`. Its bias stays zero.
    ///
    /// # Errors
    ///
    /// Fails as [`ParameterBuilder::create_parameter`] does.
    pub fn create_layer_norm_without_bias(
        &mut self,
        name: &str,
        width: usize,
        epsilon: f32,
    ) -> Result<LayerNorm, ParameterError> {
        Ok(LayerNorm {
            weight: self.create_parameter(
                &format!("{name}.weight"),
                &[width],
                Init::Constant(1.0),
            )?,
            bias: self.create_zero_bias(name, width)?,
            epsilon,
        })
    }

    fn create_linear_weight(
        &mut self,
        name: &str,
        input_size: usize,
        output_size: usize,
    ) -> Result<Parameter, ParameterError> {
        let shape = [output_size, input_size];
        self.create_parameter(
            &format!("{name}.weight"),
            &shape,
            Init::FanInUniform(input_size),
        )
    }

    /// Creates the bias that the kernels require of a layer that has none. The builder does not
    /// list it, so it is neither trained nor stored.
    fn create_zero_bias(&self, name: &str, size: usize) -> Result<Parameter, ParameterError> {
        let zeros = Tensor::zeros(size, DType::F32, &self.device)?;
        Ok(Parameter::new(format!("{name}.bias"), &zeros)?)
    }

    fn initialize_parameter(
        &mut self,
        name: &str,
        shape: &[usize],
        init: Init,
    ) -> Result<Parameter, ParameterError> {
        let value = match &mut self.source {
            ValueSource::Stored(tensors) => take_stored_tensor(tensors, name, shape)?,
            ValueSource::Random(rng) => {
                let values = generate_values(rng, shape.iter().product(), init);
                Tensor::from_vec(values, shape, &Device::Cpu)?
            }
        };
        Ok(Parameter::new(name, &value.to_device(&self.device)?)?)
    }
}

/// Removes the tensor `name` from `tensors`, checks that it has `shape`, and converts it to `f32`.
fn take_stored_tensor(
    tensors: &mut HashMap<String, Tensor>,
    name: &str,
    shape: &[usize],
) -> Result<Tensor, ParameterError> {
    let Some(tensor) = tensors.remove(name) else {
        return Err(ParameterError::Missing {
            name: name.to_owned(),
        });
    };
    if tensor.dims() != shape {
        return Err(ParameterError::ShapeMismatch {
            name: name.to_owned(),
            actual: tensor.dims().to_vec(),
            expected: shape.to_vec(),
        });
    }
    Ok(tensor.to_dtype(DType::F32)?)
}

fn generate_values(rng: &mut ChaCha8Rng, count: usize, init: Init) -> Vec<f32> {
    let generate_value = |index: usize| match init {
        Init::Values(values) => values[index],
        Init::Constant(value) => value,
        Init::Normal(standard_deviation) => {
            standard_deviation * rng.sample::<f32, _>(StandardNormal)
        }
        Init::FanInUniform(fan_in) => rng.random_range(-1.0..1.0) / (fan_in as f32).sqrt(),
    };
    (0..count).map(generate_value).collect()
}
