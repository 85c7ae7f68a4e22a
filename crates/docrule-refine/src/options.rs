//! The options for fitting a refiner.

use docrule_data::Triples;

/// The options of [`Refiner::fit`](crate::Refiner::fit).
#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The facts that are evidence about entities with the same names. The default is none.
    pub known_facts: KnownFacts<'a>,
    /// The number of cross-validation folds, at least 2. The default is 5.
    pub fold_count: usize,
    /// The seed of all random number generators. The default is 0.
    pub seed: u64,
}

/// The source of a refiner's known facts. They are stored in the refiner, and can be recovered from
/// its file.
#[derive(Debug, Clone, Copy)]
pub enum KnownFacts<'a> {
    /// The labels of the training documents.
    Training,
    /// No source, so the refiner stores nothing about any entity.
    None,
    /// A knowledge graph whose relations and entities have the same names as in the documents.
    Triples(&'a Triples),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            known_facts: KnownFacts::None,
            fold_count: 5,
            seed: 0,
        }
    }
}
