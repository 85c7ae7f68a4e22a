//! The alternative names under which an entity is searched for.

use std::collections::BTreeSet;

use crate::names::{is_word_subset, normalize_words};

/// Corporate and generational suffixes, which a text often omits from a name.
const OPTIONAL_SUFFIXES: [&str; 14] = [
    "inc",
    "corp",
    "corporation",
    "co",
    "company",
    "ltd",
    "llc",
    "plc",
    "ag",
    "gmbh",
    "sa",
    "nv",
    "jr",
    "sr",
];

/// Returns `name`, normalized, and its shorter forms: without a suffix such as `Inc.` or `Jr.`, and
/// for a person, without middle names or initials.
pub(super) fn generate_name_variants(name: &str, is_person: bool) -> BTreeSet<String> {
    let normalized = normalize_words(name);
    let mut words: Vec<_> = normalized.split(' ').collect();
    if words.len() > 1 {
        words.pop_if(|last_word| OPTIONAL_SUFFIXES.contains(last_word));
    }
    let mut variants = BTreeSet::from([words.join(" ")]);
    // In a script without spaces, the normalized words are single characters, not middle names.
    if is_person
        && name.trim().contains(' ')
        && let [first_name, _, .., last_name] = &words[..]
    {
        variants.insert(format!("{first_name} {last_name}"));
    }
    variants.insert(normalized);
    variants
}

/// Returns whether `mention`, which corefers with the entity `name`, would identify that entity in
/// another document too. A surname would not, nor would `the Institute`.
pub(super) fn is_distinctive_alias(mention: &str, name: &str, is_person: bool) -> bool {
    let normalized = normalize_words(mention);
    if is_person {
        normalized.contains(' ')
    } else {
        !normalized.is_empty() && !is_word_subset(&normalized, &normalize_words(name))
    }
}
