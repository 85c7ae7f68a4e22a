//! A tokenized training document with its targets.

use std::collections::BTreeMap;

use candle_core::{DType, Tensor};
use docrule_backbone::{Backbone, TokenizedDocument};
use docrule_data::{Document, get_pair_index};

use crate::error::Error;

/// A tokenized training document with its targets.
pub struct Example {
    pub input: TokenizedDocument,
    /// The type of each entity.
    pub entity_types: Vec<String>,
    /// The position of each true relation in the document's logits.
    pub labels: Vec<LogitIndex>,
    /// The evidence of each unordered pair, with the lower entity index first. The targets of both
    /// orders of a pair are concatenated. The map is empty if the source has no sentence boundaries.
    pub evidence: BTreeMap<[u32; 2], Vec<EvidenceTarget>>,
    /// The number of ordered pairs that have at least one relation.
    pub positive_pair_count: usize,
}

/// A position in logits of shape `[pair_count, class_count]`.
#[derive(Clone, Copy)]
pub struct LogitIndex {
    pub row: usize,
    pub column: usize,
}

/// One sentence in the evidence distribution of an ordered pair.
pub struct EvidenceTarget {
    pub sentence_index: usize,
    /// The fraction of the pair's citations that are of this sentence.
    pub probability: f32,
}

impl Example {
    pub fn new(document: &Document, backbone: &Backbone) -> Result<Self, Error> {
        let title = &document.title;
        let entity_count = document.entities.len();
        let Some(labels) = &document.labels else {
            return Err(Error::TrainingCorpus(format!(
                "has a document without labels, {title:?}"
            )));
        };
        let convert_error = |cause| Error::TrainingCorpus(format!("has the {cause}"));
        let input = backbone.tokenize(document).map_err(convert_error)?;
        backbone.check_trainable(&input).map_err(convert_error)?;

        let sentence_count = if document.has_sentences() {
            input.sentence_token_ranges().len()
        } else {
            0
        };
        let mut logit_indices = Vec::new();
        let mut citations_by_pair = BTreeMap::<[usize; 2], Vec<usize>>::new();
        for label in labels {
            if label.head == label.tail || label.head.max(label.tail) >= entity_count {
                return Err(Error::TrainingCorpus(format!(
                    "has, in {title:?}, an impossible {label:?}"
                )));
            }
            let Some(relation_id) = backbone.config().relations.get_id(&label.relation) else {
                return Err(Error::TrainingCorpus(format!(
                    "has, in {title:?}, the relation {:?}, which the initial model does not have",
                    label.relation
                )));
            };
            logit_indices.push(LogitIndex {
                row: get_pair_index(entity_count, label.head, label.tail),
                // Column 0 is the class of no relation.
                column: relation_id as usize + 1,
            });
            let citations = label
                .evidence
                .iter()
                .filter(|&&index| index < sentence_count);
            citations_by_pair
                .entry([label.head, label.tail])
                .or_default()
                .extend(citations);
        }
        let entities = document.entities.iter();
        Ok(Self {
            input,
            entity_types: entities
                .map(|entity| entity.entity_type().to_owned())
                .collect(),
            labels: logit_indices,
            positive_pair_count: citations_by_pair.len(),
            evidence: build_evidence_targets(citations_by_pair),
        })
    }
}

/// Converts the cited sentence indices of each ordered pair to distributions, by unordered pair.
fn build_evidence_targets(
    citations_by_pair: BTreeMap<[usize; 2], Vec<usize>>,
) -> BTreeMap<[u32; 2], Vec<EvidenceTarget>> {
    let mut evidence = BTreeMap::<_, Vec<_>>::new();
    for ([head, tail], mut citations) in citations_by_pair {
        if citations.is_empty() {
            continue;
        }
        citations.sort_unstable();
        let targets = citations.chunk_by(usize::eq).map(|repeats| EvidenceTarget {
            sentence_index: repeats[0],
            probability: repeats.len() as f32 / citations.len() as f32,
        });
        let pair = [head.min(tail) as u32, head.max(tail) as u32];
        evidence.entry(pair).or_default().extend(targets);
    }
    evidence
}

/// Returns the position of each true relation in the concatenated logits of `examples`.
pub fn list_labels(examples: &[&Example]) -> Vec<LogitIndex> {
    let mut labels = Vec::new();
    let mut first_row = 0;
    for example in examples {
        labels.extend(example.labels.iter().map(|label| LogitIndex {
            row: first_row + label.row,
            column: label.column,
        }));
        first_row += example.input.pair_count();
    }
    labels
}

/// Returns a tensor of the shape of `logits`, with ones at `labels` and zeros elsewhere. Only the
/// indices are uploaded to the device.
pub fn build_label_tensor(labels: &[LogitIndex], logits: &Tensor) -> candle_core::Result<Tensor> {
    let (row_count, column_count) = logits.dims2()?;
    let device = logits.device();
    let tensor = Tensor::zeros(row_count * column_count, DType::F32, device)?;
    if !labels.is_empty() {
        let indices = labels
            .iter()
            .map(|label| (label.row * column_count + label.column) as u32);
        let ones = Tensor::ones(labels.len(), DType::F32, device)?;
        tensor.scatter_set(&Tensor::from_iter(indices, device)?, &ones, 0)?;
    }
    tensor.reshape((row_count, column_count))
}
