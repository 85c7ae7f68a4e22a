//! Computes the filtered rank of each answer.

use docrule_data::{Triples, Vocabulary};
use docrule_rules::{DirectedRelation, Graph, Rule};
use rayon::prelude::*;

use super::{
    aggregation::Aggregation,
    error::Error,
    metrics::Metrics,
    predictor::{Candidates, Predictor},
    queries::group_queries,
    walk_limit::check_walk_counts,
};

/// Evaluates a list of rules on the link prediction task of one benchmark.
pub struct Ranker {
    predictor: Predictor,
    /// Every true triple: training, test and validation.
    true_triples: Graph,
    test_triples: Vec<[u32; 3]>,
    validation_triples: Vec<[u32; 3]>,
}

impl Ranker {
    /// Indexes `rules` and the triples of a benchmark.
    ///
    /// `filter` contains additional true triples. Those that are in neither `train` nor `test` are
    /// the validation triples. The score of a rule is `support / (total + smoothing_count)`, which
    /// ranks rules with few groundings lower, or its weight if it has no counts.
    ///
    /// # Errors
    /// Fails if `test` has no entity of `train`, if no usable rule predicts a relation of `test`,
    /// or if a body of more than three atoms has too many paths to enumerate.
    pub fn new(
        rules: &[Rule],
        train: &Triples,
        test: &Triples,
        filter: &[Triples],
        smoothing_count: u64,
    ) -> Result<Ranker, Error> {
        let mut entities = Vocabulary::default();
        let mut relations = Vocabulary::default();
        let mut encode_triples = |triples: &Triples| -> Vec<[u32; 3]> {
            let encoded = triples.iter().map(|[head, relation, tail]| {
                [
                    entities.intern(head),
                    relations.intern(relation),
                    entities.intern(tail),
                ]
            });
            encoded.collect()
        };
        let train_triples = encode_triples(train);
        let test_triples = encode_triples(test);
        let mut validation_triples: Vec<_> = filter.iter().flat_map(encode_triples).collect();

        let build_graph =
            |splits: &[&[[u32; 3]]]| Graph::from_ids(relations.clone(), &splits.concat());
        let train_and_test = build_graph(&[&train_triples, &test_triples]);
        validation_triples.retain(|triple| !contains_triple(&train_and_test, triple));
        let true_triples = build_graph(&[&train_triples, &test_triples, &validation_triples]);
        let train_graph = build_graph(&[&train_triples]);
        let predictor = Predictor::new(train_graph, &entities, rules, smoothing_count);

        // The entities of `train` were encoded first, so they have the lowest ids.
        let has_train_entity = |&[head, _, tail]: &[u32; 3]| {
            (head.min(tail) as usize) < predictor.graph.entity_count()
        };
        if !test_triples.iter().any(has_train_entity) {
            return Err(Error::NoSharedEntity);
        }
        let has_rule = |&[_, relation_id, _]: &[u32; 3]| predictor.has_rule_for(relation_id);
        if !test_triples.iter().any(has_rule) {
            return Err(Error::NoRuleApplies);
        }
        let queries = group_queries(test_triples.iter().chain(&validation_triples));
        check_walk_counts(&predictor.graph, &entities, rules, &queries)?;
        Ok(Ranker {
            predictor,
            true_triples,
            test_triples,
            validation_triples,
        })
    }

    /// Returns the number of unused rules: reverse rules, typed rules, and rules with a name that
    /// does not occur in the triples.
    pub fn skipped_rule_count(&self) -> usize {
        self.predictor.skipped_rule_count
    }

    /// Counts the test triples that are also training triples. Such leakage inflates the scores.
    pub fn count_test_triples_in_train(&self) -> usize {
        self.test_triples
            .iter()
            .filter(|triple| contains_triple(&self.predictor.graph, triple))
            .count()
    }

    /// Computes the metrics of `aggregation` on the test triples.
    pub fn test(&self, aggregation: Aggregation) -> Metrics {
        self.compute_metrics(&self.test_triples, &[aggregation])
            .remove(0)
    }

    /// Computes the metrics of each of `aggregations` on the validation triples, sorted by
    /// descending MRR. The result is empty if there are no validation triples.
    pub fn evaluate_on_validation(&self, aggregations: &[Aggregation]) -> Vec<Metrics> {
        if self.validation_triples.is_empty() {
            return Vec::new();
        }
        let mut metrics = self.compute_metrics(&self.validation_triples, aggregations);
        metrics.sort_by(|left, right| right.mrr.total_cmp(&left.mrr));
        metrics
    }

    /// Computes the metrics on `triples` for each of `aggregations`, in order.
    fn compute_metrics(&self, triples: &[[u32; 3]], aggregations: &[Aggregation]) -> Vec<Metrics> {
        let queries = group_queries(triples);
        let ranks_by_query = queries
            .par_iter()
            .flat_map(|(&relation, answers_by_start)| {
                let starts: Vec<u32> = answers_by_start.keys().copied().collect();
                let rank_answers = |start, candidates: &Candidates| {
                    let answers = &answers_by_start[&start];
                    Vec::from_iter(aggregations.iter().map(|&aggregation| {
                        self.compute_ranks(start, relation, candidates, answers, aggregation)
                    }))
                };
                self.predictor
                    .answer_queries(relation, &starts, rank_answers)
            });
        // This is indexed by query, aggregation and answer. Summing it in a fixed order makes the
        // metrics independent of thread scheduling.
        let ranks_by_query: Vec<Vec<Vec<f64>>> = ranks_by_query.collect();
        let mut metrics = Vec::with_capacity(aggregations.len());
        for (index, &aggregation) in aggregations.iter().enumerate() {
            let ranks = ranks_by_query.iter().flat_map(|ranks| &ranks[index]);
            let ranks: Vec<f64> = ranks.copied().collect();
            metrics.push(Metrics::from_ranks(aggregation, &ranks));
        }
        metrics
    }

    /// Returns the rank of each of `answers` to `relation(start, ?)` among the negatives, which are
    /// the entities that are not true answers.
    ///
    /// Tied entities get the mean of their ranks. An answer that no rule scores ranks below every
    /// scored negative, and ties with every unscored one.
    fn compute_ranks(
        &self,
        start: u32,
        relation: DirectedRelation,
        candidates: &Candidates,
        answers: &[u32],
        aggregation: Aggregation,
    ) -> Vec<f64> {
        let get_key = |answer| Some(aggregation.compute_sort_key(candidates.get(answer)?));
        // A query on a hub has thousands of answers, so each negative is compared with all of them
        // by one binary search.
        let mut answer_keys: Vec<_> = answers.iter().filter_map(get_key).collect();
        answer_keys
            .sort_unstable_by(|left, right| right.partial_cmp(left).expect("no score is NaN"));
        // A negative adds half a rank to each answer that ties with it, and two halves to each
        // answer below it. This starts as a difference array.
        let mut half_ranks = vec![0_usize; answer_keys.len() + 1];
        let mut scored_negative_count = 0;
        let is_negative = |entity| !self.true_triples.has_edge(start, relation, entity);
        for (_, scores) in candidates
            .iter()
            .filter(|&(&entity, _)| is_negative(entity))
        {
            let negative_key = aggregation.compute_sort_key(scores);
            half_ranks[answer_keys.partition_point(|key| *key > negative_key)] += 1;
            half_ranks[answer_keys.partition_point(|key| *key >= negative_key)] += 1;
            scored_negative_count += 1;
        }
        for index in 1..half_ranks.len() {
            half_ranks[index] += half_ranks[index - 1];
        }

        // `get_targets` omits self-loops, so `start` is counted separately if it is a true answer.
        let has_self_loop = !is_negative(start);
        let true_answer_count =
            self.true_triples.get_targets(start, relation).len() + usize::from(has_self_loop);
        let unscored_negative_count =
            self.true_triples.entity_count() - true_answer_count - scored_negative_count;
        let compute_rank = |answer| match get_key(answer) {
            Some(answer_key) => {
                let index = answer_keys.partition_point(|key| *key > answer_key);
                1.0 + half_ranks[index] as f64 / 2.0
            }
            None => 1.0 + scored_negative_count as f64 + unscored_negative_count as f64 / 2.0,
        };
        answers.iter().map(compute_rank).collect()
    }
}

fn contains_triple(graph: &Graph, triple: &[u32; 3]) -> bool {
    let [head, relation_id, tail] = *triple;
    graph.has_edge(head, DirectedRelation::forward(relation_id), tail)
}
