//! Several documents as one model input, with their windows, entities and pairs concatenated.
//!
//! A *row* is a token in a window, and a *position* is a token in a document. A position has
//! several rows where windows overlap.

use std::ops::Range;

use candle_core::{Result, Tensor};
use docrule_data::get_pair_index;
use docrule_kernels::{CsrMatrix, Engine, Reduction};

use crate::tokenization::{MAX_DISCARDED_ROWS, MentionSpan, TokenizedDocument};

/// The approximate number of words, tokens or entity pairs that saturates a GPU in one batch.
pub(crate) const GPU_BATCH_BUDGET: usize = 12_000;

/// Splits `items` into consecutive batches in which the sum of `get_size` is at most `budget`. An
/// item that exceeds `budget` forms a batch by itself.
pub fn split_into_batches<T>(
    mut items: &[T],
    budget: usize,
    get_size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total_size = 0;
        let within_budget = items.iter().take_while(|item| {
            total_size += get_size(item);
            total_size <= budget
        });
        items.split_off(..within_budget.count().max(1))
    })
}

/// The documents of one forward pass.
pub(crate) struct Batch<'a> {
    pub documents: Vec<BatchDocument<'a>>,
    /// The token id of each row.
    pub token_ids: Vec<u32>,
    /// The number of rows in each window.
    pub window_lengths: Vec<usize>,
    /// The number of positions to which every document is padded.
    pub padded_length: usize,
    pub entity_count: u32,
    pub mention_count: u32,
    /// The number of ordered pairs of distinct entities.
    pub pair_count: u32,
}

/// A document, with the offsets that convert its indices to indices in the batch.
pub(crate) struct BatchDocument<'a> {
    pub tokenized: &'a TokenizedDocument,
    pub first_position: u32,
    pub first_entity: u32,
    pub first_mention: u32,
    pub first_row: u32,
    pub first_pair: u32,
}

impl BatchDocument<'_> {
    /// Returns the batch rows of the token at `position` in this document.
    pub fn iter_rows(&self, position: u32) -> impl ExactSizeIterator<Item = u32> {
        let position_rows = &self.tokenized.layout.position_rows;
        let rows = position_rows.row_columns(position as usize);
        rows.iter().map(|row| self.first_row + row)
    }

    /// Returns the batch row of each window's start token.
    pub fn iter_window_starts(&self) -> impl Iterator<Item = u32> {
        let mut next_row = self.first_row;
        let window_lengths = &self.tokenized.layout.window_lengths;
        window_lengths.iter().map(move |&length| {
            let start_row = next_row;
            next_row += length as u32;
            start_row
        })
    }

    /// Returns the batch index of the ordered pair of this document's entities `head` and `tail`.
    pub fn get_pair_index(&self, head: usize, tail: usize) -> u32 {
        self.first_pair + get_pair_index(self.tokenized.entity_count(), head, tail) as u32
    }
}

impl<'a> Batch<'a> {
    pub fn new(documents: &[&'a TokenizedDocument]) -> Self {
        let max_position_count = documents
            .iter()
            .map(|document| document.layout.position_count())
            .max()
            .unwrap_or(0);
        let mut batch = Self {
            documents: Vec::new(),
            token_ids: Vec::new(),
            window_lengths: Vec::new(),
            // Matmul on a GPU is fastest if every row of a matrix is aligned to 16 bytes.
            padded_length: (max_position_count + MAX_DISCARDED_ROWS).next_multiple_of(8),
            entity_count: 0,
            mention_count: 0,
            pair_count: 0,
        };
        for &tokenized in documents {
            batch.documents.push(BatchDocument {
                tokenized,
                first_position: (batch.documents.len() * batch.padded_length) as u32,
                first_entity: batch.entity_count,
                first_mention: batch.mention_count,
                first_row: batch.token_ids.len() as u32,
                first_pair: batch.pair_count,
            });
            batch.token_ids.extend(&tokenized.layout.token_ids);
            batch
                .window_lengths
                .extend(&tokenized.layout.window_lengths);
            batch.entity_count += tokenized.entity_count() as u32;
            batch.mention_count += tokenized.mentions.len() as u32;
            batch.pair_count += tokenized.pair_count() as u32;
        }
        batch
    }

    /// Returns every mention of the batch with its document.
    pub fn iter_mentions(&self) -> impl Iterator<Item = (&BatchDocument<'a>, &'a MentionSpan)> {
        self.documents.iter().flat_map(|document| {
            let mentions = document.tokenized.mentions.iter();
            mentions.map(move |mention| (document, mention))
        })
    }

    /// Returns, for each entity, the indices of its mentions in [`Batch::iter_mentions`].
    pub fn iter_entity_mention_ranges(&self) -> impl Iterator<Item = Range<u32>> {
        let entities = self.documents.iter().flat_map(|document| {
            let mentions = &document.tokenized.mentions;
            mentions.chunk_by(|first, second| first.entity == second.entity)
        });
        let mut end = 0;
        entities.map(move |mentions| {
            let start = end;
            end += mentions.len() as u32;
            start..end
        })
    }

    /// Converts the indices of two `entities` in the document at `document_index` to indices in
    /// the batch.
    pub fn get_batch_entities(&self, document_index: usize, entities: [u32; 2]) -> [u32; 2] {
        entities.map(|entity| self.documents[document_index].first_entity + entity)
    }

    /// Averages `row_states` over the rows of each position. The result has `padded_length` rows
    /// for each document, and its padding is zeros.
    pub fn merge_windows(&self, row_states: &Tensor, engine: Engine) -> Result<Tensor> {
        let mut pooling = CsrMatrix::default();
        for document in &self.documents {
            let position_count = document.tokenized.layout.position_count();
            for position in 0..position_count as u32 {
                pooling.push_mean_row(document.iter_rows(position));
            }
            for _ in position_count..self.padded_length {
                pooling.push_row([]);
            }
        }
        engine.sparse_matmul(row_states, &pooling, Reduction::Sum)
    }

    /// Averages `position_states`, from [`Batch::merge_windows`], over the tokens of each mention.
    pub fn pool_mentions(&self, position_states: &Tensor, engine: Engine) -> Result<Tensor> {
        let mut pooling = CsrMatrix::default();
        for (document, mention) in self.iter_mentions() {
            let Range { start, end } = mention.positions;
            // A whitespace word has no token, so it takes the next token's state.
            let positions = start..end.max(start + 1);
            pooling.push_mean_row(positions.map(|position| document.first_position + position));
        }
        engine.sparse_matmul(position_states, &pooling, Reduction::Sum)
    }

    /// Averages the first `mention_count` rows of `mention_states` over each entity's mentions.
    pub fn pool_entities(&self, mention_states: &Tensor, engine: Engine) -> Result<Tensor> {
        let mut pooling = CsrMatrix::default();
        for mention_range in self.iter_entity_mention_ranges() {
            pooling.push_mean_row(mention_range);
        }
        engine.sparse_matmul(mention_states, &pooling, Reduction::Sum)
    }
}
