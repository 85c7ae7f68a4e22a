//! Assigns roles to the columns of a header. The values decide between competing headings.

use std::{borrow::Cow, cell::OnceCell};

use rustc_hash::FxHashSet;

use super::{
    columns::Layout,
    header::{self, Candidate, EntityHeadings, Representation},
    table::{Table, get_cell},
};
use crate::number;

/// The values of Gephi's `Type` column, which are not relations.
pub(super) const EDGE_DIRECTIONS: [&str; 3] = ["Directed", "Undirected", "Mixed"];
/// Headings of a column that may state whether its row is a fact.
const TRUTH_HEADINGS: &[&str] = &[
    "label", "truth", "istrue", "valid", "isvalid", "correct", "gold", "class", "y",
];
/// The maximum number of rows in a [`ColumnSample`].
const MAX_SAMPLE_ROW_COUNT: usize = 1000;
/// The minimum number of sampled rows for which nearly all-distinct values show that a column is
/// not the relation. In fewer rows, each relation may occur only once.
const MIN_ROWS_FOR_DISTINCTNESS_TEST: usize = 10;

/// The first rows below a header, which are read on first use.
struct ColumnSample<'a> {
    table: &'a Table<'a>,
    header: &'a [Cow<'a, str>],
    rows: OnceCell<Vec<Vec<String>>>,
}

impl ColumnSample<'_> {
    fn read_rows(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        let mut is_below_header = false;
        // The visitor returns `Err` to stop at a full sample, which is not a failure.
        _ = self.table.try_for_each_row(|row| {
            if !row.is_full() {
                return Ok(());
            }
            let cells = &row.cells[..];
            if header::is_same_header(self.header, cells) {
                is_below_header = true;
            } else if header::is_certain_header(cells) {
                is_below_header = false;
            } else if is_below_header {
                let indices = 0..self.header.len();
                rows.push(
                    indices
                        .map(|index| get_cell(cells, index).to_owned())
                        .collect(),
                );
            }
            if rows.len() == MAX_SAMPLE_ROW_COUNT {
                Err(())
            } else {
                Ok(())
            }
        });
        rows
    }

    fn get_rows(&self) -> &[Vec<String>] {
        self.rows.get_or_init(|| self.read_rows())
    }

    fn iter_values(&self, index: usize) -> impl Iterator<Item = &str> {
        self.get_rows().iter().map(move |row| row[index].as_str())
    }

    /// Returns whether `predicate` holds for more than half of the non-empty values of column
    /// `index`.
    fn has_majority(&self, index: usize, predicate: impl Fn(&str) -> bool) -> bool {
        let iter_filled = || self.iter_values(index).filter(|value| !value.is_empty());
        2 * iter_filled().filter(|value| predicate(value)).count() > iter_filled().count()
    }

    fn has_truth_values(&self, index: usize) -> bool {
        self.iter_values(index)
            .all(|value| parse_truth_value(value).is_some())
    }

    /// Returns whether column `index` has names, as opposed to numbers, dates or empty cells.
    fn has_names(&self, index: usize) -> bool {
        let is_timestamp_letter = |letter: char| matches!(letter, 'T' | 'Z');
        self.has_majority(index, |value| {
            let is_number = value.contains(|character: char| character.is_ascii_digit())
                && !value.starts_with(char::is_alphabetic)
                && value
                    .chars()
                    .filter(|letter| letter.is_alphabetic())
                    .all(is_timestamp_letter);
            !is_number
        })
    }

    /// Returns whether the values of column `index` are specific to their rows, as ids and
    /// sentences are and relations are not. That is so if at least 90% of them are distinct, or if
    /// each contains its row's subject and object, whose columns are `entities`.
    fn has_row_specific_values(&self, index: usize, entities: [usize; 2]) -> bool {
        let rows = self.get_rows();
        let value_count = FxHashSet::from_iter(self.iter_values(index)).len();
        (rows.len() >= MIN_ROWS_FOR_DISTINCTNESS_TEST && 10 * value_count >= 9 * rows.len())
            || rows.iter().all(|row| {
                entities
                    .iter()
                    .all(|&entity| row[index].contains(&row[entity]))
            })
    }
}

/// Parses a label of triple classification, such as `1`, `-1`, `0` or `false`.
pub(super) fn parse_truth_value(cell: &str) -> Option<bool> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    match number::parse_float(cell) {
        Some(1.0) => Some(true),
        Some(0.0 | -1.0) => Some(false),
        _ if is_any(["true", "yes", "positive"]) => Some(true),
        _ if is_any(["false", "no", "negative"]) => Some(false),
        _ => None,
    }
}

/// Returns the layout of `cells`, a header of `table` for which [`header::names_all_roles`] holds.
///
/// Subjects and objects are both read by id or both by name. With `prefer_ids`, they are read by id
/// if both have an id column.
pub(super) fn resolve_layout(
    table: &Table,
    cells: &[Cow<str>],
    prefer_ids: bool,
) -> Result<Layout, String> {
    let sample = ColumnSample {
        table,
        header: cells,
        rows: OnceCell::new(),
    };
    let headings = header::find_entity_headings(cells);
    let pairs = headings
        .iter()
        .map(|pair| select_entity_columns(pair, prefer_ids));
    let mut pairs = Vec::from_iter(pairs.flatten());
    narrow_candidates(&mut pairs, |pair| {
        pair.iter().all(|&index| sample.has_names(index))
    });
    let [subject, object] = match pairs[..] {
        [] => {
            return Err(
                "this header does not give subjects and objects both by id or both by name".into(),
            );
        }
        [pair] => pair,
        [first, second, ..] => {
            return Err(format!(
                "the subject and the object may be {:?} or {:?}",
                first.map(|index| &cells[index]),
                second.map(|index| &cells[index])
            ));
        }
    };
    let relation = select_relation(&sample, [subject, object])?;
    let triple_columns = [subject, relation, object];
    let truth_value = (0..cells.len()).find(|&index| {
        !triple_columns.contains(&index)
            && header::equals_any(&cells[index], TRUTH_HEADINGS)
            && sample.has_majority(index, |value| parse_truth_value(value).is_some())
    });
    let probability = header::find_probability_column(cells);
    Ok(Layout {
        triple_columns,
        probability,
        truth_value,
        column_count: cells.len(),
    })
}

/// Returns the indices of a subject column and an object column of `pair` that have the same
/// representation. An id column is tried first if `prefer_ids` is true, and last otherwise.
///
/// If no representation is shared, it falls back to the only subject column and the only object
/// column, provided that one of them has an unspecified representation.
fn select_entity_columns(pair: &EntityHeadings, prefer_ids: bool) -> Option<[usize; 2]> {
    let EntityHeadings { subjects, objects } = pair;
    let find_object = |subject: &Candidate| {
        let object = objects
            .iter()
            .find(|object| object.representation == subject.representation)?;
        Some([subject.index, object.index])
    };
    let preferred = subjects
        .iter()
        .filter(|subject| (subject.representation == Representation::Id) == prefer_ids);
    preferred.chain(subjects).find_map(find_object).or_else(|| {
        let [subject] = subjects.as_array()?;
        let [object] = objects.as_array()?;
        [subject.representation, object.representation]
            .contains(&Representation::Unspecified)
            .then_some([subject.index, object.index])
    })
}

/// Selects the relation column, given the subject and object columns `entities`.
fn select_relation(sample: &ColumnSample, entities: [usize; 2]) -> Result<usize, String> {
    let cells = sample.header;
    let mut indices = header::find_relation_columns(cells, entities);
    let is_direction = |value: &str| {
        EDGE_DIRECTIONS
            .iter()
            .any(|direction| value.eq_ignore_ascii_case(direction))
    };
    let is_measurement =
        |value: &str| number::parse_float(value).is_some() && !header::is_integer(value);
    let filters: [&dyn Fn(usize) -> bool; 7] = [
        &|index| !sample.has_majority(index, is_direction),
        &|index| sample.iter_values(index).any(|value| !value.is_empty()),
        &|index| !sample.has_truth_values(index),
        &|index| !sample.has_majority(index, is_measurement),
        &|index| !sample.has_row_specific_values(index, entities),
        &|index| !header::equals_any(&cells[index], header::GENERIC_RELATION_HEADINGS),
        &|index| header::is_between(index, entities),
    ];
    for filter in filters {
        narrow_candidates(&mut indices, |&index| filter(index));
    }
    match indices[..] {
        [] => Err("this header does not name all of subject, relation and object".into()),
        // Beside integer ids of entities, 0 and 1 are ids of relations.
        [index]
            if header::equals_any(&cells[index], TRUTH_HEADINGS)
                && sample.has_truth_values(index)
                && sample.has_names(entities[0]) =>
        {
            Err(format!(
                "the column {:?} holds truth values, not relations",
                cells[index]
            ))
        }
        [index] => Ok(index),
        [first, second, ..] => Err(format!(
            "the relation may be {:?} or {:?}",
            cells[first], cells[second]
        )),
    }
}

/// Retains the `candidates` for which `predicate` holds, unless it holds for none.
fn narrow_candidates<T>(candidates: &mut Vec<T>, predicate: impl Fn(&T) -> bool) {
    if candidates.len() > 1 && candidates.iter().any(&predicate) {
        candidates.retain(predicate);
    }
}
