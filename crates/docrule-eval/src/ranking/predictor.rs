//! Applies rules to the training triples, to answer queries of the form `relation(start, ?)`.

use docrule_data::Vocabulary;
use docrule_rules::{
    Argument, DirectedRelation, Direction, Graph, PathCounter, Rule, compute_ranking_score,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::aggregation::{RuleScore, ScoreAccumulator};

/// The number of queries in a batch. They share the work of the join, but all their candidates are
/// in memory at once.
const BATCH_SIZE: usize = 48;

/// The rule scores of each entity that some rule predicts as an answer.
pub(super) type Candidates = FxHashMap<u32, ScoreAccumulator>;

pub(super) struct Predictor {
    /// The training triples.
    pub graph: Graph,
    /// The number of rules that [`ResolvedRule::new`] rejected.
    pub skipped_rule_count: usize,
    /// The rules without constants, by the index of their directed head. Each rule is stored in
    /// both directions, and the rules are sorted so that bodies with a common suffix are adjacent.
    chain_rules: Vec<Vec<ChainRule>>,
    /// The rules with constants, by the index of their directed head, sorted by `constant`.
    anchored_rules: Vec<Vec<AnchoredRule>>,
}

struct ChainRule {
    body: Vec<DirectedRelation>,
    score: RuleScore,
}

struct AnchoredRule {
    /// The constant of the head.
    constant: u32,
    body: Vec<DirectedRelation>,
    /// The constant at which `body` ends, if it has one.
    end: Option<u32>,
    score: RuleScore,
}

/// A rule with its names resolved to ids.
pub(super) struct ResolvedRule {
    /// The head, directed away from the entity at which `body` starts.
    pub head: DirectedRelation,
    pub body: Vec<DirectedRelation>,
    /// The constant of the head, if it has one.
    pub constant: Option<u32>,
    /// The constant at which `body` ends, if it has one.
    pub end: Option<u32>,
}

impl ResolvedRule {
    /// Returns `None` for a reverse or typed rule, and for one with an unknown name.
    pub fn new(rule: &Rule, graph: &Graph, entities: &Vocabulary) -> Option<Self> {
        if rule.direction == Direction::Reverse || rule.entity_types.is_some() {
            return None;
        }
        let mut resolved = Self {
            head: graph.find_relation(&rule.head)?,
            body: graph.encode_body(&rule.body)?,
            constant: None,
            end: None,
        };
        if let Some(anchor) = &rule.anchor {
            resolved.constant = Some(entities.get_id(&anchor.entity)?);
            if let Some(end) = &anchor.end {
                resolved.end = Some(entities.get_id(end)?);
            }
            if anchor.argument == Argument::First {
                resolved.head = resolved.head.inverse();
            }
        }
        Some(resolved)
    }
}

impl Predictor {
    /// Indexes `rules`, which are scored with [`compute_ranking_score`] and `smoothing_count`.
    pub fn new(graph: Graph, entities: &Vocabulary, rules: &[Rule], smoothing_count: u64) -> Self {
        let head_indices = 0..2 * graph.relations().len();
        let mut predictor = Self {
            graph,
            skipped_rule_count: 0,
            chain_rules: head_indices.clone().map(|_| Vec::new()).collect(),
            anchored_rules: head_indices.map(|_| Vec::new()).collect(),
        };
        for rule in rules {
            match ResolvedRule::new(rule, &predictor.graph, entities) {
                Some(resolved) => predictor.add_rule(resolved, score_rule(rule, smoothing_count)),
                None => predictor.skipped_rule_count += 1,
            }
        }
        for rules in &mut predictor.chain_rules {
            rules.sort_by(|left, right| left.body.iter().rev().cmp(right.body.iter().rev()));
        }
        for rules in &mut predictor.anchored_rules {
            rules.sort_by_key(|rule| rule.constant);
        }
        predictor
    }

    fn add_rule(&mut self, rule: ResolvedRule, score: RuleScore) {
        let ResolvedRule {
            head,
            body,
            constant,
            end,
        } = rule;
        if let Some(constant) = constant {
            self.anchored_rules[head.index()].push(AnchoredRule {
                constant,
                body,
                end,
                score,
            });
        } else {
            self.chain_rules[head.inverse().index()].push(ChainRule {
                body: DirectedRelation::reverse_body(&body),
                score,
            });
            self.chain_rules[head.index()].push(ChainRule { body, score });
        }
    }

    /// Returns whether some rule has `relation_id` as its head.
    pub fn has_rule_for(&self, relation_id: u32) -> bool {
        let forward = DirectedRelation::forward(relation_id);
        [forward, forward.inverse()].iter().any(|head| {
            !self.chain_rules[head.index()].is_empty()
                || !self.anchored_rules[head.index()].is_empty()
        })
    }

    /// Answers the query `relation(start, ?)` for each of the ascending `starts`, and returns
    /// `evaluate(start, candidates)` for each, in the same order.
    pub fn answer_queries<T: Send>(
        &self,
        relation: DirectedRelation,
        starts: &[u32],
        evaluate: impl Fn(u32, &Candidates) -> T + Sync,
    ) -> Vec<T> {
        // For each query, these are the applicable rules whose constant is the answer.
        let mut rules_by_query: Vec<Vec<&AnchoredRule>> = vec![Vec::new(); starts.len()];
        for rule in &self.anchored_rules[relation.index()] {
            for entity in self.find_satisfying_entities(rule) {
                if let Ok(query_index) = starts.binary_search(&entity) {
                    rules_by_query[query_index].push(rule);
                }
            }
        }

        let batches = starts
            .par_chunks(BATCH_SIZE)
            .zip(rules_by_query.par_chunks(BATCH_SIZE));
        // The buffers of a `PathCounter` are as large as the graph, so batches reuse them.
        let results_by_batch = batches.map_init(
            || PathCounter::new(&self.graph),
            |path_counter, (starts, rules_by_query)| {
                let candidates_by_query = self.apply_chain_rules(path_counter, relation, starts);
                let queries = starts.iter().zip(rules_by_query).zip(candidates_by_query);
                Vec::from_iter(queries.map(|((&start, answer_rules), mut candidates)| {
                    for rule in answer_rules {
                        candidates
                            .entry(rule.constant)
                            .or_default()
                            .add_score(rule.score);
                    }
                    for rule in self.iter_anchored_rules(relation.inverse(), start) {
                        for entity in self.find_satisfying_entities(rule) {
                            candidates.entry(entity).or_default().add_score(rule.score);
                        }
                    }
                    evaluate(start, &candidates)
                }))
            },
        );
        results_by_batch.flatten_iter().collect()
    }

    /// Returns the candidates that the rules without constants predict for each of `starts`.
    fn apply_chain_rules(
        &self,
        path_counter: &mut PathCounter,
        relation: DirectedRelation,
        starts: &[u32],
    ) -> Vec<Candidates> {
        let mut candidates_by_query = vec![Candidates::default(); starts.len()];
        for rule in &self.chain_rules[relation.index()] {
            path_counter.count_paths_from(&rule.body, starts, |start, endpoints| {
                let query_index = starts.partition_point(|&other| other < start);
                let candidates = &mut candidates_by_query[query_index];
                endpoints
                    .iter()
                    .for_each(|end| candidates.entry(end).or_default().add_score(rule.score));
            });
        }
        candidates_by_query
    }

    /// Iterates over the rules whose head leads by `head` to `constant`.
    fn iter_anchored_rules(
        &self,
        head: DirectedRelation,
        constant: u32,
    ) -> impl Iterator<Item = &AnchoredRule> {
        let rules = &self.anchored_rules[head.index()];
        rules[rules.partition_point(|rule| rule.constant < constant)..]
            .iter()
            .take_while(move |rule| rule.constant == constant)
    }

    /// Returns the distinct entities for which the body of `rule` holds.
    fn find_satisfying_entities(&self, rule: &AnchoredRule) -> Vec<u32> {
        let deduplicate = |starts: &mut Vec<u32>| {
            starts.sort_unstable();
            starts.dedup();
        };
        let mut starts = Vec::new();
        self.graph
            .for_each_anchored_path(&rule.body, rule.constant, rule.end, |path| {
                starts.push(path[0]);
                // Memory must grow with the number of entities, not with the number of paths.
                if starts.len() > 4 * self.graph.entity_count() {
                    deduplicate(&mut starts);
                }
            });
        deduplicate(&mut starts);
        starts
    }
}

fn score_rule(rule: &Rule, smoothing_count: u64) -> RuleScore {
    RuleScore::new(match rule.support.zip(rule.total) {
        // The smoothing in `Rule::weight` would give a rule without groundings a score of 0.5.
        Some((_, 0)) => rule.weight.unwrap_or(0.0),
        Some((support, total)) => compute_ranking_score(support, total, smoothing_count),
        None => rule.weight(),
    })
}
