//! Fits a mention detector to a corpus, with the encoder frozen.

use candle_core::{DType, Device, Tensor};
use docrule_backbone::Backbone;
use docrule_data::{Document, Vocabulary, find_frequent_terms};
use docrule_kernels::{
    AdamW, AdamWConfig, ClassificationLoss, CsrMatrix, Dropout, Engine, ParameterBuilder,
    accumulate_gradients, compute_classification_loss,
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::{
    ENGINE, Error,
    coreference::{model::PairBatch, names::collect_names, pair_features::PairFeaturizer},
    detector::{DetectorConfig, MentionDetector, create_unannotated_document},
    lexicon::Lexicon,
    pre_tokenizer::PreTokenizerConfig,
    tagging::{
        features::{BIAS_FEATURE, build_feature_matrix, for_each_feature},
        tagger::{TaggerOutput, build_targets},
    },
};

/// The approximate maximum number of training words. The hidden states of all are held in memory.
const MAX_WORDS: usize = 1_000_000;
/// The maximum number of pairs of names that are sampled from one document.
const MAX_PAIRS: usize = 10_000;
/// A document's lexicon is built from the other folds. A lexicon that included the document would
/// leak its labels, and the networks would overfit to it.
const FOLD_COUNT: usize = 8;
/// The approximate cost of encoding one document, in units of one step of the coreference model.
const ENCODING_COST: usize = 20;
/// The approximate cost of one step of the tagger, in the same units.
const TAGGER_STEP_COST: usize = 10;
const LEARNING_RATE: f64 = 3e-3;
const TAGGER_DROPOUT: f32 = 0.25;
const COREFERENCE_DROPOUT: f32 = 0.5;
const COREFERENCE_LOSS_SCALE: f64 = 0.05;

/// The hyperparameters of [`MentionDetector::fit`].
#[derive(Clone, Copy, Debug)]
pub struct DetectorFitOptions {
    /// The fraction of the encoder's layers that compute the detector's input. At least one does.
    pub layer_fraction: f64,
    /// The number of passes over the corpus, for each of the two networks.
    pub epoch_count: usize,
    /// The seed of the initial weights, the order of documents and the dropout masks.
    pub seed: u64,
}

/// A training document, with the lexicon of the other folds.
#[derive(Clone, Copy)]
struct TrainingDocument<'a> {
    document: &'a Document,
    lexicon: &'a Lexicon,
}

/// A training document, with the tagger's input.
struct TaggerExample<'a> {
    source: TrainingDocument<'a>,
    /// The encoder's hidden states, of shape `[word_count, hidden_size]`, in `f16` to halve memory.
    word_states: Tensor,
    features: CsrMatrix,
}

/// Sampled pairs of one document's gold names.
struct CoreferenceExample {
    pairs: PairBatch,
    /// Shape `[pair_count, 2]`. The second column is 1 for a coreferent pair, and the first is 0.
    labels: Tensor,
}

impl MentionDetector {
    /// Fits a detector to the mentions and entities of `train`, the training corpus of `backbone`.
    ///
    /// `engine` runs the encoder. `report_progress` receives the completed and the total units of
    /// work.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NoMentions`] if no document of `train` has an entity, and
    /// [`Error::Backbone`] if a document exceeds the encoder's limits or a tensor operation fails.
    pub fn fit(
        backbone: &Backbone,
        engine: Engine,
        train: &[Document],
        options: DetectorFitOptions,
        report_progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Self, Error> {
        let epoch_count = options.epoch_count;
        let documents = sample_documents(train);
        if documents.is_empty() {
            return Err(Error::NoMentions);
        }
        let entity_types = &backbone.config().entity_types;
        // No document is in fold `FOLD_COUNT`, so the last lexicon is built from all documents.
        let lexicons: Vec<_> = (0..=FOLD_COUNT)
            .into_par_iter()
            .map(|fold| build_out_of_fold_lexicon(&documents, fold, entity_types))
            .collect();
        let sources: Vec<_> = documents
            .iter()
            .zip(lexicons[..FOLD_COUNT].iter().cycle())
            .map(|(document, lexicon)| TrainingDocument { document, lexicon })
            .collect();
        let layer_count = options.layer_fraction * backbone.config().encoder.layer_count() as f64;
        let config = DetectorConfig {
            layer_count: (layer_count.round() as usize).max(1),
            entity_types: entity_types.clone(),
            pre_tokenizer: PreTokenizerConfig::from_corpus(&documents),
            features: collect_frequent_features(&sources),
            lexicon: lexicons[FOLD_COUNT].clone(),
        };

        let total_cost = documents.len() * (ENCODING_COST + (TAGGER_STEP_COST + 1) * epoch_count);
        let mut completed_cost = 0;
        let mut advance_progress = |cost: usize| {
            completed_cost += cost;
            report_progress(completed_cost, total_cost);
        };
        advance_progress(0);
        let mut tagger_examples = Vec::new();
        for chunk in sources.chunks(2 * rayon::current_num_threads()) {
            let examples: Vec<_> = chunk
                .par_iter()
                .map(|&source| TaggerExample::new(source, &config, backbone, engine))
                .collect::<Result<_, _>>()?;
            tagger_examples.extend(examples);
            advance_progress(ENCODING_COST * chunk.len());
        }

        let builder = ParameterBuilder::from_seed(options.seed, &Device::Cpu);
        let detector = Self::new(config, builder, backbone)?;
        let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
        detector.minimize_loss(
            &tagger_examples,
            epoch_count,
            &mut rng,
            &mut || advance_progress(TAGGER_STEP_COST),
            Self::compute_tagger_loss,
        )?;

        let mut coreference_examples = Vec::new();
        for example in &tagger_examples {
            coreference_examples.extend(detector.build_coreference_example(example, &mut rng)?);
        }
        advance_progress((tagger_examples.len() - coreference_examples.len()) * epoch_count);
        detector.minimize_loss(
            &coreference_examples,
            epoch_count,
            &mut rng,
            &mut || advance_progress(1),
            Self::compute_coreference_loss,
        )?;
        Ok(detector)
    }

    /// Takes one AdamW step for each of `examples` in each epoch, and calls `on_step` after each.
    /// Only the parameters that the loss depends on change.
    fn minimize_loss<T: Sync>(
        &self,
        examples: &[T],
        epoch_count: usize,
        rng: &mut ChaCha8Rng,
        on_step: &mut dyn FnMut(),
        compute_loss: impl Fn(&Self, &T, &mut ChaCha8Rng) -> candle_core::Result<Tensor> + Sync,
    ) -> candle_core::Result<()> {
        let config = AdamWConfig {
            step_count: epoch_count * examples.len(),
            warmup_fraction: 0.05,
            max_gradient_norm: 5.0,
            weight_decay: 0.01,
        };
        let learning_rates = self
            .parameters
            .iter()
            .map(|parameter| (parameter, LEARNING_RATE));
        let optimizer = AdamW::new(learning_rates, config, ENGINE)?;
        let mut shuffled_examples = Vec::from_iter(examples);
        let mut step_number = 0;
        for _ in 0..epoch_count {
            shuffled_examples.shuffle(rng);
            for example in &shuffled_examples {
                step_number += 1;
                // On a worker thread, a step's many parallel loops start without a thread switch.
                rayon::scope(|_| {
                    accumulate_gradients(&compute_loss(self, example, rng)?, &self.parameters)?;
                    optimizer.step(step_number)
                })?;
                on_step();
            }
        }
        Ok(())
    }

    /// Returns the negative log-likelihood of the gold tags and entity types, divided by the square
    /// root of the number of words.
    fn compute_tagger_loss(
        &self,
        example: &TaggerExample,
        rng: &mut ChaCha8Rng,
    ) -> candle_core::Result<Tensor> {
        let targets = build_targets(example.source.document, &self.config.entity_types)?;
        let log_likelihood = (self.tag_with_dropout(example, rng, true)? * targets)?.sum_all()?;
        let word_count = example.features.row_count();
        log_likelihood.affine(-1.0 / (word_count as f64).sqrt(), 0.0)
    }

    fn compute_coreference_loss(
        &self,
        example: &CoreferenceExample,
        rng: &mut ChaCha8Rng,
    ) -> candle_core::Result<Tensor> {
        let dropout = Dropout {
            rate: COREFERENCE_DROPOUT,
            seed: rng.random(),
        };
        let logits = self
            .coreference_model
            .forward(&example.pairs, Some(dropout))?;
        compute_classification_loss(
            &logits,
            &example.labels,
            ClassificationLoss::BinaryCrossEntropy,
        )?
        .affine(COREFERENCE_LOSS_SCALE, 0.0)
    }

    fn tag_with_dropout(
        &self,
        example: &TaggerExample,
        rng: &mut ChaCha8Rng,
        tracks_gradients: bool,
    ) -> candle_core::Result<Tensor> {
        let sample_dropout = &mut || Dropout {
            rate: TAGGER_DROPOUT,
            seed: rng.random(),
        };
        let word_states = example.word_states.to_dtype(DType::F32)?;
        self.tagger.forward(
            &word_states,
            &example.features,
            sample_dropout,
            tracks_gradients,
        )
    }

    /// Samples and labels pairs of the gold names in `example`. Returns `None` if it has no pair.
    fn build_coreference_example(
        &self,
        example: &TaggerExample,
        rng: &mut ChaCha8Rng,
    ) -> candle_core::Result<Option<CoreferenceExample>> {
        let TrainingDocument { document, lexicon } = example.source;
        let mut gold_mentions = Vec::new();
        for (entity_index, entity) in document.entities.iter().enumerate() {
            for mention in &entity.mentions {
                gold_mentions.push((mention.word_span.clone(), entity_index));
            }
        }
        gold_mentions.sort_by_key(|(word_span, _)| word_span.start);
        let (word_spans, entity_indices): (Vec<_>, Vec<_>) = gold_mentions.into_iter().unzip();
        // Dropout keeps the predicted types about as uncertain as they are on unseen documents.
        let tagger_output =
            TaggerOutput::from_tensor(&self.tag_with_dropout(example, rng, false)?)?;
        let word_states = example.word_states.to_dtype(DType::F32)?;
        let words = &document.words;
        let names = collect_names(words, &word_spans, &word_states, &tagger_output, lexicon)?;
        let featurizer = PairFeaturizer::new(&names, words, lexicon);
        let mut pairs = featurizer.list_pairs();
        pairs.shuffle(rng);
        pairs.truncate(MAX_PAIRS);
        if pairs.is_empty() {
            return Ok(None);
        }
        let get_entity = |name_index: usize| entity_indices[names[name_index].mention_indices[0]];
        let labels = pairs
            .iter()
            .flat_map(|&[first, second]| [0.0, f32::from(get_entity(first) == get_entity(second))]);
        Ok(Some(CoreferenceExample {
            labels: Tensor::from_iter(labels, &Device::Cpu)?.reshape(((), 2))?,
            pairs: PairBatch::new(&featurizer, &pairs)?,
        }))
    }
}

impl<'a> TaggerExample<'a> {
    fn new(
        source: TrainingDocument<'a>,
        config: &DetectorConfig,
        backbone: &Backbone,
        engine: Engine,
    ) -> Result<Self, Error> {
        let Document { title, words, .. } = source.document;
        let unannotated = create_unannotated_document(title, words.clone());
        let word_states = config.encode_words(&unannotated, backbone, engine)?;
        Ok(Self {
            source,
            word_states: word_states.to_dtype(DType::F16)?,
            features: build_feature_matrix(words, source.lexicon, &config.features),
        })
    }
}

/// Returns evenly spaced documents of `train` that have entities, with about [`MAX_WORDS`] words at
/// most.
fn sample_documents(train: &[Document]) -> Vec<&Document> {
    let word_count: usize = train.iter().map(|document| document.words.len()).sum();
    train
        .iter()
        .filter(|document| !document.entities.is_empty())
        .step_by(word_count.div_ceil(MAX_WORDS).max(1))
        .collect()
}

/// Builds a lexicon from the `documents` that are not in `fold`.
fn build_out_of_fold_lexicon(
    documents: &[&Document],
    fold: usize,
    entity_types: &Vocabulary,
) -> Lexicon {
    let other_documents: Vec<_> = documents
        .iter()
        .enumerate()
        .filter(|(index, _)| index % FOLD_COUNT != fold)
        .map(|(_, &document)| document)
        .collect();
    Lexicon::from_corpus(&other_documents, entity_types)
}

/// Returns the features that get an embedding. Some contain part of a word, so rare ones are not
/// stored.
fn collect_frequent_features(sources: &[TrainingDocument]) -> Vocabulary {
    let mut features = find_frequent_terms(sources.iter().map(|source| {
        let mut features = Vec::new();
        for_each_feature(&source.document.words, source.lexicon, |_, feature| {
            features.push(feature.to_owned());
        });
        features
    }));
    features.insert(BIAS_FEATURE.to_owned());
    Vocabulary::sorted(features)
}
