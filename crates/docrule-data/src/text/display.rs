//! Sanitizes untrusted text for terminals and figures.

/// Returns `text` in a form that is safe on one line of a terminal or in an SVG figure.
///
/// A tab or a line break becomes a space. Any other control character, and any character that XML
/// forbids, becomes U+FFFD.
pub fn sanitize_for_display(text: &str) -> String {
    let sanitize = |character: char| match character {
        _ if character.is_control() && character.is_whitespace() => ' ',
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(sanitize).collect()
}
