//! `docrule infer`.

mod args;
mod diagnostics;
mod documents;
mod printer;

use anyhow::{Context, ensure};
use docrule_blp::{Facts, Options, Program};
use docrule_cli::print_status;
use docrule_data::Triples;
use docrule_rules::read_program;

pub use self::args::InferArgs;
use self::{
    diagnostics::{add_limit_hint, report_query_variables, warn_of_undefined_predicates},
    documents::infer_per_document,
    printer::AnswerPrinter,
};
use crate::{output::check_output_is_not_input, warnings::warn_of_unsupported_rules};

/// Answers the queries of the program: once if the facts are triples or absent, and for each
/// document if they are predictions.
pub fn run_infer(args: InferArgs) -> anyhow::Result<()> {
    ensure!(
        args.trust > 0.0 && args.trust <= 1.0,
        "--trust must be above 0 and at most 1"
    );
    if let Some(output_path) = &args.output {
        let input_paths = [&args.program]
            .into_iter()
            .chain(&args.facts)
            .chain(&args.corpus);
        check_output_is_not_input(input_paths, output_path)?;
    }
    let program = load_program(&args)?;
    match &args.facts {
        Some(path) if !Triples::is_triples_file(path)? => infer_per_document(&args, program, path),
        _ => infer_once(&args, &program),
    }
}

/// Reads and compiles the program. The queries of `--query`, if any, replace its own.
fn load_program(args: &InferArgs) -> anyhow::Result<Program> {
    let program_name = args.program.display();
    let (source, skipped_rules) = read_program(&args.program)?;
    let reverse_count = skipped_rules.reverse_count;
    warn_of_unsupported_rules(
        &args.program,
        &skipped_rules.unsupported,
        source.clauses.len() + reverse_count,
    );
    let has_queries_over_facts = args.facts.is_some() && !source.queries.is_empty();
    ensure!(
        !source.clauses.is_empty() || has_queries_over_facts,
        "{program_name} contains no clause"
    );
    if reverse_count > 0 {
        print_status!(
            "note: {program_name}: skipped {reverse_count} reverse rules, which derive no fact"
        );
    }
    let program = Program::new(source).with_context(|| program_name.to_string())?;
    if args.queries.is_empty() {
        Ok(program)
    } else {
        Ok(program.with_queries(args.queries.clone())?)
    }
}

/// Runs `program` on the triples of `--facts`, if there are any, and prints its answers.
fn infer_once(args: &InferArgs, program: &Program) -> anyhow::Result<()> {
    ensure!(
        args.corpus.is_none() && args.output.is_none(),
        "--corpus and --output need --facts to be predictions, not triples"
    );
    let facts = match &args.facts {
        Some(path) => Facts::from_triples(&args.triples_options.read_triples(path)?, args.trust)?,
        None => Facts::default(),
    };
    let format_context = || args.program.display().to_string();
    let singleton_variables = program.find_singleton_variables();
    program
        .check_builtins(&facts)
        .with_context(format_context)?;
    program
        .check_variable_names(&singleton_variables, &facts)
        .with_context(format_context)?;
    report_query_variables(&singleton_variables);
    warn_of_undefined_predicates(&program.find_undefined_predicates([&facts]));
    let answers = program
        .infer(&facts, &args.to_inference_options(Options::default()))
        .map_err(add_limit_hint)
        .with_context(format_context)?;
    let mut printer = AnswerPrinter::new(args);
    printer.print_answers(None, &answers)?;
    Ok(printer.finish()?)
}
