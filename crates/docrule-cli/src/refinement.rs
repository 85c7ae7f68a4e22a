//! The output of refined predictions and of `--explain`, shared by `predict` and `refine apply`.

use std::{io::Write, path::Path};

use anyhow::{Context, ensure};
use docrule_cli::{ignore_broken_pipe, print_status, sanitize_lines};
use docrule_data::PredictionWriter;
use docrule_refine::{Change, CrossValidationReport, RefinedDocument};

use crate::output::{is_json_lines, try_write_atomically};

/// Totals over the documents that were given to a [`RefinedDocumentWriter`].
#[derive(Default)]
pub struct RefinementCounts {
    /// All written predictions, including rejected candidates.
    pub prediction_count: usize,
    pub accepted_count: usize,
    pub added_count: usize,
    pub removed_count: usize,
    /// Facts that the refiner could not score and passed through unchanged.
    passthrough_count: usize,
    /// Documents that exceed a limit of the refiner and are missing from the output.
    oversized_count: usize,
}

impl RefinementCounts {
    fn add_document(&mut self, document: &RefinedDocument) {
        let predictions = document.predictions.iter();
        self.prediction_count += predictions.len();
        self.accepted_count += predictions.filter(|prediction| prediction.accepted).count();
        self.added_count += document.added_count;
        self.removed_count += document.removed_count;
        self.passthrough_count += document.passthrough_count;
    }

    /// Prints a warning if the refiner passed any fact through unchanged.
    pub fn warn_of_passthrough_facts(&self) {
        if let count @ 1.. = self.passthrough_count {
            print_status!(
                "warning: passed {count} facts through unrefined: their relation or an entity's \
                 type is not in the training data, or their head is their tail"
            );
        }
    }

    /// Checks that the file at `output_path` has the predictions of every document.
    ///
    /// # Errors
    ///
    /// Fails if any document was skipped because it exceeds a limit of the refiner.
    pub fn check_output_is_complete(&self, output_path: &Path) -> anyhow::Result<()> {
        ensure!(
            self.oversized_count == 0,
            "{} has no facts for the {} documents that exceed a limit of the refiner",
            output_path.display(),
            self.oversized_count
        );
        Ok(())
    }
}

/// Writes the refiner's changes, with their reasons, to the file of `--explain`.
struct ExplanationWriter<'a> {
    path: &'a Path,
    writer: &'a mut dyn Write,
    as_json: bool,
}

impl ExplanationWriter<'_> {
    fn write_change(&mut self, change: &Change) -> anyhow::Result<()> {
        let text = if self.as_json {
            serde_json::to_string(change)?
        } else {
            sanitize_lines(&format!("{change}\n"))
        };
        ignore_broken_pipe(writeln!(self.writer, "{text}"))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Writes each document's predictions and, with `--explain`, its changes.
pub struct RefinedDocumentWriter<'a> {
    prediction_writer: PredictionWriter,
    explanation_writer: Option<ExplanationWriter<'a>>,
    counts: RefinementCounts,
}

impl RefinedDocumentWriter<'_> {
    /// Writes the predictions and the changes of `document`.
    ///
    /// # Errors
    ///
    /// Fails if either output cannot be written.
    pub fn write_document(&mut self, document: &RefinedDocument) -> anyhow::Result<()> {
        self.counts.add_document(document);
        let result = document
            .predictions
            .iter()
            .try_for_each(|prediction| self.prediction_writer.write(prediction));
        check_prediction_write(result, self.explanation_writer.is_some())?;
        if let Some(explanation_writer) = &mut self.explanation_writer {
            for change in &document.changes {
                explanation_writer.write_change(change)?;
            }
        }
        Ok(())
    }

    /// Reports `error` for a document that exceeds a limit of the refiner. The other documents are
    /// still written, and [`RefinementCounts::check_output_is_complete`] fails afterwards.
    pub fn skip_oversized_document(&mut self, error: &docrule_refine::Error) {
        print_status!("error: {error}");
        self.counts.oversized_count += 1;
    }

    fn finish(self) -> anyhow::Result<RefinementCounts> {
        let result = self.prediction_writer.finish();
        check_prediction_write(result, self.explanation_writer.is_some())?;
        Ok(self.counts)
    }
}

/// Propagates an error in writing predictions. A broken pipe stops the command only if there is no
/// explanation file to complete.
fn check_prediction_write(
    result: Result<(), docrule_data::Error>,
    has_explanation_file: bool,
) -> anyhow::Result<()> {
    if has_explanation_file {
        ignore_broken_pipe(result)
    } else {
        Ok(result?)
    }
}

/// Calls `write_documents` with a writer for `output_path` and the optional `explanation_path`,
/// and then completes both files.
///
/// # Errors
///
/// Fails if a file cannot be written, or with the error of `write_documents`, in which case both
/// partial files are discarded.
pub fn write_refined_documents(
    output_path: &Path,
    explanation_path: Option<&Path>,
    write_documents: impl FnOnce(&mut RefinedDocumentWriter) -> anyhow::Result<()>,
) -> anyhow::Result<RefinementCounts> {
    let write_files = |explanation_writer: Option<ExplanationWriter>| {
        let mut writer = RefinedDocumentWriter {
            prediction_writer: PredictionWriter::create(output_path)?,
            explanation_writer,
            counts: RefinementCounts::default(),
        };
        write_documents(&mut writer)?;
        writer.finish()
    };
    let Some(path) = explanation_path else {
        return write_files(None);
    };
    let mut counts = RefinementCounts::default();
    ignore_broken_pipe(try_write_atomically(path, |writer| {
        counts = write_files(Some(ExplanationWriter {
            path,
            writer,
            as_json: is_json_lines(path),
        }))?;
        Ok(())
    }))?;
    Ok(counts)
}

/// Warns that the file at `refiner_path` discloses known facts from `source_path`, if `report`
/// shows that it stores any.
pub fn warn_of_stored_facts(
    report: &CrossValidationReport,
    refiner_path: &Path,
    source_path: &Path,
) {
    if report.is_improvement && report.known_fact_count > 0 {
        print_status!(
            "warning: {} holds {} known facts from {}, with a digest of each entity name. Names \
             can be recovered from their digests, so share it only with those who may read that data",
            refiner_path.display(),
            report.known_fact_count,
            source_path.display()
        );
    }
}
