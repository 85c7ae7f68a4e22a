//! Parses JSON files that state their format version.

use serde::{Deserialize, de::DeserializeOwned};

/// The version field alone. It is parsed first, because a later version may change the other fields.
#[derive(Deserialize)]
#[serde(expecting = "an object with a format")]
struct Header {
    format: u32,
}

/// Parses `text` as a JSON object whose `format` field equals `expected_format`.
///
/// # Errors
///
/// Returns the reason if `text` is not such an object or does not match `T`. The caller should
/// prefix it with the file's name.
pub fn parse_versioned_json<T: DeserializeOwned>(
    text: &str,
    expected_format: u32,
) -> Result<T, String> {
    // serde would accept a list as the fields in declaration order.
    if text.trim_start().starts_with('[') {
        return Err("it is a list, not an object with a format".to_owned());
    }
    let Header { format } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if format != expected_format {
        return Err(format!(
            "it has format {format}; this docrule reads format {expected_format}"
        ));
    }
    serde_json::from_str(text).map_err(|error| error.to_string())
}
