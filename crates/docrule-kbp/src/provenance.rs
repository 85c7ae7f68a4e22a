//! The document and character offsets that support a fill.

use serde::Serialize;

/// The maximum number of spans that the task allows in one offsets column.
pub(crate) const MAX_SPANS_PER_COLUMN: usize = 2;

/// The locations in one document that support a fill.
///
/// Each location is a list of at most two spans, such as `10-14,80-84`. A span counts characters
/// from 0 and includes its end. The lists are stored as text, because the official scorer compares
/// them as text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Provenance {
    /// The id of the document.
    #[serde(rename = "document")]
    pub document_id: String,
    /// The spans that mention the filler.
    pub filler_offsets: String,
    /// The spans that mention the entity that has the slot.
    pub entity_offsets: String,
    /// The spans of the clauses or sentences that express the relation.
    #[serde(rename = "justification")]
    pub justification_offsets: String,
}

impl Provenance {
    /// Parses the first three of `cells` as the filler, entity and justification offsets. A missing
    /// cell is empty.
    pub(crate) fn from_cells(document_id: &str, cells: &[&str]) -> Result<Self, String> {
        let parse_offsets = |index: usize| {
            let cell = cells.get(index).copied().unwrap_or_default();
            if cell.is_empty() || is_span_list(cell) {
                return Ok(cell.to_owned());
            }
            Err(format!(
                "{cell:?} is not offsets such as 10-14,80-84: is a column missing, or has a \
                 spreadsheet converted them to a date?"
            ))
        };
        Ok(Self {
            document_id: document_id.to_owned(),
            filler_offsets: parse_offsets(0)?,
            entity_offsets: parse_offsets(1)?,
            justification_offsets: parse_offsets(2)?,
        })
    }
}

/// Returns whether `text` has the form `10-14,80-84`.
pub(crate) fn is_span_list(text: &str) -> bool {
    let is_offset = |offset: &str| offset.trim().parse::<u64>().is_ok();
    text.split(',').all(|span| {
        span.split_once('-')
            .is_some_and(|(start, end)| is_offset(start) && is_offset(end))
    })
}
