//! Inference over predictions, one batch of documents at a time.

use std::{collections::BTreeSet, path::Path, slice};

use anyhow::Context;
use docrule_blp::{Answer, DocumentFacts, Facts, Options, Program, SingletonVariable};
use docrule_cli::print_status;
use docrule_data::{Document, Prediction, PredictionWriter, for_each_prediction};
use rayon::prelude::*;

use super::{
    args::InferArgs,
    diagnostics::{add_limit_hint, report_query_variables, warn_of_undefined_predicates},
    printer::AnswerPrinter,
};
use crate::input::{DOCUMENT_BATCH_SIZE, PredictionFile};

/// Runs `program` separately on each document's predictions in the file at `predictions_path`.
/// Documents are in the order of `--corpus`, or without it, in the order of that file.
///
/// # Errors
///
/// Fails if an input is invalid, if inference exceeds a limit, or if the output cannot be written.
pub fn infer_per_document(
    args: &InferArgs,
    mut program: Program,
    predictions_path: &Path,
) -> anyhow::Result<()> {
    let prediction_file = PredictionFile::read(predictions_path)?;
    if program.check_builtins(&Facts::default()).is_err() {
        // A relation may have the name of a built-in, and need not occur in every document.
        program.declare_relations(read_relations(predictions_path)?);
        program
            .check_builtins(&Facts::default())
            .with_context(|| args.program.display().to_string())?;
    }
    let mut solver = BatchSolver::new(args, &program, predictions_path)?;
    if let Some(corpus_path) = &args.corpus {
        let accept_document = |_: &Document| Ok(());
        prediction_file.for_each_batch(corpus_path, accept_document, |batch| {
            for input in &batch {
                solver.add_document(&input.predictions, Some(&input.document))?;
            }
            solver.solve_batch()
        })?;
    } else {
        let mut predictions = prediction_file.predictions;
        let titles = Vec::from_iter(predictions.titles().map(str::to_owned));
        for batch_titles in titles.chunks(DOCUMENT_BATCH_SIZE) {
            for title in batch_titles {
                solver.add_document(&predictions.take_predictions(title)?, None)?;
            }
            solver.solve_batch()?;
        }
    }
    solver.finish()
}

fn read_relations(predictions_path: &Path) -> Result<BTreeSet<String>, docrule_data::Error> {
    let mut relations = BTreeSet::new();
    for_each_prediction(predictions_path, |prediction| {
        relations.insert(prediction.relation);
        Ok::<_, docrule_data::Error>(())
    })?;
    Ok(relations)
}

/// Runs a program on the documents of a batch in parallel, and outputs their answers in order.
struct BatchSolver<'a> {
    args: &'a InferArgs,
    program: &'a Program,
    predictions_path: &'a Path,
    singleton_variables: Vec<SingletonVariable>,
    batch: Vec<DocumentFacts>,
    printer: AnswerPrinter<'a>,
    /// The writer for `--output`.
    writer: Option<PredictionWriter>,
    written_count: usize,
    /// Input predictions that are marked as not accepted, which are not facts.
    rejected_count: usize,
    has_unscored_predictions: bool,
    /// The predicates that neither the program nor any document so far defines.
    undefined_predicates: BTreeSet<String>,
}

impl<'a> BatchSolver<'a> {
    fn new(
        args: &'a InferArgs,
        program: &'a Program,
        predictions_path: &'a Path,
    ) -> anyhow::Result<Self> {
        let writer = args.output.as_deref().map(PredictionWriter::create);
        Ok(Self {
            args,
            program,
            predictions_path,
            singleton_variables: program.find_singleton_variables(),
            batch: Vec::new(),
            printer: AnswerPrinter::new(args),
            writer: writer.transpose()?,
            written_count: 0,
            rejected_count: 0,
            has_unscored_predictions: false,
            undefined_predicates: program.find_undefined_predicates([]),
        })
    }

    /// Adds the `predictions` of one document to the batch. `document` provides the names and types
    /// of its entities; without it, entities are identified by index.
    fn add_document(
        &mut self,
        predictions: &[Prediction],
        document: Option<&Document>,
    ) -> anyhow::Result<()> {
        for prediction in predictions {
            self.rejected_count += usize::from(!prediction.accepted);
            self.has_unscored_predictions |= prediction.accepted && prediction.score.is_none();
        }
        let corpus = document.map(slice::from_ref);
        let document_facts = DocumentFacts::from_predictions(predictions, corpus, self.args.trust)
            .with_context(|| self.predictions_path.display().to_string())?;
        self.batch.extend(document_facts);
        Ok(())
    }

    /// Solves and outputs the documents that were added since the last call.
    fn solve_batch(&mut self) -> anyhow::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        let program = self.program;
        for document in &batch {
            program
                .check_variable_names(&self.singleton_variables, &document.facts)
                .with_context(|| self.args.program.display().to_string())?;
        }
        if !self.undefined_predicates.is_empty() {
            let batch_facts = batch.iter().map(|document| &document.facts);
            let undefined_in_batch = program.find_undefined_predicates(batch_facts);
            self.undefined_predicates
                .retain(|predicate| undefined_in_batch.contains(predicate));
        }

        let options = self.args.to_inference_options(Options::for_documents());
        let results: Vec<_> = batch
            .par_iter()
            .map(|document| document.infer(program, &options))
            .collect();
        for (document, result) in batch.iter().zip(results) {
            let answers = result.map_err(add_limit_hint).with_context(|| {
                format!(
                    "{}: in {:?}",
                    self.predictions_path.display(),
                    document.title
                )
            })?;
            self.write_answers(document, &answers)?;
        }
        Ok(())
    }

    fn write_answers(
        &mut self,
        document: &DocumentFacts,
        answers: &[Answer],
    ) -> anyhow::Result<()> {
        self.printer.print_answers(Some(&document.title), answers)?;
        if let Some(writer) = &mut self.writer {
            for prediction in answers
                .iter()
                .filter_map(|answer| document.to_prediction(answer))
            {
                writer.write(&prediction)?;
                self.written_count += 1;
            }
        }
        Ok(())
    }

    /// Completes the output, and prints the notes and warnings about all documents.
    fn finish(self) -> anyhow::Result<()> {
        let answer_count = self.printer.answer_count();
        if let Some(writer) = self.writer {
            writer.finish()?;
        }
        self.printer.finish()?;
        if let count @ 1.. = self.rejected_count {
            print_status!("note: skipped {count} predictions that are marked as not accepted");
        }
        if self.args.trust == 1.0 && self.has_unscored_predictions {
            print_status!(
                "note: predictions without a score have probability 1; --trust lowers it"
            );
        }
        report_query_variables(&self.singleton_variables);
        warn_of_undefined_predicates(&self.undefined_predicates);
        if let Some(output_path) = &self.args.output {
            print_status!(
                "wrote the {} of {answer_count} atoms that relate two entities to {}",
                self.written_count,
                output_path.display()
            );
        }
        Ok(())
    }
}
