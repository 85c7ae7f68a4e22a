//! Context-free statistics of the words and names in a training corpus.
//!
//! The lexicon is stored in the model, so every entry must occur in [`MIN_DOCUMENT_FREQUENCY`]
//! documents.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, Range},
};

use docrule_data::{Document, MIN_DOCUMENT_FREQUENCY, Vocabulary, Words, find_frequent_terms};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The maximum number of words in a name that is looked up.
const MAX_NAME_WORDS: usize = 12;

/// The number of positive cases among a total. Its serialized form is `[positive, total]`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub struct Proportion {
    pub positive: u32,
    pub total: u32,
}

impl From<[u32; 2]> for Proportion {
    fn from([positive, total]: [u32; 2]) -> Self {
        Self { positive, total }
    }
}

impl From<Proportion> for [u32; 2] {
    fn from(proportion: Proportion) -> Self {
        [proportion.positive, proportion.total]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lexicon {
    /// For each word, the proportion of its occurrences that are inside a mention.
    words: BTreeMap<String, Proportion>,
    /// For each name key, the proportion of its occurrences that are a mention, and the id of its
    /// most frequent entity type. See [`build_name_key`].
    names: BTreeMap<String, (Proportion, u32)>,
    /// For two lowercase name keys in ascending order, the proportion of the documents with both in
    /// which they are coreferent. Only frequently coreferent pairs are stored.
    aliases: BTreeMap<String, BTreeMap<String, Proportion>>,
}

/// An occurrence in a text of a name that the lexicon has.
pub struct NameMatch {
    pub word_span: Range<usize>,
    /// The proportion of the name's occurrences in the training corpus that are a mention.
    pub mention_rate: Proportion,
    /// The id of the name's most frequent entity type.
    pub type_id: u32,
}

/// Concatenates the words in `word_span` without separators, so that the key does not depend on
/// word segmentation.
pub fn build_name_key(words: &Words, word_span: &Range<usize>) -> String {
    word_span
        .clone()
        .map(|index| words.get(index).trim())
        .collect()
}

impl Lexicon {
    pub fn from_corpus(corpus: &[&Document], entity_types: &Vocabulary) -> Self {
        let mut lexicon = Self::default();
        lexicon.count_words(corpus);
        lexicon.count_names(corpus, entity_types);
        lexicon.count_aliases(corpus);
        lexicon
    }

    fn count_words(&mut self, corpus: &[&Document]) {
        let mut mention_rates = FxHashMap::<&str, Proportion>::default();
        for document in corpus {
            let mut is_in_mention = vec![false; document.words.len()];
            for mention in document.entities.iter().flat_map(|entity| &entity.mentions) {
                is_in_mention[mention.word_span.clone()].fill(true);
            }
            for (word, is_in_mention) in document.words.iter().zip(is_in_mention) {
                let rate = mention_rates.entry(word).or_default();
                rate.positive += u32::from(is_in_mention);
                rate.total += 1;
            }
        }
        self.words = find_frequent_terms(corpus.iter().map(|document| document.words.iter()))
            .into_iter()
            .map(|word| (word.to_owned(), mention_rates[word]))
            .collect();
    }

    fn count_names(&mut self, corpus: &[&Document], entity_types: &Vocabulary) {
        // For each name key, the number of its mentions of each entity type.
        let mut type_counts = BTreeMap::<String, Vec<u32>>::new();
        for document in corpus {
            for mention in document.entities.iter().flat_map(|entity| &entity.mentions) {
                let counts = type_counts
                    .entry(build_name_key(&document.words, &mention.word_span))
                    .or_insert_with(|| vec![0; entity_types.len()]);
                if let Some(type_id) = entity_types.get_id(&mention.entity_type) {
                    counts[type_id as usize] += 1;
                }
            }
        }
        let frequent_keys = find_frequent_terms(corpus.iter().map(|document| {
            let mentions = document.entities.iter().flat_map(|entity| &entity.mentions);
            mentions.map(|mention| build_name_key(&document.words, &mention.word_span))
        }));
        type_counts.retain(|key, _| frequent_keys.contains(key));
        for (key, counts) in type_counts {
            let most_frequent_type = (0..)
                .zip(&counts)
                .max_by_key(|&(_, count)| count)
                .map_or(0, |(type_id, _)| type_id);
            let mention_rate = Proportion {
                positive: counts.iter().sum(),
                total: 0,
            };
            self.names.insert(key, (mention_rate, most_frequent_type));
        }
        for document in corpus {
            for name_match in self.find_matches(&document.words) {
                let key = build_name_key(&document.words, &name_match.word_span);
                if let Some((mention_rate, _)) = self.names.get_mut(&key) {
                    mention_rate.total += 1;
                }
            }
        }
    }

    fn count_aliases(&mut self, corpus: &[&Document]) {
        let mut keys_by_document = Vec::new();
        for document in corpus {
            let mut document_keys = BTreeSet::new();
            let mut coreferent_pairs = BTreeSet::new();
            for entity in &document.entities {
                let keys = BTreeSet::from_iter(entity.mentions.iter().map(|mention| {
                    build_name_key(&document.words, &mention.word_span).to_lowercase()
                }));
                for (index, first) in keys.iter().enumerate() {
                    for second in keys.iter().skip(index + 1) {
                        coreferent_pairs.insert((first.clone(), second.clone()));
                    }
                }
                document_keys.extend(keys);
            }
            for (first, second) in coreferent_pairs {
                let aliases = self.aliases.entry(first).or_default();
                aliases.entry(second).or_default().positive += 1;
            }
            keys_by_document.push(document_keys);
        }
        self.aliases.retain(|_, aliases| {
            aliases.retain(|_, rate| rate.positive as usize >= MIN_DOCUMENT_FREQUENCY);
            !aliases.is_empty()
        });
        for keys in &keys_by_document {
            for key in keys {
                for (alias, rate) in self.aliases.get_mut(key).into_iter().flatten() {
                    rate.total += u32::from(keys.contains(alias));
                }
            }
        }
    }

    /// Returns the proportion of the occurrences of `word` that are inside a mention.
    pub fn get_word_mention_rate(&self, word: &str) -> Proportion {
        self.words.get(word).copied().unwrap_or_default()
    }

    /// Returns the number of mentions that have the name key `key`.
    pub fn get_mention_count(&self, key: &str) -> u32 {
        self.names.get(key).map_or(0, |(rate, _)| rate.positive)
    }

    /// Returns the proportion of the documents with both lowercase name keys in which they are
    /// coreferent.
    pub fn get_coreference_rate(&self, first_key: &str, second_key: &str) -> Proportion {
        self.aliases
            .get(first_key.min(second_key))
            .and_then(|aliases| aliases.get(first_key.max(second_key)))
            .copied()
            .unwrap_or_default()
    }

    /// Returns every occurrence of a stored name in `words`, ordered by start and then by length.
    pub fn find_matches(&self, words: &Words) -> Vec<NameMatch> {
        let mut matches = Vec::new();
        let mut key = String::new();
        for start in 0..words.len() {
            key.clear();
            for end in start + 1..=words.len().min(start + MAX_NAME_WORDS) {
                let word = words.get(end - 1).trim();
                key.push_str(word);
                let bounds = (Bound::Included(key.as_str()), Bound::Unbounded);
                // If any stored key has `key` as a prefix, the first one in `bounds` does.
                let Some((stored_key, &(mention_rate, type_id))) =
                    self.names.range::<str, _>(bounds).next()
                else {
                    break;
                };
                if word.is_empty() || !stored_key.starts_with(&key) {
                    break;
                }
                if *stored_key == key {
                    matches.push(NameMatch {
                        word_span: start..end,
                        mention_rate,
                        type_id,
                    });
                }
            }
        }
        matches
    }
}
