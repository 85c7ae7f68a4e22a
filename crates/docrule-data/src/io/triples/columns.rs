//! The user's assignment of a table's columns to the parts of a triple.

use std::{borrow::Cow, str::FromStr};

/// The accepted names of the subject, relation, object and probability roles.
const ROLE_NAMES: [&[&str]; 4] = [
    &["subject", "head"],
    &["relation", "predicate"],
    &["object", "tail"],
    &["probability"],
];

/// Specifies which columns of a table contain the subject, the relation, the object and the probability.
///
/// It parses from a comma-separated list. An entry is `ROLE=HEADING`, `ROLE=NUMBER` (from 1), a
/// role alone for the column at the entry's position, or `_` for an unused column.
///
/// ```
/// use docrule_data::TripleColumns;
///
/// assert!("subject,object,relation".parse::<TripleColumns>().is_ok());
/// assert!("subject=drug,relation=effect,object=3".parse::<TripleColumns>().is_ok());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TripleColumns {
    /// The selectors of the subject, the relation, the object and, optionally, the probability.
    selectors: Vec<Selector>,
    /// The number of entries in the list, including `_`.
    entry_count: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Selector {
    Heading(String),
    Index(usize),
    /// The column whose heading is `role`, or else the one at `index`.
    Role {
        role: String,
        index: usize,
    },
}

/// The column indices of a table's rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    /// The columns of the subject, the relation and the object.
    pub triple_columns: [usize; 3],
    pub probability: Option<usize>,
    /// The column that states whether the row is a fact.
    pub truth_value: Option<usize>,
    /// The maximum number of cells in a row.
    pub column_count: usize,
}

impl Layout {
    /// Creates the layout of three names in `order` and an optional probability, starting at column
    /// `offset`.
    pub fn from_order(order: [usize; 3], offset: usize) -> Self {
        let triple_columns = order.map(|index| offset + index);
        Self {
            triple_columns,
            probability: Some(offset + 3),
            truth_value: None,
            column_count: offset + 4,
        }
    }

    pub fn uses_column(&self, index: usize) -> bool {
        self.triple_columns.contains(&index)
            || [self.probability, self.truth_value].contains(&Some(index))
    }
}

impl FromStr for TripleColumns {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut selectors: [Option<Selector>; 4] = Default::default();
        let entries = Vec::from_iter(list.split(',').map(str::trim));
        for (index, &entry) in entries.iter().enumerate() {
            if entry == "_" {
                continue;
            }
            let role = entry.split('=').next().unwrap_or_default();
            let role = role.trim().to_lowercase();
            let Some(role_index) = ROLE_NAMES.iter().position(|names| names.contains(&&*role))
            else {
                return Err(format!(
                    "{role:?} is not subject, relation, object, probability or _; to select a \
                     column by its heading, write ROLE=HEADING"
                ));
            };
            let selector = match entry.split_once('=').map(|(_, column)| column.trim()) {
                None => Selector::Role { role, index },
                Some(column) => match column.parse::<u16>() {
                    Ok(0) => return Err("column numbers start at 1".to_owned()),
                    Ok(number) => Selector::Index(usize::from(number) - 1),
                    Err(_) => Selector::Heading(column.to_owned()),
                },
            };
            if selectors[role_index].replace(selector).is_some() {
                return Err(format!("the {} is given twice", ROLE_NAMES[role_index][0]));
            }
        }
        if selectors[..3].contains(&None) {
            return Err("expected all of subject, relation and object".to_owned());
        }
        Ok(Self {
            selectors: selectors.into_iter().flatten().collect(),
            entry_count: entries.len(),
        })
    }
}

impl TripleColumns {
    /// Returns the headings that a header row must have.
    pub(super) fn get_headings(&self) -> Vec<&str> {
        let headings = self.selectors.iter().filter_map(|selector| match selector {
            Selector::Heading(heading) => Some(heading.as_str()),
            _ => None,
        });
        headings.collect()
    }

    /// Returns the layout under `header`, which is empty if the table has none.
    pub(super) fn resolve_layout(&self, header: &[Cow<str>]) -> Result<Layout, String> {
        let resolve = |selector: &Selector| match selector {
            Selector::Index(index) => Ok(*index),
            Selector::Role { role, index } => Ok(find_heading(header, role).unwrap_or(*index)),
            Selector::Heading(heading) => find_heading(header, heading)
                .ok_or_else(|| format!("no column has the heading {heading:?}")),
        };
        let indices: Vec<usize> = self
            .selectors
            .iter()
            .map(resolve)
            .collect::<Result<_, _>>()?;
        if let Some(duplicate) =
            (1..indices.len()).find(|&role| indices[..role].contains(&indices[role]))
        {
            return Err(format!("column {} has two roles", indices[duplicate] + 1));
        }
        let has_numbers = self
            .selectors
            .iter()
            .any(|selector| matches!(selector, Selector::Index(_)));
        let column_count = match header.len() {
            0 if has_numbers => usize::MAX,
            0 => self.entry_count,
            heading_count => heading_count,
        };
        let triple_columns = [indices[0], indices[1], indices[2]];
        Ok(Layout {
            triple_columns,
            probability: indices.get(3).copied(),
            truth_value: None,
            column_count,
        })
    }
}

/// Returns the index of the cell that equals `heading` in any letter case.
pub(super) fn find_heading(header: &[Cow<str>], heading: &str) -> Option<usize> {
    let heading = heading.to_lowercase();
    header
        .iter()
        .position(|cell| cell.to_lowercase() == heading)
}
