//! Bounds on the work for one document.
//!
//! Candidates grow with the square of a document's entities, and chains of two facts with the cube.
//! Nearly all of that growth is in improbable facts, so a long document keeps its most probable
//! candidates and chains, and is rejected only if its probable facts alone exceed a limit.

use docrule_data::Document;

use crate::{error::Error, fact::FactIds};

/// The probability below which a fact, or a conjunction of premises, is not used as evidence.
pub(crate) const MIN_EVIDENCE_PROBABILITY: f32 = 0.02;
/// The maximum number of entities. The lexical classifier scores every pair of them.
const MAX_ENTITIES: usize = 1_000;
/// The maximum number of candidates. Each takes about a kilobyte while it is classified.
pub(crate) const MAX_CANDIDATES: usize = 500_000;
/// The maximum number of chains of two premises that count as evidence.
const MAX_EVIDENCE_CHAINS: usize = 10_000_000;
/// The factor by which the minimum strength of a chain rises until few enough chains remain.
const STRENGTH_FACTOR: f32 = 1.25;
/// The maximum number of chains of two facts that the joint decision may accept.
pub(crate) const MAX_DECISION_CHAINS: usize = 1_000_000_000;
/// The maximum number of instances of constraints among those facts.
pub(crate) const MAX_CONSTRAINT_INSTANCES: usize = 5_000_000;

/// Fails if `count`, the value of `quantity` in `document`, exceeds `limit`.
pub(crate) fn check_limit(
    document: &Document,
    quantity: &'static str,
    count: usize,
    limit: usize,
) -> Result<(), Error> {
    if count > limit {
        return Err(Error::DocumentTooLarge {
            title: document.title.clone(),
            quantity,
            count,
            limit,
        });
    }
    Ok(())
}

/// Fails if `document` has more than [`MAX_ENTITIES`] entities.
pub(crate) fn check_entity_limit(document: &Document) -> Result<(), Error> {
    check_limit(document, "entities", document.entities.len(), MAX_ENTITIES)
}

/// Returns, for each of `strengths`, whether it is among the [`MAX_CANDIDATES`] largest. Of equal
/// values, the earlier ones are.
pub(crate) fn select_strongest(strengths: &[f32]) -> Vec<bool> {
    let mut is_selected = vec![true; strengths.len()];
    if strengths.len() > MAX_CANDIDATES {
        let mut indices = Vec::from_iter(0..strengths.len());
        indices.select_nth_unstable_by(MAX_CANDIDATES, |&first, &second| {
            strengths[second]
                .total_cmp(&strengths[first])
                .then(first.cmp(&second))
        });
        for &index in &indices[MAX_CANDIDATES..] {
            is_selected[index] = false;
        }
    }
    is_selected
}

/// Keeps the [`MAX_CANDIDATES`] strongest of `items`, in their order.
pub(crate) fn retain_strongest<T>(items: &mut Vec<T>, get_strength: impl Fn(&T) -> f32) {
    let is_selected = select_strongest(&Vec::from_iter(items.iter().map(get_strength)));
    retain_selected(items, &is_selected);
}

/// Keeps those of `items` for which `is_selected` is true at the same index.
pub(crate) fn retain_selected<T>(items: &mut Vec<T>, is_selected: &[bool]) {
    let mut flags = is_selected.iter();
    items.retain(|_| flags.next() == Some(&true));
}

/// Counts a document's chains of two facts without listing them.
pub(crate) struct ChainCounter {
    /// The probabilities of each entity's facts, in descending order.
    probabilities_by_entity: Vec<Vec<f32>>,
}

impl ChainCounter {
    pub fn new(entity_count: usize, facts: &[FactIds], probabilities: &[f32]) -> Self {
        let mut probabilities_by_entity = vec![Vec::new(); entity_count];
        for (&[head, _, tail], &probability) in facts.iter().zip(probabilities) {
            probabilities_by_entity[head as usize].push(probability);
            probabilities_by_entity[tail as usize].push(probability);
        }
        for probabilities in &mut probabilities_by_entity {
            probabilities.sort_unstable_by(|first, second| second.total_cmp(first));
        }
        Self {
            probabilities_by_entity,
        }
    }

    /// Returns the number of chains whose two probabilities multiply to at least `min_strength`.
    pub fn count_chains(&self, min_strength: f32) -> usize {
        let count_for_entity = |probabilities: &Vec<f32>| -> usize {
            let count_partners =
                |first| probabilities.partition_point(|second| first * second >= min_strength);
            probabilities.iter().map(count_partners).sum()
        };
        self.probabilities_by_entity
            .iter()
            .map(count_for_entity)
            .sum()
    }

    /// Returns a strength, from `min_strength` up, that at most [`MAX_EVIDENCE_CHAINS`] chains
    /// reach.
    pub fn find_evidence_threshold(&self, min_strength: f32) -> f32 {
        let mut threshold = min_strength;
        while self.count_chains(threshold) > MAX_EVIDENCE_CHAINS {
            threshold *= STRENGTH_FACTOR;
        }
        threshold
    }
}
