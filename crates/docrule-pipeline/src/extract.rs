//! Extraction from raw text: finds entities, predicts their facts, and gives the origin of each fact.

mod proofs;
mod support;

use std::collections::{HashMap, HashSet};

use docrule_data::{
    Document, ExtractedEntity, ExtractedFact, Extraction, FactReason, Origin, Prediction, RawText,
    TextSpan,
};
use docrule_decode::DocumentScores;
use docrule_refine::Action;
use docrule_text::{AnnotatedText, Annotator};
use rayon::prelude::*;

use self::{
    proofs::{FactKey, ProofConverter},
    support::SupportIndex,
};
use crate::{
    component::{Component, ComponentKind},
    error::Error,
    options::{PredictOptions, PredictionMode},
    pipeline::{Pipeline, find_component},
    predict::DocumentPredictions,
};

/// The number of texts that a GPU annotates and scores together. They make several of the backbone's
/// batches, so that the GPU computes one while the CPU refines the facts of another.
const GPU_BATCH_SIZE: usize = 256;

/// The number of texts per thread that a CPU has in progress, which bounds its memory.
const CPU_TEXTS_PER_THREAD: usize = 4;

/// The positions of a document's entities and sentences in its raw text.
struct TextLayout {
    entities: Vec<ExtractedEntity>,
    sentences: Vec<TextSpan>,
}

impl Pipeline {
    /// Extracts the entities and facts of raw `texts`, and returns one result for each, in order.
    ///
    /// One call for many texts is faster than one call for each: a GPU encodes them in batches, and a CPU
    /// in parallel. A text that cannot be processed has an error at its index and does not affect the
    /// others. An extraction has only accepted facts, always with their reasons, so the mode of `options`
    /// only selects whether the refiner runs.
    pub fn extract(
        &self,
        texts: &[RawText],
        options: &PredictOptions,
    ) -> Vec<Result<Extraction, Error>> {
        let _span = tracing::debug_span!("extract", text_count = texts.len()).entered();
        if !self.backbone().device().is_cpu() {
            let batches = texts.chunks(GPU_BATCH_SIZE);
            return batches
                .flat_map(|batch| self.extract_batch(batch, options))
                .collect();
        }
        // A CPU gains nothing from encoding texts together. With one task for each text, the sequential
        // stages of one overlap the parallel stages of another.
        let mut results = Vec::with_capacity(texts.len());
        for group in texts.chunks(CPU_TEXTS_PER_THREAD * rayon::current_num_threads()) {
            results.par_extend(
                group
                    .par_chunks(1)
                    .flat_map_iter(|batch| self.extract_batch(batch, options)),
            );
        }
        results
    }

    fn extract_batch(
        &self,
        texts: &[RawText],
        options: &PredictOptions,
    ) -> Vec<Result<Extraction, Error>> {
        let annotator = Annotator {
            backbone: self.backbone(),
            engine: self.select_engine(options),
            detector: find_component!(self, MentionDetector).map(Box::as_ref),
        };
        // `documents` and `layouts` have an element for each text whose status is `Ok`.
        let mut documents = Vec::with_capacity(texts.len());
        let mut layouts = Vec::with_capacity(texts.len());
        let statuses =
            Vec::from_iter(annotate_texts(&annotator, texts).into_iter().map(|result| {
                result.map(
                    |AnnotatedText {
                         document,
                         entities,
                         sentences,
                     }| {
                        documents.push(document);
                        layouts.push(TextLayout {
                            entities,
                            sentences,
                        });
                    },
                )
            }));
        let fact_lists = self.process_scores(&documents, options, |index, scores| {
            self.extract_facts(&documents[index], &layouts[index], scores, options)
        });

        let mut outputs = layouts.into_iter().zip(fact_lists);
        let build_extraction = |(text, status): (&RawText, Result<(), Error>)| {
            status?;
            let (layout, facts) = outputs.next().expect("every annotated text was scored");
            Ok(Extraction {
                id: text.id.clone(),
                text: text.text.clone(),
                entities: layout.entities,
                facts: facts?,
                metadata: text.metadata.clone(),
                error: None,
            })
        };
        texts.iter().zip(statuses).map(build_extraction).collect()
    }

    /// Returns the accepted facts of `document`, in descending order of probability.
    fn extract_facts(
        &self,
        document: &Document,
        layout: &TextLayout,
        mut scores: DocumentScores,
        options: &PredictOptions,
    ) -> Result<Vec<ExtractedFact>, Error> {
        let mode = match options.mode {
            PredictionMode::Refined | PredictionMode::Explained => PredictionMode::Explained,
            PredictionMode::Raw | PredictionMode::Candidates { .. } => PredictionMode::Raw,
        };
        // A fact's origin depends on whether the backbone alone accepts it. The decoded facts tell that,
        // unless LogiRE or MILR took part in decoding.
        let logic_reason = self.describe_logic_component();
        let facts_without_logic = logic_reason.map(|_| self.select_top_k(&scores.margins, None));
        let facts = self.decode_facts(document, &mut scores, mode)?;
        let backbone_facts = facts_without_logic.as_ref().unwrap_or(&facts).iter();
        let backbone_keys = backbone_facts
            .filter(|fact| fact.accepted)
            .map(|fact| FactKey {
                head: fact.head,
                relation: self.relations().get_name(fact.relation),
                tail: fact.tail,
            });
        let backbone_keys = backbone_keys.collect();
        let refined = self.refine_facts(document, &scores, &facts, mode)?;
        Ok(build_facts(
            document,
            layout,
            refined,
            &backbone_keys,
            logic_reason,
        ))
    }

    /// Returns the reason for a fact that decoding accepted and the backbone alone would reject, or `None`
    /// if the pipeline has no component that does so.
    fn describe_logic_component(&self) -> Option<&'static str> {
        if self.has_component(ComponentKind::Milr) {
            Some("MILR's 0/1 program chose it, with the other facts, to obey its rules")
        } else if self.has_component(ComponentKind::Logire) {
            Some("LogiRE's rules raised its score above the threshold")
        } else {
            None
        }
    }
}

/// Annotates a batch of texts. If the encoder fails on the batch, it is bisected, so that only the text at
/// fault fails.
fn annotate_texts(annotator: &Annotator, texts: &[RawText]) -> Vec<Result<AnnotatedText, Error>> {
    match annotator.annotate_texts(texts) {
        Ok(results) => results.into_iter().map(|result| Ok(result?)).collect(),
        Err(error) if texts.len() == 1 => vec![Err(error.into())],
        Err(_) => {
            let halves = texts.chunks(texts.len().div_ceil(2));
            halves
                .flat_map(|half| annotate_texts(annotator, half))
                .collect()
        }
    }
}

/// Converts the `refined` predictions to facts with their origin, reasons and supporting text.
/// `backbone_keys` are the facts that the backbone alone accepts, and `logic_reason` explains those that
/// neither it nor the refiner added.
fn build_facts(
    document: &Document,
    layout: &TextLayout,
    refined: DocumentPredictions,
    backbone_keys: &HashSet<FactKey>,
    logic_reason: Option<&str>,
) -> Vec<ExtractedFact> {
    let DocumentPredictions {
        mut predictions,
        changes,
        ..
    } = refined;
    let get_probability = |prediction: &Prediction| prediction.score.unwrap_or(1.0);
    predictions.sort_by(|left, right| get_probability(right).total_cmp(&get_probability(left)));

    let additions = changes
        .iter()
        .filter(|change| change.action == Action::Added);
    let refiner_reasons: HashMap<FactKey, _> = additions
        .map(|change| (FactKey::from(change), &change.reasons))
        .collect();
    let proof_converter = ProofConverter::new(document, &predictions);
    let explain_inference = |key: FactKey| match refiner_reasons.get(&key) {
        Some(reasons) => reasons
            .iter()
            .map(|reason| proof_converter.convert_reason(reason))
            .collect(),
        None => Vec::from_iter(logic_reason.map(|text| FactReason {
            text: text.to_owned(),
            log_odds: None,
            proof: None,
        })),
    };

    let support_index = SupportIndex::new(&layout.entities, &layout.sentences);
    let build_fact = |prediction: &Prediction| {
        let key = FactKey::from(prediction);
        let is_predicted = backbone_keys.contains(&key);
        let support = support_index.find_support(prediction);
        ExtractedFact {
            head: prediction.head,
            relation: prediction.relation.clone(),
            tail: prediction.tail,
            probability: get_probability(prediction),
            origin: if is_predicted {
                Origin::Predicted
            } else {
                Origin::Inferred
            },
            head_mention: support.head_mention,
            tail_mention: support.tail_mention,
            sentences: support.sentences,
            reasons: if is_predicted {
                Vec::new()
            } else {
                explain_inference(key)
            },
        }
    };
    predictions.iter().map(build_fact).collect()
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use docrule_backbone::{Architecture, Backbone, EncoderInit};
    use docrule_data::{Entity, InputMention, Label, Mention, Words};
    use serde_json::json;

    use super::*;
    use crate::precision::Precision;

    /// Returns an untrained pipeline whose threshold is so low that it accepts every fact.
    fn create_pipeline() -> Pipeline {
        let create_entity = |index: usize| Entity {
            mentions: vec![Mention {
                name: index.to_string(),
                entity_type: "person".into(),
                word_span: index..index + 1,
                char_span: None,
            }],
        };
        let document = Document {
            title: "train".into(),
            words: Words::from_sentences([["Ada", "met", "Kai"]]),
            entities: vec![create_entity(0), create_entity(2)],
            labels: Some(vec![Label {
                head: 0,
                tail: 1,
                relation: "met".into(),
                evidence: Vec::new(),
            }]),
        };
        let settings = json!({
            "window": 32, "overlap": 0, "typed_markers": true, "nearest_mentions": true,
            "type_prior": false, "block": 4, "max_labels": 1,
        });
        let encoder = json!({"width": 8, "layers": 1, "heads": 2});
        let backbone = Backbone::new(
            Architecture::Atlop,
            serde_json::from_value(settings).unwrap(),
            EncoderInit::Scratch(serde_json::from_value(encoder).unwrap()),
            &[document],
            1,
            &Device::Cpu,
        );
        let mut pipeline = Pipeline::new(backbone.unwrap(), Precision::F32);
        pipeline.set_threshold(Some(-10.0));
        pipeline
    }

    /// Returns a text in which each word, of three characters, is a mention.
    fn create_text(text: &str) -> RawText {
        let mentions = (0..text.len()).step_by(4).map(|start| InputMention {
            char_span: start..start + 3,
            entity_type: Some("person".into()),
            ..InputMention::default()
        });
        RawText {
            mentions: Some(mentions.collect()),
            ..RawText::new(text, text)
        }
    }

    #[test]
    fn batch_gives_the_results_of_single_texts_and_isolates_failures() {
        let pipeline = create_pipeline();
        let texts = [
            RawText::new("no mentions", "Ada Kai"),
            create_text("Ada Kai"),
            create_text("Ada K"),
            create_text("Ada Kai Gus"),
        ];
        let options = PredictOptions::default();
        let batched = pipeline.extract_batch(&texts, &options);
        let fact_counts = batched
            .iter()
            .map(|result| Some(result.as_ref().ok()?.facts.len()));
        assert_eq!(Vec::from_iter(fact_counts), [None, Some(2), None, Some(6)]);
        for (batched, single) in batched.into_iter().zip(pipeline.extract(&texts, &options)) {
            let format_error = |error: Error| error.to_string();
            assert_eq!(batched.map_err(format_error), single.map_err(format_error));
        }
    }
}
