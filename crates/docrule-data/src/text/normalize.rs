//! Normalizes names, so that different spellings of one name compare equal.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Selects the differences between spellings that [`normalize_name`] removes, besides letter case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameForm {
    /// Runs of letters and digits are joined by single spaces: `New_York` becomes `new york`.
    ///
    /// Stored refiners hold digests of this form, so it must not change.
    Words,
    /// Like [`Words`](Self::Words), but suited to finding a name inside a longer text. Accents are
    /// composed (NFC), a character of a script without spaces (Thai, Lao, kana and Han) is a word
    /// by itself, and a character's lower case does not depend on its position in the word.
    SearchWords,
    /// Only letters and digits are kept: `Born-In` becomes `bornin`.
    Alphanumeric,
    /// Only white space is removed: `Ann Lee-Ng` becomes `annlee-ng`.
    WithoutWhitespace,
}

/// Returns `name` in lower case and in the given `form`.
///
/// ```
/// use docrule_data::{NameForm, normalize_name};
///
/// assert_eq!(normalize_name("New_York (city)", NameForm::Words), "new york city");
/// ```
pub fn normalize_name(name: &str, form: NameForm) -> String {
    match form {
        NameForm::Words => join_words(name, |_| false).to_lowercase(),
        NameForm::SearchWords => {
            let words = join_words(&normalize_unicode(name), is_unspaced_script);
            // The final sigma is the only context-dependent mapping of `to_lowercase`.
            words.replace('Σ', "σ").to_lowercase()
        }
        NameForm::Alphanumeric => split_alphanumeric(&name.to_lowercase()).collect(),
        NameForm::WithoutWhitespace => name.to_lowercase().split_whitespace().collect(),
    }
}

/// Returns the maximal runs of letters and digits in `text`.
pub fn split_alphanumeric(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|run| !run.is_empty())
}

/// Trims `text`, and replaces each run of white space inside it with one space.
pub fn collapse_whitespace(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Returns `text` in Unicode Normalization Form C (NFC), in which `ü` has one encoding.
pub fn normalize_unicode(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}

/// Applies [`normalize_unicode`] to `text`, and allocates only if the text changes.
pub(crate) fn normalize_unicode_in_place(text: &mut String) {
    if let Cow::Owned(normalized) = normalize_unicode(text) {
        *text = normalized;
    }
}

/// Returns whether two texts differ at most in case, accents, spacing and punctuation, which
/// tokenizers change. It does not allocate, because readers call it for every mention.
pub(crate) fn has_same_letters(first: &str, second: &str) -> bool {
    fn iter_letters(text: &str) -> impl Iterator<Item = char> {
        text.nfkd()
            .flat_map(char::to_lowercase)
            .filter(|character| character.is_alphanumeric())
    }
    fn iter_non_space_bytes(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(|&byte| byte != b' ')
    }
    first == second
        || iter_non_space_bytes(first).eq(iter_non_space_bytes(second))
        || iter_letters(first).eq(iter_letters(second))
}

/// Joins the runs of letters and digits in `text` with spaces. A character for which
/// `is_whole_word` holds is a run by itself.
fn join_words(text: &str, is_whole_word: impl Fn(char) -> bool) -> String {
    let mut joined = String::with_capacity(text.len());
    for run in split_alphanumeric(text) {
        let mut starts_word = true;
        for character in run.chars() {
            if (starts_word || is_whole_word(character)) && !joined.is_empty() {
                joined.push(' ');
            }
            joined.push(character);
            starts_word = is_whole_word(character);
        }
    }
    joined
}

fn is_unspaced_script(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_removes_its_documented_differences() {
        let name = " Zu\u{308}rich_2-東京X ΟΔΟΣ.";
        for (form, expected) in [
            (NameForm::Words, "zu rich 2 東京x οδος"),
            (NameForm::SearchWords, "z\u{fc}rich 2 東 京 x οδοσ"),
            (NameForm::Alphanumeric, "zurich2東京xοδος"),
            (NameForm::WithoutWhitespace, "zu\u{308}rich_2-東京xοδος."),
        ] {
            assert_eq!(normalize_name(name, form), expected, "{form:?}");
        }
    }

    #[test]
    fn white_space_collapses_to_single_spaces() {
        assert_eq!(collapse_whitespace(" a\u{a0}\tb\nc "), "a b c");
    }
}
