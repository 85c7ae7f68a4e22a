//! Recognizes the header row of a table of triples, and the role of each heading.

use std::borrow::Cow;

use super::table::SampleRow;
use crate::split_alphanumeric;

/// Headings of the subject, with the headings of the object that pair with them.
type HeadingPair = (&'static [&'static str], &'static [&'static str]);

/// Pairs of headings that are used only for entities.
const SPECIFIC_PAIRS: &[HeadingPair] = &[
    (&["subject", "subj"], &["object", "obj"]),
    (&["head"], &["tail"]),
    (&["entity1", "e1"], &["entity2", "e2"]),
    (&["node1"], &["node2"]),
    (&["arg1"], &["arg2"]),
];
/// Pairs of headings that are also used for times, positions or provenance.
const GENERIC_PAIRS: &[HeadingPair] = &[
    (
        &["source", "src"],
        &["target", "dst", "dest", "destination"],
    ),
    (&["from"], &["to"]),
    (&["start"], &["end"]),
];
/// Pairs whose headings have no role alone: `t` may be a time.
const LETTER_PAIRS: &[HeadingPair] = &[(&["s"], &["o"]), (&["h"], &["t"])];
/// Headings that are the relation whatever their values, in order of preference.
const SPECIFIC_RELATION_HEADINGS: &[&str] = &["relation", "relationship", "rel", "predicate"];
/// Headings of the relation beside [`LETTER_PAIRS`]. Elsewhere they are usually statistics.
const LETTER_RELATION_HEADINGS: &[&str] = &["r", "p"];
/// Headings of the relation that take precedence over [`GENERIC_RELATION_HEADINGS`].
const EDGE_HEADINGS: &[&str] = &[
    "pred",
    "property",
    "edge",
    "metaedge",
    "etype",
    "interaction",
];
/// Headings of the relation that are often used for another column.
pub(super) const GENERIC_RELATION_HEADINGS: &[&str] = &["link", "kind", "label", "type"];
const RELATION_HEADINGS: [&[&str]; 4] = [
    SPECIFIC_RELATION_HEADINGS,
    LETTER_RELATION_HEADINGS,
    EDGE_HEADINGS,
    GENERIC_RELATION_HEADINGS,
];
/// Headings of the probability, in order of preference.
const PROBABILITY_HEADINGS: &[&str] = &[
    "probability",
    "prob",
    "confidence",
    "conf",
    "likelihood",
    "certainty",
    "score",
    "weight",
];

/// Headings of the relation that are seldom a name in a fact.
const DISTINCTIVE_RELATION_HEADINGS: &[&str] = &["relation", "relationship", "predicate"];
/// Prefixes of the numbered headings that pandas, R, Polars, Spark and spreadsheets generate.
const GENERATED_PREFIXES: [&str; 8] = ["", "v", "x", "c", "col", "column", "field", "unnamed"];
/// A header is searched for in this many full rows. Those above it are a title.
pub(super) const MAX_HEADER_ROW: usize = 5;

/// How a column identifies its entities, by the suffix of its heading.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Representation {
    Unspecified,
    Id,
    Name,
}

/// A column whose heading matches a role.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub index: usize,
    pub representation: Representation,
}

/// The columns of one subject heading and of one object heading, in every representation.
pub(super) struct EntityHeadings {
    pub subjects: Vec<Candidate>,
    pub objects: Vec<Candidate>,
}

/// Returns the cells of the header row, if one of the first rows is a header.
pub(super) fn find_header(rows: &[SampleRow]) -> Option<&[Cow<'static, str>]> {
    let rows = Vec::from_iter(rows.iter().take(MAX_HEADER_ROW).map(|row| &row.cells[..]));
    // Below the first row, `s r o` or `source type target` is more likely a fact.
    let named = rows.iter().enumerate().find(|&(index, cells)| {
        names_all_roles(cells) && (index == 0 || count_distinctive_headings(cells) >= 2)
    });
    let first = rows.first().filter(|first| {
        let is_standard_header = has_relation_in_middle(first)
            && rows
                .iter()
                .all(|row| !has_relation_in_middle(row) || is_same_header(row, first));
        // Above rows of integers, `0 1 2` may be a fact.
        let is_integer_row = |cells: &[Cow<str>]| cells.iter().all(|cell| is_integer(cell));
        is_standard_header
            || (is_generated_header(first) && !rows.iter().all(|row| is_integer_row(row)))
    });
    named.map(|(_, cells)| cells).or(first).copied()
}

pub(super) fn is_integer(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns whether the headings are like `drug,relation,disease`, which is in the standard order.
pub(super) fn has_relation_in_middle(cells: &[Cow<str>]) -> bool {
    matches_any(&cells[1], DISTINCTIVE_RELATION_HEADINGS)
}

/// Returns whether the headings only number the columns, as in `0,1,2` or `,V1,V2,V3`.
pub(super) fn is_generated_header(cells: &[Cow<str>]) -> bool {
    let headings = &cells[count_index_columns(cells)..];
    let headings = Vec::from_iter(headings.iter().map(|cell| normalize_heading(cell)));
    GENERATED_PREFIXES.iter().any(|prefix| {
        [0, 1].into_iter().any(|first: usize| {
            headings
                .iter()
                .zip(first..)
                .all(|(cell, number)| *cell == format!("{prefix}{number}"))
        })
    })
}

/// Returns the number of leading columns without a heading, in which a data frame writes its index.
pub(super) fn count_index_columns(cells: &[Cow<str>]) -> usize {
    cells.iter().take_while(|cell| cell.is_empty()).count()
}

pub(super) fn is_same_header(header: &[Cow<str>], cells: &[Cow<str>]) -> bool {
    header.len() == cells.len()
        && header
            .iter()
            .zip(cells)
            .all(|(heading, cell)| heading.eq_ignore_ascii_case(cell))
}

/// Returns whether a row is a header at any position. The first test is fast, as it runs on every
/// row.
pub(super) fn is_certain_header(cells: &[Cow<str>]) -> bool {
    let is_relation = |cell: &Cow<str>| {
        DISTINCTIVE_RELATION_HEADINGS
            .iter()
            .any(|word| cell.eq_ignore_ascii_case(word))
    };
    cells.iter().any(is_relation)
        && count_distinctive_headings(cells) >= 2
        && names_all_roles(cells)
}

/// Returns whether a first row is a header although it does not name every role.
pub(super) fn is_incomplete_header(cells: &[Cow<str>]) -> bool {
    let mut outer_cells = [0, 2].into_iter().filter_map(|index| cells.get(index));
    count_distinctive_headings(cells) >= 2
        || outer_cells.any(|cell| matches_any(cell, DISTINCTIVE_RELATION_HEADINGS))
}

/// Returns whether a cell is a known heading of more than two characters.
pub(super) fn is_known_heading(cell: &str) -> bool {
    let pairs = SPECIFIC_PAIRS.iter().chain(GENERIC_PAIRS);
    let entity_lists = pairs.flat_map(|&(subjects, objects)| [subjects, objects]);
    let mut lists = entity_lists
        .chain(RELATION_HEADINGS)
        .chain([PROBABILITY_HEADINGS]);
    cell.len() > 2 && lists.any(|headings| matches_any(cell, headings))
}

/// Returns whether `cells` has headings for the subject, the relation and the object.
pub(super) fn names_all_roles(cells: &[Cow<str>]) -> bool {
    find_entity_headings(cells).iter().any(|pair| {
        !find_relation_columns(cells, [pair.subjects[0].index, pair.objects[0].index]).is_empty()
    })
}

/// Returns the pairs of headings that may be the subject and the object.
pub(super) fn find_entity_headings(cells: &[Cow<str>]) -> Vec<EntityHeadings> {
    let find_pair = |&(subjects, objects): &HeadingPair| {
        let subjects = find_candidates(cells, subjects);
        let objects = find_candidates(cells, objects);
        (!subjects.is_empty() && !objects.is_empty())
            .then_some(EntityHeadings { subjects, objects })
    };
    let find_pairs = |pairs: &[HeadingPair]| Vec::from_iter(pairs.iter().filter_map(find_pair));
    let find_mixed_pairs = |subjects: &[HeadingPair], objects: &[HeadingPair]| {
        let pairs = subjects
            .iter()
            .flat_map(|&(subject, _)| objects.iter().map(move |&(_, object)| (subject, object)));
        find_pairs(&Vec::from_iter(pairs))
    };
    let specific = find_mixed_pairs(SPECIFIC_PAIRS, SPECIFIC_PAIRS);
    if !specific.is_empty() {
        return Some(find_pairs(SPECIFIC_PAIRS))
            .filter(|pairs| !pairs.is_empty())
            .unwrap_or(specific);
    }
    // In `subject,relation,target,source`, either `subject` or `source` is the subject.
    let mut pairs = find_pairs(GENERIC_PAIRS);
    pairs.extend(find_mixed_pairs(SPECIFIC_PAIRS, GENERIC_PAIRS));
    pairs.extend(find_mixed_pairs(GENERIC_PAIRS, SPECIFIC_PAIRS));
    if pairs.is_empty() || !find_candidates(cells, LETTER_RELATION_HEADINGS).is_empty() {
        pairs.extend(find_pairs(LETTER_PAIRS));
    }
    if pairs.is_empty() {
        find_mixed_pairs(GENERIC_PAIRS, GENERIC_PAIRS)
    } else {
        pairs
    }
}

/// Returns the columns that may be the relation, given the subject and object columns `entities`.
pub(super) fn find_relation_columns(cells: &[Cow<str>], entities: [usize; 2]) -> Vec<usize> {
    let find_column = |headings: &[&str]| {
        find_candidates(cells, headings)
            .first()
            .map(|column| column.index)
    };
    let has_letter_pair = LETTER_PAIRS
        .iter()
        .any(|(subjects, _)| matches_any(&cells[entities[0]], subjects));
    let letter_column = find_column(LETTER_RELATION_HEADINGS);
    if let Some(index) =
        find_column(SPECIFIC_RELATION_HEADINGS).or(letter_column.filter(|_| has_letter_pair))
    {
        return vec![index];
    }
    let headings = EDGE_HEADINGS.iter().chain(GENERIC_RELATION_HEADINGS);
    let mut indices = Vec::from_iter(headings.filter_map(|&heading| find_column(&[heading])));
    if indices.is_empty() {
        // `e1,r,e2` is in the standard order.
        indices.extend(letter_column.filter(|&index| is_between(index, entities)));
    }
    indices
}

pub(super) fn find_probability_column(cells: &[Cow<str>]) -> Option<usize> {
    find_candidates(cells, PROBABILITY_HEADINGS)
        .first()
        .map(|column| column.index)
}

/// Returns whether column `index` is after the subject column and before the object column of
/// `entities`.
pub(super) fn is_between(index: usize, entities: [usize; 2]) -> bool {
    entities[0] < index && index < entities[1]
}

/// Returns the columns of the most preferred heading that the header has, in any representation.
fn find_candidates(cells: &[Cow<str>], headings: &[&str]) -> Vec<Candidate> {
    let cells = Vec::from_iter(cells.iter().map(|cell| normalize_heading(cell)));
    let find_columns = |heading: &&str| {
        let columns = cells.iter().enumerate().filter_map(|(index, cell)| {
            Some(Candidate {
                index,
                representation: match_heading(cell, heading)?,
            })
        });
        // An edge list's `edge_id` identifies the row, not its relation.
        let is_row_id = |column: &Candidate| {
            ["edge", "link", "interaction"].contains(heading)
                && column.representation == Representation::Id
        };
        Vec::from_iter(columns.filter(|column| !is_row_id(column)))
    };
    let mut columns = headings
        .iter()
        .map(find_columns)
        .find(|columns| !columns.is_empty())
        .unwrap_or_default();
    columns.sort_by_key(|column| column.representation == Representation::Id);
    columns
}

fn match_heading(normalized_cell: &str, heading: &str) -> Option<Representation> {
    match normalized_cell.strip_prefix(heading)? {
        "" | "entity" | "node" => Some(Representation::Unspecified),
        "id" | "nodeid" | "entityid" | "uri" | "iri" => Some(Representation::Id),
        "name" | "label" => Some(Representation::Name),
        "type" if RELATION_HEADINGS.iter().any(|list| list.contains(&heading)) => {
            Some(Representation::Name)
        }
        _ => None,
    }
}

/// Returns whether `cell` is one of `headings`, without a suffix such as `_id`.
pub(super) fn equals_any(cell: &str, headings: &[&str]) -> bool {
    headings.contains(&normalize_heading(cell).as_str())
}

/// Returns whether `cell` is one of `headings`, with or without a suffix such as `_id`.
pub(super) fn matches_any(cell: &str, headings: &[&str]) -> bool {
    let cell = normalize_heading(cell);
    headings
        .iter()
        .any(|heading| match_heading(&cell, heading).is_some())
}

/// Returns the letters and digits of a heading in lower case. Of Neo4j's `name:TYPE(group)`, only
/// the part that gives the role is kept: `person:START_ID(Person)` is `startid`, and `weight:float`
/// is `weight`.
fn normalize_heading(cell: &str) -> String {
    let cell = cell.to_lowercase();
    let role = match cell.split('(').next().unwrap_or_default().split_once(':') {
        Some((_, field_type @ ("start_id" | "end_id"))) | Some(("", field_type)) => field_type,
        Some((name, "float" | "double" | "int" | "long" | "string")) => name,
        _ => &cell,
    };
    split_alphanumeric(role).collect()
}

/// Returns the number of cells that hardly any row but a header has.
fn count_distinctive_headings(cells: &[Cow<str>]) -> usize {
    let words = ["subject", "head", "object", "tail", "probability"];
    let is_distinctive = |cell: &&Cow<str>| {
        let is_typed =
            cell.contains([':', '_']) && matches_any(cell, &["start", "end", "src", "dst", "edge"]);
        is_typed || matches_any(cell, &words) || matches_any(cell, DISTINCTIVE_RELATION_HEADINGS)
    };
    cells.iter().filter(is_distinctive).count()
}
