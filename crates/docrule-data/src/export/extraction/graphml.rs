//! Writes extracted facts as GraphML. A node is written just before its first edge.

use std::io::{self, Write};

use quick_xml::escape::escape;

use super::{
    format::{FormatWriter, get_fact_metadata},
    identity::EntityIdentity,
};
use crate::{ExtractedEntity, Extraction, Vocabulary};

/// The id and type of each key. An id is also the attribute's name, without a `node_` prefix.
const NODE_KEYS: [(&str, &str); 3] = [
    ("node_label", "string"),
    ("type", "string"),
    ("entity_id", "string"),
];
/// Gephi shows the attribute named `label`, and Neo4j's APOC takes the key `label` as the type.
const EDGE_KEYS: [(&str, &str); 12] = [
    ("label", "string"),
    ("relation", "string"),
    ("probability", "double"),
    ("origin", "string"),
    ("document", "string"),
    ("head_start", "int"),
    ("head_end", "int"),
    ("tail_start", "int"),
    ("tail_end", "int"),
    ("sentence", "string"),
    ("proof", "string"),
    ("metadata", "string"),
];

#[derive(Default)]
pub(super) struct GraphmlWriter {
    /// The node id of each entity identity that has been written.
    node_ids: Vocabulary,
    edge_count: usize,
}

impl GraphmlWriter {
    /// Writes the node of `entity` unless it has been written, and returns its id.
    fn write_node(&mut self, output: &mut dyn Write, entity: &ExtractedEntity) -> io::Result<u32> {
        let node_count = self.node_ids.len();
        let id = self
            .node_ids
            .intern(&format!("{:?}", EntityIdentity::new(entity)));
        if self.node_ids.len() > node_count {
            let values = [
                entity.name.clone(),
                entity.entity_type.clone(),
                entity.id.clone().unwrap_or_default(),
            ];
            writeln!(
                output,
                r#"    <node id="n{id}">{}</node>"#,
                format_data(NODE_KEYS, values)
            )?;
        }
        Ok(id)
    }
}

impl FormatWriter for GraphmlWriter {
    fn write_header(&mut self, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(
            output,
            r#"<graphml xmlns="http://graphml.graphdrawing.org/xmlns">"#
        )?;
        for (domain, keys) in [("node", &NODE_KEYS[..]), ("edge", &EDGE_KEYS)] {
            for (id, value_type) in keys {
                let name = id.trim_start_matches("node_");
                writeln!(
                    output,
                    r#"  <key id="{id}" for="{domain}" attr.name="{name}" attr.type="{value_type}"/>"#
                )?;
            }
        }
        writeln!(output, r#"  <graph edgedefault="directed">"#)
    }

    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()> {
        for (index, fact) in extraction.facts.iter().enumerate() {
            let [head, tail] = extraction.ends(fact);
            let source = self.write_node(output, head)?;
            let target = self.write_node(output, tail)?;
            let values = [
                fact.relation.clone(),
                fact.relation.clone(),
                fact.probability.to_string(),
                fact.origin.to_string(),
                extraction.id.clone(),
                fact.head_mention.start.to_string(),
                fact.head_mention.end.to_string(),
                fact.tail_mention.start.to_string(),
                fact.tail_mention.end.to_string(),
                fact.support(),
                fact.format_explanation(),
                get_fact_metadata(extraction, index).to_owned(),
            ];
            let id = self.edge_count;
            let data = format_data(EDGE_KEYS, values);
            writeln!(
                output,
                r#"    <edge id="e{id}" source="n{source}" target="n{target}">{data}</edge>"#
            )?;
            self.edge_count += 1;
        }
        Ok(())
    }

    fn write_footer(&mut self, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, "  </graph>\n</graphml>")
    }
}

/// Formats one `data` element for each of `keys` whose value is not empty.
fn format_data<const N: usize>(keys: [(&str, &str); N], values: [String; N]) -> String {
    let mut elements = String::new();
    for ((key, _), value) in keys.into_iter().zip(values) {
        if !value.is_empty() {
            let text = escape(value.replace(is_forbidden_in_xml, "\u{fffd}"));
            elements.push_str(&format!(r#"<data key="{key}">{text}</data>"#));
        }
    }
    elements
}

/// Returns whether XML cannot represent `character`, even as a character reference.
fn is_forbidden_in_xml(character: char) -> bool {
    matches!(
        character,
        '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'
    )
}
