//! Reads a corpus in any supported format.

mod docred;
mod dwie;
mod dygie;
pub(super) mod pubtator;
mod validator;

use std::{
    convert::identity,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::BufRead,
    path::{Path, PathBuf},
};

use rustc_hash::FxHashSet;

use self::validator::{CorpusValidator, DocumentRecord};
use super::{
    input::{open_text, peek_prefix, read_prefix},
    json::records::RecordReader,
};
use crate::{Corpus, Document, Error, ValidationWarnings, get_format_extension};

const FILE_FORMAT_HINT: &str = "expected documents in JSON, whose first character is `[` or `{`, \
                                or in PubTator, whose first line is `ID|t|title`";

const DIRECTORY_FORMAT_HINT: &str = "a directory is read as DWIE's native format, one .json file \
                                     with its text for each document, or as PubTator files; for \
                                     DocRED's or DyGIE's format, name the file";

impl Corpus {
    /// Reads the corpus at `path`.
    ///
    /// A file is in DocRED's or DyGIE's format, as a JSON list or as JSON Lines, or in PubTator. It
    /// may be gzipped. A directory contains PubTator files or files in DWIE's native format.
    ///
    /// # Errors
    ///
    /// Returns an [`Error`] if a file cannot be read or parsed, a label or an entity is invalid, or
    /// most mentions do not match the text at their positions.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::collect_documents(|visit| for_each_document(path.as_ref(), visit))
    }

    /// Reads any of the file formats of [`Corpus::read`] from the UTF-8 text of `input`. `path`
    /// names the input in errors.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Corpus::read`].
    pub fn from_reader(input: impl BufRead, path: &Path) -> Result<Self, Error> {
        Self::collect_documents(|visit| for_each_document_from_reader(input, path, visit))
    }

    fn collect_documents(
        stream: impl FnOnce(
            &mut dyn FnMut(Document) -> Result<(), Error>,
        ) -> Result<ValidationWarnings, Error>,
    ) -> Result<Self, Error> {
        let mut documents = Vec::new();
        let warnings = stream(&mut |document| {
            documents.push(document);
            Ok(())
        })?;
        Ok(Self {
            documents,
            warnings,
        })
    }
}

/// Calls `visit` on each document that [`Corpus::read`] would return, holding one at a time.
///
/// # Errors
///
/// Returns the first error of `visit`, or the errors of [`Corpus::read`].
pub fn for_each_document<E: From<Error>>(
    path: &Path,
    visit: impl FnMut(Document) -> Result<(), E>,
) -> Result<ValidationWarnings, E> {
    if !path.is_dir() {
        return for_each_document_from_reader(open_text(path)?, path, visit);
    }
    let mut reader = CorpusReader::new(visit);
    for file in list_corpus_files(path, &mut reader.validator.warnings)? {
        reader.read_file(open_text(&file)?, &file, |reader, records| {
            reader.read_records::<dwie::Article>(records, append_directory_hint)
        })?;
    }
    Ok(reader.validator.finish()?)
}

/// Calls `visit` on each document that [`Corpus::from_reader`] would return, holding one at a time.
///
/// # Errors
///
/// Returns the first error of `visit`, or the errors of [`Corpus::read`].
pub fn for_each_document_from_reader<E: From<Error>>(
    input: impl BufRead,
    path: &Path,
    visit: impl FnMut(Document) -> Result<(), E>,
) -> Result<ValidationWarnings, E> {
    let mut reader = CorpusReader::new(visit);
    reader.read_file(input, path, CorpusReader::read_docred_or_dygie)?;
    Ok(reader.validator.finish()?)
}

/// The state of reading one corpus, which may consist of several files.
struct CorpusReader<F> {
    validator: CorpusValidator,
    /// Hashes take 8 bytes for each document, whatever the length of its title.
    title_hashes: FxHashSet<u64>,
    visit: F,
}

impl<E: From<Error>, F: FnMut(Document) -> Result<(), E>> CorpusReader<F> {
    fn new(visit: F) -> Self {
        Self {
            validator: CorpusValidator::default(),
            title_hashes: FxHashSet::default(),
            visit,
        }
    }

    /// Reads PubTator, or passes the records of a JSON file to `read_json`.
    fn read_file(
        &mut self,
        input: impl BufRead,
        path: &Path,
        read_json: fn(&mut Self, RecordReader) -> Result<(), E>,
    ) -> Result<(), E> {
        self.validator.start_file(path);
        let (prefix, input) = peek_prefix(input, path)?;
        if pubtator::is_pubtator(&prefix) {
            let mut reader = pubtator::PubtatorReader::new(input, path);
            while let Some(document) = reader.read_document(&mut self.validator)? {
                self.accept_document(document)?;
            }
            return Ok(());
        }
        if !matches!(prefix.trim_ascii_start().first(), None | Some(b'[' | b'{')) {
            return Err(Error::invalid(path, FILE_FORMAT_HINT).into());
        }
        read_json(self, RecordReader::new(input, path, "document"))
    }

    /// Reads `records` in the format that the keys of the first one indicate.
    fn read_docred_or_dygie(&mut self, mut records: RecordReader) -> Result<(), E> {
        match records.peek_record::<dygie::FormatKeys>()? {
            Some(keys) if keys.is_dygie() => self.read_records::<dygie::Record>(records, identity),
            _ => self.read_records::<docred::Record>(records, identity),
        }
    }

    /// Reads `records` as values of type `R`. `annotate_error` receives JSON parse errors.
    fn read_records<R: DocumentRecord>(
        &mut self,
        mut records: RecordReader,
        annotate_error: fn(Error) -> Error,
    ) -> Result<(), E> {
        while let Some(record) = records.read_record::<R>().map_err(annotate_error)? {
            let document = record
                .into_document(&mut self.validator)
                .map_err(|cause| records.reject_record(&cause))?;
            self.accept_document(document)?;
        }
        Ok(())
    }

    fn accept_document(&mut self, mut document: Document) -> Result<(), E> {
        self.validator.check_early_rejection()?;
        let title_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&document.title);
        let warnings = &mut self.validator.warnings;
        warnings.duplicate_titles += usize::from(!self.title_hashes.insert(title_hash));
        warnings.clean_document(&mut document);
        (self.visit)(document)
    }
}

fn append_directory_hint(mut error: Error) -> Error {
    if let Error::Syntax { message, .. } = &mut error {
        *message = format!("{message} ({DIRECTORY_FORMAT_HINT})");
    }
    error
}

/// Returns the sorted paths of the JSON files in `directory`, or of its PubTator files if it has no
/// JSON file. The other entries are counted in `warnings`.
fn list_corpus_files(
    directory: &Path,
    warnings: &mut ValidationWarnings,
) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).map_err(|cause| Error::read(directory, cause))? {
        let entry = entry.map_err(|cause| Error::read(directory, cause))?;
        // Archivers and editors create hidden files.
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    let entry_count = paths.len();
    let mut files =
        Vec::from_iter(paths.extract_if(.., |path| get_format_extension(path) == "json"));
    if files.is_empty() {
        for path in paths {
            if path.is_file() && pubtator::is_pubtator(&read_prefix(&path)?) {
                files.push(path);
            }
        }
    }
    if files.is_empty() {
        let message = format!("no .json file here ({DIRECTORY_FORMAT_HINT})");
        return Err(Error::invalid(directory, message));
    }
    warnings.files_not_read = entry_count - files.len();
    files.sort();
    Ok(files)
}
