//! Readers for the corpora, predictions, rules and facts that several commands take. Each prints
//! the warnings for its file.

use std::{mem, path::Path};

use anyhow::{Context, ensure};
use docrule_cli::print_status;
use docrule_data::{Corpus, Document, Prediction, Triples, ValidationWarnings, for_each_document};
use docrule_miner::{Facts, FactsBuilder};
use docrule_refine::PredictionsByTitle;
use docrule_rules::RuleSet;

use crate::{
    triples::TriplesOptions,
    warnings::{report_validation_warnings, warn_of_unsupported_rules},
};

/// The number of documents in memory at once, so that memory use is independent of corpus size.
pub const DOCUMENT_BATCH_SIZE: usize = 64;

/// Reads the whole corpus at `path`.
///
/// # Errors
///
/// Fails if the corpus cannot be read or is invalid.
pub fn read_corpus(path: &Path) -> anyhow::Result<Vec<Document>> {
    let corpus = Corpus::read(path)?;
    report_validation_warnings(path, &corpus.warnings);
    Ok(corpus.documents)
}

/// Returns whether the corpus at `path` can be read twice, which a pipe cannot.
pub fn is_rereadable(path: &Path) -> bool {
    path.is_file() || path.is_dir()
}

/// Streams the corpus at `corpus_path` to `visit_batch`, [`DOCUMENT_BATCH_SIZE`] documents at a
/// time, and returns its validation warnings. The last batch is smaller, and may be empty.
///
/// # Errors
///
/// Fails if the corpus cannot be read or is invalid, or with the first error of `visit_batch`.
pub fn for_each_document_batch(
    corpus_path: &Path,
    mut visit_batch: impl FnMut(Vec<Document>) -> anyhow::Result<()>,
) -> anyhow::Result<ValidationWarnings> {
    let mut batch = Vec::new();
    let warnings = for_each_document(corpus_path, |document| {
        batch.push(document);
        if batch.len() == DOCUMENT_BATCH_SIZE {
            visit_batch(mem::take(&mut batch))?;
        }
        anyhow::Ok(())
    })?;
    visit_batch(batch)?;
    Ok(warnings)
}

/// A document of a corpus, with the predictions that have its title.
pub struct PredictedDocument {
    pub document: Document,
    pub predictions: Vec<Prediction>,
}

/// The predictions of one file, indexed by title, with the file's path for error messages.
pub struct PredictionFile<'a> {
    pub path: &'a Path,
    pub predictions: PredictionsByTitle,
}

impl<'a> PredictionFile<'a> {
    /// Reads the predictions at `path`, which may be in any order.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or has an invalid prediction.
    pub fn read(path: &'a Path) -> anyhow::Result<Self> {
        let predictions = PredictionsByTitle::read(path).map_err(|error| match error {
            // The messages of these errors already contain the path.
            docrule_refine::Error::Data(error) => error.into(),
            other => anyhow::Error::from(other).context(path.display().to_string()),
        })?;
        Ok(Self { path, predictions })
    }

    /// Removes and returns the predictions for the document `title` of the corpus at `corpus_path`.
    ///
    /// # Errors
    ///
    /// Fails if `title` was already requested, which means that the corpus has a duplicate title.
    pub fn take_predictions(
        &mut self,
        title: &str,
        corpus_path: &Path,
    ) -> anyhow::Result<Vec<Prediction>> {
        self.predictions
            .take_predictions(title)
            .with_context(|| format_mismatch_context(self.path, corpus_path))
    }

    /// Checks that every prediction was taken by a document of the corpus at `corpus_path`.
    ///
    /// # Errors
    ///
    /// Fails if a prediction has a title that is not in the corpus.
    pub fn check_all_taken(self, corpus_path: &Path) -> anyhow::Result<()> {
        self.predictions
            .finish()
            .with_context(|| format_mismatch_context(self.path, corpus_path))
    }

    /// Streams the corpus at `corpus_path` to `visit_batch`, [`DOCUMENT_BATCH_SIZE`] documents at
    /// a time, each with its predictions.
    ///
    /// # Errors
    ///
    /// Fails if the corpus is invalid, if it does not match the predictions, or if
    /// `validate_document` rejects a document. These errors occur before the first batch, unless
    /// the corpus is a pipe: that can be read only once, so `validate_document` is not called and
    /// the other errors occur during streaming. Also returns the first error of `visit_batch`.
    pub fn for_each_batch(
        mut self,
        corpus_path: &Path,
        validate_document: impl Fn(&Document) -> Result<(), docrule_refine::Error>,
        mut visit_batch: impl FnMut(Vec<PredictedDocument>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if is_rereadable(corpus_path) {
            self.predictions
                .validate_corpus(corpus_path, validate_document)
                .with_context(|| format_mismatch_context(self.path, corpus_path))?;
        }
        let mut last_batch = Vec::new();
        let warnings = for_each_document_batch(corpus_path, |documents| {
            let mut batch = Vec::with_capacity(documents.len());
            for document in documents {
                let predictions = self.take_predictions(&document.title, corpus_path)?;
                batch.push(PredictedDocument {
                    document,
                    predictions,
                });
            }
            if batch.len() == DOCUMENT_BATCH_SIZE {
                return visit_batch(batch);
            }
            // The last batch waits for the final check, so a small mismatched corpus has no output.
            last_batch = batch;
            Ok(())
        })?;
        self.check_all_taken(corpus_path)?;
        visit_batch(last_batch)?;
        report_validation_warnings(corpus_path, &warnings);
        Ok(())
    }
}

fn format_mismatch_context(predictions_path: &Path, corpus_path: &Path) -> String {
    format!(
        "cannot use {} with {}",
        predictions_path.display(),
        corpus_path.display()
    )
}

/// Reads the rules at `path`, in any format, and skips unsupported rules with a warning.
///
/// # Errors
///
/// Fails if the file cannot be read or parsed, or has no supported rule.
pub fn read_rules(path: &Path) -> anyhow::Result<RuleSet> {
    let (rule_set, unsupported_rules) = RuleSet::read_supported(path)?;
    warn_of_unsupported_rules(path, &unsupported_rules, rule_set.rules.len());
    ensure!(
        !rule_set.rules.is_empty(),
        "{} contains no supported rule",
        path.display()
    );
    Ok(rule_set)
}

/// Reads the facts to mine or score rules on, from the triples or the labelled corpus at `path`.
///
/// # Errors
///
/// Fails if the file cannot be read or is invalid.
pub fn read_facts(path: &Path, triples_options: &TriplesOptions) -> anyhow::Result<Facts> {
    if Triples::is_triples_file(path)? {
        let triples = triples_options.read_triples(path)?;
        return Ok(convert_triples_to_facts(triples, path));
    }
    let mut builder = FactsBuilder::default();
    let warnings = for_each_document(path, |document| {
        builder.add_document(&document);
        anyhow::Ok(())
    })?;
    report_validation_warnings(path, &warnings);
    Ok(builder.build())
}

/// Converts `triples`, which were read from `path`, and warns of what the conversion discards.
fn convert_triples_to_facts(triples: Triples, path: &Path) -> Facts {
    let triple_count = triples.facts.len();
    let self_loop_count = triples
        .facts
        .iter()
        .filter(|[head, _, tail]| head == tail)
        .count();
    let uncertain_count = triples
        .probabilities
        .iter()
        .filter(|&&probability| probability < 1.0)
        .count();
    let facts = Facts::from_triples(triples);
    let duplicate_count = triple_count - self_loop_count - facts.graph().fact_count();
    for (count, description) in [
        (duplicate_count, "duplicate triples merged"),
        (self_loop_count, "self-loops dropped"),
        (
            uncertain_count,
            "triples with a probability below 1 treated as true",
        ),
    ] {
        if count > 0 {
            print_status!("warning: {}: {description}: {count}", path.display());
        }
    }
    facts
}
