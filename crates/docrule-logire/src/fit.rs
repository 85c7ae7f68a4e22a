//! Fits a model by rounds of expectation maximization (EM).
//!
//! A *query* is a relation with the entity types of its head and tail. The *generator* is a
//! transformer that samples rule bodies for each query. The *extractor* is a logistic regression
//! that scores a query's entity pairs by the paths that match those bodies.

use docrule_data::{Document, Margins, Vocabulary};
use docrule_eval::{BestThreshold, LabelledScore, ThresholdPlacement, find_best_threshold};
use rand::SeedableRng;
use rayon::prelude::*;

use crate::{
    FitRng,
    body::Body,
    distribution::RuleDistribution,
    document_graph::{DocumentGraph, Pruning},
    error::Error,
    extractor::Extractor,
    generator::Generator,
    instances::DocumentInstances,
    model::Logire,
    options::Options,
    paths::{QueryRule, RuleIndex},
    queries::{FactIds, QuerySet},
};

/// The minimum difference between the two logits that the tuned threshold separates. The threshold
/// is subtracted from the extractor's biases, which changes how the logits are rounded, so a logit
/// very close to it could end up on the wrong side.
const MIN_THRESHOLD_GAP: f32 = 1e-4;

/// The metrics of one round of EM.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RoundReport {
    /// The index of the round: 0 for the initial fit, and then up to [`Options::round_count`].
    pub round_index: usize,
    /// The generator's mean cross-entropy for a body in its last epoch, in nats.
    pub generator_loss: f64,
    /// The number of distinct rules of all queries.
    pub rule_count: usize,
    /// The F1 on the dev split of the extractor's best epoch, at its best threshold.
    pub dev_f1: f64,
}

/// A document of the training split or the dev split.
struct LabelledGraph {
    graph: DocumentGraph,
    /// The labelled facts, in ascending order.
    gold_facts: Vec<FactIds>,
}

impl Logire {
    /// Learns rules and their weights from labelled documents and a frozen model's margins.
    ///
    /// `train` and `dev` each have documents, and the margins of those documents over `relations`.
    /// `dev` selects the round, the epoch and the threshold. The same `seed` gives the same model
    /// with any number of threads.
    ///
    /// # Errors
    ///
    /// Fails if an option is out of range, if a split has an unlabelled document or no fact of
    /// `relations`, if margins do not match their document, or if training diverges.
    ///
    /// # Panics
    ///
    /// Panics if a training label refers to an entity that its document does not have.
    pub fn fit(
        train: (&[Document], &[Margins]),
        dev: (&[Document], &[Margins]),
        relations: &Vocabulary,
        options: &Options,
        seed: u64,
    ) -> Result<Self, Error> {
        Self::fit_with_observer(train, dev, relations, options, seed, |_| {})
    }

    /// Does the same as [`Logire::fit`], and calls `observe_round` after each round.
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`Logire::fit`].
    ///
    /// # Panics
    ///
    /// Panics in the same case as [`Logire::fit`].
    pub fn fit_with_observer(
        train: (&[Document], &[Margins]),
        dev: (&[Document], &[Margins]),
        relations: &Vocabulary,
        options: &Options,
        seed: u64,
        mut observe_round: impl FnMut(RoundReport),
    ) -> Result<Self, Error> {
        options.validate()?;
        let pruning = options.to_pruning();
        let (train_documents, train_margins) = train;
        let (dev_documents, dev_margins) = dev;
        let query_set = QuerySet::from_training_facts(train_documents, relations);
        let train_graphs =
            build_graphs("train", train_documents, train_margins, &query_set, pruning)?;
        let dev_graphs = build_graphs("dev", dev_documents, dev_margins, &query_set, pruning)?;
        let dev_fact_count = dev_documents
            .iter()
            .map(|document| document.facts().len())
            .sum();

        let rng = &mut FitRng::seed_from_u64(seed);
        let mut generator = Generator::new(&query_set, &options.generator, rng);
        let mut distribution = RuleDistribution::from_gold_paths(train_documents, &query_set);
        let mut best_model = None;
        let mut best_f1 = 0.0;
        for round_index in 0..=options.round_count {
            // M step: fit the generator to `distribution`, and the extractor to the sampled rules.
            let generator_loss = if round_index == 0 {
                // The initial target is 90% gold path frequencies and 10% uniform over the same
                // bodies, so that rare bodies are sampled too.
                let smoothed = distribution.clone().interpolate(&distribution.to_uniform());
                generator.train(&smoothed, options.generator.initial_epoch_count, rng)?
            } else {
                generator.train(&distribution, options.generator.round_epoch_count, rng)?
            };
            let includes_identity_rules = options.identity_rule_weight > 0.0;
            let sampled_rules =
                generator.sample_rules(options.samples_per_query, includes_identity_rules, rng);
            let rules = sampled_rules.iter().map(|rule| QueryRule {
                query_index: rule.query_index,
                body: rule.body,
            });
            let rule_index = RuleIndex::new(rules.collect(), &query_set);
            let train_instances = build_instances(&train_graphs, &rule_index, &query_set);
            let dev_instances = build_instances(&dev_graphs, &rule_index, &query_set);

            let mut extractor =
                create_extractor(&rule_index, &query_set, options.identity_rule_weight);
            let mut dev_f1: f64 = 0.0;
            extractor.train(&train_instances, &options.extractor, rng, |extractor| {
                let BestThreshold { threshold, f1 } =
                    tune_threshold(extractor, &dev_instances, dev_fact_count);
                dev_f1 = dev_f1.max(f1);
                // A tie goes to the later epoch, which has had more training.
                if f1 >= best_f1 {
                    best_f1 = f1;
                    best_model = Some(Self {
                        query_set: query_set.clone(),
                        rule_index: rule_index.clone(),
                        extractor: Extractor {
                            weights: extractor.weights.clone(),
                            biases: extractor
                                .biases
                                .iter()
                                .map(|bias| bias - threshold)
                                .collect(),
                        },
                        pruning,
                    });
                }
            })?;
            observe_round(RoundReport {
                round_index,
                generator_loss,
                rule_count: sampled_rules.len(),
                dev_f1,
            });
            // E step: move `distribution` toward the posterior over the rules, given the labels.
            let posterior = extractor.compute_posterior(&train_instances, &sampled_rules);
            distribution = distribution.interpolate(&posterior);
        }
        Ok(best_model.expect("the options require at least one epoch"))
    }
}

/// Validates the split named `split`, and builds the graph of each of its `documents`.
fn build_graphs(
    split: &'static str,
    documents: &[Document],
    margins: &[Margins],
    query_set: &QuerySet,
    pruning: Pruning,
) -> Result<Vec<LabelledGraph>, Error> {
    let reject = |reason| Err(Error::InvalidSplit { split, reason });
    if documents.len() != margins.len() {
        return reject(format!(
            "has {} documents but margins for {}",
            documents.len(),
            margins.len()
        ));
    }
    if let Some(document) = documents.iter().find(|document| document.labels.is_none()) {
        return reject(format!("has an unlabelled document, {:?}", document.title));
    }
    if documents
        .iter()
        .all(|document| query_set.get_gold_facts(document).is_empty())
    {
        return reject("has no fact of the model's relations".to_owned());
    }
    let build_graph = |(document, margins)| {
        Ok(LabelledGraph {
            graph: DocumentGraph::new(document, margins, query_set, pruning)?,
            gold_facts: query_set.get_gold_facts(document),
        })
    };
    documents.iter().zip(margins).map(build_graph).collect()
}

/// Matches the rules of `rule_index` in each of `graphs`, in parallel.
fn build_instances(
    graphs: &[LabelledGraph],
    rule_index: &RuleIndex,
    query_set: &QuerySet,
) -> Vec<DocumentInstances> {
    graphs
        .par_iter()
        .map(|labelled| {
            DocumentInstances::from_graph(
                &labelled.graph,
                &labelled.gold_facts,
                rule_index,
                query_set,
            )
        })
        .collect()
}

/// Creates an untrained extractor. If `identity_rule_weight` is positive, it accepts the facts to
/// which the frozen model gives a probability above 0.5.
fn create_extractor(
    rule_index: &RuleIndex,
    query_set: &QuerySet,
    identity_rule_weight: f32,
) -> Extractor {
    let get_initial_weight = |rule: &QueryRule| {
        let relation = query_set.queries[rule.query_index].relation;
        if rule.body == Body::for_identity_rule(relation) {
            identity_rule_weight
        } else {
            0.0
        }
    };
    Extractor {
        weights: rule_index.rules.iter().map(get_initial_weight).collect(),
        biases: vec![-identity_rule_weight / 2.0; query_set.queries.len()],
    }
}

/// Finds the threshold on the logits of `extractor` with the best F1 on `documents`.
/// `gold_fact_count` includes the gold facts that are not an instance of any query.
fn tune_threshold(
    extractor: &Extractor,
    documents: &[DocumentInstances],
    gold_fact_count: usize,
) -> BestThreshold {
    let instances = documents.iter().flat_map(DocumentInstances::iter);
    let candidates = instances.map(|instance| LabelledScore {
        score: extractor.compute_logit(instance.query_index, instance.matches),
        is_gold: instance.is_gold,
        count: instance.count,
    });
    let placement = ThresholdPlacement::Midpoint {
        min_gap: MIN_THRESHOLD_GAP,
    };
    find_best_threshold(candidates.collect(), gold_fact_count, placement)
}
