//! The mention detector, and its inference on the words of one document.

use std::ops::Range;

use candle_core::{Device, Tensor};
use docrule_backbone::{Backbone, TensorMap};
use docrule_data::{Document, Entity, Mention, Vocabulary, Words};
use docrule_kernels::{Dropout, Engine, Parameter, ParameterBuilder};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    coreference::{model::CoreferenceModel, names::collect_names, pair_features::PairFeaturizer},
    lexicon::Lexicon,
    pre_tokenizer::PreTokenizerConfig,
    tagging::{
        features::build_feature_matrix,
        tagger::{Tagger, TaggerOutput},
        tags::decode_spans,
    },
};

/// The stored state of a [`MentionDetector`], other than its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetectorConfig {
    /// The number of encoder layers that compute the detector's input.
    #[serde(rename = "layers")]
    pub(crate) layer_count: usize,
    pub(crate) entity_types: Vocabulary,
    #[serde(rename = "style")]
    pub(crate) pre_tokenizer: PreTokenizerConfig,
    /// The word features that have an embedding.
    #[serde(rename = "cues")]
    pub(crate) features: Vocabulary,
    pub(crate) lexicon: Lexicon,
}

/// Detects mentions and clusters them into entities. It is valid only with the encoder that it was
/// fitted on.
pub struct MentionDetector {
    pub(crate) config: DetectorConfig,
    pub(crate) tagger: Tagger,
    pub(crate) coreference_model: CoreferenceModel,
    pub(crate) parameters: Vec<Parameter>,
}

/// The words of a document, with the outputs of the encoder and of the tagger.
pub(crate) struct TaggedDocument<'a> {
    detector: &'a MentionDetector,
    words: &'a Words,
    /// The encoder's hidden states, of shape `[word_count, hidden_size]`.
    word_states: Tensor,
    tagger_output: TaggerOutput,
}

impl MentionDetector {
    /// Restores a detector from the results of [`config`](Self::config) and
    /// [`tensors`](Self::tensors).
    ///
    /// # Errors
    ///
    /// Returns [`Error::IncompatibleModel`] if `backbone` has other entity types or too few layers,
    /// and [`Error::Backbone`] if a tensor of `weights` is missing or has another shape.
    pub fn load(
        config: DetectorConfig,
        weights: TensorMap,
        backbone: &Backbone,
    ) -> Result<Self, Error> {
        let backbone_config = backbone.config();
        if config.entity_types != backbone_config.entity_types
            || !(1..=backbone_config.encoder.layer_count()).contains(&config.layer_count)
        {
            return Err(Error::IncompatibleModel);
        }
        let builder = ParameterBuilder::from_tensors(weights, &Device::Cpu);
        Self::new(config, builder, backbone)
    }

    pub(crate) fn new(
        config: DetectorConfig,
        mut builder: ParameterBuilder,
        backbone: &Backbone,
    ) -> Result<Self, Error> {
        let encoder_size = backbone.config().encoder.hidden_size();
        let type_count = config.entity_types.len();
        let tagger = Tagger::new(
            encoder_size,
            config.features.len(),
            type_count,
            &mut builder,
        )?;
        let coreference_model = CoreferenceModel::new(encoder_size, type_count, &mut builder)?;
        Ok(Self {
            config,
            tagger,
            coreference_model,
            parameters: builder.parameters,
        })
    }

    /// Returns the detector's state other than its weights.
    pub fn config(&self) -> &DetectorConfig {
        &self.config
    }

    /// Returns the detector's weights, with their names.
    pub fn tensors(&self) -> Vec<(String, Tensor)> {
        self.parameters
            .iter()
            .map(|parameter| (parameter.name().to_owned(), parameter.value()))
            .collect()
    }

    /// Returns an unlabelled document with the title and words of `document`, and with the detected
    /// entities. `engine` runs the encoder of `backbone`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Backbone`] if the document exceeds the encoder's limits or a tensor
    /// operation fails, and [`Error::Text`] if the tagger's scores are not finite.
    pub fn detect_entities(
        &self,
        document: &Document,
        backbone: &Backbone,
        engine: Engine,
    ) -> Result<Document, Error> {
        let words = &document.words;
        let unannotated = create_unannotated_document(&document.title, words.clone());
        if words.is_empty() {
            return Ok(unannotated);
        }
        let word_states = self.config.encode_words(&unannotated, backbone, engine)?;
        let tagged = self.tag_document(&unannotated, word_states)?;
        let word_spans = tagged.decode_mentions(|_| false);
        let mut entities = Vec::new();
        for cluster in tagged.resolve_coreference(&word_spans)? {
            let cluster_spans = cluster.iter().map(|&index| &word_spans[index]);
            let entity_type = tagged.predict_entity_type(cluster_spans.clone());
            let mentions = cluster_spans.map(|word_span| Mention {
                name: words.join_span(word_span),
                entity_type: entity_type.to_owned(),
                word_span: word_span.clone(),
                char_span: None,
            });
            entities.push(Entity {
                mentions: mentions.collect(),
            });
        }
        Ok(Document {
            entities,
            ..unannotated
        })
    }

    /// Runs the tagger on `word_states`, the encoder's hidden states for the words of `document`.
    pub(crate) fn tag_document<'a>(
        &'a self,
        document: &'a Document,
        word_states: Tensor,
    ) -> Result<TaggedDocument<'a>, Error> {
        let words = &document.words;
        let features = build_feature_matrix(words, &self.config.lexicon, &self.config.features);
        let log_probabilities =
            self.tagger
                .forward(&word_states, &features, &mut Dropout::default, false)?;
        let tagger_output = TaggerOutput::from_tensor(&log_probabilities)?;
        if !tagger_output.is_finite() {
            let cause = "the model's scores are not finite; its weights are corrupt";
            return Err(Error::invalid_text(&document.title, cause));
        }
        Ok(TaggedDocument {
            detector: self,
            words,
            word_states,
            tagger_output,
        })
    }
}

impl DetectorConfig {
    /// Returns the encoder's hidden states of shape `[word_count, hidden_size]` for `document`,
    /// which must have at least one word and no entities.
    pub(crate) fn encode_words(
        &self,
        document: &Document,
        backbone: &Backbone,
        engine: Engine,
    ) -> Result<Tensor, Error> {
        let tokenized = backbone.tokenize(document)?;
        Ok(backbone.compute_document_word_states(&tokenized, self.layer_count, engine)?)
    }
}

/// Creates a document without entities, so that the tokenizer inserts no mention markers.
pub(crate) fn create_unannotated_document(title: &str, words: Words) -> Document {
    Document {
        title: title.to_owned(),
        words,
        entities: Vec::new(),
        labels: None,
    }
}

impl<'a> TaggedDocument<'a> {
    /// Returns the word spans of the mentions, in text order. No mention contains a word of white
    /// space, or continues into a word whose index satisfies `is_boundary`.
    pub fn decode_mentions(&self, is_boundary: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let mut tag_scores = self.tagger_output.tag_scores.clone();
        for (scores, word) in tag_scores.iter_mut().zip(self.words.iter()) {
            if word.trim().is_empty() {
                // Only the first tag, `Outside`, remains possible.
                scores[1..].fill(f32::NEG_INFINITY);
            }
        }
        decode_spans(&tag_scores, is_boundary)
    }

    /// Clusters the mentions at `word_spans`. Returns ascending indices into `word_spans` for each
    /// entity.
    pub fn resolve_coreference(
        &self,
        word_spans: &[Range<usize>],
    ) -> Result<Vec<Vec<usize>>, Error> {
        if word_spans.is_empty() {
            return Ok(Vec::new());
        }
        let lexicon = &self.detector.config.lexicon;
        let names = collect_names(
            self.words,
            word_spans,
            &self.word_states,
            &self.tagger_output,
            lexicon,
        )?;
        let featurizer = PairFeaturizer::new(&names, self.words, lexicon);
        let name_clusters = self.detector.coreference_model.cluster_names(&featurizer)?;
        let collect_mention_indices = |name_indices: Vec<usize>| {
            let mut mention_indices = Vec::new();
            for name_index in name_indices {
                mention_indices.extend(&names[name_index].mention_indices);
            }
            mention_indices.sort_unstable();
            mention_indices
        };
        Ok(name_clusters
            .into_iter()
            .map(collect_mention_indices)
            .collect())
    }

    /// Returns the most probable type of the entity whose mentions are at `word_spans`.
    pub fn predict_entity_type<'b>(
        &self,
        word_spans: impl IntoIterator<Item = &'b Range<usize>>,
    ) -> &'a str {
        let probabilities = self.tagger_output.compute_type_probabilities(word_spans);
        let type_id = (0..)
            .zip(probabilities)
            .max_by(|(_, first), (_, second)| first.total_cmp(second))
            .map_or(0, |(type_id, _)| type_id);
        self.detector.config.entity_types.get_name(type_id)
    }
}
