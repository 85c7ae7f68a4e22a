//! A knowledge graph as a list of triples.

use rustc_hash::FxHashMap;

use crate::{NameForm, Vocabulary, normalize_name, normalize_unicode};

/// Facts between named entities, in the order of their file. Duplicates and self-loops are kept.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Triples {
    /// The names of subjects and objects.
    pub entities: Vocabulary,
    /// The names of relations.
    pub relations: Vocabulary,
    /// The subject, relation and object of each fact, as ids in the vocabularies.
    pub facts: Vec<[u32; 3]>,
    /// The probability of each fact, which is 1 if the file gives none.
    pub probabilities: Vec<f64>,
    /// The numbers of the lines that were skipped as a title, a header or a comment. The caller
    /// should report them.
    pub skipped_lines: Vec<usize>,
    /// The headings of the columns that were not read. The caller should report them.
    pub ignored_columns: Vec<String>,
    /// The number of rows that state no fact: their probability is 0, their truth value is false,
    /// or their relation is a label such as `NA`.
    pub negative_row_count: usize,
    /// The index of the relation among the three name columns, if it was inferred from the values
    /// and is not the middle one.
    pub inferred_relation_column: Option<usize>,
}

impl Triples {
    /// Adds a fact, and converts its names to Unicode Normalization Form C.
    pub fn push(&mut self, [subject, relation, object]: [&str; 3], probability: f64) {
        let intern_name = |vocabulary: &mut Vocabulary, name: &str| {
            vocabulary
                .get_id(name)
                .unwrap_or_else(|| vocabulary.intern(&normalize_unicode(name)))
        };
        let subject = intern_name(&mut self.entities, subject);
        let relation = intern_name(&mut self.relations, relation);
        let object = intern_name(&mut self.entities, object);
        self.facts.push([subject, relation, object]);
        self.probabilities.push(probability);
    }

    /// Returns the pairs of relation names, and then of entity names, that differ only in case or
    /// white space. They are treated as distinct, which may not be intended.
    pub fn find_similar_names(&self) -> Vec<[&str; 2]> {
        let mut pairs = Vec::new();
        for vocabulary in [&self.relations, &self.entities] {
            let mut first_spellings = FxHashMap::default();
            for name in vocabulary.iter() {
                let normalized = normalize_name(name, NameForm::WithoutWhitespace);
                let first_spelling = *first_spellings.entry(normalized).or_insert(name);
                if first_spelling != name {
                    pairs.push([first_spelling, name]);
                }
            }
        }
        pairs
    }

    /// Returns the names of the subject, relation and object of each fact.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = [&str; 3]> {
        self.facts.iter().map(|&[subject, relation, object]| {
            [
                self.entities.get_name(subject),
                self.relations.get_name(relation),
                self.entities.get_name(object),
            ]
        })
    }
}

/// Collects facts of probability 1 from the names of their subject, relation and object.
impl<S: AsRef<str>> FromIterator<[S; 3]> for Triples {
    fn from_iter<I: IntoIterator<Item = [S; 3]>>(facts: I) -> Triples {
        let mut triples = Triples::default();
        for fact in facts {
            triples.push(fact.each_ref().map(S::as_ref), 1.0);
        }
        triples
    }
}

/// Returns `name` for the text `<name>`, as a table of triples or a rule writes an IRI. Other text
/// is unchanged.
pub fn strip_angle_brackets(text: &str) -> &str {
    text.strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'))
        .unwrap_or(text)
}
