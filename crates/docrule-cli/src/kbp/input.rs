//! Readers and warnings that several `kbp` commands share.

use std::path::Path;

use anyhow::ensure;
use docrule_cli::print_status;
use docrule_data::Triples;
use docrule_kbp::{Query, Response, Setup, SkippedQuery, read_queries};

use crate::triples::TriplesOptions;

/// Reads the slot-filling response at `path`, and reports its skipped header lines.
///
/// # Errors
///
/// Fails if the file cannot be read or is not a valid response for the slots of `setup`.
pub fn read_response(path: &Path, setup: &Setup) -> anyhow::Result<Response> {
    let response = Response::read(path, &setup.slots)?;
    report_header_lines(path, &response.skipped_lines);
    Ok(response)
}

/// Reads the queries at `path`, or returns no queries if it is `None`.
///
/// # Errors
///
/// Fails if the file cannot be read or is not valid TAC query XML.
pub fn read_optional_queries(path: Option<&Path>, setup: &Setup) -> anyhow::Result<Vec<Query>> {
    match path {
        Some(path) => Ok(read_queries(path, &setup.slots)?),
        None => Ok(Vec::new()),
    }
}

/// Reads the DBpedia triples at `path`, and returns those that map to the slots and auxiliary
/// relations of `setup`.
///
/// # Errors
///
/// Fails if the file cannot be read or parsed, or if no triple has a mapping.
pub fn read_mapped_triples(
    path: &Path,
    triples_options: &TriplesOptions,
    setup: &Setup,
) -> anyhow::Result<Triples> {
    let triples = triples_options.read_triples(path)?;
    let mapped_triples = setup.dbpedia_mapping.map_triples(&triples, setup);
    ensure!(
        !mapped_triples.facts.is_empty(),
        "{}: no triple maps to a slot; add its predicates to dbpedia.toml (see `docrule kbp files`)",
        path.display()
    );
    print_status!(
        "{}: the mapping and the type filter keep {} of {} triples, in {} relations",
        path.display(),
        mapped_triples.facts.len(),
        triples.facts.len(),
        mapped_triples.relations.len()
    );
    Ok(mapped_triples)
}

/// Prints a warning for each query whose inference exceeded a limit.
pub fn warn_of_skipped_queries(skipped_queries: &[SkippedQuery]) {
    for query in skipped_queries {
        print_status!(
            "warning: {query}; the query keeps its extracted fills and gets no inference"
        );
    }
}

/// Reports that the leading `line_numbers` of the file at `path` were skipped, if there are any.
pub fn report_header_lines(path: &Path, line_numbers: &[usize]) {
    if let Some(last_line_number) = line_numbers.last() {
        print_status!(
            "note: {}: skipped as a title or header: up to line {last_line_number}",
            path.display()
        );
    }
}
