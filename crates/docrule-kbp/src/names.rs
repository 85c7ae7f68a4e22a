//! Comparison of entity names, and conversion of IRIs to names.

use docrule_data::{NameForm, normalize_name};
use html_escape::decode_html_entities;

/// Decodes HTML entities such as `&amp;`, then returns the lowercase words of `text`, with composed
/// accents and separated by single spaces. In a script without spaces each character is a word, so
/// that a name can be found inside a sentence.
pub(crate) fn normalize_words(text: &str) -> String {
    normalize_name(&decode_html_entities(text), NameForm::SearchWords)
}

/// Returns whether every word of `partial_name` occurs in `full_name`, as a surname does in a
/// person's name. Both must be results of [`normalize_words`].
pub(crate) fn is_word_subset(partial_name: &str, full_name: &str) -> bool {
    partial_name
        .split(' ')
        .all(|word| full_name.split(' ').any(|other_word| other_word == word))
}

/// Returns the local name of an IRI, such as `birthPlace` for
/// `http://dbpedia.org/ontology/birthPlace`. A `name` that is not an IRI is returned unchanged.
pub(crate) fn extract_local_name(name: &str) -> &str {
    match name.split_once("/resource/") {
        Some((_, resource)) => resource,
        None if name.contains("://") => name.rsplit(['/', '#']).next().unwrap_or(name),
        None => name,
    }
}

/// Returns the name that a text would use for `resource`, such as `Paris` for `Paris,_Texas` and
/// for `Paris_(mythology)`.
pub(crate) fn extract_surface_form(resource: &str) -> String {
    let name = extract_local_name(resource).replace('_', " ");
    name.split(" (")
        .next()
        .and_then(|prefix| prefix.split(", ").next())
        .unwrap_or_default()
        .to_owned()
}
