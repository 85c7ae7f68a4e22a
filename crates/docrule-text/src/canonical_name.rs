//! Selects the name that represents an entity.

use std::{cmp::Reverse, collections::BTreeMap};

struct NameFrequency {
    count: usize,
    first_index: usize,
}

/// Returns the index in `names` of the entity's canonical name. `names` must not be empty.
///
/// That is the most frequent name, or the most frequent expansion of it if there is one. The longest
/// name would be simpler, but is as often a nickname or a coreference error.
pub fn select_canonical_name(names: &[&str]) -> usize {
    let mut frequencies = BTreeMap::<&str, NameFrequency>::new();
    for (first_index, name) in names.iter().enumerate() {
        let initial = NameFrequency {
            count: 0,
            first_index,
        };
        frequencies.entry(name).or_insert(initial).count += 1;
    }
    let find_most_frequent = |is_candidate: &dyn Fn(&str) -> bool| {
        let candidates = frequencies.iter().filter(|(name, _)| is_candidate(name));
        let (_, frequency) = candidates.max_by_key(|(name, frequency)| {
            (frequency.count, name.len(), Reverse(frequency.first_index))
        })?;
        Some(frequency.first_index)
    };
    let most_frequent = find_most_frequent(&|_| true).unwrap_or(0);
    let short_words = Vec::from_iter(names[most_frequent].split(' '));
    let is_acronym = short_words.len() == 1 && !short_words[0].contains(char::is_lowercase);
    let is_expansion = |name: &str| {
        let words = Vec::from_iter(name.split(' '));
        words.len() > short_words.len()
            && (is_acronym || short_words.iter().all(|word| words.contains(word)))
    };
    find_most_frequent(&is_expansion).unwrap_or(most_frequent)
}

#[cfg(test)]
mod tests {
    use super::select_canonical_name;

    #[test]
    fn the_canonical_name_is_an_expansion_and_not_a_nickname() {
        let names = ["Lee", "The Iron Lady of Lima", "Ann Lee", "Lee"];
        assert_eq!(select_canonical_name(&names), 2);
        assert_eq!(select_canonical_name(&["EU", "European Union", "EU"]), 1);
        let names = ["Britain", "United Kingdom", "Britain"];
        assert_eq!(select_canonical_name(&names), 0);
    }
}
