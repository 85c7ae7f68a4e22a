//! The interface to a relation extraction model.

use std::fmt::Display;

use docrule_data::{Extraction, RawText};

/// A model that finds the entities and facts in raw texts.
pub trait Extractor {
    /// Returns, for each of `texts` in order, its extraction or an error message.
    ///
    /// # Errors
    /// The outer error is a failure of the extractor itself, which stops slot filling.
    fn extract(&self, texts: &[RawText]) -> Result<Vec<Result<Extraction, String>>, String>;
}

/// Any function from texts to extractions is an extractor.
impl<F, E: Display> Extractor for F
where
    F: Fn(&[RawText]) -> Result<Vec<Result<Extraction, E>>, E>,
{
    fn extract(&self, texts: &[RawText]) -> Result<Vec<Result<Extraction, String>>, String> {
        let results = self(texts).map_err(|error| error.to_string())?;
        Ok(results
            .into_iter()
            .map(|result| result.map_err(|error| error.to_string()))
            .collect())
    }
}
