//! Queries, and their reader and writer for TAC's XML format.

use std::{collections::HashSet, path::Path};

use docrule_data::{read_text, sanitize_for_display, write_atomically};
use html_escape::encode_double_quoted_attribute;
use roxmltree::{Document, Node, ParsingOptions};

use crate::{error::Error, slots::Slots};

/// An entity whose slots are to be filled.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Query {
    /// The id by which responses refer to the query.
    pub id: String,
    /// The name of the entity.
    pub name: String,
    /// The type of the entity, such as `PER` or `ORG`.
    pub entity_type: String,
    /// The id of a document that mentions the entity.
    pub document_id: Option<String>,
    /// The names of the slots that must not be filled.
    pub ignored_slots: Vec<String>,
}

impl Query {
    /// Iterates over the names of the `slots` of the query's entity type that it does not ignore.
    pub fn iter_requested_slots<'a>(&'a self, slots: &'a Slots) -> impl Iterator<Item = &'a str> {
        slots
            .list_names_for_type(&self.entity_type)
            .filter(|slot| !self.ignored_slots.iter().any(|ignored| ignored == slot))
    }
}

/// Reads every `<query id>` element, with its `<name>` and `<enttype>`, and its optional `<docid>`
/// and `<ignore>`.
///
/// # Errors
/// - [`Error::Data`] if `path` cannot be read.
/// - [`Error::InvalidFile`] if the file is not XML or has no query.
/// - [`Error::InvalidLine`] if a query lacks a required field, repeats an id, or names an entity
///   type or a slot that is not in `slots`.
pub fn read_queries(path: &Path, slots: &Slots) -> Result<Vec<Query>, Error> {
    let text = read_text(path)?;
    // An XML declaration must come first, but edited files can have blank lines above it.
    let xml = text.trim_start();
    let leading_line_count = text[..text.len() - xml.len()].matches('\n').count();
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let tree = Document::parse_with_options(xml, options)
        .map_err(|error| Error::invalid_file(path, format!("not XML: {error}")))?;
    let mut queries = Vec::new();
    let mut query_ids = HashSet::new();
    for element in tree.descendants().filter(|node| has_tag(node, "query")) {
        let create_error = |message: String| {
            let line = leading_line_count + tree.text_pos_at(element.range().start).row as usize;
            Error::invalid_line(path, line, message)
        };
        let query = parse_query(element, slots).map_err(create_error)?;
        if !query_ids.insert(query.id.clone()) {
            return Err(create_error(format!(
                "a second query has id {:?}",
                query.id
            )));
        }
        queries.push(query);
    }
    if queries.is_empty() {
        return Err(Error::invalid_file(path, "has no <query> element"));
    }
    Ok(queries)
}

/// Writes `queries` atomically, in the format that [`read_queries`] reads.
///
/// # Errors
/// Returns [`Error::Data`] if `path` cannot be written.
pub fn write_queries(path: &Path, queries: &[Query]) -> Result<(), Error> {
    let escape_xml =
        |text: &str| encode_double_quoted_attribute(&sanitize_for_display(text)).into_owned();
    Ok(write_atomically(path, |writer| {
        writeln!(writer, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(writer, "<kbpslotfill>")?;
        for query in queries {
            writeln!(writer, "  <query id=\"{}\">", escape_xml(&query.id))?;
            let ignored_slots = query.ignored_slots.join(" ");
            let fields = [
                ("name", query.name.as_str()),
                ("docid", query.document_id.as_deref().unwrap_or_default()),
                ("enttype", &query.entity_type),
                ("ignore", &ignored_slots),
            ];
            for (tag, text) in fields.into_iter().filter(|(_, text)| !text.is_empty()) {
                writeln!(writer, "    <{tag}>{}</{tag}>", escape_xml(text))?;
            }
            writeln!(writer, "  </query>")?;
        }
        writeln!(writer, "</kbpslotfill>")
    })?)
}

fn has_tag(node: &Node, tag: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(tag)
}

/// Concatenates the text nodes of `element`, which comments or nested elements may separate.
fn collect_text(element: Node) -> String {
    let text: String = element
        .descendants()
        .filter(Node::is_text)
        .filter_map(|node| node.text())
        .collect();
    text.trim().to_owned()
}

fn parse_query(element: Node, slots: &Slots) -> Result<Query, String> {
    let id = element
        .attributes()
        .find(|attribute| attribute.name().eq_ignore_ascii_case("id"))
        .map(|attribute| attribute.value().trim())
        .filter(|id| !id.is_empty())
        .ok_or("a query has no id")?;
    let iter_field_values = |tag: &'static str| {
        element
            .children()
            .filter(move |child| has_tag(child, tag))
            .map(collect_text)
            .filter(|text| !text.is_empty())
    };
    let get_required_field = |tag| {
        iter_field_values(tag)
            .next()
            .ok_or_else(|| format!("the query {id} has no <{tag}>"))
    };
    let name = get_required_field("name")?;
    let entity_type = get_required_field("enttype")?;
    if slots.list_names_for_type(&entity_type).next().is_none() {
        return Err(format!(
            "the query {id} has the type {entity_type:?}, for which there is no slot"
        ));
    }
    let mut ignored_slots = Vec::new();
    for text in iter_field_values("ignore") {
        for slot in text.split([',', ';']).flat_map(str::split_whitespace) {
            ignored_slots.push(slots.resolve_slot_name(slot)?.to_owned());
        }
    }
    Ok(Query {
        id: id.to_owned(),
        name,
        entity_type,
        document_id: iter_field_values("docid").next(),
        ignored_slots,
    })
}
