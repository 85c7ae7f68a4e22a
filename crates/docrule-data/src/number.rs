//! Parses numbers as people and spreadsheets write them. A comma is a decimal separator.

/// Parses a finite number, such as `0.5`, `0,5` or `5e-1`.
pub fn parse_float(text: &str) -> Option<f64> {
    let text = text.trim();
    let number = if text.contains(',') {
        text.replace(',', ".").parse()
    } else {
        text.parse()
    };
    number.ok().filter(|number: &f64| number.is_finite())
}

/// Parses a non-negative integer, such as `3` or `3.0`. `3.000` is rejected, because the period may
/// be a thousands separator.
pub fn parse_integer(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.split_once(['.', ',']) {
        None => text.parse().ok(),
        Some((digits, "0" | "00")) => digits.parse().ok(),
        Some(_) => None,
    }
}

/// Parses a number from 0 to 1, which may be written as a percentage such as `25%`.
pub fn parse_fraction(text: &str) -> Option<f64> {
    let number = match text.trim().strip_suffix('%') {
        Some(percentage) => parse_float(percentage)? / 100.0,
        None => parse_float(text)?,
    };
    (0.0..=1.0).contains(&number).then_some(number)
}
