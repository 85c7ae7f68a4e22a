//! A cache of extractions, so that the extractor processes no document twice.

use std::collections::{BTreeSet, HashMap};

use docrule_data::RawText;

use super::{extractor::Extractor, mapped_document::MappedDocument};
use crate::{error::Error, setup::Setup};

pub(super) struct ExtractionCache<'a> {
    extractor: &'a dyn Extractor,
    setup: &'a Setup,
    /// The processed documents by id. A document whose extraction failed is cached as empty.
    documents: HashMap<String, MappedDocument>,
    /// Every relation that the extractor has returned.
    extracted_relations: BTreeSet<String>,
    /// One message for each document whose extraction failed.
    pub warnings: Vec<String>,
}

impl<'a> ExtractionCache<'a> {
    pub fn new(extractor: &'a dyn Extractor, setup: &'a Setup) -> Self {
        Self {
            extractor,
            setup,
            documents: HashMap::new(),
            extracted_relations: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    /// Runs the extractor on the `texts` that are not cached, and returns the ids of all `texts`.
    pub fn extract_texts(&mut self, mut texts: Vec<RawText>) -> Result<BTreeSet<String>, Error> {
        let mut ids = BTreeSet::new();
        texts.retain(|text| ids.insert(text.id.clone()) && !self.documents.contains_key(&text.id));
        if texts.is_empty() {
            return Ok(ids);
        }
        let results = self.extractor.extract(&texts).map_err(Error::Extractor)?;
        for (RawText { id, .. }, result) in texts.iter().zip(results) {
            let extraction = result
                .inspect_err(|error| self.warnings.push(format!("{id}: {error}")))
                .unwrap_or_default();
            self.extracted_relations
                .extend(extraction.facts.iter().map(|fact| fact.relation.clone()));
            self.documents
                .insert(id.clone(), MappedDocument::new(id, extraction, self.setup));
        }
        Ok(ids)
    }

    pub fn get_documents<'b>(
        &'b self,
        ids: &'b BTreeSet<String>,
    ) -> impl Iterator<Item = &'b MappedDocument> {
        ids.iter().filter_map(|id| self.documents.get(id))
    }

    /// Returns the number of documents whose extraction succeeded.
    pub fn success_count(&self) -> usize {
        self.documents.len() - self.warnings.len()
    }

    /// Fails if every extraction failed, or if the mapping has none of the extracted relations.
    /// Either would otherwise give a response that has only NIL rows.
    pub fn check_extractions(&self) -> Result<(), Error> {
        if self.success_count() == 0
            && let Some(warning) = self.warnings.first()
        {
            return Err(Error::Extractor(format!(
                "no document could be read: {warning}"
            )));
        }
        let is_mapped = |relation: &String| self.setup.relation_mapping.has_relation(relation);
        if let Some(relation) = self.extracted_relations.first()
            && !self.extracted_relations.iter().any(is_mapped)
        {
            return Err(Error::UnmappedRelations(relation.clone()));
        }
        Ok(())
    }
}
