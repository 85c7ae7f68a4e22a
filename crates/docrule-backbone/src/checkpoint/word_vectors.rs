//! Reads word vectors in the text format of GloVe and word2vec.

use std::{io::BufRead, path::Path};

use candle_core::{Device, Tensor};
use docrule_data::Vocabulary;

use crate::{
    error::Error,
    tokenization::{SPECIAL_TOKENS, Tokenizer},
};

/// A pretrained vector for each of a set of lowercased words. All other words get zeros.
pub struct WordVectors {
    pub(crate) tokenizer: Tokenizer,
    /// `[vocabulary_size, embedding_size]`.
    pub(crate) embeddings: Tensor,
}

impl WordVectors {
    /// Reads the file at `path`, which has a word and its vector on each line, after an optional
    /// header with the two sizes.
    ///
    /// Of words that differ only in case, the first is kept, because such files list the most
    /// frequent words first.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or has no vector, or if a line does not end in as many
    /// finite numbers as the first vector has.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut vocabulary = Vocabulary::default();
        let mut values = Vec::new();
        let mut embedding_size = 0;
        for (line, line_number) in docrule_data::open_text(path)?.lines().zip(1..) {
            let line = line.map_err(|cause| Error::for_file(path, cause))?;
            let fields: Vec<&str> = line.split_ascii_whitespace().collect();
            if fields.is_empty() || (embedding_size == 0 && is_header(&fields)) {
                continue;
            }
            if embedding_size == 0 {
                embedding_size = fields.len() - 1;
            }
            // A few of GloVe's words contain spaces.
            let word_field_count = fields.len().saturating_sub(embedding_size).max(1);
            let (word_fields, vector_fields) = fields.split_at(word_field_count);
            let vector = parse_vector(vector_fields, embedding_size).ok_or_else(|| {
                let cause =
                    format!("line {line_number} is not a word and {embedding_size} numbers");
                Error::for_file(path, cause)
            })?;
            let word_id = vocabulary.intern(&word_fields.join(" ").to_lowercase());
            let is_new_word = word_id as usize * embedding_size == values.len();
            if is_new_word {
                values.extend(vector);
            }
        }
        if vocabulary.is_empty() {
            return Err(Error::for_file(path, "has no word vectors"));
        }
        for token in SPECIAL_TOKENS {
            vocabulary.intern(token);
        }
        values.resize(vocabulary.len() * embedding_size, 0.0);
        Ok(Self {
            embeddings: Tensor::from_vec(values, (vocabulary.len(), embedding_size), &Device::Cpu)?,
            tokenizer: Tokenizer::from_whole_words(vocabulary.iter(), true)?,
        })
    }
}

/// Returns whether `fields` is word2vec's header: the number of words and the embedding size.
fn is_header(fields: &[&str]) -> bool {
    fields.len() == 2 && fields.iter().all(|field| field.parse::<usize>().is_ok())
}

/// Returns `None` unless `fields` is `embedding_size` finite numbers, and is not empty.
fn parse_vector(fields: &[&str], embedding_size: usize) -> Option<Vec<f32>> {
    if fields.is_empty() || fields.len() != embedding_size {
        return None;
    }
    let parse_finite = |field: &&str| field.parse().ok().filter(|value: &f32| value.is_finite());
    fields.iter().map(parse_finite).collect()
}
