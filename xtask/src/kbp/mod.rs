//! `cargo xtask reproduce kbp`: rules from DBpedia, and their effect on slot filling.

mod dwie;
mod policies;
mod published;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use docrule_cli::print_status;
use docrule_data::Triples;
use docrule_kbp::{
    AnswerKey, MatchingOptions, Response, Setup, SlotList, default_learning_options, learn_rules,
};
use dwie::DwieTask;
use policies::{AnswerKeys, InferenceOutput, PolicyComparison, PolicyScore, format_policy_table};
use serde_json::{Value, json};

use crate::files::{
    list_entries_with_prefix, resolve_repository_path, resolve_runs_directory, write_text,
};

/// The number of DWIE's articles that the smoke preset reads.
const SMOKE_ARTICLE_COUNT: usize = 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Slot filling: rules from DBpedia, merged into real responses and into ours on DWIE
    #[command(after_help = "Example:\n  cargo xtask reproduce kbp --model model")]
    Kbp(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The preset of `reproduce dwie` whose best model fills slots. smoke reads 10 articles
    #[arg(long, default_value = "cpu", value_parser = ["smoke", "cpu", "paper"])]
    preset: String,
    /// Fill slots with this DWIE model instead
    #[arg(long = "model", value_name = "DIR")]
    model_directory: Option<PathBuf>,
    /// The directory of datasets [default: datasets/ in the repository]
    #[arg(long = "data", env = "DOCRULE_DATA", value_name = "DIR")]
    data_directory: Option<PathBuf>,
    /// The directory for results [default: runs/ in the repository]
    #[arg(long = "runs", env = "DOCRULE_RUNS", value_name = "DIR")]
    runs_directory: Option<PathBuf>,
}

/// The report so far. Its Markdown is printed as it grows.
#[derive(Default)]
struct Report {
    markdown: String,
    results: Vec<Value>,
}

impl Report {
    fn append_markdown(&mut self, text: &str) -> io::Result<()> {
        self.markdown += text;
        write!(io::stdout(), "{text}")
    }

    fn add_result(&mut self, response_name: &str, scores: &[PolicyScore]) {
        self.results
            .push(json!({"response": response_name, "rows": scores}));
    }
}

pub fn run(Command::Kbp(args): Command) -> anyhow::Result<()> {
    let data_directory = args
        .data_directory
        .unwrap_or_else(|| resolve_repository_path("datasets"));
    let runs_directory = resolve_runs_directory(args.runs_directory.as_deref());
    let output_directory = runs_directory.join("kbp").join(&args.preset);
    let setup = Setup::built_in();

    let triples = read_dbpedia(&data_directory.join("dbpedia"))?;
    let mapped_triples = setup.dbpedia_mapping.map_triples(&triples, &setup);
    let rules = learn_rules(
        mapped_triples.clone(),
        &setup.slots,
        &default_learning_options(),
    )?;
    rules.write_json(&output_directory.join("rules.json"))?;
    let mut report = Report::default();
    report.append_markdown(&format!(
        "# Slot filling\n\n{}\n{}",
        published::format_rule_section(&triples, &mapped_triples, &rules, &setup),
        published::format_score_section()
    ))?;

    let comparison = PolicyComparison::new(&setup, &rules, &mapped_triples)?;
    score_real_responses(
        &data_directory.join("kbp2013"),
        &comparison,
        &setup,
        &mut report,
    )?;

    let preset_directory = runs_directory.join("dwie").join(&args.preset);
    if let Some(pipeline) = dwie::load_pipeline(args.model_directory.as_deref(), &preset_directory)?
    {
        let max_articles = if args.preset == "smoke" {
            SMOKE_ARTICLE_COUNT
        } else {
            usize::MAX
        };
        let task = DwieTask::write(
            &data_directory,
            &output_directory.join("dwie"),
            max_articles,
            &setup,
        )?;
        let scores = task.score_policies(&pipeline, &comparison, &setup)?;
        let table = format_policy_table(&scores, "F1, right document");
        report.append_markdown(&format!(
            "\n## `kbp fill` on DWIE test, by --anydoc\n\n{task}\n\n{table}"
        ))?;
        report.add_result("dwie", &scores);
    } else {
        print_status!(
            "note: `kbp fill` was not run, as no DWIE model has a mention detector; give --model, or run \
             `cargo xtask reproduce dwie --preset {} --only best`",
            args.preset
        );
    }

    ensure!(
        !report.results.is_empty(),
        "there was no response to merge, and no model to make one"
    );
    let markdown_path = output_directory.join("results.md");
    write_text(&markdown_path, &report.markdown)?;
    write_text(
        &output_directory.join("results.json"),
        &format!("{:#}\n", json!(report.results)),
    )?;
    writeln!(io::stdout(), "\nThis is {}.", markdown_path.display())?;
    Ok(())
}

fn read_dbpedia(directory: &Path) -> anyhow::Result<Triples> {
    let paths = list_entries_with_prefix(directory, "facts.");
    let path = paths.first().with_context(|| {
        format!(
            "put DBpedia's triples in {} as facts.tsv, facts.nt or facts.ttl; see datasets/kbp/README.md",
            directory.display()
        )
    })?;
    Ok(Triples::read(path)?)
}

/// Scores every policy on each `response*.tsv` of `task_directory`, and adds the tables to `report`.
fn score_real_responses(
    task_directory: &Path,
    comparison: &PolicyComparison,
    setup: &Setup,
    report: &mut Report,
) -> anyhow::Result<()> {
    let response_paths = list_entries_with_prefix(task_directory, "response");
    if response_paths.is_empty() {
        print_status!(
            "note: {} has no response*.tsv; see datasets/kbp/README.md",
            task_directory.display()
        );
        return Ok(());
    }
    let read_key =
        |matching| AnswerKey::read(&task_directory.join("key.tsv"), &setup.slots, matching);
    let keys = AnswerKeys {
        any_document: read_key(MatchingOptions::ANY_DOCUMENT)?,
        strict: read_key(MatchingOptions::default())?,
    };
    let slot_list = SlotList::read(&task_directory.join("slots.txt"), &setup.slots)?;
    for path in &response_paths {
        let response = Response::read(path, &setup.slots)?;
        let scores = comparison.score_policies(&keys, Some(&slot_list), |reasoner| {
            Ok(InferenceOutput {
                response: response.clone(),
                inferences: reasoner.infer(&response, &[])?,
            })
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let table = format_policy_table(&scores, "official F1");
        report.append_markdown(&format!("\n## {name}, by --anydoc\n\n{table}"))?;
        report.add_result(&name, &scores);
    }
    Ok(())
}
