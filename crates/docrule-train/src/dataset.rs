//! The examples of a training corpus, of which a bounded number are in memory.

use std::collections::HashMap;

use docrule_backbone::Backbone;
use docrule_data::Document;
use rayon::prelude::*;

use crate::{error::Error, example::Example};

/// The examples of a training corpus, by index.
///
/// An example takes more memory than its document, so only one block of them is cached. A corpus that
/// fits in a block is tokenized once. A larger one is tokenized again in each epoch, a block at a time
/// and in parallel, in the order in which the epoch uses it.
pub struct Dataset<'a> {
    /// The document of each example.
    documents: Vec<&'a Document>,
    cached_examples: HashMap<usize, Example>,
    /// The maximum number of words in a block, unless one batch has more.
    word_budget: usize,
    has_evidence: bool,
}

impl<'a> Dataset<'a> {
    /// Creates the dataset of the documents in `train` that have at least two entities. Every example is
    /// built here, so that an invalid document is reported before the first step.
    ///
    /// # Errors
    /// Fails with the error of the first invalid document, or if no document has a label.
    pub fn new(
        train: &'a [Document],
        backbone: &Backbone,
        word_budget: usize,
    ) -> Result<Self, Error> {
        let documents = train.iter().filter(|document| document.entities.len() > 1);
        let mut dataset = Self {
            documents: documents.collect(),
            cached_examples: HashMap::new(),
            word_budget,
            has_evidence: false,
        };
        let indices = Vec::from_iter(0..dataset.example_count());
        let mut remaining_indices = &indices[..];
        while !remaining_indices.is_empty() {
            dataset.prefetch_examples(remaining_indices, 1, backbone)?;
            let mut examples = dataset.cached_examples.values();
            dataset.has_evidence |= examples.any(|example| !example.evidence.is_empty());
            remaining_indices = &remaining_indices[dataset.cached_examples.len()..];
        }
        let mut documents = dataset.documents.iter();
        if documents.all(|document| document.facts().is_empty()) {
            return Err(Error::TrainingCorpus("has no labelled relation".into()));
        }
        Ok(dataset)
    }

    pub fn example_count(&self) -> usize {
        self.documents.len()
    }

    /// Returns the document of each example.
    pub fn documents(&self) -> &[&'a Document] {
        &self.documents
    }

    /// Returns whether any example has gold evidence.
    pub fn has_evidence(&self) -> bool {
        self.has_evidence
    }

    /// Caches the examples at the first `batch_size` of `upcoming_indices`. On a cache miss, the block is
    /// replaced by the longest prefix of `upcoming_indices` that is within the word budget.
    ///
    /// # Errors
    /// Fails with the error of the first invalid document in the new block.
    pub fn prefetch_examples(
        &mut self,
        upcoming_indices: &[usize],
        batch_size: usize,
        backbone: &Backbone,
    ) -> Result<(), Error> {
        let mut batch_indices = upcoming_indices.iter().take(batch_size);
        if batch_indices.all(|index| self.cached_examples.contains_key(index)) {
            return Ok(());
        }
        self.cached_examples.clear();
        let mut word_count = 0;
        let indices_in_budget = upcoming_indices.iter().take_while(|&&index| {
            word_count += self.documents[index].words.len();
            word_count <= self.word_budget
        });
        // All results are collected first, so that the error does not depend on the number of threads.
        let results: Vec<_> = upcoming_indices
            .par_iter()
            .take(indices_in_budget.count().max(batch_size))
            .map(|&index| Example::new(self.documents[index], backbone))
            .collect();
        for (&index, result) in upcoming_indices.iter().zip(results) {
            self.cached_examples.insert(index, result?);
        }
        Ok(())
    }

    /// Returns the examples at `indices`.
    ///
    /// # Panics
    /// Panics if one of them has not been [prefetched](Self::prefetch_examples).
    pub fn get_examples(&self, indices: &[usize]) -> Vec<&Example> {
        Vec::from_iter(indices.iter().map(|index| &self.cached_examples[index]))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use docrule_data::{Entity, Label, Mention, Words};

    use super::*;
    use crate::{create_initial_backbone, recipe};

    const WORDS_PER_DOCUMENT: usize = 4;

    /// Builds documents whose titles are their indices, each with one label and no evidence.
    fn build_corpus(document_count: usize) -> Vec<Document> {
        let build_entity = |word_index: usize| Entity {
            mentions: vec![Mention {
                name: String::new(),
                entity_type: "PER".into(),
                word_span: word_index..word_index + 1,
                char_span: None,
            }],
        };
        let build_document = |index: usize| Document {
            title: index.to_string(),
            words: Words::from_sentences([["Ann", "."], ["Bob", "."]]),
            entities: vec![build_entity(0), build_entity(2)],
            labels: Some(vec![Label {
                head: 0,
                tail: 1,
                relation: "knows".into(),
                evidence: Vec::new(),
            }]),
        };
        (0..document_count).map(build_document).collect()
    }

    fn create_backbone(train: &[Document]) -> Backbone {
        let recipe = recipe::load("tiny", &["scratch.width=8"]).unwrap();
        create_initial_backbone(&recipe, train, &Device::Cpu, &mut |_| {}).unwrap()
    }

    #[test]
    fn the_cache_holds_the_word_budget_or_one_batch() -> Result<(), Error> {
        let train = build_corpus(7);
        let backbone = create_backbone(&train);
        let order = [4, 0, 5, 2, 6, 1, 3];
        let batch_size = 2;
        for (budget_in_documents, expected_cache_sizes) in [
            (0, [2, 2, 2, 1]),
            (3, [3, 3, 3, 3]),
            (5, [5, 5, 3, 3]),
            // The whole corpus stays cached, so it is tokenized once.
            (7, [7, 7, 7, 7]),
        ] {
            let word_budget = budget_in_documents * WORDS_PER_DOCUMENT;
            let mut dataset = Dataset::new(&train, &backbone, word_budget)?;
            assert!(dataset.cached_examples.len() <= budget_in_documents.max(1));
            let mut cache_sizes = Vec::new();
            let mut titles = Vec::new();
            for (step_index, batch_indices) in order.chunks(batch_size).enumerate() {
                dataset.prefetch_examples(
                    &order[step_index * batch_size..],
                    batch_size,
                    &backbone,
                )?;
                cache_sizes.push(dataset.cached_examples.len());
                for example in dataset.get_examples(batch_indices) {
                    titles.push(example.input.title().to_owned());
                }
            }
            assert_eq!(cache_sizes, expected_cache_sizes, "{budget_in_documents}");
            assert_eq!(titles, order.map(|index| index.to_string()));
        }
        Ok(())
    }

    #[test]
    fn evidence_is_detected_in_any_block() -> Result<(), Error> {
        let backbone = create_backbone(&build_corpus(1));
        for cited_index in [None, Some(0), Some(2), Some(4)] {
            let mut train = build_corpus(5);
            if let Some(index) = cited_index {
                train[index].labels.as_mut().unwrap()[0].evidence.push(1);
            }
            let dataset = Dataset::new(&train, &backbone, 2 * WORDS_PER_DOCUMENT)?;
            assert_eq!(dataset.has_evidence(), cited_index.is_some());
        }
        Ok(())
    }

    #[test]
    fn the_first_invalid_document_of_a_later_block_is_reported_at_creation() {
        let mut train = build_corpus(6);
        let backbone = create_backbone(&train);
        train[4].labels = None;
        train[5].labels = None;
        let result = Dataset::new(&train, &backbone, 2 * WORDS_PER_DOCUMENT);
        let message = result.err().unwrap().to_string();
        assert!(message.ends_with("without labels, \"4\""), "{message}");
    }
}
