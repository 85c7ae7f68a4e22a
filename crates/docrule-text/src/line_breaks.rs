//! Distinguishes the line breaks that end a paragraph from those of hard-wrapped text.

/// Returns `text` with `\n` where a paragraph ends, and with spaces for all other line breaks and
/// for invisible characters. Every byte offset is preserved.
pub fn unwrap_lines(text: &str) -> String {
    let normalized = normalize_whitespace(text);
    let lines = Vec::from_iter(normalized.split('\n'));
    let max_width = lines
        .iter()
        .map(|line| compute_width(line))
        .max()
        .unwrap_or(0);
    // A line break between two non-blank lines may be a wrap.
    let is_single_break = |pair: &[&str; 2]| pair.iter().all(|line| !line.trim().is_empty());
    let continues_sentence = |[line, next_line]: &[&str; 2]| {
        line.trim_end().ends_with(',') || next_line.trim_start().starts_with(char::is_lowercase)
    };
    // In wrapped text, a line continues if the next word would not have fitted on it.
    let is_full_line = |[line, next_line]: &[&str; 2]| {
        let next_word = next_line.split_whitespace().next().unwrap_or_default();
        10 * (compute_width(line) + 1 + next_word.chars().count()) > 9 * max_width
    };
    let single_breaks = lines.array_windows().filter(|pair| is_single_break(pair));
    let continuations = single_breaks
        .clone()
        .filter(|pair| continues_sentence(pair));
    let is_wrapped = 4 * continuations.count() >= single_breaks.count();

    let mut unwrapped = lines[0].to_owned();
    for pair @ [_, next_line] in lines.array_windows() {
        let is_wrap =
            is_wrapped && is_single_break(pair) && (continues_sentence(pair) || is_full_line(pair));
        unwrapped.push(if is_wrap { ' ' } else { '\n' });
        unwrapped.push_str(next_line);
    }
    unwrapped
}

fn compute_width(line: &str) -> usize {
    line.trim_end().chars().count()
}

/// Replaces each line break with `\n`, and each other invisible character with a space. Spaces pad
/// the replacement of a multi-byte character to its original length.
fn normalize_whitespace(text: &str) -> String {
    let mut normalized = String::with_capacity(text.len());
    for (offset, character) in text.char_indices() {
        let replacement = match character {
            '\r' if text[offset + 1..].starts_with('\n') => ' ',
            '\n' | '\r' | '\x0b' | '\x0c' | '\u{85}' | '\u{2028}' | '\u{2029}' => '\n',
            '\u{feff}' | '\u{200b}' => ' ',
            _ if character.is_whitespace() || character.is_control() => ' ',
            _ => {
                normalized.push(character);
                continue;
            }
        };
        normalized.push(replacement);
        normalized.extend(std::iter::repeat_n(' ', character.len_utf8() - 1));
    }
    normalized
}

#[cfg(test)]
mod tests {
    use super::unwrap_lines;

    #[test]
    fn only_a_wrapped_text_loses_line_breaks() {
        let paragraphs = "A headline\nAnn left Lima for good.\nShe came back.";
        assert_eq!(unwrap_lines(paragraphs), paragraphs);
        assert_eq!(
            unwrap_lines(
                "Title\r\nIt was in May that Ann\r\nLee left Lima, and she\r\nnever came back.\r\n\r\nBo did."
            ),
            "Title \nIt was in May that Ann  Lee left Lima, and she  never came back. \n \nBo did."
        );
        assert_eq!(unwrap_lines("a\u{a0}b\u{2029}\u{feff}C"), "a  b\n     C");
    }
}
