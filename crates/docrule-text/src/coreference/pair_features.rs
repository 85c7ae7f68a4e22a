//! The features of a pair of names, from which their coreference is predicted.

use std::ops::Range;

use docrule_data::Words;

use super::names::Name;
use crate::lexicon::Lexicon;

pub const PAIR_FEATURE_COUNT: usize = 40;

/// Computes the features of the pairs of one document's names.
pub struct PairFeaturizer<'a> {
    pub names: &'a [Name],
    words: &'a Words,
    lexicon: &'a Lexicon,
    /// For each name, the number of other names that contain all of its terms. Two full names with
    /// "Clinton" make "Clinton" ambiguous.
    superset_counts: Vec<usize>,
}

impl<'a> PairFeaturizer<'a> {
    pub fn new(names: &'a [Name], words: &'a Words, lexicon: &'a Lexicon) -> Self {
        let count_supersets = |name| {
            let supersets = names.iter().filter(|other| contains_all_terms(other, name));
            supersets.count().saturating_sub(1)
        };
        Self {
            names,
            words,
            lexicon,
            superset_counts: names.iter().map(count_supersets).collect(),
        }
    }

    /// Returns every unordered pair of name indices, with the name that has more letters first.
    pub fn list_pairs(&self) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for (later, later_name) in self.names.iter().enumerate() {
            for (earlier, earlier_name) in self.names[..later].iter().enumerate() {
                pairs.push(if earlier_name.letters.len() < later_name.letters.len() {
                    [later, earlier]
                } else {
                    [earlier, later]
                });
            }
        }
        pairs
    }

    /// Returns the features of a pair from [`list_pairs`](Self::list_pairs). Stored weights depend on
    /// their order.
    pub fn compute_features(
        &self,
        long_index: usize,
        short_index: usize,
    ) -> [f32; PAIR_FEATURE_COUNT] {
        let long = &self.names[long_index];
        let short = &self.names[short_index];
        let shared_terms = short.terms.iter().filter(|term| long.terms.contains(term));
        let shared_term_count = shared_terms.count();
        let shared_trigram_count = short
            .trigrams
            .iter()
            .filter(|trigram| long.trigrams.binary_search(trigram).is_ok())
            .count();
        let prefix_length = std::iter::zip(&long.letters, &short.letters)
            .take_while(|(long_letter, short_letter)| long_letter == short_letter)
            .count();
        let initials = Vec::from_iter(long.terms.iter().filter_map(|term| term.chars().next()));
        let is_acronym = short.capitals.len() > 1;
        let is_contained = contains_all_terms(long, short);
        let coreference_rate = self.lexicon.get_coreference_rate(&long.key, &short.key);
        let coreferent_count = coreference_rate.positive as usize;
        let cooccurrence_count = coreference_rate.total as usize;
        let long_frequency = long.training_mention_count as usize;
        let short_frequency = short.training_mention_count as usize;
        let gap = find_shortest_gap(long, short);
        let separator = (gap.len() == 1).then(|| self.words.get(gap.start));
        [
            // Overlap of terms and letters.
            f32::from(is_contained),
            f32::from(long.terms.starts_with(&short.terms)),
            f32::from(long.terms.ends_with(&short.terms)),
            f32::from(long.terms.first() == short.terms.first()),
            f32::from(long.terms.last() == short.terms.last()),
            compute_fraction(shared_term_count, short.terms.len()),
            compute_fraction(shared_term_count, long.terms.len()),
            compute_fraction(shared_trigram_count, short.trigrams.len()),
            compute_fraction(shared_trigram_count, long.trigrams.len()),
            compute_fraction(prefix_length, short.letters.len()),
            f32::from(prefix_length == short.letters.len()),
            f32::from(long.letters == short.letters),
            f32::from(long.letters.strip_suffix(&['s']) == Some(&short.letters)),
            f32::from(
                long.letters.len() <= short.letters.len() + 2
                    && is_subsequence(&short.letters, &long.letters),
            ),
            // Acronyms and digits.
            f32::from(is_acronym),
            f32::from(
                is_acronym && (short.capitals == long.capitals || short.capitals == initials),
            ),
            f32::from(is_acronym && is_subsequence(&short.capitals, &initials)),
            f32::from(
                is_acronym && prefix_length > 0 && is_subsequence(&short.letters, &long.letters),
            ),
            f32::from(
                is_acronym
                    && long.capitals.len() > 1
                    && is_subsequence(&long.capitals, &short.letters),
            ),
            f32::from(iter_digits(long).ne(iter_digits(short))),
            // Statistics of the training corpus.
            compute_fraction(coreferent_count, cooccurrence_count),
            scale_count(coreferent_count),
            scale_count(cooccurrence_count.saturating_sub(coreferent_count)),
            scale_count(long_frequency.min(short_frequency)),
            scale_count(long_frequency.max(short_frequency)),
            // Positions and counts in the document.
            f32::from(separator == Some("(")),
            f32::from(separator == Some(",")),
            f32::from(gap.is_empty()),
            1.0 / (1.0 + scale_count(gap.len())),
            f32::from(long.word_spans[0].start < short.word_spans[0].start),
            scale_count(long.word_spans.len()),
            scale_count(short.word_spans.len()),
            scale_count(long.terms.len()),
            scale_count(short.terms.len()),
            scale_count(self.superset_counts[long_index]),
            scale_count(self.superset_counts[short_index]),
            f32::from(is_contained && self.superset_counts[short_index] == 1),
            // Similarity of entity types, embeddings and capitalization.
            compute_dot_product(&long.type_probabilities, &short.type_probabilities),
            2.0 * compute_dot_product(&long.embedding, &short.embedding),
            f32::from(long.capitals.is_empty() != short.capitals.is_empty()),
        ]
    }
}

/// Returns the shortest span of words between a mention of `first` and a mention of `second`.
fn find_shortest_gap(first: &Name, second: &Name) -> Range<usize> {
    let gaps = first.word_spans.iter().flat_map(|first_span| {
        second.word_spans.iter().map(move |second_span| {
            first_span.end.min(second_span.end)..first_span.start.max(second_span.start)
        })
    });
    gaps.min_by_key(ExactSizeIterator::len).unwrap_or_default()
}

fn contains_all_terms(superset: &Name, name: &Name) -> bool {
    name.terms.iter().all(|term| superset.terms.contains(term))
}

fn is_subsequence(subsequence: &[char], sequence: &[char]) -> bool {
    let mut remaining = sequence.iter();
    subsequence
        .iter()
        .all(|expected| remaining.any(|character| character == expected))
}

fn iter_digits(name: &Name) -> impl Iterator<Item = &char> {
    name.letters.iter().filter(|letter| letter.is_numeric())
}

fn compute_fraction(numerator: usize, denominator: usize) -> f32 {
    numerator as f32 / denominator.max(1) as f32
}

/// Scales `count` logarithmically, to about the range of the other features.
fn scale_count(count: usize) -> f32 {
    (count as f32).ln_1p() / 2.0
}

fn compute_dot_product(left: &[f32], right: &[f32]) -> f32 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}
