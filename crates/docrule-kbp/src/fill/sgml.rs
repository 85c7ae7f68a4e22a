//! A reader for TAC's SGML files, which contain `<DOC>` elements.

use std::{io::Read, path::Path};

use docrule_data::{Error as DataError, RawText, open_text, read_text};

use crate::error::Error;

/// The number of bytes at the start of a file that are used to detect its format.
const DETECTION_PREFIX_BYTES: u64 = 1024;

/// The tags that can occur inside a sentence.
const INLINE_TAGS: [&str; 12] = [
    "a", "b", "i", "u", "em", "strong", "span", "font", "small", "sub", "sup", "img",
];

/// Returns whether the file starts with markup that has a `<DOC>` tag.
pub(super) fn has_doc_elements(path: &Path) -> Result<bool, DataError> {
    let mut prefix = Vec::new();
    open_text(path)?
        .take(DETECTION_PREFIX_BYTES)
        .read_to_end(&mut prefix)
        .map_err(|cause| DataError::Read {
            path: path.to_owned(),
            cause,
        })?;
    let prefix = String::from_utf8_lossy(&prefix).to_ascii_lowercase();
    Ok(prefix.trim_start().starts_with('<') && !find_doc_starts(&prefix).is_empty())
}

/// Returns one result for each `<DOC>` element. If the file has only one, and it has no id, it gets
/// `default_id`.
///
/// Tags are replaced by whitespace of the same length, so that offsets count from `<DOC`, as the
/// task's offsets do.
pub(super) fn read_doc_elements(
    path: &Path,
    default_id: &str,
) -> Result<Vec<Result<RawText, Error>>, Error> {
    let text = read_text(path)?;
    let lowercase_text = text.to_ascii_lowercase();
    let mut boundaries = find_doc_starts(&lowercase_text);
    let is_single_document = boundaries.len() == 1;
    boundaries.push(text.len());
    let mut line_number = 1 + text[..boundaries[0]].matches('\n').count();
    let mut results = Vec::new();
    for &[start, end] in boundaries.array_windows() {
        let element = &text[start..end];
        let id = extract_document_id(element, &lowercase_text[start..end])
            .or(is_single_document.then_some(default_id));
        results.push(match id {
            Some(id) => Ok(RawText::new(
                id.to_owned(),
                replace_tags_with_whitespace(element),
            )),
            None => Err(Error::invalid_line(
                path,
                line_number,
                "a <DOC> has no id and no <DOCID>",
            )),
        });
        line_number += element.matches('\n').count();
    }
    Ok(results)
}

/// Returns the byte offset of each `<doc>` start tag.
fn find_doc_starts(lowercase_text: &str) -> Vec<usize> {
    const TAG_START: &str = "<doc";
    lowercase_text
        .match_indices(TAG_START)
        .map(|(offset, _)| offset)
        .filter(|offset| {
            lowercase_text[offset + TAG_START.len()..].starts_with([' ', '\t', '\r', '\n', '>'])
        })
        .collect()
}

/// Returns the id from `<DOC id="...">`, or else from a `<DOCID>` or `<DOCNO>` element.
/// `lowercase_element` is the ASCII lowercase copy of `element`, so their byte offsets are equal.
fn extract_document_id<'a>(element: &'a str, lowercase_element: &str) -> Option<&'a str> {
    let find_value = |marker: &str, search_end: usize, terminators: &[char]| {
        let start = lowercase_element[..search_end].find(marker)? + marker.len();
        let value = element[start..]
            .trim_start_matches(['"', '\''])
            .split(terminators)
            .next()?
            .trim();
        (!value.is_empty()).then_some(value)
    };
    let start_tag_end = lowercase_element.find('>')?;
    find_value(" id=", start_tag_end, &['"', '\'', '>'])
        .or_else(|| find_value("<docid>", element.len(), &['<']))
        .or_else(|| find_value("<docno>", element.len(), &['<']))
}

/// Replaces each character of each tag with a space. For a tag that is not inline, the last two
/// characters become line breaks, so that a headline ends its sentence.
fn replace_tags_with_whitespace(element: &str) -> String {
    let mut text = String::with_capacity(element.len());
    let mut remaining = element;
    while let Some((before_bracket, after_bracket)) = remaining.split_once('<') {
        text.push_str(before_bracket);
        if after_bracket
            .starts_with(|character: char| character.is_ascii_alphabetic() || character == '/')
            && let Some(tag_end) = after_bracket.find(['<', '>'])
            && let Some(after_tag) = after_bracket[tag_end..].strip_prefix('>')
        {
            let tag_content = &after_bracket[..tag_end];
            let separator = if is_inline_tag(tag_content) {
                ' '
            } else {
                '\n'
            };
            text.extend(tag_content.chars().map(|_| ' ').chain([separator; 2]));
            remaining = after_tag;
        } else {
            text.push('<');
            remaining = after_bracket;
        }
    }
    text + remaining
}

/// Returns whether `tag_content`, the text between the angle brackets, names one of
/// [`INLINE_TAGS`].
fn is_inline_tag(tag_content: &str) -> bool {
    let name = tag_content
        .trim_matches('/')
        .split_whitespace()
        .next()
        .unwrap_or_default();
    INLINE_TAGS.iter().any(|tag| name.eq_ignore_ascii_case(tag))
}
