//! `docrule kbp learn`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::ensure;
use docrule_cli::print_status;
use docrule_kbp::{Setup, default_learning_options, learn_rules};
use docrule_miner::Options;

use super::input::read_mapped_triples;
use crate::{output::check_output_paths, triples::TriplesOptions};

/// Map DBpedia's triples to slots, and mine weighted rules from them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docrule kbp learn dbpedia.nt.gz -o rules.json")]
pub struct LearnArgs {
    /// The triples, in any format that `docrule mine` reads
    triples: PathBuf,
    #[command(flatten)]
    triples_options: TriplesOptions,
    /// The output file for the rules, as JSON [default: a table on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The maximum number of atoms in a rule body
    #[arg(long, value_name = "N", default_value_t = default_learning_options().max_length)]
    max_length: usize,
    /// The minimum number of times that the online learner must observe a rule
    #[arg(long, value_name = "N", default_value_t = default_learning_options().min_support)]
    min_support: u64,
    /// The minimum open-world weight
    #[arg(long, value_name = "W", default_value_t = default_learning_options().min_open_world)]
    min_weight: f64,
}

/// Mines and writes rules over slots. The output may not overwrite one of `setup_paths`.
pub fn run_learn(args: LearnArgs, setup: &Setup, setup_paths: &[PathBuf]) -> anyhow::Result<()> {
    check_output_paths(setup_paths.iter().chain([&args.triples]), &args.output)?;
    let options = Options {
        max_length: args.max_length,
        min_support: args.min_support,
        min_open_world: args.min_weight,
        ..default_learning_options()
    };
    let triples = read_mapped_triples(&args.triples, &args.triples_options, setup)?;
    let rule_set = learn_rules(triples, &setup.slots, &options)?;
    ensure!(
        !rule_set.rules.is_empty(),
        "no rule was found; try a lower --min-support"
    );
    let Some(output_path) = &args.output else {
        return Ok(write!(io::stdout(), "{rule_set}")?);
    };
    rule_set.write_json(output_path)?;
    print_status!(
        "wrote {} rules to {}",
        rule_set.rules.len(),
        output_path.display()
    );
    Ok(())
}
