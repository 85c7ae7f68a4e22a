//! The options and the reader for files of triples.

use std::path::Path;

use anyhow::anyhow;
use docrule_cli::print_status;
use docrule_data::{Error, TripleColumns, Triples};

use crate::warnings::MAX_LISTED_ITEMS;

/// The options of every command that reads triples.
#[derive(clap::Args)]
pub struct TriplesOptions {
    /// The columns of a table of triples: in file order, as subject,object,relation,_,probability
    /// (_ is unused), or by heading or number, as subject=drug,relation=effect,object=2
    /// [default: from the header, or else from the values]
    #[arg(long, value_name = "ROLES")]
    columns: Option<TripleColumns>,
}

impl TriplesOptions {
    /// Reads the triples at `path`, and reports skipped lines, ignored columns and likely typos.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or parsed, or if the roles of its columns are ambiguous.
    pub fn read_triples(&self, path: &Path) -> anyhow::Result<Triples> {
        let triples =
            Triples::read_with_columns(path, self.columns.as_ref()).map_err(add_columns_hint)?;
        report_parsing_notes(path, &triples);
        Ok(triples)
    }
}

fn add_columns_hint(error: Error) -> anyhow::Error {
    match error {
        Error::Columns { .. } => anyhow!(
            "{error}\nhint: --columns names the columns: in file order, as in --columns \
             subject,relation,object, or by their headings, as in --columns \
             subject=HEADING,relation=HEADING,object=HEADING"
        ),
        other => other.into(),
    }
}

fn report_parsing_notes(path: &Path, triples: &Triples) {
    let path = path.display();
    if let Some(column_index) = triples.inferred_relation_column {
        let column_order = if column_index == 0 {
            "relation, subject, object"
        } else {
            "subject, object, relation"
        };
        print_status!(
            "note: {path}: by their values, the columns are {column_order}; --columns overrides this"
        );
    }
    if let count @ 1.. = triples.negative_row_count {
        print_status!(
            "note: {path}: rows with probability 0 or a relation such as NA are not facts: {count}"
        );
    }
    if !triples.skipped_lines.is_empty() {
        print_status!(
            "note: {path}: skipped as a title, header or comment: line {}",
            format_line_numbers(&triples.skipped_lines)
        );
    }
    if !triples.ignored_columns.is_empty() {
        print_status!(
            "note: {path}: the columns {:?} are not used",
            triples.ignored_columns
        );
    }
    let similar_names = triples.find_similar_names();
    if let Some([first_name, second_name]) = similar_names.first() {
        print_status!(
            "warning: {path}: names that differ only in case or spacing are treated as distinct, \
             such as {first_name:?} and {second_name:?}: {}",
            similar_names.len()
        );
    }
}

/// Lists the first [`MAX_LISTED_ITEMS`] of `line_numbers`, followed by the number of the others.
fn format_line_numbers(line_numbers: &[usize]) -> String {
    let listed_numbers = line_numbers.iter().take(MAX_LISTED_ITEMS);
    let list = Vec::from_iter(listed_numbers.map(usize::to_string)).join(", ");
    match line_numbers.len().saturating_sub(MAX_LISTED_ITEMS) {
        0 => list,
        omitted_count => format!("{list} and {omitted_count} more"),
    }
}
