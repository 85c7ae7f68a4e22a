//! Maps the extension of an output file to a format.
//!
//! Extensions are given as [`get_format_extension`](crate::get_format_extension) returns them: in
//! lower case, without the dot, and from before any `.gz`.

use crate::ExtractionFormat;

/// The extensions of common data formats other than JSON.
const NON_JSON_EXTENSIONS: [&str; 12] = [
    "arrow", "csv", "feather", "graphml", "nt", "parquet", "pickle", "pkl", "tsv", "ttl", "xls",
    "xlsx",
];

impl ExtractionFormat {
    /// Returns the format that `extension` implies, or `None` if no format has that extension. An
    /// empty extension implies [`Table`](Self::Table).
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension {
            "" | "txt" | "text" | "log" | "out" => Some(Self::Table),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "csv" => Some(Self::Csv),
            "ttl" | "turtle" => Some(Self::Turtle),
            "graphml" => Some(Self::Graphml),
            _ => None,
        }
    }
}

/// Returns whether `extension` names a data format other than JSON, so that JSON must not be
/// written under it.
pub fn is_non_json_extension(extension: &str) -> bool {
    NON_JSON_EXTENSIONS.contains(&extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_extensions_of_structured_non_json_formats_exclude_json() {
        for (extension, format, excludes_json) in [
            ("", Some(ExtractionFormat::Table), false),
            ("json", Some(ExtractionFormat::Jsonl), false),
            ("csv", Some(ExtractionFormat::Csv), true),
            ("parquet", None, true),
            ("bak", None, false),
        ] {
            assert_eq!(ExtractionFormat::from_extension(extension), format);
            assert_eq!(is_non_json_extension(extension), excludes_json);
        }
    }
}
