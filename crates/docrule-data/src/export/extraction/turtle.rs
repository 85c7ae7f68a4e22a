//! Writes extracted facts as RDF in Turtle syntax. An entity's IRI encodes its identity, so the
//! entities of different texts merge without a lookup table.
//!
//! oxrdf formats the terms. oxttl's serializer is not used, because it cannot write an anonymous
//! blank node, and labelled ones collide when files are concatenated.

use std::io::{self, Write};

use oxrdf::{LiteralRef, NamedNode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    format::{FormatWriter, get_fact_metadata},
    identity::EntityIdentity,
};
use crate::{ExtractedEntity, Extraction};

const BASE_IRI: &str = "urn:docrule:";
const PERCENT_ENCODED_CHARACTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');

pub(super) struct TurtleWriter;

impl FormatWriter for TurtleWriter {
    fn write_header(&mut self, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, "@prefix term: <{BASE_IRI}term:> .")?;
        writeln!(
            output,
            "@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> ."
        )?;
        writeln!(
            output,
            "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> ."
        )
    }

    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()> {
        let iris = Vec::from_iter(extraction.entities.iter().map(build_entity_iri));
        // For each entity, the facts whose head it is, or `None` if it is in no fact.
        let mut outgoing_facts = vec![None::<Vec<_>>; iris.len()];
        for fact in &extraction.facts {
            outgoing_facts[fact.head].get_or_insert_default().push(fact);
            outgoing_facts[fact.tail].get_or_insert_default();
        }
        for (index, entity) in extraction.entities.iter().enumerate() {
            let Some(facts) = &outgoing_facts[index] else {
                continue;
            };
            write!(
                output,
                "{} a {}",
                iris[index],
                build_iri("type", &[&entity.entity_type])
            )?;
            write_literal(output, "rdfs:label", &entity.name)?;
            write_literal(output, "term:id", entity.id.as_deref().unwrap_or_default())?;
            for fact in facts {
                write!(
                    output,
                    " ;\n\t{} {}",
                    build_iri("relation", &[&fact.relation]),
                    iris[fact.tail]
                )?;
            }
            writeln!(output, " .")?;
        }
        for (index, fact) in extraction.facts.iter().enumerate() {
            write!(output, "[] a rdf:Statement")?;
            for (predicate, object) in [
                ("rdf:subject", iris[fact.head].to_string()),
                (
                    "rdf:predicate",
                    build_iri("relation", &[&fact.relation]).to_string(),
                ),
                ("rdf:object", iris[fact.tail].to_string()),
                ("term:probability", format!("{:.4}", fact.probability)),
                ("term:headStart", fact.head_mention.start.to_string()),
                ("term:headEnd", fact.head_mention.end.to_string()),
                ("term:tailStart", fact.tail_mention.start.to_string()),
                ("term:tailEnd", fact.tail_mention.end.to_string()),
            ] {
                write!(output, " ;\n\t{predicate} {object}")?;
            }
            write_literal(output, "term:document", &extraction.id)?;
            write_literal(output, "term:origin", &fact.origin.to_string())?;
            write_literal(output, "term:sentence", &fact.support())?;
            write_literal(output, "term:proof", &fact.format_explanation())?;
            write_literal(
                output,
                "term:metadata",
                get_fact_metadata(extraction, index),
            )?;
            writeln!(output, " .")?;
        }
        Ok(())
    }
}

/// Appends a property to the current subject, unless `value` is empty.
fn write_literal(output: &mut dyn Write, predicate: &str, value: &str) -> io::Result<()> {
    if value.is_empty() {
        Ok(())
    } else {
        write!(output, " ;\n\t{predicate} {}", LiteralRef::from(value))
    }
}

fn build_entity_iri(entity: &ExtractedEntity) -> NamedNode {
    match EntityIdentity::new(entity) {
        EntityIdentity::Id(id) => build_iri("id", &[id]),
        EntityIdentity::Name {
            entity_type,
            name,
            index: None,
        } => build_iri("entity", &[entity_type, name]),
        EntityIdentity::Name {
            entity_type,
            name,
            index: Some(index),
        } => build_iri("entity", &[entity_type, name, index]),
    }
}

fn build_iri(namespace: &str, segments: &[&str]) -> NamedNode {
    let segments = segments
        .iter()
        .map(|segment| utf8_percent_encode(segment, PERCENT_ENCODED_CHARACTERS).to_string());
    NamedNode::new_unchecked(format!(
        "{BASE_IRI}{namespace}:{}",
        Vec::from_iter(segments).join("/")
    ))
}
