//! Finds every template without constants that holds for some entity pair, with its support.
//!
//! A *template* is a rule's head and body, without a direction, counts or scores. Its *support* is
//! the number of entity pairs for which both hold.

mod encoding;
mod search;

use docrule_rules::{DirectedRelation, Graph, MAX_WALK_COUNT, PathCounter};
use rustc_hash::FxHashMap;

use self::{
    encoding::{BodyCode, BodyCodec},
    search::{BodySearch, Edge, list_edges},
};
use crate::{
    error::Error,
    facts::{Facts, TypePair},
    options::Options,
    parallel::run_parallel_jobs,
    template::Template,
};

const ENTITIES_PER_JOB: usize = 16;

/// The number of entity pairs for which the body and the head of each template hold.
pub(crate) struct SupportCounts {
    codec: BodyCodec,
    /// Each pair is counted in the direction in which the search visited it. So the support of a
    /// template is split between a key and its [reverse](Self::reverse_key).
    counts: FxHashMap<TemplateKey, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TemplateKey {
    body: BodyCode,
    head: DirectedRelation,
    entity_types: Option<TypePair>,
}

impl SupportCounts {
    /// Counts the templates of `facts` with the `max_length` and `typed` of `options`.
    pub fn from_facts(facts: &Facts, options: &Options) -> Result<Self, Error> {
        Self::from_graph(facts.graph(), options.max_length, |head, tail| {
            if !options.typed {
                return None;
            }
            facts.get_type_pair(head, tail)
        })
    }

    /// Counts the templates of up to `max_length` atoms. `get_types(head, tail)` returns the entity
    /// types of a pair, or `None` to count untyped templates.
    pub fn from_graph(
        graph: &Graph,
        max_length: usize,
        get_types: impl Fn(u32, u32) -> Option<TypePair> + Sync,
    ) -> Result<Self, Error> {
        let relation_count = graph.relations().len();
        let codec = BodyCodec::new(relation_count);
        if max_length > codec.max_body_length() {
            return Err(Error::MaxLengthTooLarge {
                max_length,
                relation_count,
                limit: codec.max_body_length(),
            });
        }
        let entity_count = graph.entity_count();
        let edges_by_source: Vec<Vec<Edge>> = (0..entity_count as u32)
            .map(|entity| list_edges(graph, entity))
            .collect();

        if max_length > PathCounter::MAX_FAST_BODY_LENGTH {
            let path_count = count_walks_of_length(&edges_by_source, max_length);
            let limit = MAX_WALK_COUNT as f64;
            if path_count > limit {
                return Err(Error::TooManyPaths {
                    max_length,
                    path_count,
                    limit,
                });
            }
        }

        let job_count = entity_count.div_ceil(ENTITIES_PER_JOB);
        let worker_counts = run_parallel_jobs(job_count, |job_indices| {
            let mut search = BodySearch::new(&edges_by_source, max_length, codec);
            let mut counts = FxHashMap::default();
            for job_index in job_indices {
                let first_entity = job_index * ENTITIES_PER_JOB;
                let end_entity = entity_count.min(first_entity + ENTITIES_PER_JOB);
                for root in first_entity as u32..end_entity as u32 {
                    search.for_each_template(root, |neighbor, head, body| {
                        let key = TemplateKey {
                            body,
                            head,
                            entity_types: get_types(root, neighbor),
                        };
                        *counts.entry(key).or_insert(0) += 1;
                    });
                }
            }
            counts
        });
        let counts = worker_counts.into_iter().reduce(|mut merged, counts| {
            for (key, count) in counts {
                *merged.entry(key).or_insert(0) += count;
            }
            merged
        });
        Ok(Self {
            codec,
            counts: counts.unwrap_or_default(),
        })
    }

    /// Returns each template for which `evaluate(head, entity_types, support)` returns a value,
    /// with that value, in an unspecified order. Every head is a forward relation.
    pub fn filter_map_templates<T>(
        &self,
        mut evaluate: impl FnMut(DirectedRelation, Option<TypePair>, u64) -> Option<T>,
    ) -> Vec<(Template, T)> {
        let mut templates = Vec::new();
        for (&key, &count) in &self.counts {
            let reversed_key = self.reverse_key(key);
            let reversed_count = self.counts.get(&reversed_key);
            let forward_key = match (key.head.is_inverse(), reversed_count) {
                (false, _) => key,
                (true, None) => reversed_key,
                // The template is reported when the loop reaches `reversed_key`.
                (true, Some(_)) => continue,
            };
            let support = u64::from(count + reversed_count.unwrap_or(&0));
            if let Some(value) = evaluate(forward_key.head, forward_key.entity_types, support) {
                let template = Template {
                    head: forward_key.head,
                    body: self.codec.decode_body(forward_key.body),
                    entity_types: forward_key.entity_types,
                    constants: None,
                };
                templates.push((template, value));
            }
        }
        templates
    }

    /// Returns the key of the same template with its head and tail entities swapped.
    fn reverse_key(&self, key: TemplateKey) -> TemplateKey {
        TemplateKey {
            body: self.codec.reverse_body(key.body),
            head: key.head.inverse(),
            entity_types: key
                .entity_types
                .map(|[head_type, tail_type]| [tail_type, head_type]),
        }
    }
}

/// Counts the walks of `length` edges of any relations. A walk may revisit an entity.
fn count_walks_of_length(edges_by_source: &[Vec<Edge>], length: usize) -> f64 {
    let mut walk_counts = vec![1.0; edges_by_source.len()];
    for _ in 0..length {
        let sum_over_targets = |edges: &Vec<Edge>| -> f64 {
            let counts = edges.iter().map(|edge| walk_counts[edge.target as usize]);
            counts.sum()
        };
        walk_counts = edges_by_source.iter().map(sum_over_targets).collect();
    }
    walk_counts.iter().sum()
}
