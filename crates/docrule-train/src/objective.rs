//! The loss of one training step, and its gradient.

use std::collections::HashMap;

use candle_core::Tensor;
use docrule_backbone::{Backbone, EncodedBatch, ForwardContext, PairChunk};
use docrule_kernels::{CsrMatrix, Engine, Parameter, Reduction, accumulate_gradients};
use docrule_loss::{
    ConsistencyLoss, compute_adaptive_threshold_loss, compute_atgl_loss,
    compute_binary_cross_entropy,
};

use crate::{
    error::Error,
    evidence::{compute_kl_divergence, compute_supervised_loss},
    example::{Example, LogitIndex, build_label_tensor, list_labels},
    recipe::{ClassificationLoss, LogicMethod, LossReduction, Recipe},
};

#[derive(Clone, Copy)]
pub enum LossKind {
    Classification,
    Rules,
    Evidence,
}

/// One unweighted summand of a batch's mean loss, as a detached scalar on the device.
pub struct LossTerm {
    pub kind: LossKind,
    pub value: Tensor,
}

/// The loss function of one batch.
pub struct Objective<'a> {
    pub recipe: &'a Recipe,
    pub backbone: &'a Backbone,
    pub teacher: Option<&'a Backbone>,
    pub consistency_loss: &'a ConsistencyLoss,
    pub engine: Engine,
    /// The whole batch, which determines the divisor of each mean.
    pub batch: &'a [&'a Example],
    /// The weight of the rule loss in this step. At 0, that loss is not computed.
    pub rule_weight: f64,
    /// The maximum number of pair chunks whose autograd graphs are held at once. A micro-batch with
    /// more is backpropagated one chunk at a time.
    pub max_held_chunks: usize,
    /// Whether to compute the loss on gold evidence, if there is no teacher.
    pub has_evidence_loss: bool,
    /// The terms that have been computed so far.
    pub loss_terms: Vec<LossTerm>,
}

/// Examples of a batch that are encoded together, with the encoder's outputs.
struct MicroBatch<'a> {
    examples: &'a [&'a Example],
    student: EncodedBatch<'a>,
    teacher: Option<EncodedBatch<'a>>,
}

impl Objective<'_> {
    /// Adds the gradient of the loss on `examples`, a part of the batch, to the backbone's parameters.
    pub fn backpropagate(
        &mut self,
        examples: &[&Example],
        context: &mut ForwardContext,
    ) -> Result<(), Error> {
        let inputs = Vec::from_iter(examples.iter().map(|example| &example.input));
        let teacher = self.teacher.map(|teacher| {
            teacher.encode(&inputs, &mut ForwardContext::for_inference(self.engine))
        });
        let micro_batch = MicroBatch {
            examples,
            teacher: teacher.transpose()?,
            student: self.backbone.encode(&inputs, context)?,
        };
        if micro_batch.student.chunk_count() > self.max_held_chunks {
            return self.backpropagate_by_chunk(&micro_batch, context);
        }
        let mut losses = Vec::new();
        let logits = micro_batch
            .student
            .compute_logits(context, &mut |chunk, attention| {
                losses.extend(self.compute_evidence_loss(&micro_batch, chunk, attention)?);
                Ok(())
            })?;
        losses.push(self.compute_classification_loss(&logits, &list_labels(examples))?);
        if self.rule_weight > 0.0 {
            losses.push(self.compute_rule_loss(&logits, examples)?);
        }
        accumulate_gradients(&sum_losses(&losses)?, self.backbone.parameters())?;
        Ok(())
    }

    fn backpropagate_by_chunk(
        &mut self,
        micro_batch: &MicroBatch,
        context: &mut ForwardContext,
    ) -> Result<(), Error> {
        // The rule loss joins pairs of different chunks, so its gradient with respect to the logits needs a
        // forward pass of its own.
        let mut rule_gradient = None;
        if self.rule_weight > 0.0 {
            let logits = Parameter::new(
                "logits",
                &micro_batch.student.compute_detached_logits(context)?,
            )?;
            let loss = self.compute_rule_loss(&logits.to_tensor(true), micro_batch.examples)?;
            accumulate_gradients(&loss, std::slice::from_ref(&logits))?;
            rule_gradient = logits.take_gradient()?;
        }
        let mut label_columns_by_row = HashMap::<usize, Vec<usize>>::new();
        for LogitIndex { row, column } in list_labels(micro_batch.examples) {
            label_columns_by_row.entry(row).or_default().push(column);
        }
        micro_batch
            .student
            .backward_by_chunk(context, |chunk, output| {
                let mut labels = Vec::new();
                for (row, batch_row) in chunk.batch_rows().enumerate() {
                    let columns = label_columns_by_row
                        .get(&(batch_row as usize))
                        .into_iter()
                        .flatten();
                    labels.extend(columns.map(|&column| LogitIndex { row, column }));
                }
                let mut losses = vec![self.compute_classification_loss(&output.logits, &labels)?];
                if let Some(attention) = &output.attention {
                    losses.extend(self.compute_evidence_loss(micro_batch, chunk, attention)?);
                }
                if let Some(gradient) = &rule_gradient {
                    // This linear surrogate has the same gradient as the rule loss.
                    let row_selection = CsrMatrix::from_indices(chunk.batch_rows());
                    let chunk_gradient = self.engine.sparse_matmul(
                        &gradient.values,
                        &row_selection,
                        Reduction::Sum,
                    )?;
                    losses.push((output.logits * chunk_gradient)?.sum_all()?);
                }
                Ok(sum_losses(&losses)?)
            })?;
        Ok(())
    }

    fn compute_classification_loss(
        &mut self,
        logits: &Tensor,
        labels: &[LogitIndex],
    ) -> candle_core::Result<Tensor> {
        let settings = &self.recipe.training;
        let labels = build_label_tensor(labels, logits)?;
        let sum = match settings.loss {
            ClassificationLoss::AdaptiveThreshold => {
                compute_adaptive_threshold_loss(logits, &labels)?
            }
            ClassificationLoss::Atgl => compute_atgl_loss(logits, &labels, settings.atgl_alpha)?,
            ClassificationLoss::Binary => compute_binary_cross_entropy(logits, &labels)?,
        };
        let divisor = match settings.loss_reduction {
            LossReduction::Pairs => self.count_pairs(),
            LossReduction::Documents => self.batch.len(),
        };
        self.record_term(LossKind::Classification, sum, divisor, 1.0)
    }

    fn compute_rule_loss(
        &mut self,
        logits: &Tensor,
        examples: &[&Example],
    ) -> Result<Tensor, Error> {
        let entity_types = Vec::from_iter(examples.iter().map(|example| &example.entity_types[..]));
        let sum = self.consistency_loss.sum_batch(logits, &entity_types)?;
        let divisor = match self.recipe.logic.method {
            LogicMethod::Milr => self.count_pairs(),
            _ => self.batch.len(),
        };
        Ok(self.record_term(LossKind::Rules, sum, divisor, self.rule_weight)?)
    }

    /// Returns the weighted loss on the pair `attention` of `chunk`, or `None` if it has no target.
    fn compute_evidence_loss(
        &mut self,
        micro_batch: &MicroBatch,
        chunk: &PairChunk,
        attention: &Tensor,
    ) -> Result<Option<Tensor>, docrule_backbone::Error> {
        let settings = &self.recipe.evidence;
        if let Some(teacher) = &micro_batch.teacher {
            let output =
                teacher.score_chunk(chunk, &mut ForwardContext::for_inference(self.engine))?;
            let targets = output
                .attention
                .expect("the teacher has the student's architecture");
            let sum = compute_kl_divergence(&targets, attention)?;
            // Both orders of a pair share one distribution.
            let divisor = self.count_pairs() / 2;
            let loss =
                self.record_term(LossKind::Evidence, sum, divisor, settings.teacher_weight)?;
            return Ok(Some(loss));
        }
        if self.has_evidence_loss
            && let Some(sum) =
                compute_supervised_loss(chunk.pairs, attention, micro_batch.examples, self.engine)?
        {
            let divisor = self
                .batch
                .iter()
                .map(|example| example.positive_pair_count)
                .sum();
            let loss = self.record_term(LossKind::Evidence, sum, divisor, settings.weight)?;
            return Ok(Some(loss));
        }
        Ok(None)
    }

    /// Records `sum / divisor` as a term of the loss `kind`, and returns it multiplied by `weight`.
    fn record_term(
        &mut self,
        kind: LossKind,
        sum: Tensor,
        divisor: usize,
        weight: f64,
    ) -> candle_core::Result<Tensor> {
        let value = (sum.detach() / divisor as f64)?;
        self.loss_terms.push(LossTerm { kind, value });
        sum * (weight / divisor as f64)
    }

    fn count_pairs(&self) -> usize {
        self.batch
            .iter()
            .map(|example| example.input.pair_count())
            .sum()
    }
}

/// Returns the sum of `losses`, which must not be empty.
fn sum_losses(losses: &[Tensor]) -> candle_core::Result<Tensor> {
    losses[1..]
        .iter()
        .try_fold(losses[0].clone(), |sum, loss| sum + loss)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use docrule_backbone::{Architecture, EncoderInit};
    use docrule_data::{Document, Entity, Label, Mention, Words};
    use docrule_loss::Threshold;
    use docrule_rules::{Direction, Rule};

    use super::*;
    use crate::recipe;

    /// Enough entities for ATLOP to score their pairs in two chunks.
    const ENTITY_COUNT: usize = 92;

    fn build_document() -> Document {
        let build_entity = |index: usize| Entity {
            mentions: vec![Mention {
                name: index.to_string(),
                entity_type: format!("type{}", index % 2),
                word_span: 2 * index..2 * index + 1,
                char_span: None,
            }],
        };
        let build_label = |head: usize| {
            let relation = ["r", "s"][head % 2].into();
            Label {
                head,
                tail: (7 * head + 1) % ENTITY_COUNT,
                relation,
                evidence: vec![head],
            }
        };
        Document {
            title: "large".into(),
            words: Words::from_sentences(
                (0..ENTITY_COUNT).map(|index| [format!("w{}", index % 9), ".".into()]),
            ),
            entities: (0..ENTITY_COUNT).map(build_entity).collect(),
            labels: Some((0..ENTITY_COUNT).map(build_label).collect()),
        }
    }

    fn build_recipe() -> Recipe {
        let overrides = [
            "model.window=32",
            "model.type_prior=true",
            "model.block=4",
            "model.max_labels=1",
            "model.grid_width=4",
            "model.grid_layers=1",
            "scratch.width=8",
            "scratch.layers=1",
            "scratch.heads=2",
        ];
        recipe::load("tiny", &overrides).unwrap()
    }

    #[test]
    fn chunks_give_the_gradient_and_the_terms_of_the_whole_autograd_graph() -> Result<(), Error> {
        let documents = [build_document()];
        let rules = [Rule::new("r", &["s"], Direction::Forward)];
        for architecture in Architecture::ALL {
            let recipe = build_recipe();
            let backbone = Backbone::new(
                architecture,
                recipe.model.clone(),
                EncoderInit::Scratch(recipe.scratch),
                &documents,
                1,
                &Device::Cpu,
            )?;
            let example = Example::new(&documents[0], &backbone)?;
            // Every relation is far above this threshold, so the rule has a gradient.
            let consistency_loss = ConsistencyLoss::new(
                &rules,
                &backbone.config().relations,
                Threshold::Fixed(-14.0),
            )?;
            let compute_results = |max_held_chunks| -> Result<Vec<Tensor>, Error> {
                let mut objective = Objective {
                    recipe: &recipe,
                    backbone: &backbone,
                    teacher: None,
                    consistency_loss: &consistency_loss,
                    engine: Engine::F32,
                    batch: &[&example],
                    rule_weight: 1.0,
                    max_held_chunks,
                    has_evidence_loss: architecture == Architecture::Dreeam,
                    loss_terms: Vec::new(),
                };
                let mut context =
                    ForwardContext::for_training(Engine::F32, 0.1, 3).with_head_dropout(0.2);
                objective.backpropagate(&[&example], &mut context)?;
                let mut totals = [0f32; 3];
                for term in &objective.loss_terms {
                    totals[term.kind as usize] += term.value.to_scalar::<f32>()?;
                }
                assert!(totals[LossKind::Rules as usize] > 0.0, "{architecture}");
                assert_eq!(
                    totals[LossKind::Evidence as usize] > 0.0,
                    objective.has_evidence_loss
                );
                let mut results = Vec::new();
                for total in totals {
                    results.push(Tensor::new(&[total], &Device::Cpu)?);
                }
                for parameter in backbone.parameters() {
                    results.extend(parameter.take_gradient()?.map(|gradient| gradient.values));
                }
                Ok(results)
            };
            let whole = compute_results(usize::MAX)?;
            let chunked = compute_results(0)?;
            assert!(whole.len() > 3, "{architecture} has no gradient");
            assert_eq!(whole.len(), chunked.len());
            let get_max = |tensor: &Tensor| tensor.abs()?.max_all()?.to_scalar::<f32>();
            for (whole, chunked) in whole.iter().zip(&chunked) {
                assert!(
                    get_max(&(whole - chunked)?)? <= 1e-3 * get_max(whole)? + 1e-7,
                    "{architecture}"
                );
            }
        }
        Ok(())
    }
}
