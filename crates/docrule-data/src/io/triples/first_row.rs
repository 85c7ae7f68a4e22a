//! Detects a title or an unknown header that was read as the first fact.

use super::{column_order::is_predicate_name, header::is_known_heading, table::SampleRow};
use crate::Triples;

/// From this many other rows up, the absence of repeated names is evidence.
const MIN_ROW_COUNT: usize = 5;
/// From this many other rows up, it is strong evidence.
const LARGE_ROW_COUNT: usize = 20;

/// Describes a first fact that shares no name with any other fact.
pub(super) struct IsolatedRow {
    /// The number of independent indications that the row is not a fact.
    evidence: usize,
    /// The number of its cells that are known headings.
    pub heading_count: usize,
    other_row_count: usize,
}

impl IsolatedRow {
    /// Returns `None` if the first fact shares a name with another fact.
    pub fn detect(triples: &Triples, sample: &[SampleRow]) -> Option<Self> {
        let (first, other_facts) = triples.facts.split_first()?;
        let names = triples.iter().next()?;
        let mut entity_counts = vec![0_u32; triples.entities.len()];
        let mut relation_counts = vec![0_u32; triples.relations.len()];
        for &[subject, relation, object] in &triples.facts {
            entity_counts[subject as usize] += 1;
            relation_counts[relation as usize] += 1;
            entity_counts[object as usize] += 1;
        }
        let is_unique = |fact: &[u32; 3], index: usize| {
            let counts = if index == 1 {
                &relation_counts
            } else {
                &entity_counts
            };
            counts[fact[index] as usize] == 1
        };
        let is_in_both_vocabularies = |name: &&str| {
            triples
                .entities
                .get_id(name)
                .and(triples.relations.get_id(name))
                .is_some()
        };
        if !(0..3).all(|index| is_unique(first, index)) || names.iter().any(is_in_both_vocabularies)
        {
            return None;
        }

        let is_outlier = |index: usize, classify: fn(&str) -> u8| {
            let mut classes = triples.iter().skip(1).map(|fact| classify(fact[index]));
            let common_class = classes.next();
            common_class != Some(classify(names[index]))
                && classes.all(|class| Some(class) == common_class)
        };
        let heading_count = names.iter().filter(|name| is_known_heading(name)).count();
        if other_facts.len() < 2 {
            return Some(Self {
                evidence: heading_count,
                heading_count,
                other_row_count: other_facts.len(),
            });
        }
        let is_only_padded_row = sample
            .iter()
            .enumerate()
            .all(|(index, row)| row.is_padded == (index == 0));
        // A heading occurs once, also in a column whose values repeat. It is seldom an id.
        let count_unique = |index: usize| {
            other_facts
                .iter()
                .filter(|fact| is_unique(fact, index))
                .count()
        };
        let breaks_repetition = !has_digit(names[0])
            && (0..3).any(|index| 100 * count_unique(index) <= other_facts.len());
        let initial_outlier_count = (0..3)
            .filter(|&index| is_outlier(index, classify_initial))
            .count();
        let form_evidence = initial_outlier_count
            + usize::from(is_outlier(1, |name| name.contains(' ').into()))
            + heading_count
            + 2 * usize::from(is_only_padded_row);
        let lacks_digits = |index: usize| {
            !has_digit(names[index]) && is_outlier(index, |name| has_digit(name).into())
        };
        let has_predicate =
            is_spelled_like_fact(names) && !is_outlier(1, classify_initial) && !lacks_digits(1);
        let evidence = if has_predicate {
            form_evidence.saturating_sub(1)
        } else if breaks_repetition && (form_evidence > 0 || (0..3).any(lacks_digits)) {
            // A rare fact breaks the repetition too, so that counts only with a second indication.
            form_evidence
                + 2 * usize::from(other_facts.len() >= MIN_ROW_COUNT)
                + usize::from(other_facts.len() >= LARGE_ROW_COUNT)
        } else {
            form_evidence
        };
        Some(Self {
            evidence,
            heading_count,
            other_row_count: other_facts.len(),
        })
    }

    /// Returns whether the row may be a title or a header.
    pub fn is_ambiguous(&self) -> bool {
        self.evidence >= 2
    }

    /// Returns whether the row is very unlike the other rows, of which there are many.
    pub fn is_clear_outlier(&self) -> bool {
        self.evidence >= 3 && self.other_row_count >= LARGE_ROW_COUNT
    }
}

fn has_digit(name: &str) -> bool {
    name.contains(|character: char| character.is_ascii_digit())
}

/// Returns whether the relation is spelled like `capital_of`, or is in lower case between
/// capitalized names as in `Earth orbits Sun`. Headings such as `effect_type` are excluded.
fn is_spelled_like_fact(names: [&str; 3]) -> bool {
    let [subject, relation, object] = names;
    let has_heading_suffix = |name: &&str| {
        ["_id", "_name", "_type", "Id", "Name", "Type"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
    };
    let is_verb = relation.starts_with(char::is_lowercase)
        && [subject, object]
            .iter()
            .all(|name| name.starts_with(char::is_uppercase));
    (is_verb || is_predicate_name(relation)) && !names.iter().any(has_heading_suffix)
}

/// Returns a number that identifies the character class of the first character of `name`.
fn classify_initial(name: &str) -> u8 {
    let classes = [
        char::is_uppercase,
        char::is_lowercase,
        char::is_numeric,
        char::is_alphabetic,
    ];
    let mut matching = classes
        .into_iter()
        .zip(1..)
        .filter(|&(class, _)| name.starts_with(class));
    matching.next().map_or(0, |(_, number)| number)
}
