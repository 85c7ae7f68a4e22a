//! Writes extractions as JSON Lines.

use std::io::{self, Write};

use super::format::FormatWriter;
use crate::Extraction;

pub(super) struct JsonlWriter;

impl FormatWriter for JsonlWriter {
    fn write_extraction(
        &mut self,
        output: &mut dyn Write,
        extraction: &Extraction,
    ) -> io::Result<()> {
        serde_json::to_writer(&mut *output, extraction)?;
        writeln!(output)
    }

    fn write_error(&mut self, output: &mut dyn Write, record: &Extraction) -> io::Result<()> {
        self.write_extraction(output, record)
    }
}
