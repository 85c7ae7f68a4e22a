//! The gold corpus and the options with which predictions are scored.

use std::cmp::Reverse;

use docrule_data::{Document, UndirectedRelations};
use docrule_rules::{Rule, RuleSet};
use rustc_hash::FxHashMap;

use crate::{error::Error, gold::GoldIndex};

/// The number of relations in the `frequent` slice.
const FREQUENT_RELATION_COUNT: usize = 10;

/// How Ign F1 discounts the gold facts that also occur in the training documents. Published
/// results use both definitions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IgnDefinition {
    /// As in DocRED's official script, such facts are excluded from precision but not from recall.
    #[default]
    Docred,
    /// As in LogiRE, such facts are excluded from recall but not from precision.
    Logire,
}

/// Scores predictions against a gold corpus, which is indexed once for any number of prediction
/// lists.
#[derive(Debug, Clone)]
pub struct Scorer {
    pub(crate) gold: GoldIndex,
    pub(crate) has_train: bool,
    /// The number of training facts of each relation.
    train_fact_counts: FxHashMap<String, usize>,
    pub(crate) ign_definition: IgnDefinition,
    pub(crate) rules: Vec<Rule>,
    pub(crate) allow_unknown_titles: bool,
}

/// Builds a [`Scorer`] from a stream of gold documents, without retaining their text.
#[derive(Debug, Clone, Default)]
pub struct ScorerBuilder(GoldIndex);

impl ScorerBuilder {
    /// Indexes the gold `document`.
    ///
    /// # Errors
    /// Fails if `document` is unlabelled, or has the title of an earlier document.
    pub fn add_document(&mut self, document: &Document) -> Result<(), Error> {
        self.0.add_document(document)
    }

    /// Creates the scorer for the added documents.
    ///
    /// # Errors
    /// Fails if none of the documents has a fact.
    pub fn build(self) -> Result<Scorer, Error> {
        Ok(Scorer {
            gold: self.0.finalize()?,
            has_train: false,
            train_fact_counts: FxHashMap::default(),
            ign_definition: IgnDefinition::default(),
            rules: Vec::new(),
            allow_unknown_titles: false,
        })
    }
}

impl Scorer {
    /// Indexes the `gold` documents.
    ///
    /// # Errors
    /// Fails if a document is unlabelled, if two have the same title, or if none has a fact.
    pub fn new(gold: &[Document]) -> Result<Self, Error> {
        let mut builder = ScorerBuilder::default();
        for document in gold {
            builder.add_document(document)?;
        }
        builder.build()
    }

    /// Returns whether some gold fact has the relation `name`.
    pub fn has_relation(&self, name: &str) -> bool {
        self.gold.relations.get_id(name).is_some()
    }

    /// Returns the relations for which a prediction matches a gold fact in either direction.
    pub fn get_undirected_relations(&self) -> UndirectedRelations {
        self.gold.undirected_relations
    }

    /// Enables Ign F1, which discounts the gold facts that also occur in `train`.
    #[must_use]
    pub fn with_train(mut self, train: &[Document]) -> Self {
        self.has_train = true;
        for document in train {
            self.add_train_document(document);
        }
        self
    }

    /// Adds one training document, as a streaming alternative to [`with_train`](Self::with_train).
    pub fn add_train_document(&mut self, document: &Document) {
        self.has_train = true;
        self.gold.mark_train_facts(document);
        for label in document.facts() {
            match self.train_fact_counts.get_mut(&label.relation) {
                Some(count) => *count += 1,
                None => _ = self.train_fact_counts.insert(label.relation.clone(), 1),
            }
        }
    }

    /// Sets the definition of Ign F1.
    #[must_use]
    pub fn with_ign_definition(self, ign_definition: IgnDefinition) -> Self {
        Self {
            ign_definition,
            ..self
        }
    }

    /// Enables the Logic score, over the forward rules of `rule_set` that have no constants.
    #[must_use]
    pub fn with_rules(self, rule_set: &RuleSet) -> Self {
        Self {
            rules: rule_set.rules.clone(),
            ..self
        }
    }

    /// Sets whether a prediction for an unknown title counts as incorrect, as in the published
    /// scripts, instead of being an error. It is still an error if every title is unknown.
    #[must_use]
    pub fn with_unknown_titles_allowed(self, allow_unknown_titles: bool) -> Self {
        Self {
            allow_unknown_titles,
            ..self
        }
    }

    /// Returns the ten relations with the most training facts, or with the most gold facts if there
    /// are no training facts. They are sorted by descending frequency, and then by name.
    pub fn find_frequent_relations(&self) -> Vec<String> {
        let mut fact_counts: Vec<(&str, usize)> = self
            .train_fact_counts
            .iter()
            .map(|(name, &count)| (name.as_str(), count))
            .collect();
        if fact_counts.is_empty() {
            let mut gold_counts = vec![0; self.gold.relations.len()];
            for &[_, relation_id, _] in self.gold.facts.keys() {
                gold_counts[relation_id as usize] += 1;
            }
            fact_counts.extend(self.gold.relations.iter().zip(gold_counts));
        }
        fact_counts.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        fact_counts
            .into_iter()
            .take(FREQUENT_RELATION_COUNT)
            .map(|(name, _)| name.to_owned())
            .collect()
    }
}
