//! `docrule kbp score`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use docrule_cli::print_status;
use docrule_data::sanitize_for_display;
use docrule_kbp::{MatchingOptions, ResponseScore, Setup};

use super::{input::read_response, options::AssessmentOptions};

/// Score a response as NIST's scorer does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule kbp score response.tsv --key key.tsv --anydoc")]
pub struct ScoreArgs {
    /// The response, in the format of TAC KBP 2013
    response: PathBuf,
    #[command(flatten)]
    assessment_options: AssessmentOptions,
    /// Match a fill by its text alone, ignoring the document that it cites
    #[arg(long = "anydoc")]
    ignore_document: bool,
    /// Match a fill by its text and its document, ignoring its offsets
    #[arg(long, alias = "ignoreoffsets")]
    ignore_offsets: bool,
    /// Also score each slot
    #[arg(long)]
    by_slot: bool,
    /// Print JSON, with scores as fractions
    #[arg(long)]
    json: bool,
}

/// Scores the response against the answer key, and prints the scores.
pub fn run_score(args: ScoreArgs, setup: &Setup) -> anyhow::Result<()> {
    let response = read_response(&args.response, setup)?;
    let matching = MatchingOptions {
        ignore_document: args.ignore_document,
        ignore_offsets: args.ignore_offsets,
        ignore_case: false,
    };
    let key = args.assessment_options.read_key(matching, setup)?;
    let slot_list = args.assessment_options.read_slot_list(setup)?;
    let score = key.score_response(&response, slot_list.as_ref());
    warn_of_unscored_fills(&score, args.ignore_document);

    let scores_by_slot = args
        .by_slot
        .then(|| key.score_by_slot(&response, slot_list.as_ref()));
    let mut stdout = io::stdout().lock();
    if args.json {
        let mut json = serde_json::to_value(&score)?;
        if let Some(scores_by_slot) = scores_by_slot {
            json["slots"] = serde_json::to_value(scores_by_slot)?;
        }
        return Ok(writeln!(stdout, "{json:#}")?);
    }
    write!(stdout, "{score}")?;
    if let Some(scores_by_slot) = scores_by_slot {
        writeln!(
            stdout,
            "\n{:<36}answers  fills  precision  recall      F1",
            "slot"
        )?;
        for (slot, slot_score) in scores_by_slot {
            writeln!(
                stdout,
                "{:<36}{:>7}{:>7}{:>11.2}{:>8.2}{:>8.2}",
                sanitize_for_display(slot),
                slot_score.answer_count,
                slot_score.fill_count,
                100.0 * slot_score.precision,
                100.0 * slot_score.recall,
                100.0 * slot_score.f1
            )?;
        }
    }
    Ok(())
}

/// Warns of fills that `score` excludes, and if most fills have no assessment in the key.
fn warn_of_unscored_fills(score: &ResponseScore, ignore_document: bool) {
    for (count, reason) in [
        (score.unlisted_count, "their slot is not in --slots"),
        (
            score.surplus_count,
            "they follow another fill in a single-valued slot",
        ),
    ] {
        if count > 0 {
            print_status!("warning: {count} fills are not scored, because {reason}");
        }
    }
    if 2 * score.unassessed_count > score.fill_count {
        let hint = if ignore_document {
            "is this the key for these queries?"
        } else {
            "try --anydoc"
        };
        print_status!("warning: most fills were never assessed, and count as incorrect; {hint}");
    }
}
