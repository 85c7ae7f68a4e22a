//! The two parameter groups of a backbone.

use docrule_kernels::ParameterBuilder;

/// A builder for each parameter group. Training gives each group its own learning rate.
///
/// A builder draws initial values from one random stream, so the order in which parameters are
/// created determines their values.
pub struct ParameterBuilders {
    /// Creates the parameters that can be pretrained, whose names start with `encoder.`.
    pub encoder: ParameterBuilder,
    /// Creates all other parameters, whose names start with `head.`.
    pub head: ParameterBuilder,
}
