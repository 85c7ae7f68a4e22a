//! The JSON parsing that the readers share.

pub(crate) mod lenient;
pub(super) mod records;
pub(crate) mod versioned;

/// Returns whether `text` starts like a JSON object or a list of objects.
pub(super) fn is_json(text: &[u8]) -> bool {
    let mut bytes = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (bytes.next(), bytes.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b']'))
    )
}
