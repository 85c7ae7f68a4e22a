//! Converts a raw text to the document that a model scores, and keeps its character offsets.

use std::{collections::BTreeMap, ops::Range};

use candle_core::Tensor;
use docrule_backbone::{Backbone, MAX_ENTITIES, TokenizedDocument};
use docrule_data::{
    Document, Entity, ExtractedEntity, InputMention, MAX_TEXT_BYTES, Mention, RawText, TextSpan,
    segment::{compute_char_starts, convert_byte_span},
};
use docrule_kernels::Engine;
use rayon::prelude::*;

use crate::{
    Error,
    canonical_name::select_canonical_name,
    coreference::names::group_by_spelling,
    detector::{MentionDetector, TaggedDocument, create_unannotated_document},
    pre_tokenizer::{PreTokenizedText, PreTokenizerConfig},
};

/// The maximum number of distinct names in a text. Coreference scores every pair of them.
const MAX_NAMES: usize = 2 * MAX_ENTITIES;

/// Finds the sentences, mentions and entities of raw texts, for one model.
#[derive(Clone, Copy)]
pub struct Annotator<'a> {
    /// The model's network.
    pub backbone: &'a Backbone,
    /// The compute engine of the backbone's encoder.
    pub engine: Engine,
    /// The model's mention detector. Without one, every text must provide its mentions, and they
    /// are grouped by spelling.
    pub detector: Option<&'a MentionDetector>,
}

/// A text with its entities and sentences.
#[derive(Clone, Debug)]
pub struct AnnotatedText {
    /// The model's input. The first mention of each entity has the entity's canonical name.
    pub document: Document,
    /// The same entities for output, with the entity types that the input provided.
    pub entities: Vec<ExtractedEntity>,
    /// The sentences, in text order. No mention crosses a sentence boundary.
    pub sentences: Vec<TextSpan>,
}

/// A provided or detected mention, with the annotations that the input provided for it.
#[derive(PartialEq)]
struct LocatedMention<'a> {
    word_span: Range<usize>,
    entity_type: Option<&'a str>,
    entity_key: Option<&'a str>,
}

/// A text that is split into words, before encoding.
struct PreparedText<'a> {
    raw: &'a RawText,
    /// The byte offset of each character, followed by the length of the text.
    char_starts: Vec<usize>,
    pre_tokenized: PreTokenizedText,
    /// The mentions that the input provides.
    mentions: Vec<LocatedMention<'a>>,
    /// The words, without entities.
    document: Document,
    /// The encoder's input, or `None` if the detector has nothing to predict.
    tokenized: Option<TokenizedDocument>,
}

impl Annotator<'_> {
    /// Splits each of `texts` into words, and predicts the mentions, entity types and coreference
    /// that it does not provide. The encoder processes the texts in batches.
    ///
    /// The result has one entry for each text. That entry is an error if the text exceeds a limit,
    /// provides invalid mentions, or needs a detector that the model lacks.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Backbone`] if the encoder fails.
    pub fn annotate_texts(
        &self,
        texts: &[RawText],
    ) -> Result<Vec<Result<AnnotatedText, Error>>, Error> {
        let prepared: Vec<_> = texts.par_iter().map(|raw| self.prepare_text(raw)).collect();
        let inputs = Vec::from_iter(prepared.iter().flatten().flat_map(|text| &text.tokenized));
        let layer_count = self
            .detector
            .map_or(0, |detector| detector.config.layer_count);
        let mut word_states = self
            .backbone
            .compute_word_states(&inputs, layer_count, self.engine)?
            .into_iter();
        let states_by_text = Vec::from_iter(prepared.iter().map(|text| match text {
            Ok(text) if text.tokenized.is_some() => word_states.next(),
            _ => None,
        }));
        Ok(prepared
            .into_par_iter()
            .zip(states_by_text)
            .map(|(text, word_states)| self.annotate_text(text?, word_states))
            .collect())
    }

    /// Validates `raw`, splits it into words, and tokenizes it if the detector must run.
    fn prepare_text<'a>(&self, raw: &'a RawText) -> Result<PreparedText<'a>, Error> {
        let reject = |cause: String| Error::invalid_text(&raw.id, cause);
        if raw.text.len() > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(reject(format!(
                "the text is longer than the limit of {limit} MiB"
            )));
        }
        if raw.mentions.is_none() && self.detector.is_none() {
            return Err(reject(
                "the text provides no mentions, and this model has not learned to find them".into(),
            ));
        }
        let char_starts = compute_char_starts(&raw.text);
        let input_mentions = raw.mentions.as_deref().unwrap_or_default();
        let byte_spans: Vec<_> = input_mentions
            .iter()
            .map(|mention| resolve_byte_span(mention, &raw.text, &char_starts))
            .collect::<Result<_, _>>()
            .map_err(reject)?;
        let pre_tokenizer = match self.detector {
            Some(detector) => &detector.config.pre_tokenizer,
            None => &PreTokenizerConfig::default(),
        };
        let pre_tokenized = pre_tokenizer.split_text(&raw.text, &byte_spans);
        let mut mentions = Vec::new();
        for (mention, byte_span) in input_mentions.iter().zip(&byte_spans) {
            let word_span = pre_tokenized.find_word_span(byte_span);
            if word_span.is_empty() {
                return Err(reject(format!(
                    "the mention at {:?} is only white space",
                    mention.char_span
                )));
            }
            mentions.push(LocatedMention {
                word_span,
                entity_type: mention.entity_type.as_deref(),
                entity_key: mention.entity_key.as_deref(),
            });
        }

        let is_fully_annotated = raw.mentions.is_some()
            && mentions.iter().all(|mention| {
                let has_known_type = mention.entity_type.is_some_and(|name| self.has_type(name));
                mention.entity_key.is_some() && has_known_type
            });
        let document = create_unannotated_document(&raw.id, pre_tokenized.to_words());
        let needs_detector =
            self.detector.is_some() && !is_fully_annotated && !document.words.is_empty();
        let tokenized = needs_detector
            .then(|| self.backbone.tokenize(&document))
            .transpose()?;
        Ok(PreparedText {
            raw,
            char_starts,
            pre_tokenized,
            mentions,
            document,
            tokenized,
        })
    }

    /// Completes the annotation of `text`. `word_states` has shape `[word_count, hidden_size]`, and
    /// is `None` unless the text was tokenized.
    fn annotate_text(
        &self,
        text: PreparedText,
        word_states: Option<Tensor>,
    ) -> Result<AnnotatedText, Error> {
        let PreparedText {
            raw,
            char_starts,
            mut pre_tokenized,
            mut mentions,
            document,
            ..
        } = text;
        let tagged = match self.detector.zip(word_states) {
            Some((detector, word_states)) => Some(detector.tag_document(&document, word_states)?),
            None => None,
        };
        if let Some(tagged) = &tagged
            && raw.mentions.is_none()
        {
            let word_spans = tagged.decode_mentions(|index| pre_tokenized.starts_paragraph(index));
            mentions.extend(word_spans.into_iter().map(|word_span| LocatedMention {
                word_span,
                entity_type: None,
                entity_key: None,
            }));
        }
        mentions.sort_by_key(|mention| {
            let Range { start, end } = mention.word_span;
            (start, end, mention.entity_key, mention.entity_type)
        });
        mentions.dedup();
        for mention in &mentions {
            pre_tokenized.remove_sentence_breaks(&mention.word_span);
        }

        let create_text_span = |byte_span: Range<usize>| {
            let Range { start, end } = convert_byte_span(&char_starts, &byte_span);
            TextSpan {
                start,
                end,
                text: raw.text[byte_span].to_owned(),
            }
        };
        let mut model_entities = Vec::new();
        let mut output_entities = Vec::new();
        for cluster in cluster_mentions(&mentions, &document, tagged.as_ref())? {
            let provided_type = cluster.iter().find_map(|mention| mention.entity_type);
            let model_type = self
                .select_entity_type(provided_type, &cluster, tagged.as_ref())
                .map_err(|cause| Error::invalid_text(&raw.id, cause))?;
            let text_spans =
                Vec::from_iter(cluster.iter().map(|mention| {
                    create_text_span(pre_tokenized.get_byte_span(&mention.word_span))
                }));
            let entity = build_entity(&cluster, &text_spans, model_type, &pre_tokenized);
            let id = cluster[0]
                .entity_key
                .filter(|key| !key.starts_with(InputMention::ANONYMOUS_KEY_PREFIX));
            output_entities.push(ExtractedEntity {
                id: id.map(str::to_owned),
                name: entity.name().to_owned(),
                entity_type: provided_type.unwrap_or(model_type).to_owned(),
                mentions: text_spans,
            });
            model_entities.push(entity);
        }
        let sentence_spans = pre_tokenized.find_sentence_spans();
        Ok(AnnotatedText {
            document: Document {
                entities: model_entities,
                ..create_unannotated_document(&raw.id, pre_tokenized.to_words())
            },
            entities: output_entities,
            sentences: sentence_spans.into_iter().map(create_text_span).collect(),
        })
    }

    /// Returns whether the model was trained with `entity_type`.
    fn has_type(&self, entity_type: &str) -> bool {
        let entity_types = &self.backbone.config().entity_types;
        entity_types.get_id(entity_type).is_some()
    }

    /// Returns the entity type of `cluster` in the model's input: `provided_type` if the model has
    /// that type, and otherwise the predicted one.
    fn select_entity_type<'a>(
        &self,
        provided_type: Option<&'a str>,
        cluster: &[&LocatedMention],
        tagged: Option<&TaggedDocument<'a>>,
    ) -> Result<&'a str, String> {
        let config = self.backbone.config();
        match (provided_type, tagged) {
            (Some(name), _) if self.has_type(name) => Ok(name),
            (_, Some(tagged)) => {
                Ok(tagged.predict_entity_type(cluster.iter().map(|mention| &mention.word_span)))
            }
            _ if !config.uses_entity_types() => Ok(provided_type.unwrap_or("entity")),
            _ => Err(format!(
                "a mention has {}, and this model needs one of {:?}",
                provided_type.map_or("no type".to_owned(), |name| format!("the type {name:?}")),
                Vec::from_iter(config.entity_types.iter())
            )),
        }
    }
}

/// Validates the character offsets of `mention` against `text`, and converts them to byte offsets.
fn resolve_byte_span(
    mention: &InputMention,
    text: &str,
    char_starts: &[usize],
) -> Result<Range<usize>, String> {
    const UNIT_HINT: &str = "offsets count Unicode code points from 0, not bytes or UTF-16 units";
    let char_span = &mention.char_span;
    let char_count = char_starts.len() - 1;
    if char_span.is_empty() || char_span.end > char_count {
        return Err(format!(
            "the mention at {char_span:?} is not a span of the text's {char_count} characters; \
             {UNIT_HINT}"
        ));
    }
    let byte_span = char_starts[char_span.start]..char_starts[char_span.end];
    let actual = &text[byte_span.clone()];
    match &mention.text {
        Some(expected) if expected != actual => Err(format!(
            "the text at {char_span:?} is {actual:?}, not the mention {expected:?}; {UNIT_HINT}"
        )),
        _ => Ok(byte_span),
    }
}

/// Clusters `mentions` into entities. The clusters and their mentions are in text order.
fn cluster_mentions<'a, 'b>(
    mentions: &'a [LocatedMention<'b>],
    document: &Document,
    tagged: Option<&TaggedDocument>,
) -> Result<Vec<Vec<&'a LocatedMention<'b>>>, Error> {
    // Provided entities are kept, and mentions with different provided types are never merged.
    let mut partitions = BTreeMap::<_, Vec<&LocatedMention>>::new();
    for mention in mentions {
        let entity_type = mention.entity_type.filter(|_| mention.entity_key.is_none());
        let partition = partitions.entry((mention.entity_key, entity_type));
        partition.or_default().push(mention);
    }
    let mut clusters = Vec::new();
    for ((entity_key, _), partition) in partitions {
        if entity_key.is_some() {
            clusters.push(partition);
            continue;
        }
        let word_spans = Vec::from_iter(partition.iter().map(|mention| mention.word_span.clone()));
        let spelling_groups = group_by_spelling(&document.words, &word_spans);
        if spelling_groups.len() > MAX_NAMES {
            let cause = format!(
                "the text has {} different names, and the limit is {MAX_NAMES}",
                spelling_groups.len()
            );
            return Err(Error::invalid_text(&document.title, cause));
        }
        let index_clusters = match tagged {
            Some(tagged) => tagged.resolve_coreference(&word_spans)?,
            None => spelling_groups,
        };
        for indices in index_clusters {
            clusters.push(indices.into_iter().map(|index| partition[index]).collect());
        }
    }
    clusters.sort_by_key(|cluster| (cluster[0].word_span.start, cluster[0].word_span.end));
    Ok(clusters)
}

/// Builds the model's entity for `cluster`. `text_spans` has one entry for each of its mentions.
fn build_entity(
    cluster: &[&LocatedMention],
    text_spans: &[TextSpan],
    entity_type: &str,
    pre_tokenized: &PreTokenizedText,
) -> Entity {
    let mut mentions = Vec::with_capacity(cluster.len());
    for (mention, text_span) in cluster.iter().zip(text_spans) {
        mentions.push(Mention {
            name: pre_tokenized.format_name(&mention.word_span),
            entity_type: entity_type.to_owned(),
            word_span: mention.word_span.clone(),
            char_span: Some(text_span.char_span()),
        });
    }
    let names = Vec::from_iter(mentions.iter().map(|mention| mention.name.as_str()));
    let canonical_index = select_canonical_name(&names);
    // The first mention also names the entity in proofs.
    mentions[..=canonical_index].rotate_right(1);
    Entity { mentions }
}
