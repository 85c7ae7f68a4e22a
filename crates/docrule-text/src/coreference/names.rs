//! The distinct names of a document. Mentions with the same spelling are always one entity.

use std::ops::Range;

use candle_core::Tensor;
use docrule_data::{Words, split_alphanumeric};
use docrule_kernels::{CsrMatrix, Reduction};
use rustc_hash::FxHashMap;

use crate::{
    ENGINE,
    lexicon::{Lexicon, build_name_key},
    tagging::tagger::TaggerOutput,
};

/// One spelling, with the precomputed values that its pair features need.
pub struct Name {
    /// The indices of the mentions that have this spelling.
    pub mention_indices: Vec<usize>,
    /// The word span of each of those mentions.
    pub word_spans: Vec<Range<usize>>,
    /// The result of [`build_name_key`], in lower case.
    pub key: String,
    /// The runs of letters and digits, in lower case.
    pub terms: Vec<String>,
    /// The characters of `terms`.
    pub letters: Vec<char>,
    /// The uppercase letters, converted to lower case.
    pub capitals: Vec<char>,
    /// The distinct trigrams of `letters`, sorted.
    pub trigrams: Vec<[char; 3]>,
    /// The number of mentions with this spelling in the training corpus.
    pub training_mention_count: u32,
    /// The probability of each entity type.
    pub type_probabilities: Vec<f32>,
    /// The mean hidden state of the name's words minus that of all words, scaled to unit length.
    pub embedding: Vec<f32>,
}

/// Groups the indices of `word_spans` by case-insensitive spelling, in order of first occurrence.
pub fn group_by_spelling(words: &Words, word_spans: &[Range<usize>]) -> Vec<Vec<usize>> {
    let mut group_indices = FxHashMap::default();
    let mut groups = Vec::<Vec<usize>>::new();
    for (mention_index, word_span) in word_spans.iter().enumerate() {
        let key = build_name_key(words, word_span).to_lowercase();
        let group_index = *group_indices.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[group_index].push(mention_index);
    }
    groups
}

/// Returns the distinct names of the mentions at `word_spans`, which must not be empty.
/// `word_states` has shape `[word_count, hidden_size]`.
pub fn collect_names(
    words: &Words,
    word_spans: &[Range<usize>],
    word_states: &Tensor,
    tagger_output: &TaggerOutput,
    lexicon: &Lexicon,
) -> candle_core::Result<Vec<Name>> {
    let groups = group_by_spelling(words, word_spans);
    let embeddings = compute_embeddings(&groups, word_spans, word_states)?;
    let mut names = Vec::with_capacity(groups.len());
    for (mention_indices, embedding) in groups.into_iter().zip(embeddings) {
        let name_spans = Vec::from_iter(
            mention_indices
                .iter()
                .map(|&index| word_spans[index].clone()),
        );
        let key = build_name_key(words, &name_spans[0]);
        let text = words.join_span(&name_spans[0]);
        let terms = Vec::from_iter(split_alphanumeric(&text).map(str::to_lowercase));
        let letters = Vec::from_iter(terms.iter().flat_map(|term| term.chars()));
        let mut trigrams = Vec::from_iter(letters.array_windows().copied());
        trigrams.sort_unstable();
        trigrams.dedup();
        let capitals = key.chars().filter(|character| character.is_uppercase());
        names.push(Name {
            capitals: capitals.flat_map(char::to_lowercase).collect(),
            training_mention_count: lexicon.get_mention_count(&key),
            type_probabilities: tagger_output.compute_type_probabilities(&name_spans),
            key: key.to_lowercase(),
            mention_indices,
            word_spans: name_spans,
            terms,
            letters,
            trigrams,
            embedding,
        });
    }
    Ok(names)
}

/// Returns [`Name::embedding`] for each of `groups`, which are indices into `word_spans`.
fn compute_embeddings(
    groups: &[Vec<usize>],
    word_spans: &[Range<usize>],
    word_states: &Tensor,
) -> candle_core::Result<Vec<Vec<f32>>> {
    let mut pooling = CsrMatrix::default();
    for group in groups {
        let word_indices = group.iter().flat_map(|&index| word_spans[index].clone());
        pooling.push_mean_row(word_indices.map(|index| index as u32));
    }
    let means = ENGINE.sparse_matmul(word_states, &pooling, Reduction::Sum)?;
    let centered = means.broadcast_sub(&word_states.mean_keepdim(0)?)?;
    let norms = (centered.sqr()?.sum_keepdim(1)?.sqrt()? + 1e-6)?;
    centered.broadcast_div(&norms)?.to_vec2()
}
