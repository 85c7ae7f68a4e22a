//! Reads triples from the rows of a delimited table.

use std::{borrow::Cow, collections::hash_map::Entry, io::BufRead, path::Path};

use rustc_hash::FxHashMap;

use super::{
    column_order::{RelationColumn, infer_relation_column},
    columns::{Layout, TripleColumns},
    first_row::IsolatedRow,
    header,
    header_layout::{EDGE_DIRECTIONS, parse_truth_value},
    schema::{STANDARD_ORDER, Schema},
    table::{Row, SampleRow, Table, get_cell},
};
use crate::{
    Error, Triples,
    io::{corpus::pubtator::is_pubtator, input::read_text_with_line_limit, json::is_json},
    is_no_relation, number,
    spreadsheet::{EXTRACTION_COLUMNS_WITHOUT_IDS, needs_triple_escape},
};

/// The maximum length of a line in a table of triples, in bytes.
const MAX_LINE_BYTES: usize = 16 << 20;
const ROLES: [&str; 3] = ["subject", "relation", "object"];

/// Reads a delimited table. `columns` overrides the detection of the columns' roles.
pub(super) fn read_table(
    input: impl BufRead,
    path: &Path,
    columns: Option<&TripleColumns>,
) -> Result<Triples, Error> {
    let text = read_text_with_line_limit(input, path, MAX_LINE_BYTES)?;
    if is_json(text.as_bytes()) {
        return Err(Error::invalid(path, "expected triples, found JSON"));
    }
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    if is_pubtator(first_line.as_bytes()) && text.contains('\t') {
        return Err(Error::invalid(
            path,
            "expected triples, found a corpus in PubTator's format",
        ));
    }
    let table = Table::new(&text);
    let sample = table.sample_rows();
    let schema =
        Schema::detect(&table, &sample, columns).map_err(|cause| Error::invalid(path, cause))?;
    let reader = TableReader {
        path,
        table: &table,
        sample: &sample,
        schema,
        skipped_line: None,
    };
    reader.read_and_verify()
}

struct TableReader<'a> {
    path: &'a Path,
    table: &'a Table<'a>,
    sample: &'a [SampleRow],
    schema: Schema<'a>,
    /// The line of an unknown header, once the values have identified it.
    skipped_line: Option<usize>,
}

struct ParsedRows {
    triples: Triples,
    first_fact_line: usize,
}

impl TableReader<'_> {
    /// Reads the rows, tests the schema against their values, and reads again if it was wrong.
    fn read_and_verify(mut self) -> Result<Triples, Error> {
        let ParsedRows {
            triples,
            first_fact_line,
        } = self.parse_rows()?;
        if self.sample.is_empty() {
            return Ok(triples);
        }
        let has_header = self.schema.header.is_some();
        let has_only_directions = !triples.relations.is_empty()
            && triples
                .relations
                .iter()
                .all(|name| EDGE_DIRECTIONS.contains(&name));
        if has_header && self.schema.columns.is_none() && has_only_directions {
            let cause = "the relation column holds edge directions";
            return Err(self.reject_columns(first_fact_line, cause));
        }

        let isolated_row = if has_header {
            None
        } else {
            IsolatedRow::detect(&triples, self.sample)
        };
        let initial_order = self.schema.order;
        if !self.schema.names_relation() {
            let is_ambiguous = isolated_row.as_ref().is_some_and(IsolatedRow::is_ambiguous);
            let facts = &triples.facts[usize::from(is_ambiguous)..];
            self.schema.order =
                resolve_order(infer_relation_column(&triples, facts), initial_order)
                    .map_err(|cause| self.reject_columns(first_fact_line, &cause))?;
        }
        if self.is_first_row_header(isolated_row.as_ref(), initial_order, first_fact_line)? {
            self.skipped_line = Some(first_fact_line);
        }

        let has_new_schema = self.schema.order != initial_order || self.skipped_line.is_some();
        let mut triples = if has_new_schema {
            self.parse_rows()?.triples
        } else {
            triples
        };
        if self.schema.columns.is_none() && self.schema.order != STANDARD_ORDER {
            triples.inferred_relation_column = Some(self.schema.order[1]);
        }
        Ok(triples)
    }

    /// Returns whether the first fact, on `line`, is an unrecognized header. Fails if that cannot
    /// be decided. `initial_order` is the column order before it was inferred from the values.
    fn is_first_row_header(
        &self,
        isolated_row: Option<&IsolatedRow>,
        initial_order: [usize; 3],
        line: usize,
    ) -> Result<bool, Error> {
        let first_row = &self.sample[0].cells[..];
        let has_header = self.schema.header.is_some();
        let has_columns = self.schema.columns.is_some();
        let is_reordered =
            !has_header && self.resolve_layout(&[], line)?.triple_columns != STANDARD_ORDER;
        if let Some(row) = isolated_row.filter(|row| row.is_clear_outlier()) {
            let is_header = if has_columns {
                row.heading_count >= 2
            } else {
                // A known heading, such as `target`, may contradict the inferred order.
                is_reordered && row.heading_count == 0
            };
            if is_header {
                return Ok(true);
            }
        }
        // Naming the standard order is how a user confirms that the first row is a fact.
        let is_confirmed = has_columns && !is_reordered;
        let is_numbered = !has_header
            && !has_columns
            && initial_order == STANDARD_ORDER
            && first_row == ["0", "1", "2"];
        if !is_confirmed && (is_numbered || isolated_row.is_some_and(IsolatedRow::is_ambiguous)) {
            let cause = format!(
                "the row {first_row:?} may be a title or a header, not a fact. If it is, delete it; \
                 if not, add a header row above it"
            );
            return Err(self.reject_columns(line, &cause));
        }
        Ok(false)
    }

    /// Reads every row with the current schema.
    fn parse_rows(&self) -> Result<ParsedRows, Error> {
        let header = self.schema.header;
        let mut triples = Triples::default();
        let mut layout = None;
        // Resolving a header may scan the table, so repeated headers are cached.
        let mut layout_by_header = FxHashMap::default();
        let mut escapes_all_names = false;
        let mut title_row_count = 0;
        let mut first_fact_line = None;
        self.table.try_for_each_row(|row| {
            let cells = &row.cells[..];
            let is_above_header = header.is_some() && layout.is_none();
            // Concatenated files repeat the header, perhaps in another column order.
            if header.is_some_and(|header| header::is_same_header(header, cells))
                || header::is_certain_header(cells)
            {
                if is_above_header && title_row_count > 1 {
                    return Err(self.reject_row(
                        row,
                        "the rows above this header look like facts; move it up",
                    ));
                }
                let key = Vec::from_iter(cells.iter().map(|cell| cell.to_ascii_lowercase()));
                let header_layout = match layout_by_header.entry(key) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        entry.insert(self.resolve_layout(cells, row.get_line_number())?)
                    }
                };
                let resolved = layout.insert(header_layout.clone());
                let unused_columns = cells
                    .iter()
                    .enumerate()
                    .filter(|&(index, _)| !resolved.uses_column(index));
                triples.ignored_columns =
                    unused_columns.map(|(_, cell)| cell.to_string()).collect();
                triples.skipped_lines.push(row.get_line_number());
                escapes_all_names = cells.iter().eq(EXTRACTION_COLUMNS_WITHOUT_IDS);
                return Ok(());
            }
            if is_above_header || row.is_comment() || (layout.is_none() && !row.is_full()) {
                title_row_count += usize::from(row.is_full());
                triples.skipped_lines.push(row.get_line_number());
                return Ok(());
            }
            let layout = match &layout {
                Some(layout) => layout,
                None => {
                    self.check_first_row(row)?;
                    layout.insert(self.resolve_layout(&[], row.get_line_number())?)
                }
            };
            if triples.facts.is_empty() {
                first_fact_line = Some(row.get_line_number());
                if first_fact_line == self.skipped_line {
                    triples.skipped_lines.extend(first_fact_line);
                    return Ok(());
                }
            }
            self.push_row(row, layout, escapes_all_names, &mut triples)
        })?;
        Ok(ParsedRows {
            triples,
            first_fact_line: first_fact_line.unwrap_or(1),
        })
    }

    /// Rejects a first row that would parse as a fact, but is a clause or a header.
    fn check_first_row(&self, row: &Row) -> Result<(), Error> {
        let cells = &row.cells;
        let opens_atom = cells[0].contains('(') && !cells[0].contains(')');
        if opens_atom
            && cells
                .last()
                .is_some_and(|last| last.trim_end_matches('.').ends_with(')'))
        {
            Err(self.reject_row(row, "expected triples, found a clause of ProbLog"))
        } else if header::is_incomplete_header(cells) {
            let cause = "this header does not name all of subject, relation and object";
            Err(self.reject_columns(row.get_line_number(), cause))
        } else {
            Ok(())
        }
    }

    /// Adds `row` to `triples`, or counts it if it states no fact.
    ///
    /// With `escapes_all_names`, a `'` that starts a cell is never part of the name.
    fn push_row(
        &self,
        row: &Row,
        layout: &Layout,
        escapes_all_names: bool,
        triples: &mut Triples,
    ) -> Result<(), Error> {
        const HINT: &str = "quote a name that contains the separator, or add a header row that names \
                            the columns subject, relation and object";
        let reject =
            |cause: String| self.reject_columns(row.get_line_number(), &format!("{cause}: {HINT}"));
        let cells = &row.cells[..];
        if cells.len() > layout.column_count && cells[layout.column_count..] != ["."] {
            return Err(reject(format!("this row has {} columns", cells.len())));
        }
        let names = layout.triple_columns.map(|index| {
            let name = get_cell(cells, index);
            name.strip_prefix('\'')
                .filter(|rest| escapes_all_names || needs_triple_escape(rest))
                .unwrap_or(name)
        });
        if let Some(role) = names.iter().position(|name| name.is_empty()) {
            return Err(self.reject_row(row, &format!("this row has no {}", ROLES[role])));
        }
        if names.iter().any(|name| name.contains('\n')) {
            return Err(
                self.reject_row(row, "a name runs over a line break: is a quote left open?")
            );
        }
        let probability = match layout
            .probability
            .map_or("", |index| get_cell(cells, index))
        {
            "" | "." => 1.0,
            text => number::parse_fraction(text)
                .ok_or_else(|| reject(format!("`{text}` is not a probability from 0 to 1")))?,
        };
        let is_true = match layout.truth_value.map(|index| get_cell(cells, index)) {
            None => true,
            Some(text) => parse_truth_value(text).ok_or_else(|| {
                let cause = format!("the label `{text}` is not a truth value such as 1, 0 or -1");
                self.reject_columns(row.get_line_number(), &cause)
            })?,
        };
        // Knowledge graphs have properties with these names.
        let is_property = matches!(names[1], "na" | "nota");
        if !is_true || probability == 0.0 || (is_no_relation(names[1]) && !is_property) {
            triples.negative_row_count += 1;
        } else {
            triples.push(names, probability);
        }
        Ok(())
    }

    fn resolve_layout(&self, header: &[Cow<str>], line: usize) -> Result<Layout, Error> {
        self.schema
            .resolve_layout(header)
            .map_err(|cause| self.reject_columns(line, &cause))
    }

    fn reject_row(&self, row: &Row, cause: &str) -> Error {
        Error::syntax(self.path, row.get_line_number(), 1, cause)
    }

    fn reject_columns(&self, line: usize, cause: &str) -> Error {
        Error::Columns {
            path: self.path.to_owned(),
            line,
            message: cause.to_owned(),
        }
    }
}

/// Returns the column order that `inference` implies for facts that were read in `order`, or a
/// description of the ambiguity.
fn resolve_order(inference: RelationColumn, order: [usize; 3]) -> Result<[usize; 3], String> {
    match inference {
        RelationColumn::AsRead => Ok(order),
        RelationColumn::Certain(role) => Ok(build_order(order[role])),
        RelationColumn::Possible(role) => Err(format!(
            "the relation may be column {} or column {}",
            order[1] + 1,
            order[role] + 1
        )),
        RelationColumn::PossiblyAbsent => Err(format!(
            "column {} may hold the weights of an edge list that has no relation column",
            order[2] + 1
        )),
    }
}

/// Returns the order in which column `relation` is the relation, and the subject precedes the
/// object.
fn build_order(relation: usize) -> [usize; 3] {
    [
        usize::from(relation == 0),
        relation,
        if relation == 2 { 1 } else { 2 },
    ]
}
