//! Logits that depend only on the entity types of a pair, and are added to any head's.
//!
//! Adam moves a bias by about one learning rate in a step, which is far too slow to reach the log
//! frequency of a rare relation. Initializing these logits from counts frees the head from learning
//! the frequencies.

use candle_core::Tensor;
use docrule_data::Document;
use docrule_kernels::{CsrMatrix, Init, Parameter, ParameterBuilder, Reduction};

use crate::{
    batch::Batch, config::BackboneConfig, context::ForwardContext, error::Error, pairs::PairChunk,
};

/// The pseudocount that is added to an observed count and to its expectation, so that a rare entity
/// type has little effect.
const PSEUDOCOUNT: f64 = 1.0;

/// A learned row of logits for the subject's type, plus one for the object's type.
pub struct TypePrior {
    /// `[2 * type_count, class_count]`: the subject types, followed by the object types.
    logits: Parameter,
    /// The number of entity types, of which the last represents all unknown types.
    type_count: u32,
}

impl TypePrior {
    /// Creates the prior. Unless `builder` has stored values, it starts at the frequencies in
    /// `train`.
    pub fn new(
        config: &BackboneConfig,
        train: &[Document],
        builder: &mut ParameterBuilder,
    ) -> Result<Self, Error> {
        let type_count = config.entity_types.len() + 1;
        let shape = [2 * type_count, config.class_count()];
        let initial_logits = compute_initial_logits(config, train, type_count);
        Ok(Self {
            logits: builder.create_parameter(
                "head.prior",
                &shape,
                Init::Values(&initial_logits),
            )?,
            type_count: type_count as u32,
        })
    }

    /// Returns a row of logits for each ordered pair of `chunk`.
    pub(crate) fn compute_logits(
        &self,
        batch: &Batch,
        chunk: &PairChunk,
        context: &ForwardContext,
    ) -> candle_core::Result<Tensor> {
        let mut selection = CsrMatrix::default();
        for pair in &chunk.ordered_pairs {
            let type_ids = &batch.documents[pair.document_index]
                .tokenized
                .entity_type_ids;
            let [subject_type, object_type] = pair.entities.map(|entity| type_ids[entity as usize]);
            selection.push_row([subject_type, self.type_count + object_type]);
        }
        let table = self.logits.to_tensor(context.tracks_gradients);
        context
            .engine
            .sparse_matmul(&table, &selection, Reduction::Sum)
    }
}

/// Returns the naive Bayes logits, in the layout of [`TypePrior::logits`]. The subject and the
/// object each contribute half of a relation's log frequency, plus the log lift of their type.
fn compute_initial_logits(
    config: &BackboneConfig,
    train: &[Document],
    type_count: usize,
) -> Vec<f32> {
    let class_count = config.class_count();
    // The number of ordered pairs whose subject, or equally whose object, has each type.
    let mut pair_counts = vec![0.0; type_count];
    let mut fact_counts = vec![vec![0.0; class_count]; 2 * type_count];
    for document in train {
        let type_ids: Vec<_> = document
            .entities
            .iter()
            .map(|entity| config.get_type_id(entity.entity_type()) as usize)
            .collect();
        for &type_id in &type_ids {
            pair_counts[type_id] += type_ids.len() as f64 - 1.0;
        }
        for label in document.facts() {
            // An invalid label is skipped here, and the trainer reports it.
            if let Some(relation) = config.relations.get_id(&label.relation)
                && let Some(&subject_type) = type_ids.get(label.head)
                && let Some(&object_type) = type_ids.get(label.tail)
            {
                let class = relation as usize + 1;
                fact_counts[subject_type][class] += 1.0;
                fact_counts[type_count + object_type][class] += 1.0;
            }
        }
    }

    let total_pair_count = pair_counts.iter().sum::<f64>() + PSEUDOCOUNT;
    let frequencies: Vec<_> = (0..class_count)
        .map(|class| {
            let fact_count: f64 = fact_counts[..type_count].iter().map(|row| row[class]).sum();
            (fact_count + PSEUDOCOUNT) / total_pair_count
        })
        .collect();
    let mut logits = Vec::with_capacity(2 * type_count * class_count);
    for (type_fact_counts, pair_count) in fact_counts.iter().zip(pair_counts.iter().cycle()) {
        // The threshold class starts at 0.
        logits.push(0.0);
        for (fact_count, frequency) in type_fact_counts.iter().zip(&frequencies).skip(1) {
            let expected_count = frequency * pair_count;
            let lift = (fact_count + PSEUDOCOUNT) / (expected_count + PSEUDOCOUNT);
            logits.push((frequency.sqrt() * lift).ln() as f32);
        }
    }
    logits
}
