//! The documents section of a report.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::BufRead,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use docrule_data::{for_each_document, for_each_extraction, open_text, parse_json};
use docrule_report::{ChangeRecord, DocumentsSection, ReportedPredictions};

use super::{args::ReportArgs, inputs::ReportInputs};
use crate::{
    input::PredictionFile,
    warnings::{report_validation_warnings, warn_of_unknown_relations},
};

/// Builds the section from the extractions or the corpus of `inputs`, or returns `None` if it has
/// neither.
///
/// # Errors
///
/// Fails if a file is invalid, or if the files do not match each other.
pub fn build_documents_section(
    inputs: &ReportInputs,
    args: &ReportArgs,
) -> anyhow::Result<Option<DocumentsSection>> {
    ensure!(
        inputs.predictions_path.is_some() || (args.changes.is_none() && args.raw.is_none()),
        "--changes and --raw are compared with predictions, and no input has any"
    );
    let mut section = DocumentsSection::new(args.limit.get());
    for path in &inputs.extraction_paths {
        for_each_extraction(path, |extraction| {
            section.add_extraction(extraction);
            anyhow::Ok(())
        })?;
    }
    let has_extractions = !inputs.extraction_paths.is_empty();
    let Some(corpus_path) = inputs.corpus_path else {
        if let Some(predictions_path) = inputs.predictions_path {
            bail!(
                "{} needs its documents: add --corpus",
                predictions_path.display()
            );
        }
        return Ok(has_extractions.then_some(section));
    };
    ensure!(
        !has_extractions,
        "extractions have their own entities, so they cannot share a page with a corpus"
    );
    add_corpus(&mut section, corpus_path, inputs.predictions_path, args)?;
    Ok(Some(section))
}

/// Adds each document of the corpus at `corpus_path` to `section`, with its predictions from
/// `predictions_path` and `--raw`, and its records from `--changes`.
fn add_corpus(
    section: &mut DocumentsSection,
    corpus_path: &Path,
    predictions_path: Option<&Path>,
    args: &ReportArgs,
) -> anyhow::Result<()> {
    let mut final_file = predictions_path.map(PredictionFile::read).transpose()?;
    let mut raw_file = args.raw.as_deref().map(PredictionFile::read).transpose()?;
    let mut changes_by_title = match &args.changes {
        Some(path) => read_changes_by_title(path)?,
        None => BTreeMap::new(),
    };
    let mut gold_relations = BTreeSet::new();
    let mut prediction_counts_by_relation = HashMap::<String, usize>::new();
    let warnings = for_each_document(corpus_path, |document| {
        let take_predictions =
            |file: &mut PredictionFile| file.take_predictions(&document.title, corpus_path);
        let final_predictions = final_file.as_mut().map(take_predictions).transpose()?;
        let raw_predictions = raw_file.as_mut().map(take_predictions).transpose()?;
        gold_relations.extend(document.facts().iter().map(|fact| fact.relation.clone()));
        for prediction in final_predictions.iter().flatten() {
            match prediction_counts_by_relation.get_mut(&prediction.relation) {
                Some(count) => *count += 1,
                None => _ = prediction_counts_by_relation.insert(prediction.relation.clone(), 1),
            }
        }
        let changes = changes_by_title.remove(&document.title).unwrap_or_default();
        let predictions = final_predictions.map(|final_predictions| ReportedPredictions {
            final_predictions,
            raw_predictions,
            changes,
        });
        section
            .add_document(&document, predictions.as_ref())
            .with_context(|| corpus_path.display().to_string())
    })?;
    report_validation_warnings(corpus_path, &warnings);

    for file in final_file.into_iter().chain(raw_file) {
        file.check_all_taken(corpus_path)?;
    }
    if !gold_relations.is_empty() {
        let unknown_count = prediction_counts_by_relation
            .iter()
            .filter(|(relation, _)| !gold_relations.contains(*relation))
            .map(|(_, count)| count)
            .sum();
        warn_of_unknown_relations(unknown_count, prediction_counts_by_relation.values().sum());
    }
    if let Some(changes_path) = &args.changes
        && let Some(title) = changes_by_title.keys().next()
    {
        bail!(
            "{}: {} has no document {title:?}",
            changes_path.display(),
            corpus_path.display()
        );
    }
    Ok(())
}

/// Reads the JSON Lines that `--explain` wrote to `path`.
fn read_changes_by_title(path: &Path) -> anyhow::Result<BTreeMap<String, Vec<ChangeRecord>>> {
    let mut changes_by_title = BTreeMap::<_, Vec<_>>::new();
    for (line_number, line) in (1..).zip(open_text(path)?.lines()) {
        let line = line.with_context(|| format!("cannot read {}", path.display()))?;
        if line.trim().is_empty() {
            continue;
        }
        let change: ChangeRecord = parse_json(&line).with_context(|| {
            format!(
                "{}:{line_number}: not a change record, as --explain writes to a .jsonl file",
                path.display()
            )
        })?;
        changes_by_title
            .entry(change.title.clone())
            .or_default()
            .push(change);
    }
    Ok(changes_by_title)
}
