//! The rule generator: a transformer that learns a distribution over the bodies of each query, and
//! samples rules from it.
//!
//! A *query* is a relation with the entity types of its head and tail. A *body* is a chain of
//! relations, encoded as one token for each relation or inverse and then padded. A *prefix* is the
//! first tokens of a body.

mod attention;
mod tape;
mod transformer;

use std::collections::BTreeMap;

use rand::RngExt;
use rustc_hash::FxHashMap;

use self::{
    attention::apply_softmax,
    tape::{Matrix, Tape},
    transformer::{SequencePair, Transformer},
};
use crate::{
    FitRng,
    adam::Adam,
    body::{Body, PADDING_TOKEN, SEQUENCE_LENGTH},
    distribution::RuleDistribution,
    error::Error,
    options::GeneratorOptions,
    queries::QuerySet,
};

/// The factor by which the learning rate is multiplied after each epoch.
const LEARNING_RATE_DECAY: f32 = 0.9;

pub(crate) struct Generator<'a> {
    query_set: &'a QuerySet,
    options: &'a GeneratorOptions,
    transformer: Transformer,
    parameters: Vec<Matrix>,
}

/// A distinct rule among the generator's samples.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SampledRule {
    pub query_index: usize,
    pub body: Body,
    /// The number of times that the body was sampled. It is at least 1 in a finished rule.
    pub sample_count: u32,
    /// The natural logarithm of the body's probability under the generator.
    pub log_probability: f32,
}

/// The first `length` tokens of a body for a query.
#[derive(PartialEq, Eq, Hash)]
struct Prefix {
    query_index: usize,
    length: usize,
    body: Body,
}

#[derive(Clone, Copy)]
struct NextToken {
    token: u32,
    probability: f32,
}

/// A [`RuleDistribution`] as the distribution of the next token after each prefix.
type NextTokenTable = FxHashMap<Prefix, Vec<NextToken>>;

/// The result of a forward and a backward pass over one batch of bodies.
struct BatchGradients {
    /// The sum of the bodies' cross-entropies.
    total_loss: f64,
    /// For each parameter, the gradient of the mean cross-entropy of a token.
    gradients: Vec<Matrix>,
}

impl<'a> Generator<'a> {
    pub fn new(query_set: &'a QuerySet, options: &'a GeneratorOptions, rng: &mut FitRng) -> Self {
        let output_token_count = count_body_tokens(query_set);
        let input_token_count = output_token_count + query_set.entity_types.len();
        let (transformer, parameters) =
            Transformer::new(input_token_count, output_token_count, options, rng);
        Self {
            query_set,
            options,
            transformer,
            parameters,
        }
    }

    /// Trains on bodies that are sampled from `target`, and returns the last epoch's mean
    /// cross-entropy for a body.
    pub fn train(
        &mut self,
        target: &RuleDistribution,
        epoch_count: usize,
        rng: &mut FitRng,
    ) -> Result<f64, Error> {
        let next_tokens = build_next_token_table(target);
        let GeneratorOptions {
            samples_per_epoch,
            batch_size,
            mut learning_rate,
            ..
        } = *self.options;
        let mut optimizers: Vec<_> = self
            .parameters
            .iter()
            .map(|parameter| Adam::new(parameter.len()))
            .collect();
        let mut epoch_loss = 0.0;
        for _ in 0..epoch_count {
            epoch_loss = 0.0;
            for batch_start in (0..samples_per_epoch).step_by(batch_size) {
                let sample_count = batch_size.min(samples_per_epoch - batch_start);
                let batch = self.compute_gradients(&next_tokens, sample_count, rng);
                epoch_loss += batch.total_loss / samples_per_epoch as f64;
                self.apply_gradients(&batch.gradients, &mut optimizers, learning_rate);
            }
            if !self
                .parameters
                .iter()
                .flatten()
                .all(|value| value.is_finite())
            {
                return Err(Error::Diverged("generator"));
            }
            learning_rate *= LEARNING_RATE_DECAY;
        }
        Ok(epoch_loss)
    }

    /// Samples `sample_count` bodies from `next_tokens`, and computes their loss and its gradients.
    ///
    /// The target at each position is the whole distribution of the next token, and not the token
    /// that was sampled. The expected gradient is the same, and its variance is much lower.
    fn compute_gradients(
        &self,
        next_tokens: &NextTokenTable,
        sample_count: usize,
        rng: &mut FitRng,
    ) -> BatchGradients {
        let mut sequences = Vec::new();
        let mut targets = Vec::new();
        for _ in 0..sample_count {
            let query_index = rng.random_range(0..self.query_set.queries.len());
            let mut body = Body::default();
            for length in 0..SEQUENCE_LENGTH {
                let candidates = &next_tokens[&Prefix {
                    query_index,
                    length,
                    body,
                }];
                let probabilities = candidates.iter().map(|candidate| candidate.probability);
                body.tokens[length] = candidates[sample_index(probabilities, rng)].token;
                targets.push(candidates);
            }
            sequences.push(self.encode_rule(query_index, body));
        }

        let mut tape = Tape::new(&self.parameters);
        let logits = self
            .transformer
            .compute_logits(&mut tape, &sequences, Some(rng));
        // The gradient of the cross-entropy is the predicted distribution minus the target.
        let mut logit_gradients = compute_probabilities(tape.get_value(logits).to_owned());
        let mut total_loss = 0.0;
        for (mut row, target) in logit_gradients.outer_iter_mut().zip(targets) {
            for &NextToken { token, probability } in target {
                total_loss -= f64::from(probability * compute_finite_log(row[token as usize]));
                row[token as usize] -= probability;
            }
        }
        let token_count = sample_count * SEQUENCE_LENGTH;
        BatchGradients {
            total_loss,
            gradients: tape.backpropagate(logits, logit_gradients / token_count as f32),
        }
    }

    fn apply_gradients(
        &mut self,
        gradients: &[Matrix],
        optimizers: &mut [Adam],
        learning_rate: f32,
    ) {
        for ((parameter, gradient), optimizer) in
            self.parameters.iter_mut().zip(gradients).zip(optimizers)
        {
            let gradient = gradient.as_standard_layout();
            optimizer.step(
                parameter.as_slice_mut().expect("parameters are row-major"),
                gradient
                    .as_slice()
                    .expect("the standard layout is row-major"),
                learning_rate,
            );
        }
    }

    /// Samples `sample_count` bodies for each query, and returns the distinct rules, sorted by
    /// query index. If `includes_identity_rules` is set, `r <= r` is added where it was not
    /// sampled.
    pub fn sample_rules(
        &self,
        sample_count: usize,
        includes_identity_rules: bool,
        rng: &mut FitRng,
    ) -> Vec<SampledRule> {
        let mut rules = Vec::new();
        for (query_index, query) in self.query_set.queries.iter().enumerate() {
            let required_body =
                includes_identity_rules.then(|| Body::for_identity_rule(query.relation));
            let mut prefixes = vec![SampledRule {
                query_index,
                body: Body::default(),
                sample_count: sample_count as u32,
                log_probability: 0.0,
            }];
            for position in 0..SEQUENCE_LENGTH {
                prefixes = self.extend_prefixes(&prefixes, position, required_body, rng);
            }
            rules.extend(prefixes.into_iter().map(|rule| SampledRule {
                sample_count: rule.sample_count.max(1),
                ..rule
            }));
        }
        rules
    }

    /// Samples the token at `position` for each of `prefixes`, as many times as that prefix was
    /// sampled. The prefix of `required_body` is kept even if its sample count is 0.
    fn extend_prefixes(
        &self,
        prefixes: &[SampledRule],
        position: usize,
        required_body: Option<Body>,
        rng: &mut FitRng,
    ) -> Vec<SampledRule> {
        let all_probabilities = self.predict_next_tokens(prefixes, position);
        let mut extended = Vec::new();
        for (&prefix, probabilities) in prefixes.iter().zip(all_probabilities.outer_iter()) {
            let has_ended = position > 0 && prefix.body.tokens[position - 1] == PADDING_TOKEN;
            if has_ended {
                extended.push(prefix);
                continue;
            }
            let mut token_counts = BTreeMap::new();
            if let Some(body) = required_body
                && body.to_prefix(position) == prefix.body
            {
                token_counts.insert(body.tokens[position] as usize, 0);
            }
            for _ in 0..prefix.sample_count {
                let token = sample_index(probabilities.iter().copied(), rng);
                *token_counts.entry(token).or_default() += 1;
            }
            for (token, sample_count) in token_counts {
                let mut rule = prefix;
                rule.body.tokens[position] = token as u32;
                rule.sample_count = sample_count;
                rule.log_probability += compute_finite_log(probabilities[token]);
                extended.push(rule);
            }
        }
        extended
    }

    /// Returns, for each of `prefixes`, a row with the probability of each token at `position`.
    fn predict_next_tokens(&self, prefixes: &[SampledRule], position: usize) -> Matrix {
        let sequences: Vec<_> = prefixes
            .iter()
            .map(|prefix| self.encode_rule(prefix.query_index, prefix.body))
            .collect();
        let mut tape = Tape::new(&self.parameters);
        let all_logits = self.transformer.compute_logits(&mut tape, &sequences, None);
        let position_rows = ndarray::s![position..;SEQUENCE_LENGTH, ..];
        let mut logits = tape.get_value(all_logits).slice(position_rows).to_owned();
        if position == 0 {
            // An empty body cannot connect two distinct entities.
            logits
                .column_mut(PADDING_TOKEN as usize)
                .fill(f32::NEG_INFINITY);
        }
        compute_probabilities(logits)
    }

    /// Returns the transformer's input for a rule. The source is the query's head type, relation
    /// and tail type, and the tokens of entity types follow those of bodies.
    fn encode_rule(&self, query_index: usize, body: Body) -> SequencePair {
        let query = self.query_set.queries[query_index];
        let first_type_token = count_body_tokens(self.query_set) as u32;
        let [head_type, tail_type] = query.type_ids.map(|type_id| first_type_token + type_id);
        let [relation, ..] = Body::for_identity_rule(query.relation).tokens;
        SequencePair {
            source: [head_type, relation, tail_type],
            target: body.tokens,
        }
    }
}

/// Returns the size of a body's vocabulary: the padding token, each relation and each inverse.
fn count_body_tokens(query_set: &QuerySet) -> usize {
    2 * query_set.relations.len() + 1
}

fn build_next_token_table(distribution: &RuleDistribution) -> NextTokenTable {
    let sum_probabilities =
        |bodies: &[(Body, f64)]| -> f64 { bodies.iter().map(|(_, probability)| probability).sum() };
    let mut table = NextTokenTable::default();
    for (query_index, probabilities) in distribution.probabilities.iter().enumerate() {
        let bodies: Vec<_> = probabilities
            .iter()
            .map(|(&body, &probability)| (body, probability))
            .filter(|&(_, probability)| probability > 0.0)
            .collect();
        for length in 0..SEQUENCE_LENGTH {
            for prefix_group in group_by_prefix(&bodies, length) {
                let prefix_probability = sum_probabilities(prefix_group);
                let next_tokens = group_by_prefix(prefix_group, length + 1).map(|token_group| {
                    let (body, _) = token_group[0];
                    NextToken {
                        token: body.tokens[length],
                        probability: (sum_probabilities(token_group) / prefix_probability) as f32,
                    }
                });
                let (body, _) = prefix_group[0];
                let prefix = Prefix {
                    query_index,
                    length,
                    body: body.to_prefix(length),
                };
                table.insert(prefix, next_tokens.collect());
            }
        }
    }
    table
}

/// Splits sorted `bodies`, each with its probability, into groups whose first `length` tokens are
/// equal.
fn group_by_prefix(bodies: &[(Body, f64)], length: usize) -> impl Iterator<Item = &[(Body, f64)]> {
    bodies.chunk_by(move |(first, _), (second, _)| {
        first.to_prefix(length) == second.to_prefix(length)
    })
}

/// Returns the softmax of each row of `logits`.
fn compute_probabilities(logits: Matrix) -> Matrix {
    let mut probabilities = logits.as_standard_layout().into_owned();
    for mut row in probabilities.outer_iter_mut() {
        apply_softmax(
            row.as_slice_mut()
                .expect("the standard layout is row-major"),
        );
    }
    probabilities
}

/// Returns the natural logarithm of `probability`, which is finite even if that was rounded to 0.
fn compute_finite_log(probability: f32) -> f32 {
    probability.max(f32::MIN_POSITIVE).ln()
}

/// Samples an index from `probabilities`. Rounding errors never select one whose probability is 0.
fn sample_index(probabilities: impl Iterator<Item = f32>, rng: &mut FitRng) -> usize {
    let mut remaining_mass = rng.random::<f32>();
    let mut sampled_index = 0;
    for (index, probability) in probabilities.enumerate() {
        if probability > 0.0 {
            sampled_index = index;
            remaining_mass -= probability;
            if remaining_mass < 0.0 {
                break;
            }
        }
    }
    sampled_index
}

#[cfg(test)]
mod tests {
    use docrule_data::Vocabulary;
    use rand::SeedableRng;

    use super::*;
    use crate::queries::Query;

    #[test]
    fn samples_and_probabilities_follow_the_target_distribution() {
        let query_set = QuerySet {
            relations: Vocabulary::from_iter(["a", "b"]),
            entity_types: Vocabulary::from_iter(["x", "y"]),
            queries: [[0, 0], [0, 1]]
                .map(|type_ids| Query {
                    type_ids,
                    relation: 0,
                })
                .into(),
        };
        let create_entry = |tokens, probability| (Body { tokens }, probability);
        let target = RuleDistribution {
            probabilities: vec![
                BTreeMap::from([
                    create_entry([1, 0, 0], 0.5),
                    create_entry([1, 4, 0], 0.2),
                    create_entry([3, 4, 2], 0.3),
                ]),
                BTreeMap::from([create_entry([3, 4, 1], 0.9), create_entry([2, 2, 0], 0.1)]),
            ],
        };
        let options = GeneratorOptions {
            hidden_size: 16,
            layer_count: 1,
            samples_per_epoch: 320,
            batch_size: 16,
            learning_rate: 0.01,
            ..Default::default()
        };
        let rng = &mut FitRng::seed_from_u64(0);
        let mut generator = Generator::new(&query_set, &options, rng);
        let loss = generator.train(&target, 15, rng).unwrap();
        let mean_entropy: f64 = target
            .probabilities
            .iter()
            .flatten()
            .map(|(_, probability)| -probability * probability.ln() / 2.0)
            .sum();
        assert!(
            (loss - mean_entropy).abs() < 0.1,
            "loss {loss}, entropy {mean_entropy}"
        );

        let rules = generator.sample_rules(2000, true, rng);
        assert!(rules.len() >= 5);
        for rule in &rules {
            let probabilities = &target.probabilities[rule.query_index];
            let expected = probabilities.get(&rule.body).copied().unwrap_or(0.0) as f32;
            assert!(
                (rule.log_probability.exp() - expected).abs() < 0.02,
                "{rule:?}"
            );
            assert!(
                (rule.sample_count as f32 / 2000.0 - expected).abs() < 0.04,
                "{rule:?}"
            );
        }
        let has_identity_rule = |rules: Vec<SampledRule>| {
            rules
                .iter()
                .any(|rule| rule.query_index == 1 && rule.body == Body::for_identity_rule(0))
        };
        assert!(has_identity_rule(generator.sample_rules(3, true, rng)));
        assert!(!has_identity_rule(generator.sample_rules(3, false, rng)));
    }
}
