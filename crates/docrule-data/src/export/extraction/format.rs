//! The interface that every output format for extractions implements.

use std::io::{self, Write};

use crate::Extraction;

/// Longer metadata is written only with a text's first fact, so that the output size stays linear.
const MAX_REPEATED_METADATA_BYTES: usize = 1024;

/// The writer of one format. It holds the state between extractions, and does not own the output.
pub(super) trait FormatWriter {
    fn write_header(&mut self, _output: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()>;

    fn write_error(&mut self, _output: &mut dyn Write, _record: &Extraction) -> io::Result<()> {
        Ok(())
    }

    fn write_footer(&mut self, _output: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the JSON metadata to write with the fact at `fact_index`, or else an empty string.
pub(super) fn get_fact_metadata(extraction: &Extraction, fact_index: usize) -> &str {
    let json = extraction.metadata.as_json();
    if fact_index == 0 || json.len() <= MAX_REPEATED_METADATA_BYTES {
        json
    } else {
        ""
    }
}
