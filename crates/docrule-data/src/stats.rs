//! Summary statistics of a corpus.

use std::{collections::BTreeMap, fmt, path::Path};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Corpus, Document, Error, NameForm, ValidationWarnings, for_each_document, normalize_name,
};

/// The counts that describe a corpus, after duplicate labels and self-loops are removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorpusStats {
    /// The number of documents.
    #[serde(rename = "documents")]
    pub document_count: usize,
    /// The number of documents without a list of labels.
    #[serde(rename = "unlabelled_documents")]
    pub unlabelled_document_count: usize,
    /// The number of sentences.
    #[serde(rename = "sentences")]
    pub sentence_count: usize,
    /// The number of words.
    #[serde(rename = "words")]
    pub word_count: usize,
    /// The number of entities. An entity counts once in each document that mentions it.
    #[serde(rename = "entities")]
    pub entity_count: usize,
    /// The number of mentions.
    #[serde(rename = "mentions")]
    pub mention_count: usize,
    /// The number of gold facts.
    #[serde(rename = "facts")]
    pub fact_count: usize,
    /// The number of distinct relations among the gold facts.
    #[serde(rename = "relations")]
    pub relation_count: usize,
    /// The maximum number of words in one document.
    #[serde(rename = "most_words")]
    pub max_word_count: usize,
    /// The maximum number of entities in one document.
    #[serde(rename = "most_entities")]
    pub max_entity_count: usize,
    /// The number of gold facts of each relation.
    pub facts_by_relation: BTreeMap<String, usize>,
    /// The number of entities of each entity type.
    pub entities_by_type: BTreeMap<String, usize>,
    /// The warnings from reading the corpus.
    #[serde(rename = "problems")]
    pub warnings: ValidationWarnings,
}

impl CorpusStats {
    /// Computes the statistics of a corpus in memory.
    pub fn from_corpus(corpus: &Corpus) -> Self {
        let mut counter = StatsCounter::default();
        for document in &corpus.documents {
            counter.add_document(document);
        }
        counter.into_stats(corpus.warnings.clone())
    }

    /// Computes the statistics of the corpus at `path`, holding one document at a time.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Corpus::read`].
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut counter = StatsCounter::default();
        let warnings = for_each_document(path, |document| {
            counter.add_document(&document);
            Ok::<_, Error>(())
        })?;
        Ok(counter.into_stats(warnings))
    }

    /// Returns the groups of relations, and then of entity types, whose names differ only in case,
    /// spaces or punctuation. They are counted separately, which is seldom intended.
    pub fn find_similar_names(&self) -> Vec<Vec<&str>> {
        let mut similar_groups = Vec::new();
        for counts in [&self.facts_by_relation, &self.entities_by_type] {
            let mut groups = BTreeMap::<String, Vec<&str>>::new();
            for name in counts.keys() {
                let normalized = normalize_name(name, NameForm::Alphanumeric);
                groups.entry(normalized).or_default().push(name);
            }
            similar_groups.extend(groups.into_values().filter(|names| names.len() > 1));
        }
        similar_groups
    }
}

/// Accumulates [`CorpusStats`]. It counts names in hash maps, which are faster to update than sorted ones.
#[derive(Default)]
struct StatsCounter {
    stats: CorpusStats,
    facts_by_relation: FxHashMap<String, usize>,
    entities_by_type: FxHashMap<String, usize>,
}

impl StatsCounter {
    fn add_document(&mut self, document: &Document) {
        self.stats.document_count += 1;
        self.stats.unlabelled_document_count += usize::from(document.labels.is_none());
        self.stats.sentence_count += document.words.sentences().len();
        self.stats.word_count += document.words.len();
        self.stats.entity_count += document.entities.len();
        self.stats.fact_count += document.facts().len();
        self.stats.max_word_count = self.stats.max_word_count.max(document.words.len());
        self.stats.max_entity_count = self.stats.max_entity_count.max(document.entities.len());
        for entity in &document.entities {
            self.stats.mention_count += entity.mentions.len();
            increment_count(&mut self.entities_by_type, entity.entity_type());
        }
        for label in document.facts() {
            increment_count(&mut self.facts_by_relation, &label.relation);
        }
    }

    fn into_stats(self, warnings: ValidationWarnings) -> CorpusStats {
        CorpusStats {
            relation_count: self.facts_by_relation.len(),
            facts_by_relation: self.facts_by_relation.into_iter().collect(),
            entities_by_type: self.entities_by_type.into_iter().collect(),
            warnings,
            ..self.stats
        }
    }
}

/// Increments the count of `name`, and allocates a key only for a new name.
fn increment_count(counts: &mut FxHashMap<String, usize>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => _ = counts.insert(name.to_owned(), 1),
    }
}

impl fmt::Display for CorpusStats {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let unlabelled_note = match self.unlabelled_document_count {
            0 => String::new(),
            count => format!("  ({count} unlabelled)"),
        };
        let format_maximum = |count: usize| format!("  (at most {count} in a document)");
        let rows = [
            ("documents", self.document_count, unlabelled_note),
            ("sentences", self.sentence_count, String::new()),
            (
                "words",
                self.word_count,
                format_maximum(self.max_word_count),
            ),
            (
                "entities",
                self.entity_count,
                format_maximum(self.max_entity_count),
            ),
            ("entity types", self.entities_by_type.len(), String::new()),
            ("mentions", self.mention_count, String::new()),
            ("facts", self.fact_count, String::new()),
            ("relations", self.relation_count, String::new()),
        ];
        for (name, count, note) in rows {
            writeln!(formatter, "{name:<13}{count:>9}{note}")?;
        }
        write!(formatter, "problems: {}", self.warnings)
    }
}
