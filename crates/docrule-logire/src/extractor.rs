//! The relation extractor, a logistic regression for each query over the path probabilities of its
//! rules, and the E step of EM.
//!
//! A *query* is a relation with the entity types of its head and tail, and an *instance* is a query
//! for one entity pair. A rule's *path probability* is that of the best path between the pair that
//! matches its body. *EM* is expectation maximization.

use std::collections::BTreeMap;

use docrule_decode::sigmoid;
use rand::seq::SliceRandom;

use crate::{
    FitRng, adam::Adam, distribution::RuleDistribution, error::Error, generator::SampledRule,
    instances::DocumentInstances, options::ExtractorOptions, paths::RuleMatch,
};

/// The fraction of the steps over which the learning rate rises from 0.
const WARMUP_FRACTION: f32 = 0.06;

/// The learning rate of the last step, as a fraction of the peak learning rate.
const FINAL_LEARNING_RATE_FACTOR: f32 = 0.02;

/// The bound on a rule's log-likelihood term in the posterior. It keeps the sums of their
/// exponentials from overflowing, and from canceling to 0.
const MAX_LOG_LIKELIHOOD_MAGNITUDE: f32 = 20.0;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Extractor {
    /// The weight of each rule, by rule index.
    pub weights: Vec<f32>,
    /// The bias of each query, by query index.
    pub biases: Vec<f32>,
}

impl Extractor {
    /// Returns the log-odds of an instance of the query at `query_index` that has `matches`.
    pub fn compute_logit(&self, query_index: usize, matches: &[RuleMatch]) -> f32 {
        let terms = matches.iter().map(|rule_match| {
            self.weights[rule_match.rule_index as usize] * rule_match.path_probability
        });
        self.biases[query_index] + terms.sum::<f32>()
    }

    /// Minimizes the binary cross-entropy on `documents`, and calls `after_epoch` after each epoch.
    pub fn train(
        &mut self,
        documents: &[DocumentInstances],
        options: &ExtractorOptions,
        rng: &mut FitRng,
        mut after_epoch: impl FnMut(&Self),
    ) -> Result<(), Error> {
        let mut shuffled: Vec<_> = documents.iter().collect();
        let steps_per_epoch = documents.len().div_ceil(options.batch_size);
        let step_count = options.epoch_count as f32 * steps_per_epoch as f32;
        let mut step_number = 0_usize;
        let mut gradient = self.clone();
        let mut weight_optimizer = Adam::new(self.weights.len());
        let mut bias_optimizer = Adam::new(self.biases.len());
        for _ in 0..options.epoch_count {
            shuffled.shuffle(rng);
            for batch in shuffled.chunks(options.batch_size) {
                step_number += 1;
                let progress = step_number as f32 / step_count;
                let learning_rate = options.learning_rate * compute_schedule_factor(progress);
                self.compute_gradient(batch, &mut gradient);
                weight_optimizer.step(&mut self.weights, &gradient.weights, learning_rate);
                bias_optimizer.step(&mut self.biases, &gradient.biases, learning_rate);
            }
            let mut parameters = self.weights.iter().chain(&self.biases);
            if !parameters.all(|value| value.is_finite()) {
                return Err(Error::Diverged("extractor"));
            }
            after_epoch(self);
        }
        Ok(())
    }

    /// Overwrites `gradient` with that of the mean loss of the documents in `batch`.
    fn compute_gradient(&self, batch: &[&DocumentInstances], gradient: &mut Self) {
        gradient.weights.fill(0.0);
        gradient.biases.fill(0.0);
        for document in batch {
            let loss_weight = document.loss_weight / batch.len() as f32;
            for instance in document.iter() {
                let probability =
                    sigmoid(self.compute_logit(instance.query_index, instance.matches));
                let residual = probability - f32::from(instance.is_gold);
                let logit_gradient = residual * loss_weight * instance.count as f32;
                gradient.biases[instance.query_index] += logit_gradient;
                for rule_match in instance.matches {
                    gradient.weights[rule_match.rule_index as usize] +=
                        logit_gradient * rule_match.path_probability;
                }
            }
        }
    }

    /// Returns, for each query, the mean over its instances of the posterior over its `rules`.
    ///
    /// A rule's unnormalized posterior is `n·exp(g + y·w·φ / 2n)`, where `n` is its sample count,
    /// `g` its log-probability, `w` its weight, `φ` its path probability, and `y = ±1` the label.
    /// The bias is the same for all rules of a query, so it cancels.
    pub fn compute_posterior(
        &self,
        documents: &[DocumentInstances],
        rules: &[SampledRule],
    ) -> RuleDistribution {
        let query_count = self.biases.len();
        let priors: Vec<f64> = rules
            .iter()
            .map(|rule| f64::from(rule.sample_count) * f64::from(rule.log_probability).exp())
            .collect();
        let mut prior_totals = vec![0.0; query_count];
        for (rule, prior) in rules.iter().zip(&priors) {
            prior_totals[rule.query_index] += prior;
        }

        // A rule without a path keeps its prior. So an instance adds to one factor for all priors
        // of its query, and to a correction for each of the few rules that it matches.
        let mut prior_factors = vec![0.0; query_count];
        let mut corrections = vec![0.0; rules.len()];
        let mut deltas = Vec::new();
        for instance in documents.iter().flat_map(DocumentInstances::iter) {
            let half_label = if instance.is_gold { 0.5 } else { -0.5 };
            deltas.clear();
            deltas.extend(instance.matches.iter().map(|rule_match| {
                let index = rule_match.rule_index as usize;
                let log_likelihood = half_label * self.weights[index] * rule_match.path_probability
                    / rules[index].sample_count as f32;
                let clamped = log_likelihood
                    .clamp(-MAX_LOG_LIKELIHOOD_MAGNITUDE, MAX_LOG_LIKELIHOOD_MAGNITUDE);
                priors[index] * f64::from(clamped).exp_m1()
            }));
            let normalizer = prior_totals[instance.query_index] + deltas.iter().sum::<f64>();
            let scale = f64::from(instance.count) / normalizer;
            prior_factors[instance.query_index] += scale;
            for (rule_match, delta) in instance.matches.iter().zip(&deltas) {
                corrections[rule_match.rule_index as usize] += scale * delta;
            }
        }

        let mut expected_counts = vec![BTreeMap::new(); query_count];
        for (index, rule) in rules.iter().enumerate() {
            let count = priors[index] * prior_factors[rule.query_index] + corrections[index];
            expected_counts[rule.query_index].insert(rule.body, count.max(0.0));
        }
        RuleDistribution::from_counts(expected_counts)
    }
}

/// Returns the fraction of the peak learning rate when the fraction `progress` of the steps is
/// done.
fn compute_schedule_factor(progress: f32) -> f32 {
    let decay_factor = 1.0
        - (1.0 - FINAL_LEARNING_RATE_FACTOR) * (progress - WARMUP_FRACTION)
            / (1.0 - WARMUP_FRACTION);
    decay_factor.min(progress / WARMUP_FRACTION)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::{body::Body, instances::QueryInstance};

    fn create_match(rule_index: u32, path_probability: f32) -> RuleMatch {
        RuleMatch {
            rule_index,
            path_probability,
        }
    }

    /// Creates a document from the label, the count and the matches of each instance of query 0.
    fn create_document(instances: &[(bool, u32, &[RuleMatch])]) -> DocumentInstances {
        let mut document = DocumentInstances::new(0.01);
        for &(is_gold, count, matches) in instances {
            document.push(QueryInstance {
                query_index: 0,
                is_gold,
                count,
                matches,
            });
        }
        document
    }

    #[test]
    fn training_converges_to_the_observed_frequencies() {
        let matches = &[create_match(0, 0.5)];
        let document = create_document(&[
            (true, 1, &[]),
            (false, 9, &[]),
            (true, 3, matches),
            (false, 1, matches),
        ]);
        let mut extractor = Extractor {
            weights: vec![0.0],
            biases: vec![0.0],
        };
        let options = ExtractorOptions {
            epoch_count: 1000,
            batch_size: 4,
            learning_rate: 0.1,
        };
        let rng = &mut FitRng::seed_from_u64(0);
        extractor.train(&[document], &options, rng, |_| {}).unwrap();
        assert!((sigmoid(extractor.compute_logit(0, &[])) - 0.1).abs() < 1e-3);
        assert!((sigmoid(extractor.compute_logit(0, matches)) - 0.75).abs() < 1e-3);
    }

    #[test]
    fn the_posterior_equals_the_dense_formula() {
        let extractor = Extractor {
            weights: vec![4.0, -1.0, 2.5],
            biases: vec![-3.0],
        };
        let create_rule = |relation, sample_count, log_probability| SampledRule {
            query_index: 0,
            body: Body::for_identity_rule(relation),
            sample_count,
            log_probability,
        };
        let rules = [
            create_rule(0, 5, -0.7),
            create_rule(1, 1, -2.0),
            create_rule(2, 2, -1.2),
        ];
        let document = create_document(&[
            (true, 1, &[create_match(0, 0.9), create_match(2, 0.6)]),
            (false, 1, &[create_match(1, 0.8), create_match(2, 0.3)]),
            (false, 3, &[]),
        ]);

        let mut expected = [0.0; 3];
        for instance in document.iter() {
            let mut path_probabilities = [0.0; 3];
            for rule_match in instance.matches {
                path_probabilities[rule_match.rule_index as usize] = rule_match.path_probability;
            }
            let label = if instance.is_gold { 1.0 } else { -1.0 };
            let unnormalized = [0, 1, 2].map(|index| {
                let sample_count = rules[index].sample_count as f32;
                let rule_term = extractor.weights[index] * path_probabilities[index] / sample_count;
                // The bias of -3 is divided among the 8 samples.
                let log_likelihood = label / 2.0 * (rule_term - 3.0 / 8.0);
                sample_count * (log_likelihood + rules[index].log_probability).exp()
            });
            let total: f32 = unnormalized.iter().sum();
            for (mean, value) in expected.iter_mut().zip(unnormalized) {
                *mean += value / total * instance.count as f32 / 5.0;
            }
        }
        let posterior = extractor.compute_posterior(&[document], &rules);
        for (rule, expected) in rules.iter().zip(expected) {
            assert!((posterior.probabilities[0][&rule.body] - f64::from(expected)).abs() < 1e-6);
        }
    }
}
