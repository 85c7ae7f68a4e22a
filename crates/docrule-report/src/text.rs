//! Text measurement and line wrapping for SVG charts.

use docrule_data::sanitize_for_display;

/// Returns an upper estimate of the width of `text` in pixels. A standalone SVG cannot measure the
/// font that the viewer substitutes.
pub(crate) fn estimate_text_width(text: &str, font_size: f64) -> f64 {
    let get_width_in_em = |character: char| match character {
        'i' | 'j' | 'l' | 'I' | ' ' | '.' | ',' => 0.34,
        'A'..='Z' | 'm' | 'w' | '+' => 0.76,
        // The CJK blocks start here.
        '\u{2e80}'.. => 1.05,
        _ => 0.62,
    };
    font_size * text.chars().map(get_width_in_em).sum::<f64>()
}

/// Returns the largest [`estimate_text_width`] among `texts`, or 0 if there are none.
pub(crate) fn estimate_max_width(texts: impl Iterator<Item: AsRef<str>>, font_size: f64) -> f64 {
    texts
        .map(|text| estimate_text_width(text.as_ref(), font_size))
        .fold(0.0, f64::max)
}

/// Breaks `text` at spaces into lines of at most `max_width` pixels. A longer word gets its own
/// line.
pub(crate) fn wrap_text(text: &str, font_size: f64, max_width: f64) -> Vec<String> {
    let get_width = |text: &str| estimate_text_width(text, font_size);
    let mut lines: Vec<String> = Vec::new();
    for word in sanitize_for_display(text).split_whitespace() {
        match lines.last_mut() {
            Some(line) if get_width(line) + get_width(" ") + get_width(word) <= max_width => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
