//! The settings that determine the result of a training run.

use std::path::PathBuf;

use docrule_backbone::{Architecture, BackboneSettings, ScratchEncoderConfig};
use docrule_pipeline::Precision;
use serde::{Deserialize, Serialize};

/// A complete description of a training run, except for its corpora.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The architecture of the backbone.
    pub backbone: Architecture,
    /// A name on the Hugging Face hub, a directory, or `"scratch"` for random weights. For the BiLSTM,
    /// a file of word vectors or `"scratch"`.
    pub encoder: String,
    /// A model directory with the initial weights. It overrides `encoder` and `model`.
    #[serde(rename = "start", skip_serializing_if = "Option::is_none")]
    pub initial_model: Option<PathBuf>,
    /// The seed of the initial weights, the order of documents and the dropout masks.
    pub seed: u64,
    /// The kind of refiner to fit after the last epoch.
    pub refinement: Refinement,
    /// The settings of tokenization and of the relation head.
    pub model: BackboneSettings,
    /// The dimensions of the `"scratch"` encoder.
    pub scratch: ScratchEncoderConfig,
    /// The settings of the classification loss and of the optimizer.
    pub training: TrainingSettings,
    /// The settings of the logic method.
    pub logic: LogicSettings,
    /// The settings of DREEAM's evidence loss and fusion.
    pub evidence: EvidenceSettings,
    /// The settings of the mention detector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mentions: MentionSettings,
}

impl Recipe {
    /// Returns the number of epochs before the rule loss begins, which is all of them if there is no
    /// rule loss.
    pub fn count_epochs_without_rule_loss(&self) -> usize {
        match self.logic.method {
            LogicMethod::None | LogicMethod::Logire => self.training.epochs,
            // The addend keeps 0.7 × 10 from rounding down to 6.
            LogicMethod::Bcbr | LogicMethod::Milr => {
                (self.logic.start_fraction * self.training.epochs as f64 + 1e-9) as usize
            }
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The settings of the mention detector, which is trained after the last epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MentionSettings {
    /// Whether to train a detector. Without one, each raw text must supply its mentions.
    #[serde(rename = "find")]
    pub is_enabled: bool,
    /// The fraction of the encoder's layers, counted from the first, whose output the detector uses.
    #[serde(rename = "depth")]
    pub layer_fraction: f64,
    /// The number of passes over the training corpus.
    pub epochs: usize,
}

impl Default for MentionSettings {
    fn default() -> Self {
        Self {
            is_enabled: false,
            layer_fraction: 0.33,
            epochs: 8,
        }
    }
}

/// The settings of DREEAM's evidence loss and fusion. Other backbones ignore them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvidenceSettings {
    /// The weight of the loss on the labels' evidence sentences.
    pub weight: f64,
    /// Whether to fit fusion, which scores each fact again on its evidence sentences alone.
    #[serde(rename = "fusion")]
    pub is_fusion_enabled: bool,
    /// A model directory whose pair attention is the target, instead of the labels' evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher: Option<PathBuf>,
    /// The weight of the loss on the teacher's pair attention.
    pub teacher_weight: f64,
}

/// The information that a model's refiner may use, in addition to the model's scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refinement {
    /// No refiner is fitted.
    None,
    /// Rules and statistics of the training corpus.
    Rules,
    /// Rules, statistics, and the training facts as evidence about entities with the same names.
    RulesAndFacts,
}

/// The settings of the classification loss and of the optimizer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingSettings {
    /// The number of passes over the training corpus.
    pub epochs: usize,
    /// The number of documents in a step.
    #[serde(rename = "batch")]
    pub batch_size: usize,
    /// The peak learning rate of the encoder.
    #[serde(rename = "encoder_rate")]
    pub encoder_learning_rate: f64,
    /// The peak learning rate of all other parameters.
    #[serde(rename = "head_rate")]
    pub head_learning_rate: f64,
    /// The fraction of steps over which the learning rates rise from 0. They then decay linearly to 0.
    #[serde(rename = "warmup")]
    pub warmup_fraction: f64,
    /// The norm to which a step's gradient is clipped.
    #[serde(rename = "clip")]
    pub max_gradient_norm: f64,
    /// AdamW's weight decay, which applies to matrices only.
    #[serde(rename = "decay")]
    pub weight_decay: f64,
    /// The number of the encoder's lowest layers that are not trained. If it is positive, neither
    /// are the embeddings.
    #[serde(rename = "frozen_layers", default, skip_serializing_if = "is_default")]
    pub frozen_layer_count: usize,
    /// The dropout rate in the encoder.
    pub dropout: f32,
    /// The dropout rate after the encoder. ATLOP and DREEAM ignore it.
    pub head_dropout: f32,
    /// The classification loss.
    pub loss: ClassificationLoss,
    /// The divisor of a batch's summed classification loss.
    #[serde(rename = "average", default, skip_serializing_if = "is_default")]
    pub loss_reduction: LossReduction,
    /// The weight of a true relation in [`ClassificationLoss::Atgl`].
    #[serde(rename = "alpha")]
    pub atgl_alpha: f64,
    /// The precision of matrix multiplications.
    pub precision: Precision,
}

/// The divisor of a batch's summed classification loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LossReduction {
    /// The number of entity pairs, so a pair has more weight in a batch with few pairs.
    #[default]
    Pairs,
    /// The number of documents, so every pair of the corpus has the same weight.
    Documents,
}

/// A loss on the relation logits of entity pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClassificationLoss {
    /// ATLOP's adaptive-thresholding loss.
    AdaptiveThreshold,
    /// The ATGL loss, which is one softmax over all classes.
    Atgl,
    /// Binary cross-entropy for each relation. One global threshold is then tuned on the dev corpus.
    Binary,
}

/// The settings of the logic method, which applies rules in training or in decoding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogicSettings {
    /// The method.
    pub method: LogicMethod,
    /// The weight λ of BCBR's loss.
    pub weight: f64,
    /// The fraction of the epochs, rounded down, that run before the rule loss begins.
    #[serde(rename = "start")]
    pub start_fraction: f64,
    /// The fraction of the remaining steps over which the rule loss's weight rises from 0 to λ.
    #[serde(rename = "warmup")]
    pub warmup_fraction: f64,
    /// A file of rules to use instead of mined rules.
    #[serde(rename = "rules", skip_serializing_if = "Option::is_none")]
    pub rules_file: Option<PathBuf>,
    /// The options for mining BCBR's rules from the training corpus.
    pub miner: docrule_miner::Options,
    /// MILR's settings.
    pub milr: MilrSettings,
    /// LogiRE's settings.
    #[serde(default)]
    pub logire: docrule_logire::Options,
}

/// MILR's settings. The default recipe has its authors' values for DWIE.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MilrSettings {
    /// The weight of MILR's rule loss.
    pub weight: f64,
    /// The minimum confidence of a mined rule.
    pub min_confidence: f64,
    /// The amounts by which a rule's body may exceed its head without a loss: for a body of one atom,
    /// and for a body of two.
    pub margins: [f32; 2],
}

/// A method that applies logic rules to relation extraction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogicMethod {
    /// No rules are used.
    None,
    /// BCBR: a bidirectional consistency loss.
    Bcbr,
    /// MILR: a rule loss in training, and an integer linear program for each document in decoding.
    Milr,
    /// LogiRE: rules that are learned after training, over the backbone's scores.
    Logire,
}
