//! Batching of streamed texts for [`Pipeline::extract`], with output in input order.

use std::{collections::BTreeSet, io::Write, mem, path::PathBuf};

use anyhow::bail;
use docrule::{Pipeline, PredictOptions};
use docrule_cli::{format_error, print_status};
use docrule_data::{ExtractionWriter, RawText};
use indicatif::ProgressBar;

/// The number of texts in memory for each thread, so that memory use is independent of input size.
const TEXTS_PER_THREAD: usize = 16;

/// Totals over the records that a [`BatchExtractor`] has written.
#[derive(Default)]
pub struct ExtractionCounts {
    /// Texts that were extracted successfully.
    pub text_count: usize,
    pub fact_count: usize,
    /// Texts that could not be read or extracted.
    pub failure_count: usize,
}

/// An input record whose output has not been written yet.
enum PendingRecord {
    /// The next text in [`BatchExtractor::texts`].
    Text,
    /// A text that could not be read.
    Failure {
        text_id: String,
        error: anyhow::Error,
    },
}

/// Collects texts into batches, runs a pipeline on each batch, and writes the extractions and the
/// error records in input order.
pub struct BatchExtractor<'a> {
    pipeline: &'a Pipeline,
    options: PredictOptions,
    writer: ExtractionWriter<&'a mut dyn Write>,
    bar: ProgressBar,
    /// Whether the first failed text is an error rather than a warning.
    is_strict: bool,
    texts: Vec<RawText>,
    pending_records: Vec<PendingRecord>,
    counts: ExtractionCounts,
    /// The entity types of input mentions that the model does not have.
    unknown_types: BTreeSet<String>,
}

impl<'a> BatchExtractor<'a> {
    /// Creates an extractor that advances `bar` for each extracted text. If `is_strict` is true,
    /// it stops at the first text that fails.
    pub fn new(
        pipeline: &'a Pipeline,
        options: PredictOptions,
        writer: ExtractionWriter<&'a mut dyn Write>,
        bar: ProgressBar,
        is_strict: bool,
    ) -> Self {
        Self {
            pipeline,
            options,
            writer,
            bar,
            is_strict,
            texts: Vec::new(),
            pending_records: Vec::new(),
            counts: ExtractionCounts::default(),
            unknown_types: BTreeSet::new(),
        }
    }

    /// Queues `text`, and processes the batch if it is full.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written, or in strict mode if a text of the batch fails.
    pub fn add_text(&mut self, text: RawText) -> anyhow::Result<()> {
        for mention in text.mentions.iter().flatten() {
            if let Some(entity_type) = &mention.entity_type
                && self.pipeline.entity_types().get_id(entity_type).is_none()
            {
                self.unknown_types.insert(entity_type.clone());
            }
        }
        self.texts.push(text);
        self.enqueue_record(PendingRecord::Text)
    }

    /// Queues an error record for the unreadable text `text_id`.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written. In strict mode it always fails, after writing the
    /// records before the first failure.
    pub fn add_failure(&mut self, text_id: String, error: anyhow::Error) -> anyhow::Result<()> {
        self.enqueue_record(PendingRecord::Failure { text_id, error })
    }

    /// Processes the last batch, prints the warnings, and completes the output.
    ///
    /// # Errors
    ///
    /// Fails like [`add_text`](Self::add_text), or if no text of `text_paths` was extracted.
    pub fn finish(mut self, text_paths: &[PathBuf]) -> anyhow::Result<ExtractionCounts> {
        self.process_batch()?;
        self.bar.finish_and_clear();
        match (self.counts.text_count, self.counts.failure_count) {
            (0, 0) => bail!("there is no text in {text_paths:?}"),
            (0, _) => bail!("no text could be read and processed"),
            (_, 0) => {}
            (text_count, failure_count) => print_status!(
                "warning: skipped {failure_count} of {} texts",
                text_count + failure_count
            ),
        }
        if self.pipeline.has_mention_detector() && !self.unknown_types.is_empty() {
            print_status!(
                "note: the model does not have the entity types {:?}, and used its predicted \
                 types for those entities",
                self.unknown_types
            );
        }
        self.writer.finish()?;
        Ok(self.counts)
    }

    fn enqueue_record(&mut self, record: PendingRecord) -> anyhow::Result<()> {
        let is_fatal = self.is_strict && matches!(record, PendingRecord::Failure { .. });
        self.pending_records.push(record);
        let batch_size = TEXTS_PER_THREAD * rayon::current_num_threads();
        if is_fatal || self.pending_records.len() >= batch_size {
            self.process_batch()?;
        }
        Ok(())
    }

    fn process_batch(&mut self) -> anyhow::Result<()> {
        let texts = mem::take(&mut self.texts);
        let results = self.pipeline.extract(&texts, &self.options);
        let mut text_results = texts.into_iter().zip(results);
        for record in mem::take(&mut self.pending_records) {
            if let PendingRecord::Failure { text_id, error } = record {
                self.report_failure(&text_id, error)?;
                continue;
            }
            let (text, result) = text_results.next().expect("each text has a result");
            match result {
                Ok(extraction) => {
                    self.writer.write(&extraction)?;
                    self.counts.text_count += 1;
                    self.counts.fact_count += extraction.facts.len();
                    self.bar.inc(1);
                }
                Err(error) => self.report_failure(&text.id, error.into())?,
            }
        }
        Ok(())
    }

    /// Returns `error` in strict mode. Otherwise prints it and writes an error record for `text_id`.
    fn report_failure(&mut self, text_id: &str, error: anyhow::Error) -> anyhow::Result<()> {
        if self.is_strict {
            return Err(error);
        }
        let message = format_error(&error);
        self.bar
            .suspend(|| print_status!("warning: {message} (skipped)"));
        self.writer.write_error(text_id, &message)?;
        self.counts.failure_count += 1;
        Ok(())
    }
}
