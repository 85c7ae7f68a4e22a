//! Writes extracted facts as human-readable text, under the sentences that support them.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::format::FormatWriter;
use crate::{
    ExtractedEntity, ExtractedFact, Extraction, TextSpan, collapse_whitespace, sanitize_for_display,
};

#[derive(Default)]
pub(super) struct TableWriter {
    /// Whether an extraction has been written, so that the next one needs a blank line before it.
    has_output: bool,
}

impl FormatWriter for TableWriter {
    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()> {
        if std::mem::replace(&mut self.has_output, true) {
            writeln!(output)?;
        }
        writeln!(
            output,
            "{}: {}, {}",
            sanitize_for_display(&extraction.id),
            format_count(extraction.entities.len(), "entity", "entities"),
            format_count(extraction.facts.len(), "fact", "facts")
        )?;
        if !extraction.metadata.is_empty() {
            let metadata = sanitize_for_display(extraction.metadata.as_json());
            writeln!(output, "  {metadata}")?;
        }

        let mut facts = Vec::from_iter(&extraction.facts);
        facts.sort_by_cached_key(|fact| collect_sentence_offsets(fact));
        let groups = facts.chunk_by(|first, second| {
            collect_sentence_offsets(first) == collect_sentence_offsets(second)
        });
        for group in groups {
            writeln!(output)?;
            for sentence in &group[0].sentences {
                let text = sanitize_for_display(&collapse_whitespace(&sentence.text));
                writeln!(output, "  {} {text}", format_offsets(sentence))?;
            }
            write_facts(output, extraction, group)?;
        }
        Ok(())
    }
}

fn collect_sentence_offsets(fact: &ExtractedFact) -> Vec<[usize; 2]> {
    let sentences = fact.sentences.iter();
    sentences.map(|span| [span.start, span.end]).collect()
}

/// Writes one row for each of `facts` in aligned columns, followed by the fact's explanation.
fn write_facts(
    output: &mut dyn Write,
    extraction: &Extraction,
    facts: &[&ExtractedFact],
) -> io::Result<()> {
    let format_cells = |fact: &&ExtractedFact| {
        let [head, tail] = extraction.ends(fact);
        let head = format_entity(head, &fact.head_mention);
        let tail = format_entity(tail, &fact.tail_mention);
        [&head, &fact.relation, &tail].map(|cell| sanitize_for_display(cell))
    };
    let rows = Vec::from_iter(facts.iter().map(format_cells));
    let column_widths = [0, 1].map(|column| {
        let cell_widths = rows.iter().map(|row| row[column].width());
        cell_widths.max().unwrap_or(0)
    });
    for (fact, row) in facts.iter().zip(&rows) {
        let percentage = 100.0 * fact.probability;
        write!(output, "    {percentage:>5.1}%  {:<8}  ", fact.origin)?;
        for (cell, column_width) in row.iter().zip(column_widths) {
            let padding = " ".repeat(column_width + 2 - cell.width());
            write!(output, "{cell}{padding}")?;
        }
        writeln!(output, "{}", row[2])?;
        for line in fact.format_explanation().lines() {
            writeln!(output, "              {}", sanitize_for_display(line))?;
        }
    }
    Ok(())
}

fn format_entity(entity: &ExtractedEntity, mention: &TextSpan) -> String {
    let offsets = format_offsets(mention);
    match &entity.id {
        Some(id) => format!("{} ({id}) {offsets}", entity.name),
        None => format!("{} {offsets}", entity.name),
    }
}

fn format_offsets(span: &TextSpan) -> String {
    format!("[{}:{}]", span.start, span.end)
}

fn format_count(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}
