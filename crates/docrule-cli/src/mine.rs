//! `docrule mine`.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use docrule_cli::{print_status, sanitize_lines};
use docrule_data::{get_format_extension, write_atomically};
use docrule_miner::{Facts, Learner, Options, find_examples, mine_facts, score_rules};
use docrule_rules::{Direction, Format, Rule, RuleSet};

use crate::{
    input::{read_facts, read_rules},
    output::{check_json_extension, check_output_is_not_input},
    triples::TriplesOptions,
    warnings::warn_of_unknown_heads,
};

/// The clap ids of the options that search for or select rules, which `--weigh` does not do.
const MINING_ONLY_OPTIONS: [&str; 14] = [
    "add",
    "learner",
    "max_length",
    "eta",
    "min_support",
    "min_confidence",
    "min_head_coverage",
    "min_open_world",
    "reverse",
    "no_reverse",
    "typed",
    "constants",
    "constants_depth",
    "batch_size",
];

/// Learn rules from a labelled corpus or a knowledge graph
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docrule mine dwie/train_annotated.json -o rules.json
  docrule mine dwie/train_annotated.json --head citizen_of --examples 3
  docrule mine graph.tsv --learner confidence --min-confidence 0.1 --min-support 2 -o rules.pl")]
pub struct MineArgs {
    /// A corpus, or triples as TSV, CSV, N-Triples (.nt) or Turtle (.ttl)
    input: PathBuf,
    /// Write the rules to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The output format [default: table; with -o, problog for a name that ends in .pl, and otherwise json]
    #[arg(long, ignore_case = true)]
    format: Option<RuleFormatArg>,
    /// Keep only the rules for this relation; may be repeated
    #[arg(long = "head", value_name = "RELATION")]
    head_relations: Vec<String>,
    /// Under each rule of the table, show up to N facts that support it and N that contradict it
    #[arg(long = "examples", value_name = "N")]
    max_examples: Option<usize>,
    /// Learn weights for the rules in this file too, and keep them whatever their scores
    #[arg(long, value_name = "FILE")]
    add: Option<PathBuf>,
    /// Learn weights for the rules in this file, and mine no others
    #[arg(long, value_name = "FILE", conflicts_with_all = MINING_ONLY_OPTIONS)]
    weigh: Option<PathBuf>,
    #[command(flatten)]
    triples_options: TriplesOptions,
    #[command(flatten)]
    learning_options: LearningOptions,
}

impl MineArgs {
    fn select_format(&self) -> RuleFormatArg {
        self.format.unwrap_or(match &self.output {
            Some(path) if get_format_extension(path) == "pl" => RuleFormatArg::Problog,
            Some(_) if self.max_examples.is_none() => RuleFormatArg::Json,
            _ => RuleFormatArg::Table,
        })
    }

    /// Returns the file of `--add` or `--weigh`, which exclude each other.
    fn user_rules_path(&self) -> Option<&PathBuf> {
        self.add.as_ref().or(self.weigh.as_ref())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
struct LearningOptions {
    /// The algorithm that searches for and selects rules
    #[arg(long, default_value = "beta", ignore_case = true)]
    learner: LearnerArg,
    /// The maximum number of atoms in a rule body
    #[arg(long, value_name = "N", default_value_t = Options::default().max_length)]
    max_length: usize,
    /// A rule's fitness is the posterior probability that its confidence exceeds K
    #[arg(long, default_value_t = Options::default().k)]
    k: f64,
    /// The beta learner keeps a rule whose fitness is above E
    #[arg(long, value_name = "E", default_value_t = Options::default().eta)]
    eta: f64,
    /// The minimum number of entity pairs for which body and head both hold
    #[arg(long, value_name = "N", default_value_t = Options::default().min_support)]
    min_support: u64,
    /// The minimum support / total [default: K for the confidence learner, otherwise 0]
    #[arg(long, value_name = "FRACTION")]
    min_confidence: Option<f64>,
    /// The minimum fraction of the head relation's facts that a rule covers
    #[arg(long, value_name = "FRACTION", default_value_t = Options::default().min_head_coverage)]
    min_head_coverage: f64,
    /// The minimum open-world weight of a forward rule
    #[arg(long, value_name = "FRACTION", default_value_t = Options::default().min_open_world)]
    min_open_world: f64,
    /// Mine reverse rules, whose head implies their body [default: only with the beta learner]
    #[arg(long, overrides_with = "no_reverse")]
    reverse: bool,
    /// Mine forward rules only
    #[arg(long)]
    no_reverse: bool,
    /// Restrict each rule to one pair of entity types (corpora only)
    #[arg(long)]
    typed: bool,
    /// Also mine rules of one atom with constants (triples only)
    #[arg(long)]
    constants: bool,
    /// Keep a rule with constants only if it is among the N best for some pair that it predicts
    #[arg(long, value_name = "N", default_value_t = Options::default().constants_depth)]
    constants_depth: usize,
    /// The number of facts in each of the online learner's batches
    #[arg(long, value_name = "N", default_value_t = Options::default().batch_size)]
    batch_size: usize,
}

impl LearningOptions {
    fn to_miner_options(&self) -> Options {
        Options {
            learner: match self.learner {
                LearnerArg::Beta => Learner::Beta,
                LearnerArg::Confidence => Learner::Confidence,
                LearnerArg::Online => Learner::Online,
            },
            max_length: self.max_length,
            k: self.k,
            eta: self.eta,
            typed: self.typed,
            reverse: (self.reverse || self.no_reverse).then_some(self.reverse),
            constants: self.constants,
            constants_depth: self.constants_depth,
            min_support: self.min_support,
            min_confidence: self.min_confidence,
            min_head_coverage: self.min_head_coverage,
            min_open_world: self.min_open_world,
            batch_size: self.batch_size,
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum RuleFormatArg {
    Table,
    Json,
    Anyburl,
    Problog,
}

impl From<RuleFormatArg> for Format {
    fn from(format: RuleFormatArg) -> Self {
        match format {
            RuleFormatArg::Table => Self::Table,
            RuleFormatArg::Json => Self::Json,
            RuleFormatArg::Anyburl => Self::AnyBurl,
            RuleFormatArg::Problog => Self::ProbLog,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LearnerArg {
    /// By fitness, which requires a higher confidence of a rule with low support
    Beta,
    /// By confidence alone
    Confidence,
    /// In batches of facts, from frequent relations to rarer ones
    Online,
}

/// Mines rules or scores the user's rules, and writes them to a file or to standard output.
pub fn run_mine(args: MineArgs) -> anyhow::Result<()> {
    let options = args.learning_options.to_miner_options();
    options.validate()?;
    let format = args.select_format();
    ensure!(
        args.max_examples.is_none() || format == RuleFormatArg::Table,
        "--examples needs --format table"
    );
    if let Some(output_path) = &args.output {
        let input_paths = [&args.input].into_iter().chain(args.user_rules_path());
        check_output_is_not_input(input_paths, output_path)?;
        if format == RuleFormatArg::Json {
            check_json_extension(output_path)?;
        }
    }
    let user_rules = args
        .user_rules_path()
        .map(|path| read_rules(path))
        .transpose()?;
    let facts = read_facts(&args.input, &args.triples_options)?;
    for relation in &args.head_relations {
        ensure!(
            facts.graph().find_relation(relation).is_some(),
            "{} has no relation `{relation}`",
            args.input.display()
        );
    }

    print_status!("options: {options}");
    for name in options.find_unused_options() {
        print_status!(
            "warning: --{} has no effect with these options",
            name.replace('_', "-")
        );
    }
    let mut rule_set = learn_rules(&facts, user_rules, args.weigh.is_some(), &options)
        .with_context(|| args.input.display().to_string())?;
    if !args.head_relations.is_empty() {
        rule_set
            .rules
            .retain(|rule| args.head_relations.contains(&rule.head));
    }

    let mut omitted_count = 0;
    let mut write_rules = |writer: &mut dyn Write| {
        match args.max_examples {
            Some(max_examples) => {
                write_table_with_examples(writer, &rule_set, &facts, max_examples)?
            }
            None => omitted_count = rule_set.write_to(writer, format.into())?,
        }
        io::Result::Ok(())
    };
    match &args.output {
        Some(path) => write_atomically(path, write_rules)?,
        None => {
            let mut stdout = BufWriter::new(io::stdout().lock());
            write_rules(&mut stdout)?;
            stdout.flush()?;
        }
    }
    report_rule_counts(&rule_set, &facts, omitted_count);
    Ok(())
}

/// Returns `user_rules` with scores from `facts`, followed by the mined rules that are not among
/// them. If `skip_mining` is true, returns only the former.
fn learn_rules(
    facts: &Facts,
    user_rules: Option<RuleSet>,
    skip_mining: bool,
    options: &Options,
) -> anyhow::Result<RuleSet> {
    let Some(user_rules) = user_rules else {
        return Ok(mine_facts(facts, options)?);
    };
    warn_of_unknown_heads(&user_rules, |relation| {
        facts.graph().find_relation(relation).is_some()
    });
    let mut rule_set = score_rules(facts, user_rules.rules, options)?;
    let mut inapplicable_rules = rule_set.rules.iter().filter(|rule| rule.total == Some(0));
    if let Some(rule) = inapplicable_rules.next() {
        print_status!(
            "warning: given rules that never apply, such as `{rule}`: {}",
            inapplicable_rules.count() + 1
        );
    }
    if !skip_mining {
        let mut mined_rules = mine_facts(facts, options)?.rules;
        let user_rule_keys: HashSet<_> = rule_set.rules.iter().map(Rule::to_key).collect();
        mined_rules.retain(|rule| !user_rule_keys.contains(&rule.to_key()));
        rule_set.rules.extend(mined_rules);
    }
    Ok(rule_set)
}

/// Writes the table of `rule_set`, with up to `max_examples` supporting examples and as many
/// counterexamples from `facts` under each row.
fn write_table_with_examples(
    writer: &mut dyn Write,
    rule_set: &RuleSet,
    facts: &Facts,
    max_examples: usize,
) -> io::Result<()> {
    let table = rule_set.to_string();
    let mut rows = table.lines();
    let header = rows.next().unwrap_or_default();
    writeln!(writer, "{header}")?;
    for (row, rule) in rows.zip(&rule_set.rules) {
        let examples = find_examples(facts, rule, max_examples);
        writeln!(writer, "{row}\n{}", sanitize_lines(&examples.to_string()))?;
    }
    Ok(())
}

/// Reports the size of `rule_set`, of which the output format omitted `omitted_count` rules.
fn report_rule_counts(rule_set: &RuleSet, facts: &Facts, omitted_count: usize) {
    let rules = &rule_set.rules;
    let reverse_count = rules
        .iter()
        .filter(|rule| rule.direction == Direction::Reverse)
        .count();
    let forward_count = rules.len() - reverse_count;
    print_status!(
        "{forward_count} forward and {reverse_count} reverse rules from {} facts of {} relations",
        facts.graph().fact_count(),
        facts.graph().relations().len()
    );
    if rules.is_empty() {
        print_status!("hint: for weaker rules, try --learner confidence --min-confidence 0.5");
    }
    if omitted_count > 0 {
        print_status!(
            "warning: omitted {omitted_count} rules that this format cannot represent \
             ({reverse_count} reverse); JSON represents every rule"
        );
    }
}
