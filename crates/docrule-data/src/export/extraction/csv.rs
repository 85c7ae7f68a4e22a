//! Writes extracted facts as CSV.

use std::io::{self, Write};

use csv::{QuoteStyle, WriterBuilder};

use super::format::{FormatWriter, get_fact_metadata};
use crate::{Extraction, escape_formula, spreadsheet::EXTRACTION_COLUMNS_WITHOUT_IDS};

pub(super) struct CsvWriter;

impl FormatWriter for CsvWriter {
    fn write_header(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let leading_columns = EXTRACTION_COLUMNS_WITHOUT_IDS.join(",");
        writeln!(output, "{leading_columns},head_id,tail_id,metadata")
    }

    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()> {
        // Rows are buffered, so that a broken pipe is reported as one and not as a `csv::Error`.
        let mut writer = WriterBuilder::new()
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        for (fact_index, fact) in extraction.facts.iter().enumerate() {
            let [head, tail] = extraction.ends(fact);
            let names = [
                &extraction.id,
                &head.name,
                &head.entity_type,
                &fact.relation,
                &tail.name,
                &tail.entity_type,
            ];
            let mentions = [&fact.head_mention, &fact.tail_mention];
            let entity_ids = [head, tail].map(|entity| entity.id.as_deref().unwrap_or_default());
            writer.serialize((
                names.map(|name| escape_formula(name)),
                fact.probability,
                fact.origin,
                mentions.map(|mention| [mention.start, mention.end]),
                escape_formula(&fact.support()),
                escape_formula(&fact.format_explanation()),
                entity_ids.map(escape_formula),
                get_fact_metadata(extraction, fact_index),
            ))?;
        }
        output.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }
}
