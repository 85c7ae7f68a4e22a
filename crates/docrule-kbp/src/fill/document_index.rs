//! A full-text index of the source documents.

use std::{
    collections::HashSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    path::{Path, PathBuf},
};

use docrule_data::{Error as DataError, InputMention, RawText};
use serde::{Deserialize, Serialize};
use tantivy::{
    DocAddress, Index, IndexWriter, ReloadPolicy, Searcher, TantivyDocument, TantivyError, Term,
    collector::TopDocs,
    directory::MmapDirectory,
    doc,
    merge_policy::NoMergePolicy,
    query::{BooleanQuery, PhraseQuery, Query, TermQuery},
    schema::{
        Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
    },
};
use tempfile::TempDir;

use super::document_files::{DocumentFile, assign_default_ids, list_files};
use crate::{error::Error, names::normalize_words};

const WRITER_MEMORY_BYTES: usize = 128 << 20;

/// Increment it when ids, texts or normalized words change, so that a persistent index is rebuilt.
const INDEX_VERSION: u32 = 2;

/// A full-text index that finds documents by the names in them. Their text stays on disk.
pub struct DocumentIndex {
    searcher: Searcher,
    fields: SchemaFields,
    index_directory: PathBuf,
    /// The files that were indexed.
    pub files: Vec<PathBuf>,
    /// One message for each file or document that was skipped, for the caller to report.
    pub warnings: Vec<String>,
    /// It deletes a temporary index when it is dropped.
    _temporary_directory: Option<TempDir>,
}

#[derive(Clone, Copy)]
struct SchemaFields {
    id: Field,
    /// The normalized words of the text, which are indexed and not stored.
    words: Field,
    text: Field,
    /// The input mentions, as the JSON of an `Option<Vec<StoredMention>>`.
    mentions: Field,
}

/// The `char_span`, `text`, `entity_type` and `entity_key` of an [`InputMention`].
type StoredMention = (Range<usize>, Option<String>, Option<String>, Option<String>);

/// The payload of the index's commit, which shows whether the index is up to date.
#[derive(Serialize, Deserialize)]
struct IndexMetadata {
    /// The result of [`compute_files_digest`] for the indexed files.
    #[serde(rename = "files")]
    files_digest: u64,
    #[serde(rename = "problems")]
    warnings: Vec<String>,
    /// The indices, among the indexed files, of those that had an I/O error. It is `None` if the
    /// payload does not record them.
    unreadable_files: Option<Vec<usize>>,
}

impl IndexMetadata {
    /// Returns whether each of `files` that had an I/O error still fails with the same error.
    ///
    /// A file can become readable without a change of the digest, for example by `chmod`. Only
    /// those files are read again, so a permanent error does not cause a rebuild on every run.
    fn has_same_read_errors(&self, files: &[DocumentFile]) -> bool {
        let Some(unreadable_files) = &self.unreadable_files else {
            let is_read_warning = |warning: &String| warning.starts_with("cannot read ");
            return !self.warnings.iter().any(is_read_warning);
        };
        let has_same_error = |file: &DocumentFile| {
            let mut errors = file.read_documents().into_iter().filter_map(Result::err);
            errors.any(|error| is_read_error(&error) && self.warnings.contains(&error.to_string()))
        };
        unreadable_files
            .iter()
            .all(|&file_index| files.get(file_index).is_some_and(has_same_error))
    }
}

/// Returns whether `error` is an I/O error, as opposed to invalid content.
fn is_read_error(error: &Error) -> bool {
    let Error::Data(error) = error else {
        return false;
    };
    let cause = match error {
        DataError::Text { cause, .. } => cause,
        _ => error,
    };
    matches!(cause, DataError::Read { .. })
}

struct OpenedIndex {
    searcher: Searcher,
    fields: SchemaFields,
    warnings: Vec<String>,
}

impl DocumentIndex {
    /// Indexes the file or directory at `documents_path`.
    ///
    /// An index in `index_directory` is reused until a file changes or an unreadable file becomes
    /// readable. Without `index_directory`, the index is temporary.
    ///
    /// # Errors
    /// Returns [`Error::InvalidFile`] if `documents_path` has no readable document, if
    /// `index_directory` has files that are not an index, or if the index cannot be read or
    /// written.
    pub fn open(documents_path: &Path, index_directory: Option<&Path>) -> Result<Self, Error> {
        let create_no_documents_error = |warnings: &[String]| {
            let message = match warnings.first() {
                Some(warning) => format!("contains no document ({warning})"),
                None => "contains no document".to_owned(),
            };
            Error::invalid_file(documents_path, message)
        };
        let mut warnings = Vec::new();
        let mut files = list_files(documents_path, &mut warnings);
        // This check comes first, so that a mistyped path does not empty a persistent index.
        if files.is_empty() {
            return Err(create_no_documents_error(&warnings));
        }
        let mut temporary_directory = None;
        let index_directory = match index_directory {
            Some(directory) => prepare_index_directory(directory)?,
            None => {
                let directory = TempDir::new()
                    .map_err(|error| Error::invalid_file(&std::env::temp_dir(), error))?;
                temporary_directory.insert(directory).path().to_owned()
            }
        };
        // The index directory may be inside the documents' directory.
        files.retain(|file| {
            !file
                .canonicalize()
                .is_ok_and(|file| file.starts_with(&index_directory))
        });
        let index = open_or_rebuild_index(
            &assign_default_ids(&files, documents_path),
            &index_directory,
        )
        .map_err(|error| Error::invalid_file(&index_directory, error))?;
        warnings.extend(index.warnings);
        if index.searcher.num_docs() == 0 {
            return Err(create_no_documents_error(&warnings));
        }
        Ok(Self {
            searcher: index.searcher,
            fields: index.fields,
            index_directory,
            files,
            warnings,
            _temporary_directory: temporary_directory,
        })
    }

    /// Returns the number of indexed documents.
    pub fn document_count(&self) -> u64 {
        self.searcher.num_docs()
    }

    /// Returns at most `limit` documents that contain one of `names` as a phrase, ranked by BM25.
    /// No character of a name is interpreted as query syntax.
    ///
    /// # Errors
    /// Returns [`Error::InvalidFile`] if the index cannot be read.
    pub fn search_names<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        limit: usize,
    ) -> Result<Vec<RawText>, Error> {
        let create_phrase_query = |name: &str| -> Option<Box<dyn Query>> {
            let mut terms: Vec<_> = normalize_words(name)
                .split_whitespace()
                .map(|word| Term::from_field_text(self.fields.words, word))
                .collect();
            Some(match terms.len() {
                0 | 1 => Box::new(TermQuery::new(terms.pop()?, IndexRecordOption::WithFreqs)),
                _ => Box::new(PhraseQuery::new(terms)),
            })
        };
        let phrase_queries = names.into_iter().filter_map(create_phrase_query).collect();
        self.run_query(&BooleanQuery::union(phrase_queries), limit)
    }

    /// Returns the document that has `id`, or `None` if there is none.
    ///
    /// # Errors
    /// Returns [`Error::InvalidFile`] if the index cannot be read.
    pub fn get_document(&self, id: &str) -> Result<Option<RawText>, Error> {
        let query = TermQuery::new(
            Term::from_field_text(self.fields.id, id),
            IndexRecordOption::Basic,
        );
        Ok(self.run_query(&query, 1)?.pop())
    }

    fn run_query(&self, query: &dyn Query, limit: usize) -> Result<Vec<RawText>, Error> {
        let limit = limit.min(self.document_count() as usize);
        if limit == 0 {
            return Ok(Vec::new());
        }
        let convert_error = |error: TantivyError| Error::invalid_file(&self.index_directory, error);
        let hits = self
            .searcher
            .search(query, &TopDocs::with_limit(limit).order_by_score())
            .map_err(convert_error)?;
        hits.into_iter()
            .map(|(_, address)| self.load_document(address).map_err(convert_error))
            .collect()
    }

    fn load_document(&self, address: DocAddress) -> Result<RawText, TantivyError> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        let get_field = |field| {
            document
                .get_first(field)
                .and_then(|value| value.as_str())
                .unwrap_or_default()
        };
        let mentions: Option<Vec<StoredMention>> =
            serde_json::from_str(get_field(self.fields.mentions))?;
        let restore_mention = |(char_span, text, entity_type, entity_key)| InputMention {
            char_span,
            text,
            entity_type,
            entity_key,
        };
        Ok(RawText {
            id: get_field(self.fields.id).to_owned(),
            text: get_field(self.fields.text).to_owned(),
            mentions: mentions.map(|mentions| mentions.into_iter().map(restore_mention).collect()),
            ..RawText::default()
        })
    }
}

/// Creates `directory` if it is missing, checks that it is empty or has a tantivy index, and
/// returns its canonical path.
fn prepare_index_directory(directory: &Path) -> Result<PathBuf, Error> {
    let convert_error = |error| Error::invalid_file(directory, error);
    fs::create_dir_all(directory).map_err(convert_error)?;
    let is_empty = fs::read_dir(directory)
        .map_err(convert_error)?
        .next()
        .is_none();
    if !is_empty && !directory.join(".managed.json").exists() {
        let message = "contains files that are not an index; use a new or empty directory";
        return Err(Error::invalid_file(directory, message));
    }
    directory.canonicalize().map_err(convert_error)
}

/// Opens the index in `directory`, and rebuilds it unless it was built from the current `files`.
fn open_or_rebuild_index(
    files: &[DocumentFile],
    directory: &Path,
) -> Result<OpenedIndex, TantivyError> {
    // Words are normalized before indexing, as names are, so the tokenizer only has to split them.
    let word_indexing = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let word_options = TextOptions::default().set_indexing_options(word_indexing);
    let mut schema = Schema::builder();
    let fields = SchemaFields {
        id: schema.add_text_field("id", STRING | STORED),
        words: schema.add_text_field("words", word_options),
        text: schema.add_text_field("text", STORED),
        mentions: schema.add_text_field("mentions", STORED),
    };
    let index = Index::open_or_create(MmapDirectory::open(directory)?, schema.build())?;
    let files_digest = compute_files_digest(files);
    let stored_metadata = index
        .load_metas()?
        .payload
        .and_then(|payload| serde_json::from_str::<IndexMetadata>(&payload).ok());
    let metadata = match stored_metadata {
        Some(metadata)
            if metadata.files_digest == files_digest && metadata.has_same_read_errors(files) =>
        {
            metadata
        }
        _ => rebuild_index(&index, fields, files, files_digest)?,
    };
    let reader = index
        .reader_builder()
        .reload_policy(ReloadPolicy::Manual)
        .try_into()?;
    Ok(OpenedIndex {
        searcher: reader.searcher(),
        fields,
        warnings: metadata.warnings,
    })
}

/// Hashes [`INDEX_VERSION`] and the path, default id, size and modification time of each file.
fn compute_files_digest(files: &[DocumentFile]) -> u64 {
    let mut hasher = DefaultHasher::new();
    INDEX_VERSION.hash(&mut hasher);
    for file in files {
        let size_and_time = fs::metadata(file.path)
            .ok()
            .map(|metadata| (metadata.len(), metadata.modified().ok()));
        (file.path, &file.default_id, size_and_time).hash(&mut hasher);
    }
    hasher.finish()
}

/// Replaces the contents of `index` with the documents in `files`. The old contents stay until the
/// commit.
fn rebuild_index(
    index: &Index,
    fields: SchemaFields,
    files: &[DocumentFile],
    files_digest: u64,
) -> Result<IndexMetadata, TantivyError> {
    // One thread and no merging preserve the document order, which breaks ties between scores.
    let mut writer: IndexWriter = index.writer_with_num_threads(1, WRITER_MEMORY_BYTES)?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    writer.delete_all_documents()?;
    let mut document_ids = HashSet::new();
    let mut warnings = Vec::new();
    let mut unreadable_files = Vec::new();
    for (file_index, file) in files.iter().enumerate() {
        let results = file.read_documents();
        if results
            .iter()
            .any(|result| result.as_ref().is_err_and(is_read_error))
        {
            unreadable_files.push(file_index);
        }
        for result in results {
            match result {
                Ok(document) if document_ids.insert(document.id.clone()) => {
                    writer.add_document(create_index_entry(document, fields)?)?;
                }
                Ok(RawText { id, .. }) => warnings.push(format!(
                    "{}: an earlier document has the id {id:?}",
                    file.path.display()
                )),
                Err(error) => warnings.push(error.to_string()),
            }
        }
    }
    let metadata = IndexMetadata {
        files_digest,
        warnings,
        unreadable_files: Some(unreadable_files),
    };
    let mut commit = writer.prepare_commit()?;
    commit.set_payload(&serde_json::to_string(&metadata)?);
    commit.commit()?;
    writer.wait_merging_threads()?;
    Ok(metadata)
}

fn create_index_entry(
    document: RawText,
    fields: SchemaFields,
) -> Result<TantivyDocument, TantivyError> {
    let store_mention = |mention: InputMention| -> StoredMention {
        (
            mention.char_span,
            mention.text,
            mention.entity_type,
            mention.entity_key,
        )
    };
    let mentions: Option<Vec<_>> = document
        .mentions
        .map(|mentions| mentions.into_iter().map(store_mention).collect());
    Ok(doc!(
        fields.id => document.id,
        fields.words => normalize_words(&document.text),
        fields.text => document.text,
        fields.mentions => serde_json::to_string(&mentions)?,
    ))
}
