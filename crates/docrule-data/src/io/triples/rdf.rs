//! Reads N-Triples and Turtle.
//!
//! Public dumps contain IRIs that are not strictly valid. An IRI is only a name here, so both
//! parsers are lenient.

use std::{
    io::{BufRead, ErrorKind},
    path::Path,
};

use oxrdf::{Term, Triple};
use oxttl::{NTriplesParser, TurtleParseError, TurtleParser};

use crate::{Error, Triples, Vocabulary};

/// The base for relative IRIs, which is stripped from the resulting names. The file's URL as the
/// base would give one entity different names in different files.
const BASE_IRI: &str = "docrule-base:/relative/";
const BASE_SCHEME: &str = "docrule-base:";

pub(super) fn read_ntriples(input: impl BufRead, path: &Path) -> Result<Triples, Error> {
    let parser = NTriplesParser::new().lenient();
    collect_triples(parser.for_reader(input), path, false)
}

pub(super) fn read_turtle(input: impl BufRead, path: &Path) -> Result<Triples, Error> {
    let parser = TurtleParser::new()
        .with_base_iri(BASE_IRI)
        .expect("BASE_IRI is a valid IRI");
    // The parser gives each anonymous blank node (`[]`) a random label.
    collect_triples(parser.lenient().for_reader(input), path, true)
}

/// With `renumbers_blank_nodes`, blank nodes are labelled in the order of their first occurrence.
fn collect_triples(
    parser: impl Iterator<Item = Result<Triple, TurtleParseError>>,
    path: &Path,
    renumbers_blank_nodes: bool,
) -> Result<Triples, Error> {
    let mut blank_nodes = Vocabulary::default();
    let mut format_term = |term: Term| match term {
        Term::NamedNode(node) => node.into_string(),
        Term::BlankNode(node) if renumbers_blank_nodes => {
            format!("_:b{}", blank_nodes.intern(node.as_str()))
        }
        other => other.to_string(),
    };
    let mut triples = Triples::default();
    for triple in parser {
        let triple = triple.map_err(|error| convert_error(error, path, triples.facts.len()))?;
        let subject = format_term(triple.subject.into());
        let object = format_term(triple.object);
        let names = [&subject, triple.predicate.as_str(), &object];
        triples.push(names.map(strip_base_iri), 1.0);
    }
    Ok(triples)
}

/// Converts an `error` that occurred after `triple_count` triples were read.
fn convert_error(error: TurtleParseError, path: &Path, triple_count: usize) -> Error {
    match error {
        TurtleParseError::Io(cause) if cause.kind() == ErrorKind::OutOfMemory => {
            let message =
                format!("after {triple_count} triples, a term is longer than the limit of 16 MiB");
            Error::invalid(path, message)
        }
        TurtleParseError::Io(cause) => Error::read(path, cause),
        TurtleParseError::Syntax(error) => {
            let start = error.location().start;
            let line = start.line as usize + 1;
            Error::syntax(path, line, start.column as usize + 1, error.message())
        }
    }
}

fn strip_base_iri(name: &str) -> &str {
    name.strip_prefix(BASE_IRI)
        .or_else(|| name.strip_prefix(BASE_SCHEME))
        .unwrap_or(name)
}
