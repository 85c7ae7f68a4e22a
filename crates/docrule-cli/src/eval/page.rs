//! The content of the page that `eval --html` writes.

use std::path::Path;

use docrule_eval::{Breakdown, IgnDefinition, Scores, SubsetScores};
use docrule_report::{HeadlineMetric, ScorePage, ScoreRow, ScoreTable};

/// Builds the page for the `scores` and the `breakdown` of the file at `predictions_path`.
///
/// The page is meant to be shared, so it shows only the file names of the two paths.
pub fn build_score_page(
    scores: &Scores,
    breakdown: &Breakdown,
    ign_definition: IgnDefinition,
    predictions_path: &Path,
    gold_path: &Path,
) -> ScorePage {
    let predictions_name = predictions_path.file_name().unwrap_or_default().display();
    let gold_name = gold_path.file_name().unwrap_or_default().display();
    let slice_table = ScoreTable {
        title: "Slices".to_owned(),
        note: format!(
            "Frequent: {}. The long tail is every other relation. A fact is intra-sentence if one \
             sentence mentions both of its entities.",
            breakdown.frequent_relations.join(", ")
        ),
        name_column_header: "slice".to_owned(),
        rows: breakdown.slices.iter().map(build_row).collect(),
    };
    let relation_table = ScoreTable {
        title: "Relations".to_owned(),
        note: "Those with most gold facts come first.".to_owned(),
        name_column_header: "relation".to_owned(),
        rows: breakdown.relations.iter().map(build_row).collect(),
    };
    ScorePage {
        title: format!("Scores of {predictions_name}"),
        subtitle: format!(
            "Against {gold_name}, with {} documents and {} facts. {} of {} predictions are \
             correct. Scores are percentages.",
            scores.documents, scores.gold_count, scores.correct_count, scores.predicted_count
        ),
        headlines: build_headlines(scores, ign_definition),
        tables: vec![slice_table, relation_table],
    }
}

/// Returns a headline for each metric that `scores` has.
fn build_headlines(scores: &Scores, ign_definition: IgnDefinition) -> Vec<HeadlineMetric> {
    let ign_f1_name = match ign_definition {
        IgnDefinition::Docred => "Ign F1",
        IgnDefinition::Logire => "Ign F1 (LogiRE)",
    };
    let metrics = [
        ("F1", Some(scores.f1)),
        ("precision", Some(scores.precision)),
        ("recall", Some(scores.recall)),
        (ign_f1_name, scores.ign_f1),
        ("Logic", scores.logic),
        ("evidence F1", scores.evidence_f1),
    ];
    metrics
        .into_iter()
        .filter_map(|(name, score)| {
            Some(HeadlineMetric {
                name: name.to_owned(),
                score: score?,
            })
        })
        .collect()
}

fn build_row(scores: &SubsetScores) -> ScoreRow {
    ScoreRow {
        name: scores.name.clone(),
        gold_count: scores.gold_count,
        predicted_count: scores.predicted_count,
        correct_count: scores.correct_count,
        precision: scores.precision,
        recall: scores.recall,
        f1: scores.f1,
    }
}
