//! `docrule report`.

mod args;
mod documents;
mod inputs;
mod models;
mod rules;

use std::path::Path;

use anyhow::ensure;
use docrule_cli::print_status;
use docrule_data::write_atomically;
use docrule_report::{Report, RuleSetSection};

pub use self::args::ReportArgs;
use self::{
    documents::build_documents_section,
    inputs::ReportInputs,
    models::{is_model_directory, list_reported_files, read_model_rules, read_training_run},
    rules::{NamedRuleSet, build_rule_section},
};
use crate::{
    input::{read_facts, read_rules},
    output::check_output_is_not_input,
};

/// Classifies the inputs, and writes the page with a section for each type.
pub fn run_report(args: ReportArgs) -> anyhow::Result<()> {
    // The page may be written into a model directory, so only the model's own files are checked.
    let non_model_paths = args.inputs.iter().filter(|path| !is_model_directory(path));
    let option_paths = [&args.corpus, &args.changes, &args.raw, &args.examples];
    check_output_is_not_input(
        non_model_paths.chain(option_paths.into_iter().flatten()),
        &args.output,
    )?;
    let inputs = ReportInputs::classify(&args.inputs, args.corpus.as_deref())?;
    for directory in &inputs.model_directories {
        check_output_is_not_input(&list_reported_files(directory), &args.output)?;
    }

    let rule_sections = build_rule_sections(&inputs, &args)?;
    let documents_section = build_documents_section(&inputs, &args)?;
    let training_runs = inputs
        .model_directories
        .iter()
        .map(|directory| read_training_run(directory, format_input_name(directory)))
        .collect::<Result<_, _>>()?;
    let input_names = Vec::from_iter(args.inputs.iter().map(|path| format_input_name(path)));
    let report = Report {
        title: args.title.clone().unwrap_or_else(|| input_names.join(", ")),
        documents: documents_section,
        rules: rule_sections,
        runs: training_runs,
    };
    write_atomically(&args.output, |writer| {
        writer.write_all(report.to_html().as_bytes())
    })?;

    let limit = args.limit.get();
    let has_omitted_rules = report.rules.iter().any(|section| section.omitted_count > 0);
    let has_omitted_documents = report
        .documents
        .is_some_and(|section| section.document_count() > limit);
    if has_omitted_rules || has_omitted_documents {
        print_status!(
            "note: only the first {limit} documents or rules are shown; raise --limit for more"
        );
    }
    print_status!("wrote {}", args.output.display());
    Ok(())
}

/// Builds a section for each file of rules, and then for each rule set of each model.
fn build_rule_sections(
    inputs: &ReportInputs,
    args: &ReportArgs,
) -> anyhow::Result<Vec<RuleSetSection>> {
    let mut rule_sets = Vec::new();
    for path in &inputs.rule_paths {
        rule_sets.push(NamedRuleSet {
            name: format_input_name(path),
            rule_set: read_rules(path)?,
        });
    }
    for directory in &inputs.model_directories {
        rule_sets.extend(read_model_rules(directory, &format_input_name(directory))?);
    }
    ensure!(
        args.examples.is_none() || !rule_sets.is_empty(),
        "--examples is for rules, and no input has any"
    );
    let example_facts = args
        .examples
        .as_deref()
        .map(|path| read_facts(path, &args.triples_options))
        .transpose()?;
    rule_sets
        .into_iter()
        .map(|rule_set| build_rule_section(rule_set, example_facts.as_ref(), args.limit.get()))
        .collect()
}

/// Returns the last component of `path`, so that the page does not disclose directory names.
fn format_input_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}
