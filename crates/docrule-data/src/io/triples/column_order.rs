//! Infers which of three unnamed columns holds the relation, from their values.

use super::header::is_integer;
use crate::{Triples, Vocabulary, number};

/// A column has few distinct values if both others have at least this many times as many.
const FEW_VALUES_RATIO: usize = 4;
/// A column has many distinct values from this count up.
const MIN_MANY_VALUE_COUNT: usize = 10;
/// A column is repetitive if its values occur in this many rows on average.
const REPETITIVE_ROW_COUNT: usize = 10;

/// The result of [`infer_relation_column`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RelationColumn {
    /// Nothing contradicts the order in which the facts were read.
    AsRead,
    /// The relation is the column that was read as the subject (0) or as the object (2).
    Certain(usize),
    /// The relation may be the column that was read as the subject (0) or as the object (2).
    Possible(usize),
    /// The columns may be the subject, the object and the weight of an edge.
    PossiblyAbsent,
}

/// The distinct values of one column.
struct Column<'a> {
    vocabulary: &'a Vocabulary,
    /// Whether the column has each name of `vocabulary`, by id.
    is_present: Vec<bool>,
    value_count: usize,
    row_count: usize,
}

impl<'a> Column<'a> {
    fn new(vocabulary: &'a Vocabulary, facts: &[[u32; 3]], index: usize) -> Self {
        let mut is_present = vec![false; vocabulary.len()];
        for fact in facts {
            is_present[fact[index] as usize] = true;
        }
        let value_count = is_present.iter().filter(|&&is_present| is_present).count();
        Self {
            vocabulary,
            is_present,
            value_count,
            row_count: facts.len(),
        }
    }

    fn iter_values(&self) -> impl Iterator<Item = &str> {
        let values = self.vocabulary.iter().zip(&self.is_present);
        values.filter_map(|(value, is_present)| is_present.then_some(value))
    }

    fn count_shared_values(&self, other: &Column) -> usize {
        let is_shared = |value: &&str| {
            other
                .vocabulary
                .get_id(value)
                .is_some_and(|id| other.is_present[id as usize])
        };
        self.iter_values().filter(is_shared).count()
    }

    fn has_majority(&self, predicate: impl Fn(&str) -> bool) -> bool {
        2 * self.iter_values().filter(|value| predicate(value)).count() > self.value_count
    }

    fn has_predicate_names(&self) -> bool {
        self.has_majority(is_predicate_name)
    }

    /// Returns whether the values repeat as often as relations do.
    fn is_repetitive(&self) -> bool {
        REPETITIVE_ROW_COUNT * self.value_count <= self.row_count
    }

    /// Returns whether the values occur at most twice on average, which is too seldom for
    /// relations.
    fn is_varied(&self) -> bool {
        2 * self.value_count >= self.row_count
    }

    fn has_literal_values(&self) -> bool {
        let is_boolean = |value: &str| {
            ["yes", "no", "true", "false"]
                .iter()
                .any(|word| value.eq_ignore_ascii_case(word))
        };
        self.iter_values()
            .all(|value| number::parse_float(value).is_some() || is_boolean(value))
    }
}

/// Returns whether `name` is spelled like `born_in` or `bornIn`.
pub(super) fn is_predicate_name(name: &str) -> bool {
    name.starts_with(char::is_lowercase)
        && name.contains(|character: char| character == '_' || character.is_uppercase())
        && !name.contains(|character: char| character.is_ascii_digit() || character == ' ')
}

/// Checks the column order in which `facts`, a slice of the facts of `triples`, were read.
pub(super) fn infer_relation_column(triples: &Triples, facts: &[[u32; 3]]) -> RelationColumn {
    let columns = [
        Column::new(&triples.entities, facts, 0),
        Column::new(&triples.relations, facts, 1),
        Column::new(&triples.entities, facts, 2),
    ];
    if is_weighted_edge_list(&columns) {
        return RelationColumn::PossiblyAbsent;
    }
    let candidates = if columns[0].value_count < columns[2].value_count {
        [0, 2]
    } else {
        [2, 0]
    };
    let mut results = candidates
        .into_iter()
        .map(|index| evaluate_candidate(&columns, index));
    results
        .find(|&result| result != RelationColumn::AsRead)
        .unwrap_or(RelationColumn::AsRead)
}

/// Returns whether the last column is numeric, and the middle one has entities rather than
/// attributes.
fn is_weighted_edge_list(columns: &[Column; 3]) -> bool {
    let [_, middle, last] = columns;
    let is_numeric = last
        .iter_values()
        .all(|value| number::parse_float(value).is_some());
    if !is_numeric || has_integer_ids(columns) || middle.has_predicate_names() {
        return false;
    }
    let has_fractions = last
        .iter_values()
        .all(|value| number::parse_fraction(value).is_some())
        && !last.iter_values().all(is_integer);
    let has_entity_names = middle.has_majority(|value| {
        !value.starts_with(char::is_lowercase) || value.contains(char::is_numeric)
    });
    match middle.value_count {
        0 | 1 => false,
        2..MIN_MANY_VALUE_COUNT => has_fractions && has_entity_names,
        _ => has_fractions || has_entity_names,
    }
}

fn has_integer_ids(columns: &[Column; 3]) -> bool {
    columns
        .iter()
        .all(|column| column.iter_values().all(is_integer))
}

/// Tests whether the outer column `index` is the relation, and the other two are the entities.
fn evaluate_candidate(columns: &[Column; 3], index: usize) -> RelationColumn {
    let candidate = &columns[index];
    let middle = &columns[1];
    let opposite = &columns[2 - index];
    let min_entity_count = middle.value_count.min(opposite.value_count);
    let has_fewer_values = 2 * candidate.value_count <= min_entity_count;
    let has_few_values = FEW_VALUES_RATIO * candidate.value_count <= min_entity_count;
    let middle_overlap = middle.count_shared_values(opposite);
    if min_entity_count == 0 || (!has_fewer_values && middle_overlap == 0) {
        return RelationColumn::AsRead;
    }
    let outer_overlap = candidate.count_shared_values(opposite);
    // Ids of relations and of entities overlap by chance.
    let has_integer_ids = has_integer_ids(columns);
    let is_literal = !has_integer_ids && candidate.has_literal_values();

    // Subjects and objects share names, and relations seldom share one with either.
    let middle_has_entities =
        middle_overlap > outer_overlap && 2 * middle_overlap >= min_entity_count;
    if middle_has_entities && has_fewer_values && !is_literal {
        return if has_integer_ids && middle.is_repetitive() {
            RelationColumn::Possible(index)
        } else {
            RelationColumn::Certain(index)
        };
    } else if middle_has_entities && !has_integer_ids && !middle.has_predicate_names() {
        return RelationColumn::Possible(index);
    }
    let candidate_has_entities = !has_integer_ids && 2 * outer_overlap >= candidate.value_count;
    if !has_fewer_values || is_literal || candidate_has_entities {
        return RelationColumn::AsRead;
    }
    let has_many_entities = min_entity_count >= MIN_MANY_VALUE_COUNT;
    // Facts about a few subjects have the same counts as a relation in the first column.
    let is_edge_list = index == 2 && has_many_entities && middle.is_varied();
    match (
        candidate.has_predicate_names(),
        middle.has_predicate_names(),
    ) {
        (false, true) => RelationColumn::AsRead,
        (true, false) if has_few_values && has_many_entities && !middle.is_repetitive() => {
            RelationColumn::Certain(index)
        }
        _ if has_few_values && is_edge_list => RelationColumn::Certain(index),
        (true, false) => RelationColumn::Possible(index),
        _ if has_few_values && (index == 2 || has_many_entities) => RelationColumn::Possible(index),
        _ => RelationColumn::AsRead,
    }
}
