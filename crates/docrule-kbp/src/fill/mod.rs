//! Slot filling from documents: retrieval, extraction, query expansion and inference.

mod aliases;
mod document_files;
mod document_index;
mod entity_query;
mod extraction_cache;
mod extractor;
mod mapped_document;
mod sgml;

use std::collections::BTreeMap;

pub use document_index::DocumentIndex;
use entity_query::{EntityQuery, collect_premises};
use extraction_cache::ExtractionCache;
pub use extractor::Extractor;

use crate::{
    error::{Error, SkippedQuery},
    inference::{Inference, InferenceResults},
    merge::is_same_answer,
    premise::Premise,
    query::Query,
    reasoner::{InferenceTarget, Reasoner},
    response::{Fill, Response, ResponseRow, round_confidence},
    setup::Setup,
};

/// The maximum number of documents that each search retrieves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetrievalLimits {
    /// The limit for a query's name. The second search, which adds its aliases, has the same limit.
    pub documents_per_query: usize,
    /// The limit for each filler of the query. The value 0 disables the searches for fillers.
    pub documents_per_filler: usize,
}

impl Default for RetrievalLimits {
    fn default() -> Self {
        Self {
            documents_per_query: 30,
            documents_per_filler: 5,
        }
    }
}

/// A slot filling system, which answers queries from indexed documents.
#[derive(Clone, Copy)]
pub struct SlotFiller<'a> {
    /// The slot definitions, and the mapping from the extractor's relations to slots.
    pub setup: &'a Setup,
    /// The documents to search.
    pub document_index: &'a DocumentIndex,
    /// The model. It processes each document at most once in a call of
    /// [`fill_slots`](Self::fill_slots).
    pub extractor: &'a dyn Extractor,
    /// The rules that infer further fills from the extracted ones.
    pub reasoner: &'a Reasoner<'a>,
    /// The number of documents to retrieve.
    pub retrieval_limits: RetrievalLimits,
}

/// The result of [`SlotFiller::fill_slots`]. [`merge`](crate::merge()) combines its `response` and
/// its `inferences`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SlotFillingResults {
    /// The extracted fills, with a NIL row for each requested slot that has none.
    pub response: Response,
    /// The fills that the rules infer.
    pub inferences: Vec<Inference>,
    /// The number of documents whose extraction succeeded.
    pub document_count: usize,
    /// One message for each document whose extraction failed.
    pub warnings: Vec<String>,
    /// The ids of the queries whose entity was found in no document.
    pub unmatched_query_ids: Vec<String>,
    /// The queries that have no inferences because of a limit.
    pub skipped_queries: Vec<SkippedQuery>,
}

/// The premises for one fact, from all of its sources.
struct NoisyOrGroup {
    /// The probability that every source is wrong.
    failure_probability: f64,
    most_confident: Premise,
}

impl SlotFiller<'_> {
    /// Answers `queries`, with `run_id` in every row. It calls `on_query_done` after each query.
    ///
    /// # Errors
    /// - [`Error::InvalidFile`] if the index cannot be read.
    /// - [`Error::Extractor`] if the extractor fails as a whole or on every retrieved document.
    /// - [`Error::UnmappedRelations`] if no extracted relation maps to a slot.
    /// - [`Error::Inference`] as for [`Reasoner::infer_within_limits`].
    pub fn fill_slots(
        &self,
        queries: &[Query],
        run_id: &str,
        mut on_query_done: impl FnMut(),
    ) -> Result<SlotFillingResults, Error> {
        let mut cache = ExtractionCache::new(self.extractor, self.setup);
        let mut response = Response::default();
        let mut inference_results = InferenceResults::default();
        let mut unmatched_query_ids = Vec::new();
        for query in queries {
            let premises = self.retrieve_premises(query, &mut cache)?;
            if premises.is_none() {
                unmatched_query_ids.push(query.id.clone());
            }
            let premises = premises.unwrap_or_default();
            let target = InferenceTarget {
                query_id: &query.id,
                entity_name: &query.name,
                slots: query.iter_requested_slots(&self.setup.slots).collect(),
            };
            for &slot in &target.slots {
                let create_row = |fill| ResponseRow {
                    query_id: query.id.clone(),
                    slot: slot.to_owned(),
                    run_id: run_id.to_owned(),
                    fill,
                };
                let fills = self.select_fills(&premises, &query.name, slot);
                if fills.is_empty() {
                    response.rows.push(create_row(None));
                }
                response
                    .rows
                    .extend(fills.into_iter().map(Some).map(create_row));
            }
            inference_results.add_result(self.reasoner.infer_for_target(&premises, &target))?;
            on_query_done();
        }
        cache.check_extractions()?;
        Ok(SlotFillingResults {
            response,
            inferences: inference_results.inferences,
            document_count: cache.success_count(),
            warnings: cache.warnings,
            unmatched_query_ids,
            skipped_queries: inference_results.skipped_queries,
        })
    }

    /// Searches for the name of `query`, then for its aliases, then for its fillers. Returns the
    /// facts of those documents, or `None` if no document of the first search mentions the entity.
    fn retrieve_premises(
        &self,
        query: &Query,
        cache: &mut ExtractionCache,
    ) -> Result<Option<Vec<Premise>>, Error> {
        let RetrievalLimits {
            documents_per_query,
            documents_per_filler,
        } = self.retrieval_limits;
        let search_entity = |entity: &EntityQuery, limit| {
            self.document_index
                .search_names(entity.iter_aliases(), limit)
        };

        let kinds = self.setup.slots.get_subject_kinds(&query.entity_type);
        let mut query_entity = EntityQuery::new(&query.name, kinds);
        let mut texts = search_entity(&query_entity, documents_per_query)?;
        if let Some(document_id) = &query.document_id {
            texts.extend(self.document_index.get_document(document_id)?);
        }
        let mut document_ids = cache.extract_texts(texts)?;

        let mentions: Vec<_> = cache
            .get_documents(&document_ids)
            .flat_map(|document| &document.entities)
            .filter(|entity| query_entity.matches_entity(entity))
            .flat_map(|entity| &entity.mentions)
            .collect();
        if mentions.is_empty() {
            return Ok(None);
        }
        for mention in mentions {
            query_entity.add_alias_if_distinctive(&mention.text);
        }
        let texts = search_entity(&query_entity, documents_per_query)?;
        document_ids.extend(cache.extract_texts(texts)?);

        let fillers: Vec<_> = cache
            .get_documents(&document_ids)
            .flat_map(|document| query_entity.create_filler_queries(document))
            .collect();
        let mut entities = vec![query_entity];
        for filler in fillers {
            if !entities.iter().any(|entity| entity.has_alias(&filler.name)) {
                let texts = search_entity(&filler, documents_per_filler)?;
                document_ids.extend(cache.extract_texts(texts)?);
                entities.push(filler);
            }
        }
        let premises = cache
            .get_documents(&document_ids)
            .flat_map(|document| collect_premises(document, &entities, &self.setup.slots));
        Ok(Some(self.combine_duplicate_premises(premises)))
    }

    /// Returns one premise for each distinct fact, by descending confidence. The confidences of a
    /// fact's sources combine by noisy-or, and the most confident source is its provenance.
    fn combine_duplicate_premises(&self, premises: impl Iterator<Item = Premise>) -> Vec<Premise> {
        let gazetteer = &self.setup.gazetteer;
        let mut groups = BTreeMap::new();
        for premise in premises {
            let triple = [
                gazetteer.canonicalize_name(&premise.subject),
                premise.relation.clone(),
                gazetteer.canonicalize_name(&premise.object),
            ];
            let group = groups.entry(triple).or_insert_with(|| NoisyOrGroup {
                failure_probability: 1.0,
                most_confident: premise.clone(),
            });
            group.failure_probability *= 1.0 - premise.confidence;
            if premise.confidence > group.most_confident.confidence {
                group.most_confident = premise;
            }
        }
        let mut combined: Vec<_> = groups
            .into_values()
            .map(|group| Premise {
                confidence: 1.0 - group.failure_probability,
                ..group.most_confident
            })
            .collect();
        combined.sort_by(|left, right| right.confidence.total_cmp(&left.confidence));
        combined
    }

    /// Returns the distinct answers for `slot` of `entity_name`, or only the first for a
    /// single-valued slot. `premises` must be sorted by descending confidence.
    fn select_fills(&self, premises: &[Premise], entity_name: &str, slot: &str) -> Vec<Fill> {
        let mut fills: Vec<Fill> = Vec::new();
        for premise in premises {
            let is_duplicate =
                |fill: &Fill| is_same_answer(&fill.filler, &premise.object, slot, self.setup);
            if premise.subject == entity_name
                && premise.relation == slot
                && !fills.iter().any(is_duplicate)
                && let Some(provenance) = &premise.provenance
            {
                fills.push(Fill {
                    filler: premise.object.clone(),
                    confidence: round_confidence(premise.confidence),
                    provenance: provenance.clone(),
                });
            }
        }
        if self.setup.slots.is_single_valued(slot) {
            fills.truncate(1);
        }
        fills
    }
}
