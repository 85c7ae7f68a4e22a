//! Number literals and their canonical form.

/// Returns the canonical form of a number literal: `7` for `007`, and `1.5` for `15e-1`.
/// As in Prolog, a float never equals an integer.
pub fn canonicalize_number(literal: &str) -> String {
    if literal.contains(['.', 'e', 'E']) {
        return match literal.parse::<f64>() {
            Ok(float) if float.is_finite() => format!("{float:?}"),
            _ => literal.to_owned(),
        };
    }
    match literal.trim_start_matches(['-', '0']) {
        "" => "0".to_owned(),
        digits if literal.starts_with('-') => format!("-{digits}"),
        digits => digits.to_owned(),
    }
}

/// Returns whether `text` is a number literal in canonical form, which Prolog prints unchanged.
pub(super) fn is_canonical_number(text: &str) -> bool {
    scan_number(text) == Some(text.len()) && canonicalize_number(text) == text
}

/// Returns the length in bytes of the number literal at the start of `text`, if there is one.
/// A period without a following digit is not part of the number, because it ends a clause.
pub(super) fn scan_number(text: &str) -> Option<usize> {
    // Returns the offset after one of `prefixes` and at least one digit, from offset `start`.
    let scan_digits = |start: usize, prefixes: &[&str]| {
        prefixes.iter().find_map(|prefix| {
            let rest = text[start..].strip_prefix(prefix)?;
            let digit_count = rest.bytes().take_while(u8::is_ascii_digit).count();
            (digit_count > 0).then_some(start + prefix.len() + digit_count)
        })
    };
    let integer_end = scan_digits(0, &["", "-"])?;
    let fraction_end = scan_digits(integer_end, &["."]).unwrap_or(integer_end);
    let exponent_end = scan_digits(fraction_end, &["e", "e-", "e+", "E", "E-", "E+"]);
    Some(exponent_end.unwrap_or(fraction_end))
}
