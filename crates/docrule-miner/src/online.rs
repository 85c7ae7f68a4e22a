//! The online structure learner of Bentor et al. (2013, section 5.2).
//!
//! It reads the facts in batches, ordered by head entity. Within a batch it links the facts that
//! share an entity. A rule is proposed if each relation of its body has so far been at least as
//! frequent as the relation of its head.

use docrule_data::Vocabulary;
use docrule_rules::{DirectedRelation, Graph};
use rustc_hash::FxHashMap;

use crate::{
    counts::Candidate, error::Error, facts::Facts, options::Options, support::SupportCounts,
    template::Template,
};

/// Finds the templates whose supports within the batches sum to at least `options.min_support`.
pub(crate) fn find_candidates(facts: &Facts, options: &Options) -> Result<Vec<Candidate>, Error> {
    let relations = facts.graph().relations();
    let mut relation_counts = vec![0u64; relations.len()];
    let mut total_supports: FxHashMap<Template, u64> = FxHashMap::default();
    for batch in list_facts_by_head(facts).chunks(options.batch_size) {
        for &[_, relation_id, _] in batch {
            relation_counts[relation_id as usize] += 1;
        }
        let get_frequency = |step: &DirectedRelation| relation_counts[step.relation_id() as usize];

        let (graph, global_ids) = build_batch_graph(relations, batch);
        let supports = SupportCounts::from_graph(&graph, options.max_length, |head, tail| {
            if !options.typed {
                return None;
            }
            facts.get_type_pair(global_ids[head as usize], global_ids[tail as usize])
        })?;
        for (template, support) in supports.filter_map_templates(|_, _, support| Some(support)) {
            let head_frequency = get_frequency(&template.head);
            let mut body_frequencies = template.body.iter().map(get_frequency);
            if body_frequencies.all(|frequency| frequency >= head_frequency) {
                *total_supports.entry(template).or_insert(0) += support;
            }
        }
    }
    let candidates = total_supports
        .into_iter()
        .filter(|&(_, support)| support >= options.min_support)
        .map(|(template, _)| Candidate::unbounded(template));
    Ok(candidates.collect())
}

/// Lists the `[head, relation id, tail]` facts. Those of a corpus are in document order. Those of a
/// knowledge graph are sorted by name, so that the order of the input file does not matter.
fn list_facts_by_head(facts: &Facts) -> Vec<[u32; 3]> {
    let graph = facts.graph();
    let mut triples = Vec::with_capacity(graph.fact_count());
    for head in 0..graph.entity_count() as u32 {
        for (relation, tails) in graph.iter_edges(head) {
            if !relation.is_inverse() {
                triples.extend(tails.iter().map(|&tail| relation.to_fact(head, tail)));
            }
        }
    }
    if !facts.is_corpus() {
        triples.sort_unstable_by_key(|&[head, relation_id, tail]| {
            (
                facts.get_entity_name(head),
                graph.relations().get_name(relation_id),
                facts.get_entity_name(tail),
            )
        });
    }
    triples
}

/// Builds the graph of `batch` over dense local entity ids. Also returns the global id of each
/// local id.
fn build_batch_graph(relations: &Vocabulary, batch: &[[u32; 3]]) -> (Graph, Vec<u32>) {
    let mut global_ids: Vec<u32> = batch
        .iter()
        .flat_map(|&[head, _, tail]| [head, tail])
        .collect();
    global_ids.sort_unstable();
    global_ids.dedup();
    let to_local_id = |entity: u32| global_ids.partition_point(|&other| other < entity) as u32;
    let local_facts: Vec<_> = batch
        .iter()
        .map(|&[head, relation_id, tail]| [to_local_id(head), relation_id, to_local_id(tail)])
        .collect();
    (Graph::from_ids(relations.clone(), &local_facts), global_ids)
}
