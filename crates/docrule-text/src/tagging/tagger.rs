//! The sequence tagger: a bidirectional LSTM over the encoder's hidden states and word features.

use std::{cmp::Reverse, ops::Range};

use candle_core::{Device, Tensor};
use candle_nn::ops::log_softmax;
use docrule_data::{Document, Vocabulary};
use docrule_kernels::{
    BidirectionalLstm, CsrMatrix, Dropout, Init, Linear, Parameter, ParameterBuilder,
    ParameterError, Reduction,
};

use super::tags::{TAG_COUNT, Tag};
use crate::ENGINE;

const FEATURE_EMBEDDING_SIZE: usize = 64;
/// The size of the LSTM's input.
const HIDDEN_SIZE: usize = 192;
/// The size of the LSTM's state in each direction.
const STATE_SIZE: usize = 96;
/// The LSTM has four gates in each of two directions.
const GATE_SIZE: usize = 8 * STATE_SIZE;

pub struct Tagger {
    feature_embeddings: Parameter,
    hidden: Linear,
    /// The input projection of the LSTM's gates.
    gates: Linear,
    lstm: BidirectionalLstm,
    output: Linear,
}

/// The tagger's predictions for each word of a document.
pub struct TaggerOutput {
    /// The log-probability of each tag.
    pub tag_scores: Vec<[f32; TAG_COUNT]>,
    /// The log-probability of each entity type, given that the word is in a mention.
    type_scores: Vec<Vec<f32>>,
}

impl Tagger {
    /// Creates the parameters in `builder`. `encoder_size` is the encoder's hidden size.
    pub fn new(
        encoder_size: usize,
        feature_count: usize,
        type_count: usize,
        builder: &mut ParameterBuilder,
    ) -> Result<Self, ParameterError> {
        let input_size = encoder_size + FEATURE_EMBEDDING_SIZE;
        let context_size = HIDDEN_SIZE + 2 * STATE_SIZE;
        Ok(Self {
            feature_embeddings: builder.create_parameter(
                "tagger.cues",
                &[feature_count, FEATURE_EMBEDDING_SIZE],
                Init::Normal(0.1),
            )?,
            hidden: builder.create_linear("tagger.hidden", input_size, HIDDEN_SIZE)?,
            gates: builder.create_linear("tagger.gates", HIDDEN_SIZE, GATE_SIZE)?,
            lstm: BidirectionalLstm {
                recurrent_weight: builder.create_parameter(
                    "tagger.recurrent",
                    &[GATE_SIZE, STATE_SIZE],
                    Init::FanInUniform(STATE_SIZE),
                )?,
                initial_state: builder.create_parameter(
                    "tagger.initial",
                    &[2, 2 * STATE_SIZE],
                    Init::Constant(0.0),
                )?,
            },
            output: builder.create_linear("tagger.output", context_size, TAG_COUNT + type_count)?,
        })
    }

    /// Returns log-probabilities of shape `[word_count, TAG_COUNT + type_count]`: a distribution
    /// over tags, followed by a distribution over entity types.
    ///
    /// `word_states` has shape `[word_count, encoder_size]`, and `features` has one row for each
    /// word. The result is differentiable only if `tracks_gradients` is true.
    pub fn forward(
        &self,
        word_states: &Tensor,
        features: &CsrMatrix,
        sample_dropout: &mut dyn FnMut() -> Dropout,
        tracks_gradients: bool,
    ) -> candle_core::Result<Tensor> {
        let embeddings = self.feature_embeddings.to_tensor(tracks_gradients);
        let feature_sums = ENGINE.sparse_matmul(&embeddings, features, Reduction::Sum)?;
        let input = Tensor::cat(&[word_states, &feature_sums], 1)?;
        let input = ENGINE.dropout(&input, sample_dropout())?;
        let hidden = ENGINE.linear(&input, &self.hidden)?.relu()?;
        let gates = ENGINE.linear(&hidden, &self.gates)?;
        let lstm_output = ENGINE.bidirectional_lstm(&gates, &self.lstm, &[input.dim(0)?])?;
        let context = Tensor::cat(&[hidden, lstm_output], 1)?;
        let context = ENGINE.dropout(&context, sample_dropout())?;
        let logits = ENGINE.linear(&context, &self.output)?;
        let tag_logits = logits.narrow(1, 0, TAG_COUNT)?;
        let type_logits = logits.narrow(1, TAG_COUNT, logits.dim(1)? - TAG_COUNT)?;
        Tensor::cat(
            &[log_softmax(&tag_logits, 1)?, log_softmax(&type_logits, 1)?],
            1,
        )
    }
}

/// Builds the one-hot gold tags and entity types of `document`, in the layout of
/// [`Tagger::forward`]. Of overlapping mentions, only the longest is used.
pub fn build_targets(
    document: &Document,
    entity_types: &Vocabulary,
) -> candle_core::Result<Tensor> {
    let mut mentions = Vec::from_iter(document.entities.iter().flat_map(|entity| &entity.mentions));
    mentions.sort_by_key(|mention| Reverse(mention.word_span.len()));
    let word_count = document.words.len();
    let mut tags = vec![Tag::Outside; word_count];
    let mut type_ids = vec![None; word_count];
    for mention in mentions {
        let mention_tags = &mut tags[mention.word_span.clone()];
        if mention_tags.iter().all(|&tag| tag == Tag::Outside) {
            let gold_tags = Tag::encode_mention(mention_tags.len());
            for (tag, gold_tag) in mention_tags.iter_mut().zip(gold_tags) {
                *tag = gold_tag;
            }
            type_ids[mention.word_span.clone()].fill(entity_types.get_id(&mention.entity_type));
        }
    }
    let column_count = TAG_COUNT + entity_types.len();
    let mut targets = vec![0_f32; word_count * column_count];
    for (index, row) in targets.chunks_mut(column_count).enumerate() {
        row[tags[index] as usize] = 1.0;
        if let Some(type_id) = type_ids[index] {
            row[TAG_COUNT + type_id as usize] = 1.0;
        }
    }
    Tensor::from_vec(targets, (word_count, column_count), &Device::Cpu)
}

impl TaggerOutput {
    /// Splits the result of [`Tagger::forward`] into tag scores and entity type scores.
    pub fn from_tensor(log_probabilities: &Tensor) -> candle_core::Result<Self> {
        let mut rows: Vec<Vec<f32>> = log_probabilities.to_vec2()?;
        let mut tag_scores = Vec::with_capacity(rows.len());
        for row in &mut rows {
            tag_scores.push(std::array::from_fn(|tag| row[tag]));
            row.drain(..TAG_COUNT);
        }
        Ok(Self {
            tag_scores,
            type_scores: rows,
        })
    }

    pub fn is_finite(&self) -> bool {
        let tag_scores = self.tag_scores.as_flattened().iter();
        let type_scores = self.type_scores.iter().flatten();
        tag_scores.chain(type_scores).all(|score| score.is_finite())
    }

    /// Returns the mean probability of each entity type over the words in `word_spans`.
    pub fn compute_type_probabilities<'a>(
        &self,
        word_spans: impl IntoIterator<Item = &'a Range<usize>>,
    ) -> Vec<f32> {
        let rows: Vec<_> = word_spans
            .into_iter()
            .flat_map(|word_span| &self.type_scores[word_span.clone()])
            .collect();
        let compute_mean = |type_id: usize| {
            let sum: f32 = rows.iter().map(|row| row[type_id].exp()).sum();
            sum / rows.len() as f32
        };
        (0..self.type_scores[0].len()).map(compute_mean).collect()
    }
}
