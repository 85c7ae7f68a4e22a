//! Determines the roles of a table's columns from the caller's `TripleColumns`, the header and the
//! values.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{
    columns::{Layout, TripleColumns, find_heading},
    header, header_layout,
    table::{SampleRow, Table, get_cell},
};
use crate::number;

/// The indices of the subject, the relation and the object in a table without a header.
pub(super) const STANDARD_ORDER: [usize; 3] = [0, 1, 2];
const OPENKE_ORDER: [usize; 3] = [0, 2, 1];

/// The information about a whole table from which the [`Layout`] of its rows is resolved.
pub(super) struct Schema<'a> {
    table: &'a Table<'a>,
    pub columns: Option<&'a TripleColumns>,
    /// The first header row.
    pub header: Option<&'a [Cow<'static, str>]>,
    /// The order of columns that neither `columns` nor a header names.
    pub order: [usize; 3],
    /// Whether entities are read from id columns, because a name has two ids.
    prefer_ids: bool,
    /// Whether the `weight` column holds edge weights that are not probabilities.
    ignore_weights: bool,
}

impl<'a> Schema<'a> {
    pub fn detect(
        table: &'a Table<'a>,
        sample: &'a [SampleRow],
        columns: Option<&'a TripleColumns>,
    ) -> Result<Self, String> {
        let header = match columns {
            Some(columns) => find_header_for_columns(sample, columns)?,
            None => header::find_header(sample),
        };
        let order = if has_openke_count(table) {
            OPENKE_ORDER
        } else {
            STANDARD_ORDER
        };
        let complete_header =
            header.filter(|cells| columns.is_none() && header::names_all_roles(cells));
        Ok(Self {
            table,
            columns,
            header,
            order,
            prefer_ids: complete_header.is_some_and(|cells| has_homonyms(table, cells)),
            ignore_weights: complete_header.is_some_and(|cells| has_edge_weights(table, cells)),
        })
    }

    /// Returns whether `columns` or the header states which column is the relation.
    pub fn names_relation(&self) -> bool {
        self.columns.is_some()
            || self
                .header
                .is_some_and(|cells| !header::is_generated_header(cells))
    }

    /// Returns the layout of the rows below `header`, which is empty for rows without one.
    pub fn resolve_layout(&self, header: &[Cow<str>]) -> Result<Layout, String> {
        if let Some(columns) = self.columns {
            return columns.resolve_layout(header);
        } else if !header::names_all_roles(header) {
            return Ok(Layout::from_order(
                self.order,
                header::count_index_columns(header),
            ));
        }
        let mut layout = header_layout::resolve_layout(self.table, header, self.prefer_ids)?;
        layout
            .probability
            .take_if(|index| self.ignore_weights && is_weight(&header[*index]));
        Ok(layout)
    }
}

fn find_header_for_columns<'a>(
    sample: &'a [SampleRow],
    columns: &TripleColumns,
) -> Result<Option<&'a [Cow<'static, str>]>, String> {
    let headings = columns.get_headings();
    let mut rows = sample
        .iter()
        .take(header::MAX_HEADER_ROW)
        .map(|row| &row.cells[..]);
    let first_row = rows.clone().next();
    if headings.is_empty() {
        let incomplete = first_row.filter(|cells| header::is_incomplete_header(cells));
        return Ok(header::find_header(sample).or(incomplete));
    }
    let header = rows.find(|cells| {
        headings
            .iter()
            .all(|name| find_heading(cells, name).is_some())
    });
    let first_row = first_row.unwrap_or_default();
    header.map(Some).ok_or_else(|| {
        format!("no header row has the headings {headings:?}; the first row is {first_row:?}")
    })
}

/// Returns whether the first row is the number of the other rows, which are all integers. That is
/// OpenKE's format, whose columns are head, tail and relation.
fn has_openke_count(table: &Table) -> bool {
    let mut expected_count = None;
    let mut row_count = 0;
    let result = table.try_for_each_row(|row| {
        match (&row.cells[..], expected_count) {
            ([count], None) => expected_count = Some(count.parse::<usize>().map_err(drop)?),
            (cells, Some(_)) if cells.iter().all(|cell| header::is_integer(cell)) => row_count += 1,
            _ => return Err(()),
        }
        Ok(())
    });
    result.is_ok() && expected_count == Some(row_count)
}

/// Returns whether every entity has an id beside its name, and some name has two ids.
fn has_homonyms(table: &Table, header: &[Cow<str>]) -> bool {
    let Ok(by_name) = header_layout::resolve_layout(table, header, false) else {
        return false;
    };
    let Ok(by_id) = header_layout::resolve_layout(table, header, true) else {
        return false;
    };
    let lacks_id = |cells: &[Cow<str>]| {
        by_id
            .triple_columns
            .iter()
            .any(|&index| get_cell(cells, index).is_empty())
    };
    if by_name == by_id || table.has_row(lacks_id) {
        return false;
    }
    let mut id_by_name = FxHashMap::default();
    table.has_row(|cells| {
        [0, 2].into_iter().any(|role| {
            let name = get_cell(cells, by_name.triple_columns[role]);
            let id = get_cell(cells, by_id.triple_columns[role]);
            let first_id = id_by_name
                .entry(name.to_owned())
                .or_insert_with(|| id.to_owned());
            first_id != id
        })
    })
}

fn is_weight(heading: &str) -> bool {
    header::matches_any(heading, &["weight"])
}

/// Returns whether the `weight` column has a number outside 0 to 1. Among fractions, such a number
/// is an error instead, unless the table is an edge list from `source` to `target`.
fn has_edge_weights(table: &Table, header: &[Cow<str>]) -> bool {
    let Ok(layout) = header_layout::resolve_layout(table, header, false) else {
        return false;
    };
    let Some(index) = layout
        .probability
        .filter(|&index| is_weight(&header[index]))
    else {
        return false;
    };
    let has_weight = |predicate: fn(f64) -> bool| {
        table.has_row(|cells| number::parse_float(get_cell(cells, index)).is_some_and(predicate))
    };
    let is_edge_list = header::matches_any(
        &header[layout.triple_columns[0]],
        &["source", "src", "from", "start"],
    );
    has_weight(|weight| !(0.0..=1.0).contains(&weight))
        && (is_edge_list || !has_weight(|weight| 0.0 < weight && weight < 1.0))
}
