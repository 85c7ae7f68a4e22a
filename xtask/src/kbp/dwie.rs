//! Builds a slot filling task from DWIE's test articles and their gold facts.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use docrule::{Device, Pipeline, PipelineError, PredictOptions};
use docrule_data::{Corpus, Document, Entity, Extraction, RawText, collapse_whitespace, read_text};
use docrule_kbp::{
    AnswerKey, DocumentIndex, MatchingOptions, Query, RetrievalLimits, Setup, SlotFiller,
    write_queries,
};
use serde_json::{Value, json};

use super::policies::{AnswerKeys, InferenceOutput, PolicyComparison, PolicyScore};
use crate::files::{list_entries_with_prefix, write_text};

const ARTICLES_FILE: &str = "articles.jsonl";
const KEY_FILE: &str = "key.tsv";

/// Loads `model_directory`, or else the first best-recipe model in `preset_directory` that has a mention detector.
pub fn load_pipeline(
    model_directory: Option<&Path>,
    preset_directory: &Path,
) -> anyhow::Result<Option<Pipeline>> {
    if let Some(directory) = model_directory {
        let pipeline = Pipeline::load(directory, &Device::Cpu)?;
        ensure!(
            pipeline.has_mention_detector(),
            "{} has no mention detector",
            directory.display()
        );
        return Ok(Some(pipeline));
    }
    // A run without a finished epoch does not load.
    Ok(list_entries_with_prefix(preset_directory, "best-")
        .iter()
        .filter_map(|directory| Pipeline::load(directory, &Device::Cpu).ok())
        .find(Pipeline::has_mention_detector))
}

/// The task's articles, queries and key, as files that `docrule kbp fill` and `score` can read too.
pub struct DwieTask {
    directory: PathBuf,
    queries: Vec<Query>,
    article_count: usize,
    /// The number of articles without a raw text, which were joined from their words.
    joined_count: usize,
}

/// A person or an organization that has gold fills.
struct QueryEntity<'a> {
    /// The prefix of its slots' names: `per` or `org`.
    entity_type: &'a str,
    name: &'a str,
    fills: Vec<GoldFill<'a>>,
}

struct GoldFill<'a> {
    slot: &'a str,
    document: &'a Document,
    filler: &'a Entity,
}

impl DwieTask {
    /// Writes the task for the first `max_articles` test articles into `directory`.
    ///
    /// Each person and organization with a gold fill is a query, under its longest name.
    pub fn write(
        data_directory: &Path,
        directory: &Path,
        max_articles: usize,
        setup: &Setup,
    ) -> anyhow::Result<Self> {
        let mut documents = Corpus::read(data_directory.join("dwie/test.json"))?.documents;
        documents.truncate(max_articles);
        let mut articles = String::new();
        let mut joined_count = 0;
        for document in &documents {
            let text = read_raw_text(data_directory, &document.title)?.unwrap_or_else(|| {
                joined_count += 1;
                Vec::from_iter(document.words.iter()).join(" ")
            });
            articles += &format!("{}\n", json!({"id": document.title, "text": text}));
        }
        write_text(&directory.join(ARTICLES_FILE), &articles)?;

        let entities = collect_query_entities(&documents, setup);
        let queries = build_queries(&entities, setup);
        write_text(
            &directory.join(KEY_FILE),
            &format_answer_key(&queries, &entities, setup),
        )?;
        write_queries(&directory.join("queries.xml"), &queries)?;
        Ok(Self {
            directory: directory.to_owned(),
            queries,
            article_count: documents.len(),
            joined_count,
        })
    }

    /// Fills the queries' slots with `pipeline`, and scores every policy of `comparison`.
    pub fn score_policies(
        &self,
        pipeline: &Pipeline,
        comparison: &PolicyComparison,
        setup: &Setup,
    ) -> anyhow::Result<Vec<PolicyScore>> {
        let document_index = DocumentIndex::open(&self.directory.join(ARTICLES_FILE), None)?;
        // Each reasoner fills the slots again, but an article is extracted only once.
        let cache = RefCell::new(HashMap::<String, Extraction>::new());
        let extractor = |texts: &[RawText]| {
            let mut cache = cache.borrow_mut();
            let uncached_texts = Vec::from_iter(
                texts
                    .iter()
                    .filter(|text| !cache.contains_key(&text.id))
                    .cloned(),
            );
            for extraction in pipeline.extract(&uncached_texts, &PredictOptions::default()) {
                let extraction = extraction?;
                cache.insert(extraction.id.clone(), extraction);
            }
            let extractions = texts.iter().map(|text| Ok(cache[&text.id].clone()));
            Ok::<_, PipelineError>(Vec::from_iter(extractions))
        };
        let read_key =
            |matching| AnswerKey::read(&self.directory.join(KEY_FILE), &setup.slots, matching);
        let keys = AnswerKeys {
            any_document: read_key(MatchingOptions::ANY_DOCUMENT)?,
            // Here `strict` requires the filler and the document to match, but not the offsets,
            // which this key does not have.
            strict: read_key(MatchingOptions {
                ignore_offsets: true,
                ..MatchingOptions::default()
            })?,
        };
        comparison.score_policies(&keys, None, |reasoner| {
            let slot_filler = SlotFiller {
                setup,
                document_index: &document_index,
                extractor: &extractor,
                reasoner,
                retrieval_limits: RetrievalLimits::default(),
            };
            let filled = slot_filler.fill_slots(&self.queries, "docrule", || {})?;
            Ok(InferenceOutput {
                response: filled.response,
                inferences: filled.inferences,
            })
        })
    }
}

impl fmt::Display for DwieTask {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} queries on {} articles.",
            self.queries.len(),
            self.article_count
        )?;
        if self.joined_count > 0 {
            write!(
                formatter,
                " {} are not in dwie-native/, and were joined from their words.",
                self.joined_count
            )?;
        }
        Ok(())
    }
}

/// Reads an article's text from DWIE's native files, or returns `None` if it is not there.
fn read_raw_text(data_directory: &Path, title: &str) -> anyhow::Result<Option<String>> {
    let path = data_directory.join(format!("dwie-native/{title}.json"));
    if !path.exists() {
        return Ok(None);
    }
    let article: Value =
        serde_json::from_str(&read_text(&path)?).with_context(|| path.display().to_string())?;
    Ok(article["content"].as_str().map(String::from))
}

/// Maps the gold facts to slots, and groups them by their subject's type and canonical name.
fn collect_query_entities<'a>(documents: &'a [Document], setup: &'a Setup) -> Vec<QueryEntity<'a>> {
    let mut query_entities = BTreeMap::new();
    for document in documents {
        let entities: Vec<_> = document
            .entities
            .iter()
            .map(|entity| (find_longest_name(entity), entity.entity_type()))
            .collect();
        let facts: Vec<_> = document
            .facts()
            .iter()
            .map(|fact| (fact.head, &*fact.relation, fact.tail))
            .collect();
        for fill in setup
            .relation_mapping
            .map_facts(&entities, &facts, setup)
            .fills
        {
            // Helper relations are not slots.
            if setup.slots.get(fill.slot).is_some()
                && let Some((entity_type, _)) = fill.slot.split_once(':')
            {
                let name = find_longest_name(&document.entities[fill.subject_index]);
                let query_entity = query_entities
                    .entry((entity_type, setup.gazetteer.canonicalize_name(name)))
                    .or_insert(QueryEntity {
                        entity_type,
                        name,
                        fills: Vec::new(),
                    });
                query_entity.fills.push(GoldFill {
                    slot: fill.slot,
                    document,
                    filler: &document.entities[fill.filler_index],
                });
            }
        }
    }
    query_entities.into_values().collect()
}

/// Builds a query for each of `entities`. It ignores the slots that DWIE never fills, which cannot be scored.
fn build_queries(entities: &[QueryEntity], setup: &Setup) -> Vec<Query> {
    let all_fills = entities.iter().flat_map(|entity| &entity.fills);
    let filled_slots: BTreeSet<&str> = all_fills.map(|fill| fill.slot).collect();
    let build_query = |(index, entity): (usize, &QueryEntity)| Query {
        id: format!("DWIE_{:04}", index + 1),
        name: entity.name.to_owned(),
        entity_type: entity.entity_type.to_uppercase(),
        document_id: entity.fills.first().map(|fill| fill.document.title.clone()),
        ignored_slots: setup
            .slots
            .list_names_for_type(entity.entity_type)
            .filter(|slot| !filled_slots.contains(slot))
            .map(String::from)
            .collect(),
    };
    entities.iter().enumerate().map(build_query).collect()
}

/// Formats an answer key in LDC's format, with a correct row for each mention of a filler.
///
/// The 12 columns are the response id (unused), `query:slot`, the document id, the filler, three
/// lists of offsets (empty), three judgments of those offsets, the judgment of the filler (`C` is
/// correct), and the equivalence class. Fillers with the same canonical name share a class.
fn format_answer_key(queries: &[Query], entities: &[QueryEntity], setup: &Setup) -> String {
    let mut key = String::new();
    let mut classes = HashMap::new();
    for (query, entity) in queries.iter().zip(entities) {
        for fill in &entity.fills {
            let next_class = classes.len() + 1;
            let canonical_name = setup
                .gazetteer
                .canonicalize_filler(find_longest_name(fill.filler));
            let class = *classes.entry(canonical_name).or_insert(next_class);
            for mention in &fill.filler.mentions {
                key += &format!(
                    "0\t{}:{}\t{}\t{}\t\t\t\tC\tC\tC\tC\t{class}\n",
                    query.id,
                    fill.slot,
                    fill.document.title,
                    collapse_whitespace(&mention.name)
                );
            }
        }
    }
    key
}

/// Returns the first of the longest mention names of `entity`.
fn find_longest_name(entity: &Entity) -> &str {
    let names = entity.mentions.iter().map(|mention| mention.name.as_str());
    names
        .rev()
        .max_by_key(|name| name.len())
        .unwrap_or_default()
}
