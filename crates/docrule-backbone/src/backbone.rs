//! A tokenizer, an encoder and a relation head as one model.

use candle_core::{Device, Tensor};
use docrule_data::{Document, Vocabulary};
use docrule_kernels::{Parameter, ParameterBuilder};

use crate::{
    architecture::Architecture,
    batch::Batch,
    builders::ParameterBuilders,
    checkpoint::{ImportPaths, ImportedCheckpoint, PretrainedEncoder, TensorMap, WordVectors},
    config::{
        BackboneConfig, BackboneSettings, BertConfig, EncoderSpec, ScratchEncoderConfig,
        WordEmbeddingConfig,
    },
    context::ForwardContext,
    encoded_batch::EncodedBatch,
    encoders::{Encoder, create_encoder, is_frozen_parameter},
    error::Error,
    heads::{PairScorer, RelationHead, TypePrior, create_head},
    tokenization::{TokenizedDocument, Tokenizer},
};

/// The tensor name of a global threshold, which is stored with the weights that it was tuned for.
const THRESHOLD_TENSOR_NAME: &str = "threshold";

/// The size of the word embeddings that a BiLSTM learns when it has no pretrained word vectors.
const LEARNED_WORD_EMBEDDING_SIZE: usize = 100;

/// The source of a new backbone's tokenizer and initial encoder weights.
pub enum EncoderInit {
    /// A pretrained transformer.
    Pretrained(Box<PretrainedEncoder>),
    /// Random weights, with the frequent words of the training corpus as the vocabulary. A BiLSTM
    /// ignores the sizes.
    Scratch(ScratchEncoderConfig),
    /// Frozen word vectors, for a BiLSTM.
    WordVectors(Box<WordVectors>),
}

/// An [`EncoderInit`] after its tokenizer and its sizes have been determined.
struct InitialEncoder {
    spec: EncoderSpec,
    tokenizer: Tokenizer,
    /// `None` if the weights are initialized randomly.
    weights: Option<TensorMap>,
}

impl EncoderInit {
    fn resolve(
        self,
        architecture: Architecture,
        window_size: usize,
        train: &[Document],
    ) -> Result<InitialEncoder, Error> {
        Ok(match self {
            Self::Pretrained(pretrained) => InitialEncoder {
                spec: pretrained.config.to_spec(),
                tokenizer: pretrained.tokenizer,
                weights: Some(pretrained.weights),
            },
            Self::WordVectors(vectors) => {
                let (vocabulary_size, embedding_size) = vectors.embeddings.dims2()?;
                InitialEncoder {
                    spec: EncoderSpec::Bilstm(WordEmbeddingConfig {
                        vocabulary_size,
                        embedding_size,
                        is_frozen: true,
                    }),
                    tokenizer: vectors.tokenizer,
                    weights: Some([("encoder.words".to_owned(), vectors.embeddings)].into()),
                }
            }
            Self::Scratch(sizes) => {
                let is_bilstm = architecture == Architecture::Bilstm;
                let tokenizer = Tokenizer::from_frequent_words(train, is_bilstm)?;
                let vocabulary_size = tokenizer.vocabulary_size();
                let spec = if is_bilstm {
                    EncoderSpec::Bilstm(WordEmbeddingConfig {
                        vocabulary_size,
                        embedding_size: LEARNED_WORD_EMBEDDING_SIZE,
                        is_frozen: false,
                    })
                } else {
                    EncoderSpec::Bert(BertConfig {
                        vocabulary_size,
                        hidden_size: sizes.hidden_size,
                        layer_count: sizes.layer_count,
                        head_count: sizes.head_count,
                        intermediate_size: 4 * sizes.hidden_size,
                        max_position_embeddings: window_size,
                        layer_norm_eps: 1e-5,
                    })
                };
                InitialEncoder {
                    spec,
                    tokenizer,
                    weights: None,
                }
            }
        })
    }
}

/// A model that scores every relation for every ordered pair of a document's entities.
pub struct Backbone {
    config: BackboneConfig,
    tokenizer: Tokenizer,
    pub(crate) encoder: Box<dyn Encoder>,
    head: Box<dyn RelationHead>,
    type_prior: Option<TypePrior>,
    /// The encoder group from its lowest layer to its highest, and then the head group.
    parameters: Vec<Parameter>,
    /// The number of leading `parameters` that [`Backbone::freeze_lower_layers`] has frozen.
    frozen_prefix_length: usize,
    encoder_parameter_count: usize,
    frozen_parameters: Vec<Parameter>,
    threshold: Option<f32>,
    device: Device,
}

impl Backbone {
    /// Creates an untrained backbone for the relations and entity types of `train`. `seed`
    /// determines every weight that `encoder_init` does not provide.
    ///
    /// # Errors
    ///
    /// Fails if `settings` are invalid, if the encoder does not suit `architecture`, or if a
    /// pretrained tensor is missing or has the wrong shape.
    pub fn new(
        architecture: Architecture,
        settings: BackboneSettings,
        encoder_init: EncoderInit,
        train: &[Document],
        seed: u64,
        device: &Device,
    ) -> Result<Self, Error> {
        let encoder = encoder_init.resolve(architecture, settings.window_size, train)?;
        let labels = train.iter().flat_map(Document::facts);
        let mentions = train
            .iter()
            .flat_map(|document| &document.entities)
            .flat_map(|entity| &entity.mentions);
        let config = BackboneConfig {
            architecture,
            encoder: encoder.spec,
            settings,
            relations: Vocabulary::sorted(labels.map(|label| &label.relation)),
            entity_types: Vocabulary::sorted(mentions.map(|mention| &mention.entity_type)),
        };
        let builders = ParameterBuilders {
            encoder: match encoder.weights {
                Some(weights) => ParameterBuilder::from_tensors(weights, device),
                None => ParameterBuilder::from_seed(!seed, device),
            },
            head: ParameterBuilder::from_seed(seed, device),
        };
        Self::build(config, encoder.tokenizer, builders, train, device)
    }

    /// Restores a backbone from the `weights` that [`Backbone::collect_tensors`] returned.
    ///
    /// # Errors
    ///
    /// Fails if `config` is invalid, or if a tensor is missing or has the wrong shape.
    pub fn load(
        config: BackboneConfig,
        tokenizer: Tokenizer,
        mut weights: TensorMap,
        device: &Device,
    ) -> Result<Self, Error> {
        let threshold = weights
            .remove(THRESHOLD_TENSOR_NAME)
            .map(|tensor| tensor.to_scalar())
            .transpose()?;
        let (encoder_weights, head_weights) = weights
            .into_iter()
            .partition(|(name, _)| name.starts_with("encoder."));
        let builders = ParameterBuilders {
            encoder: ParameterBuilder::from_tensors(encoder_weights, device),
            head: ParameterBuilder::from_tensors(head_weights, device),
        };
        let mut backbone = Self::build(config, tokenizer, builders, &[], device)?;
        backbone.threshold = threshold;
        Ok(backbone)
    }

    /// Imports a checkpoint of the published ATLOP or DREEAM implementation. The checkpoint does
    /// not record which of the two it is, so `architecture` must specify that.
    ///
    /// # Errors
    ///
    /// Fails for any other architecture, if a file cannot be read, or if the checkpoint's tensors
    /// do not match the encoder and the relations.
    pub fn import(
        architecture: Architecture,
        paths: &ImportPaths,
        device: &Device,
    ) -> Result<Self, Error> {
        let ImportedCheckpoint {
            config,
            tokenizer,
            weights,
        } = ImportedCheckpoint::read(architecture, paths)?;
        Self::load(config, tokenizer, weights, device).map_err(|cause| {
            let message = format!("{cause}; was it trained with this encoder and these relations?");
            Error::for_file(paths.checkpoint_file, message)
        })
    }

    fn build(
        config: BackboneConfig,
        tokenizer: Tokenizer,
        mut builders: ParameterBuilders,
        train: &[Document],
        device: &Device,
    ) -> Result<Self, Error> {
        config.validate(tokenizer.vocabulary_size())?;
        let encoder = create_encoder(&config, &mut builders)?;
        let head = create_head(&config, &*encoder, &mut builders.head)?;
        let type_prior = config
            .settings
            .type_prior
            .then(|| TypePrior::new(&config, train, &mut builders.head))
            .transpose()?;
        Ok(Self {
            config,
            tokenizer,
            encoder,
            head,
            type_prior,
            encoder_parameter_count: builders.encoder.parameters.len(),
            parameters: [builders.encoder.parameters, builders.head.parameters].concat(),
            frozen_prefix_length: 0,
            frozen_parameters: builders.encoder.frozen_parameters,
            threshold: None,
            device: device.clone(),
        })
    }

    /// Returns the sizes, settings and vocabularies.
    pub fn config(&self) -> &BackboneConfig {
        &self.config
    }

    /// Returns the tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Returns the device that holds the weights.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Returns all trainable parameters, in a fixed order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters[self.frozen_prefix_length..]
    }

    /// Returns the number of leading [`Backbone::parameters`] that are trained at the encoder's
    /// learning rate.
    pub fn encoder_parameter_count(&self) -> usize {
        self.encoder_parameter_count - self.frozen_prefix_length
    }

    /// Freezes the encoder's embeddings and its first `layer_count` layers, or with 0 unfreezes
    /// everything. Frozen layers run forward only, with dropout, and their weights are not among
    /// the [`Backbone::parameters`]. The setting is not stored with the model.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setting`] if the encoder has fewer layers or is a BiLSTM, or if the head
    /// has typed markers, whose gradient passes through every layer.
    pub fn freeze_lower_layers(&mut self, layer_count: usize) -> Result<(), Error> {
        let max_layer_count = self.encoder.layer_count();
        if layer_count > max_layer_count {
            return Err(Error::Setting(format!(
                "training.frozen_layers is {layer_count}, but the encoder has {max_layer_count} layers"
            )));
        }
        let architecture = self.config.architecture;
        if layer_count > 0
            && architecture.uses_mention_markers()
            && self.config.settings.typed_markers
        {
            return Err(Error::Setting(format!(
                "training.frozen_layers is {layer_count}, but {architecture}'s typed markers are \
                 input embeddings, which frozen layers cannot train; set model.typed_markers to false"
            )));
        }
        self.encoder.set_frozen_layer_count(layer_count)?;
        self.frozen_prefix_length = self.parameters[..self.encoder_parameter_count]
            .partition_point(|parameter| is_frozen_parameter(parameter.name(), layer_count));
        Ok(())
    }

    /// Returns, by name, every tensor that [`Backbone::load`] needs. The weights share memory with
    /// the backbone.
    ///
    /// # Errors
    ///
    /// Fails if the threshold's tensor cannot be created.
    pub fn collect_tensors(&self) -> Result<Vec<(String, Tensor)>, Error> {
        let mut tensors: Vec<_> = self
            .parameters
            .iter()
            .chain(&self.frozen_parameters)
            .map(|parameter| (parameter.name().to_owned(), parameter.value()))
            .collect();
        if let Some(threshold) = self.threshold {
            let tensor = Tensor::new(threshold, &Device::Cpu)?;
            tensors.push((THRESHOLD_TENSOR_NAME.to_owned(), tensor));
        }
        Ok(tensors)
    }

    /// Returns the global threshold that a relation's logit must exceed. If it is `None`, the
    /// threshold is adaptive: each entity pair uses the logit of its threshold class.
    pub fn threshold(&self) -> Option<f32> {
        self.threshold
    }

    /// Sets the global threshold, or with `None` selects the adaptive threshold.
    pub fn set_threshold(&mut self, threshold: Option<f32>) {
        self.threshold = threshold;
    }

    /// Tokenizes `document` and splits its tokens into windows.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Document`] if `document` exceeds [`MAX_ENTITIES`](crate::MAX_ENTITIES) or
    /// [`MAX_TOKENS`](crate::MAX_TOKENS), or if an entity has no mention or one outside the text.
    pub fn tokenize(&self, document: &Document) -> Result<TokenizedDocument, Error> {
        TokenizedDocument::new(document, &self.tokenizer, &self.config)
    }

    /// Checks that `document` is small enough for training, whose limit can be lower than that of
    /// inference.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Document`] if `document` has more entities than the head can train on.
    pub fn check_trainable(&self, document: &TokenizedDocument) -> Result<(), Error> {
        let entity_count = document.entity_count();
        let limit = self.head.max_training_entity_count();
        if entity_count > limit {
            let cause = format!(
                "it has {entity_count} entities, and {} trains on at most {limit}; split the \
                 document, or use another backbone",
                self.config.architecture
            );
            return Err(Error::for_document(document.title(), cause));
        }
        Ok(())
    }

    /// Runs the encoder on `documents`, and the part of the head that all entity pairs share.
    ///
    /// # Errors
    ///
    /// Fails if a document exceeds a limit of the head, or if a tensor operation fails.
    pub fn encode<'a>(
        &'a self,
        documents: &[&'a TokenizedDocument],
        context: &mut ForwardContext,
    ) -> Result<EncodedBatch<'a>, Error> {
        let batch = Batch::new(documents);
        let scorer = if batch.pair_count == 0 {
            PairScorer::without_pairs(self.config.class_count(), &self.device)?
        } else {
            self.head.create_scorer(&*self.encoder, &batch, context)?
        };
        let type_prior = self.type_prior.as_ref();
        Ok(EncodedBatch::new(
            batch,
            scorer,
            type_prior,
            self.parameters(),
        ))
    }

    /// Computes the logits of `documents`, in the layout of [`EncodedBatch::compute_logits`].
    ///
    /// # Errors
    ///
    /// Fails if a document exceeds a limit of the head, or if a tensor operation fails.
    pub fn compute_logits(
        &self,
        documents: &[&TokenizedDocument],
        context: &mut ForwardContext,
    ) -> Result<Tensor, Error> {
        self.encode(documents, context)?
            .compute_logits(context, &mut |_, _| Ok(()))
    }
}
