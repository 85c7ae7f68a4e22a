//! The hyperparameters of a fit.

use serde::{Deserialize, Serialize};

use crate::{document_graph::Pruning, error::Error};

/// The hyperparameters of [`Logire::fit`](crate::Logire::fit). The defaults suit a CPU, and
/// [`Options::published`] has the values of the paper.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The number of EM rounds after the initial fit.
    #[serde(rename = "rounds")]
    pub round_count: usize,
    /// The number of rule bodies that are sampled for each query in each round.
    #[serde(rename = "rules")]
    pub samples_per_query: usize,
    /// The initial weight of the identity rule `r <= r`, which passes the frozen model's score
    /// through. Unless it is 0, every query has that rule, and the untrained extractor makes the
    /// same decisions as the frozen model.
    #[serde(rename = "own_weight")]
    pub identity_rule_weight: f32,
    /// A path is ignored if the product of its facts' probabilities is below this value.
    #[serde(rename = "floor")]
    pub min_path_probability: f32,
    /// Paths use only a document's most probable facts: at most this number times its number of
    /// entities.
    #[serde(rename = "facts_per_entity")]
    pub max_facts_per_entity: usize,
    /// The hyperparameters of the rule generator.
    pub generator: GeneratorOptions,
    /// The hyperparameters of the relation extractor.
    pub extractor: ExtractorOptions,
}

/// The sizes and the training schedule of the transformer that generates rule bodies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GeneratorOptions {
    /// The size of a token's hidden state.
    #[serde(rename = "width")]
    pub hidden_size: usize,
    /// The number of layers in the encoder, and in the decoder.
    #[serde(rename = "layers")]
    pub layer_count: usize,
    /// The number of attention heads. It must divide `hidden_size`.
    #[serde(rename = "heads")]
    pub head_count: usize,
    /// The size of the hidden layer of a feed-forward block.
    #[serde(rename = "feed_forward")]
    pub intermediate_size: usize,
    /// The dropout rate on the output of each block during training.
    #[serde(rename = "dropout")]
    pub dropout_rate: f32,
    /// The number of bodies that one epoch samples from the target distribution.
    #[serde(rename = "draws")]
    pub samples_per_epoch: usize,
    /// The number of epochs of the initial fit, on the distribution of gold paths.
    #[serde(rename = "first_epochs")]
    pub initial_epoch_count: usize,
    /// The number of epochs in each EM round.
    #[serde(rename = "round_epochs")]
    pub round_epoch_count: usize,
    /// The number of bodies in one optimizer step.
    #[serde(rename = "batch")]
    pub batch_size: usize,
    /// Adam's learning rate at the start of a round. It decays by 10% after each epoch.
    #[serde(rename = "rate")]
    pub learning_rate: f32,
}

/// The training schedule of the logistic regression that weights the rules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExtractorOptions {
    /// The number of epochs over the training documents in each round.
    #[serde(rename = "epochs")]
    pub epoch_count: usize,
    /// The number of documents in one optimizer step.
    #[serde(rename = "batch")]
    pub batch_size: usize,
    /// Adam's peak learning rate.
    #[serde(rename = "rate")]
    pub learning_rate: f32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            round_count: 10,
            samples_per_query: 50,
            identity_rule_weight: 10.0,
            min_path_probability: 0.05,
            max_facts_per_entity: 16,
            generator: GeneratorOptions::default(),
            extractor: ExtractorOptions::default(),
        }
    }
}

impl Default for GeneratorOptions {
    fn default() -> Self {
        Self {
            hidden_size: 32,
            layer_count: 2,
            head_count: 4,
            intermediate_size: 64,
            dropout_rate: 0.0,
            samples_per_epoch: 10_000,
            initial_epoch_count: 20,
            round_epoch_count: 4,
            batch_size: 64,
            learning_rate: 3e-3,
        }
    }
}

impl Default for ExtractorOptions {
    fn default() -> Self {
        Self {
            epoch_count: 50,
            batch_size: 4,
            learning_rate: 5e-3,
        }
    }
}

impl Options {
    /// Returns the hyperparameters of the paper, without any pruning of paths. A fit with them is
    /// impractically slow on a CPU.
    pub fn published() -> Self {
        Self {
            round_count: 10,
            samples_per_query: 50,
            identity_rule_weight: 0.0,
            min_path_probability: 0.0,
            max_facts_per_entity: u32::MAX as usize,
            generator: GeneratorOptions {
                hidden_size: 256,
                layer_count: 2,
                head_count: 8,
                intermediate_size: 2048,
                dropout_rate: 0.1,
                samples_per_epoch: 100_000,
                initial_epoch_count: 50,
                round_epoch_count: 20,
                batch_size: 32,
                learning_rate: 1e-3,
            },
            extractor: ExtractorOptions {
                epoch_count: 50,
                batch_size: 4,
                learning_rate: 5e-3,
            },
        }
    }

    /// Checks that every option is in range.
    ///
    /// # Errors
    ///
    /// Returns [`Error::InvalidOption`] with the serialized name of the first option that is not.
    pub fn validate(&self) -> Result<(), Error> {
        let Self {
            generator,
            extractor,
            ..
        } = self;
        validate_count("rules", self.samples_per_query)?;
        let is_weight_valid = (0.0..=100.0).contains(&self.identity_rule_weight);
        validate_option("own_weight", is_weight_valid, "from 0 to 100")?;
        validate_fraction("floor", self.min_path_probability)?;
        validate_count("facts_per_entity", self.max_facts_per_entity)?;
        validate_count("generator.width", generator.hidden_size)?;
        validate_count("generator.layers", generator.layer_count)?;
        let is_divisible = generator.hidden_size.is_multiple_of(generator.head_count);
        validate_option(
            "generator.heads",
            is_divisible,
            "a divisor of generator.width",
        )?;
        validate_count("generator.feed_forward", generator.intermediate_size)?;
        validate_fraction("generator.dropout", generator.dropout_rate)?;
        validate_count("generator.draws", generator.samples_per_epoch)?;
        validate_count("generator.first_epochs", generator.initial_epoch_count)?;
        validate_count("generator.round_epochs", generator.round_epoch_count)?;
        validate_count("generator.batch", generator.batch_size)?;
        validate_learning_rate("generator.rate", generator.learning_rate)?;
        validate_count("extractor.epochs", extractor.epoch_count)?;
        validate_count("extractor.batch", extractor.batch_size)?;
        validate_learning_rate("extractor.rate", extractor.learning_rate)
    }

    pub(crate) fn to_pruning(&self) -> Pruning {
        Pruning {
            min_path_probability: self.min_path_probability,
            max_facts_per_entity: self.max_facts_per_entity,
        }
    }
}

fn validate_option(
    name: &'static str,
    is_valid: bool,
    expected: &'static str,
) -> Result<(), Error> {
    if is_valid {
        Ok(())
    } else {
        Err(Error::InvalidOption { name, expected })
    }
}

fn validate_count(name: &'static str, value: usize) -> Result<(), Error> {
    validate_option(name, value > 0, "at least 1")
}

fn validate_fraction(name: &'static str, value: f32) -> Result<(), Error> {
    validate_option(name, (0.0..1.0).contains(&value), "at least 0 and below 1")
}

fn validate_learning_rate(name: &'static str, value: f32) -> Result<(), Error> {
    validate_option(name, value > 0.0 && value <= 1.0, "above 0 and at most 1")
}
