//! Converts words to token ids.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, RwLock},
};

use docrule_data::{Document, find_frequent_terms, read_text};
use serde_json::Value;
use tokenizers::{
    NormalizerWrapper, PreTokenizerWrapper,
    models::wordpiece::WordPiece,
    normalizers::{BertNormalizer, Lowercase},
    pre_tokenizers::{bert::BertPreTokenizer, whitespace::WhitespaceSplit},
};

use crate::error::Error;

/// The tokens that a whole-word vocabulary needs in addition to its words.
pub const SPECIAL_TOKENS: [&str; 4] = ["[UNK]", "[CLS]", "[SEP]", "*"];

/// The maximum number of words in each map of a [`WordCache`].
const MAX_CACHED_WORDS: usize = 200_000;

/// The length in bytes of the longest word that is cached.
const MAX_CACHED_WORD_LENGTH: usize = 40;

const UNPOISONED_LOCK: &str = "no code panics while it holds the lock";

/// The token ids of recently seen words: at index 0 without a prefix space, and at index 1 with it.
type WordCache = [HashMap<Box<str>, Vec<u32>>; 2];

/// Converts words to the token ids of an encoder. Clones share one cache.
#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// Without this cache, tokenizing a word would take longer than encoding it on a GPU.
    cache: Arc<RwLock<WordCache>>,
    /// The first token of a window.
    pub(crate) start_token_id: u32,
    /// The last token of a window.
    pub(crate) end_token_id: u32,
    /// The token that is inserted before and after a mention.
    pub(crate) marker_token_id: u32,
}

impl Tokenizer {
    /// Reads `tokenizer.json` from `directory`. Without that file, it reads the WordPiece
    /// vocabulary `vocab.txt`, and `tokenizer_config.json` if there is one.
    ///
    /// # Errors
    ///
    /// Fails if neither file exists, if a file is corrupt, or if a special token is missing.
    pub fn from_directory(directory: &Path) -> Result<Self, Error> {
        let json_path = directory.join("tokenizer.json");
        let vocabulary_path = directory.join("vocab.txt");
        if json_path.exists() || !vocabulary_path.exists() {
            return Self::from_json(&read_text(&json_path)?)
                .map_err(|cause| Error::for_file(&json_path, cause));
        }
        let vocabulary = read_text(&vocabulary_path)?;
        let normalizer =
            read_bert_normalizer(&directory.join("tokenizer_config.json"), &vocabulary)?;
        Self::build_word_piece(
            vocabulary.lines(),
            Some(normalizer.into()),
            BertPreTokenizer.into(),
        )
        .map_err(|cause| Error::for_file(&vocabulary_path, cause))
    }

    /// Parses the contents of a `tokenizer.json` file.
    ///
    /// # Errors
    ///
    /// Fails if `json` is not a tokenizer, or if a special token is missing.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        Self::new(tokenizers::Tokenizer::from_bytes(json).map_err(Error::Tokenizer)?)
    }

    /// Creates a tokenizer with one token for each frequent word of `documents`, for an encoder
    /// without pretraining. Rare words are not stored, and train the unknown token's embedding.
    pub(crate) fn from_frequent_words(
        documents: &[Document],
        lowercase: bool,
    ) -> Result<Self, Error> {
        let normalize_word = |word: &str| {
            if lowercase {
                word.to_lowercase()
            } else {
                word.to_owned()
            }
        };
        let mut vocabulary = find_frequent_terms(documents.iter().map(|document| {
            let words = document.words.iter().flat_map(str::split_whitespace);
            words.map(normalize_word)
        }));
        vocabulary.extend(SPECIAL_TOKENS.map(str::to_owned));
        Self::from_whole_words(vocabulary.iter().map(String::as_str), lowercase)
    }

    /// Creates a tokenizer whose token ids are the indices of `words`, which must include
    /// [`SPECIAL_TOKENS`]. If `lowercase` is set, it lowercases its input.
    pub(crate) fn from_whole_words<'a>(
        words: impl Iterator<Item = &'a str>,
        lowercase: bool,
    ) -> Result<Self, Error> {
        let normalizer = lowercase.then(|| Lowercase.into());
        Self::build_word_piece(words, normalizer, WhitespaceSplit.into())
    }

    fn build_word_piece<'a>(
        tokens: impl Iterator<Item = &'a str>,
        normalizer: Option<NormalizerWrapper>,
        pre_tokenizer: PreTokenizerWrapper,
    ) -> Result<Self, Error> {
        let vocabulary: HashMap<String, u32, _> = tokens.map(str::to_owned).zip(0..).collect();
        let model = WordPiece::builder()
            .vocab(vocabulary)
            .unk_token("[UNK]".to_owned())
            .continuing_subword_prefix("##".to_owned())
            .max_input_chars_per_word(100)
            .build()
            .map_err(Error::Tokenizer)?;
        let mut inner = tokenizers::Tokenizer::new(model);
        inner
            .with_normalizer(normalizer)
            .map_err(Error::Tokenizer)?
            .with_pre_tokenizer(Some(pre_tokenizer));
        Self::new(inner)
    }

    fn new(mut inner: tokenizers::Tokenizer) -> Result<Self, Error> {
        // Some published tokenizers are configured to truncate or pad each input. A literal "[SEP]"
        // in a document is ordinary text, and must not become the special token.
        inner
            .with_truncation(None)
            .map_err(Error::Tokenizer)?
            .with_padding(None)
            .set_encode_special_tokens(true);
        let find_token_id = |spellings: [&'static str; 2]| {
            let token_id = spellings.iter().find_map(|token| inner.token_to_id(token));
            token_id.ok_or(Error::MissingSpecialToken { spellings })
        };
        Ok(Self {
            start_token_id: find_token_id(["[CLS]", "<s>"])?,
            end_token_id: find_token_id(["[SEP]", "</s>"])?,
            marker_token_id: find_token_id(["*", "▁*"])?,
            cache: Arc::default(),
            inner,
        })
    }

    /// Serializes the tokenizer as the contents of a `tokenizer.json` file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Tokenizer`] if the `tokenizers` library cannot serialize it.
    pub fn to_json(&self) -> Result<String, Error> {
        self.inner.to_string(false).map_err(Error::Tokenizer)
    }

    /// Returns the largest token id plus one, which is the number of rows that an embedding table
    /// needs. The ids may have gaps.
    pub fn vocabulary_size(&self) -> usize {
        let max_token_id = self.inner.get_vocab(true).into_values().max();
        max_token_id.map_or(0, |token_id| token_id as usize + 1)
    }

    /// Returns the token ids of `word`, as it is tokenized after a space.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Tokenizer`] if, for example, the vocabulary has no unknown token and
    /// `word` needs one.
    pub fn tokenize_word(&self, word: &str) -> Result<Vec<u32>, Error> {
        self.tokenize_uncached(word, true)
    }

    /// Returns the token ids of each of `words`. A byte-level vocabulary marks the start of a word
    /// by the space that `add_prefix_space` adds, and WordPiece ignores that space.
    pub(crate) fn tokenize_words(
        &self,
        words: &[&str],
        add_prefix_space: bool,
    ) -> Result<Vec<Vec<u32>>, Error> {
        let cache_index = usize::from(add_prefix_space);
        let cache_hits: Vec<_> = {
            let cache = &self.cache.read().expect(UNPOISONED_LOCK)[cache_index];
            words.iter().map(|&word| cache.get(word).cloned()).collect()
        };
        let mut word_tokens = Vec::with_capacity(words.len());
        let mut new_entries = HashMap::<&str, Vec<u32>>::new();
        for (&word, cache_hit) in words.iter().zip(cache_hits) {
            if cache_hit.is_none() && !new_entries.contains_key(word) {
                new_entries.insert(word, self.tokenize_uncached(word, add_prefix_space)?);
            }
            word_tokens.push(cache_hit.unwrap_or_else(|| new_entries[word].clone()));
        }
        if !new_entries.is_empty() {
            let cache = &mut self.cache.write().expect(UNPOISONED_LOCK)[cache_index];
            let cacheable_entries = new_entries
                .into_iter()
                .filter(|(word, _)| word.len() <= MAX_CACHED_WORD_LENGTH)
                .take(MAX_CACHED_WORDS - cache.len());
            cache.extend(cacheable_entries.map(|(word, token_ids)| (word.into(), token_ids)));
        }
        Ok(word_tokens)
    }

    fn tokenize_uncached(&self, word: &str, add_prefix_space: bool) -> Result<Vec<u32>, Error> {
        let prefix = if add_prefix_space { " " } else { "" };
        let encoding = self.inner.encode_fast(format!("{prefix}{word}"), false);
        Ok(encoding.map_err(Error::Tokenizer)?.get_ids().to_vec())
    }

    /// Returns the number of end tokens with which the published ATLOP implementation closes a
    /// window that is not the last: one for BERT, and two for RoBERTa.
    pub(crate) fn published_end_token_count(&self) -> usize {
        let is_bert = self.inner.token_to_id("[SEP]") == Some(self.end_token_id);
        if is_bert { 1 } else { 2 }
    }
}

/// Creates the normalizer for the WordPiece `vocabulary`, which has one token on each line, from
/// the `tokenizer_config.json` at `config_path`. That file is optional.
fn read_bert_normalizer(config_path: &Path, vocabulary: &str) -> Result<BertNormalizer, Error> {
    let config = if config_path.exists() {
        serde_json::from_str(&read_text(config_path)?)
            .map_err(|cause| Error::for_file(config_path, cause))?
    } else {
        Value::Null
    };
    // A vocabulary without capitalized tokens can only be meant for lowercased text.
    let is_cased = vocabulary
        .lines()
        .any(|token| token.starts_with(|character: char| character.is_ascii_uppercase()));
    let mut normalizer = BertNormalizer::default();
    normalizer.strip_accents = config["strip_accents"].as_bool();
    normalizer.lowercase = config["do_lower_case"].as_bool().unwrap_or(!is_cased);
    Ok(normalizer)
}
