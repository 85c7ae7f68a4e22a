//! A corpus that is held in memory.

use crate::{Document, ValidationWarnings};

/// The documents of a corpus, with the warnings from reading them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Corpus {
    /// The documents, in the order of the file, or of the file names in a directory.
    pub documents: Vec<Document>,
    /// The counts of records that were merged, dropped or kept with a defect during reading.
    pub warnings: ValidationWarnings,
}
